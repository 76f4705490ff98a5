// The public kernels on a page's own device. include/nibble/kernels.h and sort.h say what each parameter means.
import { NibbleError } from "./errors.js";
import { GpuHost } from "./host_gpu.js";
import { Wasm } from "./wasm.js";

// In the order of C's enums.
const TYPES = /** @type {const} */ (["f32", "f16", "bf16", "q8_1", "q8_1_x4"]);
const KEY_TYPES = /** @type {const} */ (["u32", "i32", "f32", "u64", "i64", "f64"]);
const VALUE_TYPES = /** @type {const} */ (["none", "32", "64", "argsort"]);
const LAYOUTS = /** @type {const} */ ([
  "",
  "f32",
  "f16",
  "bf16",
  "q4_0",
  "q4_1",
  "q8_0",
  "q4_k",
  "q6_k",
  "executorch",
  "w4a16",
  "q5_0",
  "q5_1",
  "q2_k",
  "q3_k",
  "q5_k",
  "iq4_nl",
  "iq4_xs",
  "compressed",
  "compressed_zeros",
  "gptq_v1",
  "gptq_v2",
  "awq",
  "mlx",
  "torchao_tiled",
  "torchao_plain",
  "torchao_unpacked",
  "torchao_int8",
  "nbits",
  "nbits_zeros",
  "nbits_float_zeros",
]);

/** @typedef {GPUBuffer | {buffer: GPUBuffer, offset?: number, size?: number}} Span */
/** @typedef {typeof TYPES[number]} Type */
/** @typedef {{layout: Exclude<typeof LAYOUTS[number], "">, rows: number, cols: number, groupSize?: number, scaleType?: Type}} Shape */
/** @typedef {{count: number, rows?: number, keyType?: typeof KEY_TYPES[number]}} KeyRows */
/** @typedef {KeyRows & {firstBit?: number, endBit?: number}} Digits */
/** @typedef {Digits & {valueType?: typeof VALUE_TYPES[number], descending?: boolean}} SortShape */
/** @typedef {KeyRows & {k: number, smallest?: boolean}} TopKShape */

/**
 * @typedef {{a: Span, x: Span, y: Span, bias?: Span, secondBias?: Span, rows: number, cols: number} & Partial<Record<
 *   "channels" | "batch" | "broadcast" | "aOffset" | "aRowStride" | "aChannelStride" | "aBatchStride" | "xOffset" |
 *   "xChannelStride" | "xBatchStride" | "yOffset" | "yBatchStride", number>>} MatvecParams
 */

/** @type {Record<string, readonly string[]>} */
const ENUMS = { type: TYPES, key: KEY_TYPES, values: VALUE_TYPES, layout: LAYOUTS };

// C's structs. A member is a u32 unless it says otherwise.
const STRUCTS = {
  shape: "layout:layout rows cols groupSize scaleType:type",
  quantize: "x:span y:span count:u64 yType:type",
  prepare_weight: "shape:shape data:span scales:span prepared:span zeros:span order:span",
  linear: "shape:shape prepared:span x:span y:span xType:type yType:type m batch alpha:f32 order:span",
  matvec:
    "a:span x:span y:span bias:span secondBias:span rows cols channels batch broadcast aOffset aRowStride " +
    "aChannelStride aBatchStride xOffset xChannelStride xBatchStride yOffset yBatchStride",
  sort: "keys:span values:span scratch:span gpuCount:span count:u64 rows keyType:key valueType:values firstBit endBit descending:bool",
  histogram: "keys:span counts:span gpuCount:span count:u64 rows keyType:key firstBit endBit",
  top_k: "keys:span topKeys:span topIndices:span scratch:span count:u64 rows k keyType:key smallest:bool",
};

/** @param {readonly string[]} names @param {string} member @param {string | undefined} value */
function enumValue(names, member, value) {
  if (value !== undefined && !names.includes(value)) {
    throw new NibbleError("bad-argument", `${member} is ${value}, needs one of ${names.filter(Boolean).join(", ")}.`);
  }
  return value === undefined ? 0 : names.indexOf(value);
}

/** Each kernel records a compute pass into your encoder. Buffers need the usage STORAGE. */
export class Kernels {
  #wasm = new Wasm();
  #host;
  #gpu = 0;
  #cmd = 0;
  /** The handles of the page's objects, during a call. @type {Map<object, number>} */
  #lent = new Map();

  /** Use Kernels.create. @private @param {GPUDevice} device */
  constructor(device) {
    this.#host = new GpuHost(this.#wasm, device, false);
  }

  /**
   * The kernels use the features and limits that the device was requested with. This submits a quick test of them.
   * @param {GPUDevice} device
   */
  static async create(device) {
    const kernels = new Kernels(device);
    await kernels.#wasm.start(kernels.#host.imports());
    kernels.#gpu = await kernels.#host.adopt();
    kernels.#cmd = kernels.#wasm.create("nib_cmd_create", kernels.#gpu);
    return kernels;
  }

  /** @param {object} object */
  #lend(object) {
    if (!this.#lent.has(object)) this.#lent.set(object, this.#host.handles.add(object));
    return this.#lent.get(object) ?? 0;
  }

  /** @param {string} name @param {any} span @returns {import("./wasm.js").Field[]} */
  #spanFields(name, span) {
    const buffer = span?.buffer ?? span;
    const offset = span?.offset ?? 0;
    const size = span?.buffer && span.size !== undefined ? span.size : buffer ? buffer.size - offset : 0;
    if (buffer && !(offset + size <= buffer.size)) {
      throw new NibbleError("bad-argument", `${name} needs to be a GPUBuffer, or a range inside one.`);
    }
    return [
      ["u64", buffer ? this.#lend(buffer) : 0],
      ["u64", offset, `${name}'s offset`],
      ["u64", size, `${name}'s size`],
    ];
  }

  /** @param {keyof typeof STRUCTS} kind @param {Record<string, any>} values @returns {number} */
  #struct(kind, values) {
    const members = STRUCTS[kind].split(" ").map((member) => member.split(":"));
    const stranger = Object.keys(values).find((key) => !members.some(([name]) => name === key));
    if (stranger) throw new NibbleError("bad-argument", `There is no parameter ${stranger}.`);
    return this.#wasm.struct(
      ...members.flatMap(
        /** @returns {import("./wasm.js").Field[]} */ ([name, type = "u32"]) => {
          if (type === "span") return this.#spanFields(name, values[name]);
          if (type === "shape") return [["u32", values[name] ? this.#struct("shape", values[name]) : 0]];
          if (type in ENUMS) return [["u32", enumValue(ENUMS[type], name, values[name])]];
          return [[/** @type {"u32"} */ (type), values[name], name]];
        },
      ),
    );
  }

  /** @template T @param {() => T} work */
  #during(work) {
    if (!this.#cmd) throw new NibbleError("bad-argument", "These kernels have been destroyed.");
    try {
      return this.#wasm.scoped(work);
    } finally {
      for (const handle of this.#lent.values()) this.#host.handles.take(handle);
      this.#lent.clear();
    }
  }

  /** @param {keyof typeof STRUCTS} kind @param {GPUCommandEncoder} encoder @param {object} params */
  #record(kind, encoder, params) {
    this.#during(() => {
      this.#wasm.call("nib_webgpu_record_into", this.#cmd, this.#lend(encoder));
      this.#wasm.call(`nib_cmd_${kind}`, this.#cmd, this.#struct(kind, params));
    });
  }

  /** @param {string} name @param {() => number[]} args */
  #size(name, args) {
    return this.#during(() => {
      const size = this.#wasm.temp(8);
      this.#wasm.call(name, ...args(), size);
      return this.#wasm.u64s(size, 1)[0];
    });
  }

  /** @param {"q8_1" | "q8_1_x4"} type @param {number} count */
  quantizedSize(type, count) {
    return Number(this.#wasm.c.nib_quantized_size(enumValue(TYPES, "type", type), BigInt(count)));
  }

  /** @param {GPUCommandEncoder} encoder @param {{x: Span, y: Span, count: number, yType: "q8_1" | "q8_1_x4"}} params */
  quantize(encoder, params) {
    this.#record("quantize", encoder, params);
  }

  /** @param {Shape} shape */
  weightSize(shape) {
    return this.#size("nib_weight_size", () => [this.#struct("shape", shape)]);
  }

  /** The order of a weight's columns, from its g_idx. @param {Shape} shape @param {Int32Array} groups */
  weightOrder(shape, groups) {
    if (groups.length !== shape.cols)
      throw new NibbleError("bad-argument", `groups has ${groups.length} items, needs ${shape.cols}.`);
    return this.#during(() => {
      const wasm = this.#wasm;
      const [from, to] = [wasm.temp(4 * groups.length + 4), wasm.temp(4 * groups.length + 4)];
      new Int32Array(wasm.memory.buffer, from, groups.length).set(groups);
      wasm.call("nib_weight_order", this.#struct("shape", shape), from, to);
      return new Uint32Array(wasm.memory.buffer, to, groups.length).slice();
    });
  }

  /**
   * @param {GPUCommandEncoder} encoder
   * @param {{shape: Shape, data: Span, prepared: Span, scales?: Span, zeros?: Span, order?: Span}} params
   */
  prepareWeight(encoder, params) {
    this.#record("prepare_weight", encoder, params);
  }

  /**
   * @param {GPUCommandEncoder} encoder
   * @param {{shape: Shape, prepared: Span, x: Span, y: Span, m: number, xType?: Type, yType?: "f32" | "f16",
   *   batch?: number, alpha?: number, order?: Span}} params
   */
  linear(encoder, params) {
    this.#record("linear", encoder, params);
  }

  /** @param {GPUCommandEncoder} encoder @param {MatvecParams} params */
  matvec(encoder, params) {
    this.#record("matvec", encoder, params);
  }

  /** @param {SortShape} params */
  sortScratchSize(params) {
    return this.#size("nib_sort_scratch_size", () => [this.#gpu, this.#struct("sort", params)]);
  }

  /** @param {GPUCommandEncoder} encoder @param {SortShape & {keys: Span, values?: Span, scratch?: Span, gpuCount?: Span}} params */
  sort(encoder, params) {
    this.#record("sort", encoder, params);
  }

  /** @param {GPUCommandEncoder} encoder @param {Digits & {keys: Span, counts: Span, gpuCount?: Span}} params */
  histogram(encoder, params) {
    this.#record("histogram", encoder, params);
  }

  /** @param {TopKShape} params */
  topKScratchSize(params) {
    return this.#size("nib_top_k_scratch_size", () => [this.#gpu, this.#struct("top_k", params)]);
  }

  /** @param {GPUCommandEncoder} encoder @param {TopKShape & {keys: Span, topKeys: Span, topIndices: Span, scratch?: Span}} params */
  topK(encoder, params) {
    this.#record("top_k", encoder, params);
  }

  /** Reuses the memory of recorded parameters. Call it once all that was recorded has been submitted: each frame, say. */
  reset() {
    this.#during(() => this.#wasm.call("nib_cmd_reset", this.#cmd));
  }

  destroy() {
    this.#wasm.c.nib_cmd_destroy(this.#cmd);
    this.#wasm.c.nib_gpu_close(this.#gpu);
    this.#cmd = this.#gpu = 0;
  }
}
