// src/text/regex.h and unicode.h, on the browser's own tables. C passes a nib_chars by its address.
import { nib_chars, nib_match, nib_normal_form, nib_unicode_category, nib_unicode_role } from "./abi.js";
import { messageOf } from "./errors.js";
import { Handles } from "./wasm.js";

/** The names that String.normalize has for the values of nib_normal_form. */
const FORMS = new Map(Object.entries(nib_normal_form).map(([name, value]) => [value, name.toUpperCase()]));

/** The first that matches gives a character's category. @type {[RegExp, number][]} */
const CATEGORIES = [
  [/\p{Lu}/u, nib_unicode_category.upper_letter],
  [/\p{Ll}/u, nib_unicode_category.lower_letter],
  [/\p{Lt}/u, nib_unicode_category.title_letter],
  [/\p{Lm}/u, nib_unicode_category.modifier_letter],
  [/\p{Lo}/u, nib_unicode_category.other_letter],
  [/\p{Nd}/u, nib_unicode_category.decimal_digit],
  [/\p{N}/u, nib_unicode_category.other_number],
  [/[\p{Mn}\p{Me}\p{Sk}]/u, nib_unicode_category.modifier],
  [/\p{Cf}/u, nib_unicode_category.format_control],
  [/[\p{C}\p{Z}]/u, nib_unicode_category.invisible],
];

/** @type {[RegExp, number][]} */
const ROLES = [
  [/\p{Mn}/u, nib_unicode_role.nonspacing_mark],
  [/\p{M}/u, nib_unicode_role.other_mark],
  [/\p{P}/u, nib_unicode_role.punctuation],
  [/[\p{Cc}\p{Cf}\p{Co}]/u, nib_unicode_role.control_character],
];

const LONGEST_CHARACTER_BYTES = 4;

const WORD = "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}";
const LONE_WORD = `${WORD}\\xB2\\xB3\\xB9\\xBC-\\xBE`;

/**
 * What means something else to JavaScript than to Oniguruma: outside a class, and in one, where there is an equal.
 * @type {Record<string, string[]>}
 */
const EQUALS = {
  "\\s": ["\\p{White_Space}", "\\p{White_Space}"],
  "\\S": ["\\P{White_Space}", "\\P{White_Space}"],
  "\\d": ["\\p{Nd}", "\\p{Nd}"],
  "\\D": ["\\P{Nd}", "\\P{Nd}"],
  "\\w": [`[${LONE_WORD}]`, WORD],
  "\\W": [`[^${LONE_WORD}]`],
  "\\b": [`(?:(?<=[${LONE_WORD}])(?![${LONE_WORD}])|(?<![${LONE_WORD}])(?=[${LONE_WORD}]))`],
  "\\B": [],
  "\\A": ["^"],
  "\\z": ["$"],
  ".": ["[^\\n]", "."],
  "^": ["(?<![^\\n])", "^"],
  $: ["(?![^\\n])", "$"],
  "[": ["["],
  "&&": ["&&"],
  "(?m": [],
};

/** @param {string} character */
const spelled = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {string} text */
const pointsOf = (text) => [...text].map((character) => character.codePointAt(0) ?? 0);

/** @param {string} name */
function isScript(name) {
  try {
    return Boolean(new RegExp(`\\p{sc=${name}}`, "u"));
  } catch {
    return false;
  }
}

/** @param {string} pattern */
function translate(pattern) {
  let inClass = false;
  return pattern.replace(/\\[pPx]\{[^}]*\}|\\.|&&|\(\?m|[[\].^$]/gsu, (token) => {
    const equal = Object.hasOwn(EQUALS, token) ? EQUALS[token][Number(inClass)] : token;
    if (equal === undefined) throw new Error(`it has ${token}`);
    if (token === "[" || token === "]") inClass = token === "[";
    if (token.startsWith("\\x{")) return `\\u${token.slice(2)}`;
    if (token[2] === "{" && isScript(token.slice(3, -1))) return `\\${token[1]}{sc=${token.slice(3)}`;
    return /^\\[^0-9A-Za-z]$/su.test(token) ? spelled(token.slice(1)) : equal;
  });
}

/** @param {import("./wasm.js").Wasm} wasm @returns {import("./wasm.js").Functions} */
export function textImports(wasm) {
  const regexes = new Handles();
  /** @type {Intl.Segmenter | undefined} */
  let segmenter;
  /** @param {number} chars */
  function textOf(chars) {
    const { bytes, length } = wasm.read(nib_chars, chars);
    return wasm.text(bytes, length);
  }

  /** Moves a search on through its text, in UTF-16 and UTF-8 at once. @param {any} search @param {(search: any) => boolean} more */
  function advance(search, more) {
    while (more(search)) {
      const point = search.text.codePointAt(search.index);
      search.index += point > 0xffff ? 2 : 1;
      search.offset += point < 0x80 ? 1 : point < 0x800 ? 2 : point <= 0xffff ? 3 : 4;
    }
    return search.offset;
  }

  return {
    nib_regex_compile: wasm.reporting("unsupported", (chars, isLiteral, regex) => {
      const pattern = textOf(chars);
      wasm.setU32(regex, 0);
      try {
        const source = isLiteral ? [...pattern].map(spelled).join("") : translate(pattern);
        wasm.setU32(regex, regexes.add({ regex: new RegExp(source, "gu") }));
      } catch (error) {
        throw new Error(`this browser cannot run the splitter's regex: ${messageOf(error).split(": ").pop()}`);
      }
    }),
    nib_regex_free: (regex) => void regexes.take(regex),
    nib_matcher_create: () => 1,
    nib_matcher_destroy() {},
    // A regex goes through one text at a time, forwards from its start.
    nib_regex_find: wasm.reporting("unsupported", (regex, _matcher, chars, from, match) => {
      const search = regexes.get(regex);
      if (from === 0) Object.assign(search, { text: textOf(chars), index: 0, offset: 0 });
      advance(search, () => search.offset < from);
      search.regex.lastIndex = search.index;
      const found = search.regex.exec(search.text);
      if (!found) return wasm.write(nib_match, match, { found: false, start: 0, end: 0 });
      const start = advance(search, () => search.index < found.index);
      const end = advance(search, () => search.index < search.regex.lastIndex);
      wasm.write(nib_match, match, { found: true, start, end });
    }),
    nib_unicode_normalize: (chars, form, out) =>
      wasm.scoped(() => {
        const { at, length } = wasm.tempText(textOf(chars).normalize(FORMS.get(form)));
        return wasm.c.nib_append(out, wasm.struct(nib_chars, { bytes: at, length }));
      }),
    nib_unicode_upper(point, upper) {
      const points = pointsOf(String.fromCodePoint(point).toUpperCase());
      for (const [i, each] of points.entries()) wasm.setU32(upper + i * Uint32Array.BYTES_PER_ELEMENT, each);
      return points.length;
    },
    nib_unicode_lower: (point) => pointsOf(String.fromCodePoint(point).toLowerCase())[0],
    nib_unicode_category_of: (point) =>
      CATEGORIES.find(([regex]) => regex.test(String.fromCodePoint(point)))?.[1] ?? nib_unicode_category.other_visible,
    nib_unicode_role_of: (point) =>
      ROLES.find(([regex]) => regex.test(String.fromCodePoint(point)))?.[1] ?? nib_unicode_role.other_character,
    // Decoding all of the text for each cluster would take quadratic time, so it looks at a window that grows.
    nib_unicode_cluster(chars) {
      const { bytes, length } = wasm.read(nib_chars, chars);
      segmenter ??= new Intl.Segmenter();
      for (let window = 4 * LONGEST_CHARACTER_BYTES; ; window *= 2) {
        const text = wasm.text(bytes, Math.min(window, length));
        const cluster = segmenter.segment(text).containing(0)?.segment ?? "";
        const end = advance({ text, index: 0, offset: 0 }, ({ index }) => index < cluster.length);
        // The character after the cluster has to lie whole in the window.
        if (window >= length || end + LONGEST_CHARACTER_BYTES <= window) return end;
      }
    },
  };
}
