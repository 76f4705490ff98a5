// Markdown as models write it, made into elements. No text is ever parsed as HTML, nothing is fetched, and a link can lead
// only to a web page or an e-mail address. Unlike in CommonMark, a line end is a break, and indenting makes no code.

// Deeper nesting, and more open marks, stay text, so that the work grows only with the text's length.
const MOST_DEPTH = 12;
const MOST_OPEN_MARKS = 32;
const MOST_COLUMNS = 64;

/** @param {string} tag @param {(Node | string)[]} [children] @param {object} [properties] */
export function make(tag, children = [], properties = {}) {
  const made = document.createElement(tag);
  for (const child of children) if (child) made.append(child);
  // These come last, since with dir="auto" each new child has the browser look at all the others again.
  return Object.assign(made, properties);
}

const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,8})(?!`)(?<code>[\s\S]{0,2000}?[^`])\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,1000})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /<(?<bracketed>(?:https?|mailto):[^\s<>]{1,2000})>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()]|\([^\s<>()]{0,200}\)){0,2000}(?:[\w/=]|\([^\s<>()]{0,200}\)))/,
    /(?<marks>\*+|_+|~+)/,
    /(?<lineEnd>\n)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** An image is a link too: loading it would tell its server what the model put in the address. @param {string} target @param {(Node | string)[]} label */
function link(target, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return undefined;
  return make("a", label.length ? label : [target], { href: target, target: "_blank", rel: "noopener noreferrer" });
}

/** CommonMark's rule for whether marks may open emphasis; with the sides swapped, close it. @param {string} outer @param {string} inner */
function isFlanking(outer, inner) {
  return /\S/.test(inner) && (!/[\p{P}\p{S}]/u.test(inner) || /[\s\p{P}\p{S}]/u.test(outer));
}

/** @typedef {{marks: string, index: number}} Opener Its marks are the node at `index`. */

/** @param {(Node | string)[]} nodes @param {Opener[]} openers @param {string} marks @param {string} before @param {string} after */
function addMarks(nodes, openers, marks, before, after) {
  const isValid = marks[0] === "~" ? marks.length === 2 : marks.length <= 3;
  const isInWord = (/** @type {string} */ side) => marks[0] === "_" && /[\p{L}\p{N}]/u.test(side);
  const opens = isValid && isFlanking(before, after) && !isInWord(before);
  const closes = isValid && isFlanking(after, before) && !isInWord(after);
  // Marks that could go either way close only their like, so that those of *a**b**c* nest.
  const matches = (/** @type {Opener} */ opener) =>
    opener.marks[0] === marks[0] && !(opens && opener.marks.length + marks.length === 3);
  for (let at; closes && marks && (at = openers.findLastIndex(matches)) >= 0; ) {
    const opener = openers[at];
    const used = Math.min(2, opener.marks.length, marks.length);
    nodes.push(make(marks[0] === "~" ? "s" : used === 2 ? "strong" : "em", nodes.splice(opener.index + 1)));
    nodes[opener.index] = opener.marks = opener.marks.slice(used);
    openers.length = opener.marks ? at + 1 : at;
    marks = marks.slice(used);
  }
  if (opens && marks && openers.length < MOST_OPEN_MARKS) openers.push({ marks, index: nodes.length });
  nodes.push(marks);
}

/** @param {string} text @returns {(Node | string)[]} */
function inline(text, isLabel = false) {
  /** @type {(Node | string)[]} */
  const nodes = [];
  /** @type {Opener[]} */
  const openers = [];
  let end = 0;
  for (const { 0: whole, index, groups = {} } of text.matchAll(INLINE)) {
    const { escaped, code, label, target, bracketed, bare, marks, lineEnd } = groups;
    nodes.push(text.slice(end, index));
    end = index + whole.length;
    if (escaped) nodes.push(escaped);
    else if (code) nodes.push(make("code", [code.replaceAll("\n", " ").replace(/^ (.+) $/, "$1")]));
    else if (marks) addMarks(nodes, openers, marks, text[index - 1] ?? " ", text[end] ?? " ");
    else if (lineEnd) nodes.push(make("br"));
    else nodes.push((!isLabel && link(target ?? bracketed ?? bare, label ? inline(label, true) : [])) || whole);
  }
  nodes.push(text.slice(end));
  return nodes;
}

const FENCE = /^( *)(`{3,}(?=[^`]*$)(?!`)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6})(?: |$)(.*)/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:([-*+])|(\d{1,9})[.)])(?: {1,4}|$)/;

/** @param {string} line */
const isRule = (line) => /^(-{3,}|\*{3,}|_{3,})$/.test(line.replaceAll(" ", ""));
/** @param {string} line */
const indentOf = (line) => line.length - line.trimStart().length;
/** @param {string} line @param {number} most */
const unindent = (line, most) => line.slice(Math.min(most, indentOf(line)));
/** @param {string} line */
const cellsOf = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim().replaceAll("\\|", "|"));

/** The blocks of some lines. Each method takes the lines of one. */
class Blocks {
  #lines;
  #depth;
  #at = 0;

  /** @param {string[]} lines @param {number} depth */
  constructor(lines, depth) {
    this.#lines = lines;
    this.#depth = depth;
  }

  get #line() {
    return this.#lines[this.#at];
  }

  /** @returns {HTMLElement[]} */
  read() {
    const blocks = [];
    for (this.#takeWhile((line) => !line.trim()); this.#line !== undefined; this.#takeWhile((line) => !line.trim()))
      blocks.push((this.#kind() ?? this.#paragraph).call(this));
    return blocks;
  }

  /** @param {(line: string) => unknown} belongs */
  #takeWhile(belongs) {
    const start = this.#at;
    while (this.#line !== undefined && belongs(this.#line)) this.#at++;
    return this.#lines.slice(start, this.#at);
  }

  /** The method for the block that starts at this line, unless that is a paragraph. @returns {(() => HTMLElement) | undefined} */
  #kind() {
    const mayNest = this.#depth < MOST_DEPTH;
    if (FENCE.test(this.#line)) return this.#code;
    if (HEADING.test(this.#line)) return this.#heading;
    if (isRule(this.#line)) return this.#rule;
    if (mayNest && QUOTE.test(this.#line)) return this.#quote;
    if (mayNest && ITEM.test(this.#line)) return this.#list;
    return this.#startsTable() ? this.#table : undefined;
  }

  #startsTable() {
    const next = this.#lines[this.#at + 1];
    if (!this.#line.includes("|") || !next?.includes("|")) return false;
    const cells = cellsOf(next);
    return (
      cells.length <= MOST_COLUMNS &&
      cells.length === cellsOf(this.#line).length &&
      cells.every((cell) => /^:?-+:?$/.test(cell))
    );
  }

  #paragraph() {
    const lines = this.#takeWhile((line) => line.trim() && !this.#kind());
    return make("p", inline(lines.map((line) => line.trim()).join("\n")), { dir: "auto" });
  }

  #heading() {
    const [, marks, text] = HEADING.exec(this.#lines[this.#at++]) ?? [];
    return make(`h${marks.length}`, inline(text.trim().replace(/ #+$/, "")));
  }

  #rule() {
    this.#at++;
    return make("hr");
  }

  /** One that is not closed runs to the end, as it does while a reply streams. */
  #code() {
    const [, indent, fence, language] = FENCE.exec(this.#lines[this.#at++]) ?? [];
    const lines = this.#takeWhile(
      (line) => !(line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim()) && indentOf(line) < indent.length + 4),
    );
    this.#at++;
    const code = make("code", [lines.map((line) => `${unindent(line, indent.length)}\n`).join("")]);
    const copy = make("button", ["Copy"], { type: "button", className: "copy", hidden: !navigator.clipboard });
    return make("div", [make("div", [make("span", [language]), copy]), make("pre", [code])], { className: "code" });
  }

  #quote() {
    const lines = this.#takeWhile((line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
    return make("blockquote", new Blocks(lines, this.#depth + 1).read());
  }

  /** Models often indent an item's later lines by two spaces, however wide its number is. */
  #list() {
    const [, bullet, start] = ITEM.exec(this.#line) ?? [];
    const list = bullet ? make("ul") : make("ol", [], start === "1" ? {} : { start });
    for (let item; (item = ITEM.exec(this.#line ?? "")) && item[1] === bullet && !isRule(this.#line); ) {
      const [width, indent] = [item[0].length, indentOf(this.#line)];
      const first = this.#lines[this.#at++].slice(width);
      const later = this.#takeWhile((line) => !line.trim() || indentOf(line) >= indent + 2);
      list.append(
        make("li", new Blocks([first, ...later.map((line) => unindent(line, width))], this.#depth + 1).read()),
      );
    }
    return list;
  }

  #table() {
    const [titles, rules] = [cellsOf(this.#lines[this.#at++]), cellsOf(this.#lines[this.#at++])];
    /** @param {string} tag @param {string[]} texts */
    const row = (tag, texts) => {
      const cells = rules.map((rule, column) => {
        const cell = make(tag, inline(texts[column] ?? ""));
        if (rule.endsWith(":")) cell.style.textAlign = rule.startsWith(":") ? "center" : "right";
        return cell;
      });
      return make("tr", cells);
    };
    const rows = this.#takeWhile((line) => line.includes("|")).map((line) => row("td", cellsOf(line)));
    return make("div", [make("table", [make("thead", [row("th", titles)]), make("tbody", rows)])], {
      className: "table",
    });
  }
}

/** Blocks that are as they were stay, and with them the reader's selection. @param {HTMLElement} parent @param {string} text */
export function showMarkdown(parent, text) {
  const blocks = new Blocks(text.trimEnd().split(/\r\n|[\r\n\u2028\u2029]/), 0).read();
  const old = [...parent.children];
  blocks.forEach((block, index) => {
    if (!old[index]) parent.append(block);
    else if (!old[index].isEqualNode(block)) old[index].replaceWith(block);
  });
  for (const block of old.slice(blocks.length)) block.remove();
}
