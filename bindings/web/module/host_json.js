// src/base/json.h, on JSON.parse. A value gets a node when C first reaches it, and all go when their root does.
import { messageOf } from "./errors.js";
import { Handles } from "./wasm.js";

const NULL = 0,
  BOOL = 1,
  NUMBER = 2,
  STRING = 3,
  ARRAY = 4,
  OBJECT = 5;

/** @typedef {{handles: number[], texts: number[]}} Tree */
/** @typedef {{value: any, tree: Tree, keys?: string[], children?: Map<string, number>, text?: {at: number, length: number}}} Node */

/** @param {import("./wasm.js").Wasm} wasm @returns {import("./wasm.js").Functions} */
export function jsonImports(wasm) {
  const nodes = new Handles();
  /** @param {number} node */
  const contentOf = (node) => nodes.get(node)?.value;

  /** @param {number} node */
  function kindOf(node) {
    const value = contentOf(node);
    if (value === undefined || value === null) return NULL;
    return Array.isArray(value)
      ? ARRAY
      : ({ boolean: BOOL, number: NUMBER, string: STRING }[String(typeof value)] ?? OBJECT);
  }

  /** @param {unknown} value @param {Tree} tree */
  function add(value, tree) {
    const node = nodes.add({ value, tree });
    tree.handles.push(node);
    return node;
  }

  /** @param {Tree} tree @param {string} text */
  function keep(tree, text) {
    const copy = wasm.allocText(text);
    tree.texts.push(copy.at);
    return copy;
  }

  /** @param {Node} parent @param {string} key */
  function childOf(parent, key) {
    if (!Object.hasOwn(parent.value, key)) return 0;
    parent.children ??= new Map();
    if (!parent.children.has(key)) parent.children.set(key, add(parent.value[key], parent.tree));
    return parent.children.get(key) ?? 0;
  }

  /** @param {Node} node */
  const keysOf = (node) => (node.keys ??= Object.keys(node.value));

  return {
    nib_json_parse: wasm.reporting("bad-file", (text, length, name, root) => {
      wasm.setU32(root, 0);
      try {
        wasm.setU32(root, add(JSON.parse(wasm.text(text, length).replace(/^\uFEFF/, "")), { handles: [], texts: [] }));
      } catch (error) {
        throw new Error(`${wasm.text(name)} is not valid JSON: ${messageOf(error)}`);
      }
    }),
    nib_json_free(root) {
      const tree = nodes.get(root)?.tree;
      for (const at of tree?.texts ?? []) wasm.c.free(at);
      for (const node of tree?.handles ?? []) nodes.take(node);
    },
    nib_json_kind_of: kindOf,
    nib_json_is_true: (node) => contentOf(node) === true,
    nib_json_integer(node, integer) {
      const isInteger = Number.isSafeInteger(contentOf(node));
      if (isInteger) wasm.view.setBigInt64(integer, BigInt(contentOf(node)), true);
      return isInteger;
    },
    nib_json_number(node, number) {
      if (kindOf(node) === NUMBER) wasm.view.setFloat64(number, contentOf(node), true);
      return kindOf(node) === NUMBER;
    },
    nib_json_string(node, length) {
      const found = nodes.get(node);
      const text = kindOf(node) === STRING ? (found.text ??= keep(found.tree, found.value)) : { at: 0, length: 0 };
      if (length) wasm.setU32(length, text.length);
      return text.at;
    },
    nib_json_equals: (node, text) => contentOf(node) === wasm.text(text),
    nib_json_count: (node) =>
      kindOf(node) === ARRAY ? contentOf(node).length : kindOf(node) === OBJECT ? keysOf(nodes.get(node)).length : 0,
    nib_json_at: (node, index) => (kindOf(node) === ARRAY ? childOf(nodes.get(node), String(index)) : 0),
    nib_json_get: (node, key) => (kindOf(node) === OBJECT ? childOf(nodes.get(node), wasm.text(key)) : 0),
    nib_json_next(node, member) {
      const index = wasm.u32(member + 12);
      const object = nodes.get(node);
      if (kindOf(node) !== OBJECT || index >= keysOf(object).length) return false;
      const key = keep(object.tree, keysOf(object)[index]);
      wasm.setU32(member, key.at, key.length, childOf(object, keysOf(object)[index]), index + 1);
      return true;
    },
  };
}
