// Loading nibble.wasm, and passing C's values to and from it.
import { CODES, messageOf, NibbleError } from "./errors.js";

const ERROR_BYTES = 512;
const FIELD_BYTES = { bool: 1, u32: 4, f32: 4, u64: 8 };
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** @typedef {[type: keyof typeof FIELD_BYTES, value: number | bigint | boolean | undefined, name?: string]} Field */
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
      clock_time_get: (_clock, _precision, time) => this.setU64(time, Date.now() * 1e6),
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
    this.#error = this.alloc(ERROR_BYTES);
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

  /** @param {number} at @param {...number} values */
  setU32(at, ...values) {
    new Uint32Array(this.memory.buffer, at, values.length).set(values);
  }

  /** @param {number} at @param {number} count */
  u64s(at, count) {
    return Array.from(new BigUint64Array(this.memory.buffer, at, count), Number);
  }

  /** @param {number} at @param {...number} values */
  setU64(at, ...values) {
    new BigUint64Array(this.memory.buffer, at, values.length).set(values.map(BigInt));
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
    const at = size < 2 ** 31 ? this.c.malloc(size) : 0;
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

  /** Lays out a struct that starts with struct_size, as C does. @param {...Field} fields */
  struct(...fields) {
    const at = this.temp(8 * fields.length + 8);
    const view = this.view;
    let size = 4;
    for (const [type, value = 0, name] of fields) {
      const bytes = FIELD_BYTES[type];
      const isWhole = typeof value === "bigint" || Number.isInteger(value);
      const fits =
        type === "bool" ||
        (type === "f32"
          ? typeof value === "number"
          : isWhole && BigInt.asUintN(8 * bytes, BigInt(value)) === BigInt(value));
      if (!fits)
        throw new NibbleError(
          "bad-argument",
          `${name} is ${value}, needs a ${type === "f32" ? "number" : "whole number from 0 up"}.`,
        );
      size = Math.ceil(size / bytes) * bytes;
      if (type === "u64") view.setBigUint64(at + size, BigInt(value), true);
      else if (type === "u32") view.setUint32(at + size, Number(value), true);
      else if (type === "f32") view.setFloat32(at + size, Number(value), true);
      else view.setUint8(at + size, value ? 1 : 0);
      size += bytes;
    }
    this.setU32(at, Math.ceil(size / 8) * 8);
    return at;
  }

  /** Calls a function whose last parameter is a nib_error. @param {string} name @param {...(number | bigint)} args */
  call(name, ...args) {
    const status = this.c[name](...args, this.#error);
    if (status) throw new NibbleError(CODES[status], this.text(this.#error + 4));
  }

  /** The same, for one that then gives a pointer. @param {string} name @param {...number} args */
  create(name, ...args) {
    return this.scoped(() => {
      const result = this.temp(4);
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
        return 0;
      } catch (error) {
        const status = CODES.indexOf(error instanceof NibbleError ? error.code : usual);
        const err = args[args.length - 1];
        if (err) {
          this.setU32(err, status);
          this.setText(err + 4, ERROR_BYTES - 4, messageOf(error));
        }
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
