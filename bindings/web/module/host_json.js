// src/base/json.h, on JSON.parse. A value gets a handle when C first reaches it, and all go when their root does.
import { nib_json_kind, nib_json_member } from "./abi.js";
import { messageOf } from "./errors.js";
import { Handles } from "./wasm.js";

// JSON.parse refuses NaN and Infinity, rounds large integers, reads 1.0 as 1, and puts keys such as "2" first. Python's
// json module writes all of these, and the native reader keeps them. So before parsing, each key gets a prefix, and
// each number but a short integer becomes an object that has its spelling under a key with no prefix.
const KEY_PREFIX = " ";
const SPELLING = "number";
// A string with no end also matches, or else a search would start again at each quote inside it.
const STRING_OR_NUMBER =
  /"[^"\\]*(?:\\.[^"\\]*)*"?(\s*:)?|NaN|-?Infinity|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/gs;
const SHORT_INTEGER = /^-?\d{1,15}$/;
// No integer of 64 bits is longer.
const INTEGER = /^-?\d{1,20}$/;

// The native reader cannot tell these two from the integers beyond them, and reads all of those as infinities.
const INT64_MIN = -(2n ** 63n);
const UINT64_MAX = 2n ** 64n - 1n;

// It drops a byte-order mark.
const strictDecoder = new TextDecoder("utf-8", { fatal: true });

/**
 * @typedef {object} Node
 * @property {number} kind A nib_json_kind.
 * @property {any} value A number's is a bigint if it is an integer of 64 bits. An array's or object's is as parsed.
 * @property {Tree} tree
 * @property {Map<string, unknown>} [members] An object's, by their true keys.
 * @property {string[]} [keys] The same, by place.
 * @property {Map<string | number, number>} [children] The handles of the members or items that C has reached.
 * @property {{at: number, length: number}} [text] A string's copy for C.
 */
/** @typedef {{handles: number[], texts: number[]}} Tree What to free with a root. */

/** @param {Uint8Array} bytes @returns {unknown} */
function parse(bytes) {
  let text;
  try {
    text = strictDecoder.decode(bytes);
  } catch {
    throw new Error("it is not UTF-8");
  }
  const marked = text.replace(STRING_OR_NUMBER, (token, colon) => {
    if (colon) return `"${KEY_PREFIX}${token.slice(1)}`;
    return token[0] === '"' || SHORT_INTEGER.test(token) ? token : `{"${SPELLING}":"${token}"}`;
  });
  return JSON.parse(marked);
}

/** @param {string} spelling @returns {bigint | number} */
function numberOf(spelling) {
  if (/[^-\d]/.test(spelling)) return Number(spelling);
  const integer = INTEGER.test(spelling) ? BigInt(spelling) : UINT64_MAX;
  if (integer <= INT64_MIN || integer >= UINT64_MAX) return spelling[0] === "-" ? -Infinity : Infinity;
  return BigInt.asIntN(64, integer) === integer ? integer : Number(integer);
}

/** @param {any} parsed @returns {Pick<Node, "kind" | "value">} */
function classify(parsed) {
  if (parsed === null) return { kind: nib_json_kind.null, value: null };
  if (typeof parsed === "boolean") return { kind: nib_json_kind.bool, value: parsed };
  if (typeof parsed === "number") return { kind: nib_json_kind.number, value: BigInt(parsed) };
  if (typeof parsed === "string") return { kind: nib_json_kind.string, value: parsed.toWellFormed() };
  if (Array.isArray(parsed)) return { kind: nib_json_kind.array, value: parsed };
  if (SPELLING in parsed) return { kind: nib_json_kind.number, value: numberOf(parsed[SPELLING]) };
  return { kind: nib_json_kind.object, value: parsed };
}

/** @param {Node} object */
function membersOf(object) {
  if (!object.members) {
    object.members = new Map();
    for (const key in object.value) object.members.set(key.slice(KEY_PREFIX.length).toWellFormed(), object.value[key]);
  }
  return object.members;
}

class JsonHost {
  #wasm;
  #nodes = new Handles();

  /** @param {import("./wasm.js").Wasm} wasm */
  constructor(wasm) {
    this.#wasm = wasm;
  }

  /** Nothing for NULL, or for a value of another kind. @param {number} handle @param {number} kind @returns {Node | undefined} */
  #find(handle, kind) {
    const node = this.#nodes.get(handle);
    return node?.kind === kind ? node : undefined;
  }

  /** @param {unknown} parsed @param {Tree} tree */
  #add(parsed, tree) {
    const { kind, value } = classify(parsed);
    const handle = this.#nodes.add({ kind, value, tree });
    tree.handles.push(handle);
    return handle;
  }

  /** @param {Node} parent @param {string | number} place A key or an index. @param {unknown} parsed What is there. */
  #child(parent, place, parsed) {
    if (parsed === undefined) return 0;
    parent.children ??= new Map();
    if (!parent.children.has(place)) parent.children.set(place, this.#add(parsed, parent.tree));
    return parent.children.get(place);
  }

  /** A copy for C, which lasts as long as the tree. @param {Tree} tree @param {string} text */
  #copy(tree, text) {
    const copy = this.#wasm.allocText(text);
    tree.texts.push(copy.at);
    return copy;
  }

  /** @param {number} text @param {number} length @param {number} name @param {number} root */
  parse(text, length, name, root) {
    const wasm = this.#wasm;
    wasm.setU32(root, 0);
    try {
      const parsed = parse(wasm.bytes(text, length));
      const { kind } = classify(parsed);
      if (kind !== nib_json_kind.object && kind !== nib_json_kind.array)
        throw new Error("it needs to be one object or array");
      wasm.setU32(root, this.#add(parsed, { handles: [], texts: [] }));
    } catch (error) {
      // The marks have shifted positions and columns, but not lines.
      const problem = messageOf(error).replace(/ at position \d+| column \d+/g, "");
      throw new Error(`${wasm.text(name)} is not valid JSON: ${problem}`);
    }
  }

  /** @param {number} root */
  free(root) {
    const tree = this.#nodes.get(root)?.tree;
    for (const at of tree?.texts ?? []) this.#wasm.c.free(at);
    for (const handle of tree?.handles ?? []) this.#nodes.take(handle);
  }

  /** @param {number} handle @param {number} member A nib_json_member, whose cursor counts the members so far. */
  next(handle, member) {
    const object = this.#find(handle, nib_json_kind.object);
    if (!object) return false;
    const { cursor } = this.#wasm.read(nib_json_member, member);
    const key = (object.keys ??= [...membersOf(object).keys()])[cursor];
    if (key === undefined) return false;
    const { at, length } = this.#copy(object.tree, key);
    const value = this.#child(object, key, membersOf(object).get(key));
    this.#wasm.write(nib_json_member, member, { key: at, keyLength: length, value, cursor: cursor + 1 });
    return true;
  }

  /** @returns {import("./wasm.js").Functions} */
  imports() {
    const wasm = this.#wasm;
    return {
      nib_json_parse: wasm.reporting("bad-file", this.parse.bind(this)),
      nib_json_free: this.free.bind(this),
      nib_json_next: this.next.bind(this),
      nib_json_kind_of: (handle) => this.#nodes.get(handle)?.kind ?? nib_json_kind.null,
      nib_json_is_true: (handle) => this.#find(handle, nib_json_kind.bool)?.value === true,
      nib_json_equals: (handle, text) => this.#find(handle, nib_json_kind.string)?.value === wasm.text(text),
      nib_json_integer: (handle, integer) => {
        const value = this.#find(handle, nib_json_kind.number)?.value;
        if (typeof value === "bigint") wasm.view.setBigInt64(integer, value, true);
        return typeof value === "bigint";
      },
      nib_json_number: (handle, number) => {
        const node = this.#find(handle, nib_json_kind.number);
        if (node) wasm.view.setFloat64(number, Number(node.value), true);
        return Boolean(node);
      },
      nib_json_string: (handle, length) => {
        const node = this.#find(handle, nib_json_kind.string);
        const text = node ? (node.text ??= this.#copy(node.tree, node.value)) : { at: 0, length: 0 };
        if (length) wasm.setU32(length, text.length);
        return text.at;
      },
      nib_json_count: (handle) => {
        const object = this.#find(handle, nib_json_kind.object);
        return object ? membersOf(object).size : (this.#find(handle, nib_json_kind.array)?.value.length ?? 0);
      },
      nib_json_at: (handle, index) => {
        const array = this.#find(handle, nib_json_kind.array);
        return array ? this.#child(array, index, array.value[index]) : 0;
      },
      nib_json_get: (handle, key) => {
        const [object, name] = [this.#find(handle, nib_json_kind.object), wasm.text(key)];
        return object ? this.#child(object, name, membersOf(object).get(name)) : 0;
      },
    };
  }
}

/** @param {import("./wasm.js").Wasm} wasm */
export function jsonImports(wasm) {
  return new JsonHost(wasm).imports();
}
