// Loading nibble.wasm, and passing C's values to and from it.
import { nib_error, nib_status } from "./abi.js";
import { CODES, messageOf, NibbleError } from "./errors.js";

/** The size of a pointer, a size_t, an enum and a token. */
export const WORD_BYTES = Uint32Array.BYTES_PER_ELEMENT;
const NANOSECONDS_PER_MILLISECOND = 1e6;
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** @typedef {{size: number, members: Record<string, Member>}} Struct As abi.js describes one. */
/** @typedef {Record<string, number>} Enum */
/** @typedef {{offset: number, size: number, type: "bool" | "u32" | "u64" | "f32" | "text" | Enum | Struct}} Member */
/** @typedef {Record<string, (...args: any[]) => any>} Functions */

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiled;

async function compile() {
  const url = new URL("nibble.wasm", import.meta.url);
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (error) {
    compiled = undefined;
    throw new NibbleError("download-failed", `Could not load ${url}: ${messageOf(error)}. Serve it beside nibble.js.`);
  }
}

/** @param {Enum | Struct} type @returns {type is Struct} */
const isStruct = (type) => "members" in type;

/** @param {import("./errors.js").ErrorCode} code @returns {number | undefined} */
const statusOf = (code) => /** @type {Enum} */ (nib_status)[code.replaceAll("-", "_")];

/** The value of one of an enum's names. @param {Enum} type @param {string} name For errors. @param {string} choice */
export function enumValue(type, name, choice) {
  if (Object.hasOwn(type, choice)) return type[choice];
  throw new NibbleError("bad-argument", `${name} is ${choice}, needs one of ${Object.keys(type).join(", ")}.`);
}

/** @param {string} name For errors. @param {any} value @param {number} bytes The size of the integer that it has to fit. */
export function unsignedValue(name, value, bytes) {
  const isWhole = typeof value === "bigint" || Number.isInteger(value);
  if (isWhole && BigInt.asUintN(8 * bytes, BigInt(value)) === BigInt(value)) return BigInt(value);
  throw new NibbleError("bad-argument", `${name} is ${value}, needs a whole number from 0 up.`);
}

export class Wasm {
  /** The library's functions. @type {Functions} */
  c = {};
  memory = new WebAssembly.Memory({ initial: 0 });
  /** @type {number[]} */
  #temporaries = [];
  #error = 0;

  /** @param {Functions} imports */
  async start(imports) {
    const module = await (compiled ??= compile());
    // A user of the kernels provides no files or text, and never reaches those imports.
    /** @type {Functions} */
    const provided = {
      ...imports,
      emscripten_notify_memory_growth() {},
      environ_sizes_get: (count, size) => {
        this.setU32(count, 0);
        this.setU32(size, 0);
      },
      environ_get() {},
      clock_time_get: (_clock, _precision, time) => this.setU64(time, Date.now() * NANOSECONDS_PER_MILLISECOND),
    };
    /** @type {Record<string, Functions>} */
    const all = {};
    for (const { module: group, name } of WebAssembly.Module.imports(module)) {
      (all[group] ??= {})[name] =
        provided[name] ??
        (() => {
          throw new Error(`nibble.wasm called ${name}`);
        });
    }
    const { exports } = await WebAssembly.instantiate(module, all);
    this.c = /** @type {Functions} */ (exports);
    this.memory = /** @type {WebAssembly.Memory} */ (exports.memory);
    this.c._initialize();
    this.#error = this.alloc(nib_error.size);
  }

  /** Views last only until memory grows, so none is kept. */
  get view() {
    return new DataView(this.memory.buffer);
  }

  /** @param {number} at @param {number} size */
  bytes(at, size) {
    return new Uint8Array(this.memory.buffer, at, size);
  }

  /** @param {number} at */
  u32(at) {
    return this.view.getUint32(at, true);
  }

  /** @param {number} at @param {number} value */
  setU32(at, value) {
    this.view.setUint32(at, value, true);
  }

  /** @param {number} at */
  u64(at) {
    return Number(this.view.getBigUint64(at, true));
  }

  /** @param {number} at @param {number | bigint} value */
  setU64(at, value) {
    this.view.setBigUint64(at, BigInt(value), true);
  }

  /** @param {number} at @param {number} [length] Without one, up to a NUL. */
  text(at, length = new Uint8Array(this.memory.buffer, at).indexOf(0)) {
    return decoder.decode(this.bytes(at, length));
  }

  /** Writes as much as fits, and a NUL. @param {number} at @param {number} size @param {string} text */
  setText(at, size, text) {
    encoder.encodeInto(text, this.bytes(at, size).fill(0).subarray(0, -1));
  }

  /** Zeros, to be freed. @param {number} size @returns {number} */
  alloc(size) {
    const at = size < 2 ** 31 ? this.c.malloc(Math.max(size, 1)) : 0;
    if (!at) throw new NibbleError("no-memory", "Out of WebAssembly memory.");
    this.bytes(at, size).fill(0);
    return at;
  }

  /** UTF-8 and a NUL, to be freed. @param {string} text */
  allocText(text) {
    const bytes = encoder.encode(text);
    const at = this.alloc(bytes.length + 1);
    this.bytes(at, bytes.length).set(bytes);
    return { at, length: bytes.length };
  }

  /**
   * Frees what temp, tempText and struct allocate while `work` runs.
   * @template T @param {() => T} work
   */
  scoped(work) {
    const outer = this.#temporaries;
    this.#temporaries = [];
    try {
      return work();
    } finally {
      for (const at of this.#temporaries) this.c.free(at);
      this.#temporaries = outer;
    }
  }

  /** @param {number} size */
  temp(size) {
    const at = this.alloc(size);
    this.#temporaries.push(at);
    return at;
  }

  /** @param {string} text */
  tempText(text) {
    const copy = this.allocText(text);
    this.#temporaries.push(copy.at);
    return copy;
  }

  /**
   * Reads a struct whose members are numbers, pointers or bools.
   * @template {Struct} S @param {S} struct @param {number} at @returns {Record<keyof S["members"], number>}
   */
  read(struct, at) {
    const view = this.view;
    /** @type {any} */
    const values = {};
    for (const name in struct.members) {
      const { offset, type } = struct.members[name];
      if (type === "f32") values[name] = view.getFloat32(at + offset, true);
      else if (type === "bool") values[name] = view.getUint8(at + offset);
      else
        values[name] =
          type === "u64" ? Number(view.getBigUint64(at + offset, true)) : view.getUint32(at + offset, true);
    }
    return values;
  }

  /**
   * Sets members of a struct, and its struct_size if it has one. The values may be a user's, so they are checked. An
   * enum's is a name, and one that is undefined is left as it is.
   * @template {Struct} S @param {S} struct @param {number} at @param {{[name in keyof S["members"]]?: unknown}} values
   * @param {string} [owner] Comes before a member's name in errors.
   */
  write(struct, at, values, owner = "") {
    for (const name in struct.members) {
      const member = struct.members[name];
      const value = name === "structSize" ? struct.size : values[name];
      if (value !== undefined) this.#setMember(member, at + member.offset, owner + name, value);
    }
  }

  /** @param {Member} member @param {number} at @param {string} name @param {any} value */
  #setMember({ type, size }, at, name, value) {
    switch (type) {
      case "bool":
        return this.view.setUint8(at, value ? 1 : 0);
      case "u32":
        return this.setU32(at, Number(unsignedValue(name, value, size)));
      case "u64":
        return this.setU64(at, unsignedValue(name, value, size));
      case "f32":
        if (typeof value !== "number") throw new NibbleError("bad-argument", `${name} is ${value}, needs a number.`);
        return this.view.setFloat32(at, value, true);
      case "text":
        return this.setText(at, size, value);
      default:
        if (isStruct(type)) return this.write(type, at, value, `${name}'s `);
        return this.setU32(at, enumValue(type, name, value));
    }
  }

  /**
   * A temporary struct, with zeros in the members that have no value.
   * @template {Struct} S @param {S} struct @param {{[name in keyof S["members"]]?: unknown}} values
   */
  struct(struct, values) {
    const at = this.temp(struct.size);
    this.write(struct, at, values);
    return at;
  }

  /**
   * A temporary array of them.
   * @template {Struct} S @param {S} struct @param {{[name in keyof S["members"]]?: unknown}[]} items
   */
  structs(struct, items) {
    const at = this.temp(items.length * struct.size);
    for (const [i, values] of items.entries()) this.write(struct, at + i * struct.size, values);
    return at;
  }

  /** A temporary array of tokens, sizes or pointers. @param {ArrayLike<number>} values */
  words(values) {
    const at = this.temp(values.length * WORD_BYTES);
    new Uint32Array(this.memory.buffer, at, values.length).set(values);
    return at;
  }

  /** A copy of such an array. @param {number} at @param {number} count */
  readWords(at, count) {
    return new Uint32Array(this.memory.buffer, at, count).slice();
  }

  /** Calls a function whose last parameter is a nib_error. @param {string} name @param {...(number | bigint)} args */
  call(name, ...args) {
    const status = this.c[name](...args, this.#error);
    if (status === nib_status.ok) return;
    const code = CODES.find((code) => statusOf(code) === status) ?? "driver-error";
    throw new NibbleError(code, this.text(this.#error + nib_error.members.message.offset));
  }

  /** The same, for one that then gives a pointer or a bool. @param {string} name @param {...number} args */
  create(name, ...args) {
    return this.scoped(() => {
      const result = this.temp(WORD_BYTES);
      this.call(name, ...args, result);
      return this.u32(result);
    });
  }

  /**
   * Makes an import whose last parameter is a nib_error, and which returns a status, of a function that throws.
   * @param {import("./errors.js").ErrorCode} usual For errors that are not the module's own.
   * @param {(...args: any[]) => void} work
   */
  reporting(usual, work) {
    return (/** @type {any[]} */ ...args) => {
      try {
        work(...args);
        return nib_status.ok;
      } catch (error) {
        const status = statusOf(error instanceof NibbleError ? error.code : usual);
        const err = args.at(-1);
        if (err) this.write(nib_error, err, { status, message: messageOf(error) });
        return status;
      }
    };
  }
}

/** Numbers that stand for JavaScript's objects in C. 0 stands for none. */
export class Handles {
  /** @type {Map<number, any>} */
  #objects = new Map();
  #last = 0;

  /** @param {unknown} object */
  add(object) {
    do this.#last = (this.#last % 0x7fffffff) + 1;
    while (this.#objects.has(this.#last));
    this.#objects.set(this.#last, object);
    return this.#last;
  }

  /** @param {number | bigint} handle */
  get(handle) {
    return this.#objects.get(Number(handle));
  }

  /** @param {number | bigint} handle */
  take(handle) {
    const object = this.get(handle);
    this.#objects.delete(Number(handle));
    return object;
  }
}
