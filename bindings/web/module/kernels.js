// The public kernels on a page's own device. include/nibble/kernels.h and sort.h say what each parameter means.
import * as abi from "./abi.js";
import { NibbleError } from "./errors.js";
import { GpuHost } from "./host_gpu.js";
import { enumValue, Wasm, WORD_BYTES } from "./wasm.js";

/** @typedef {GPUBuffer | {buffer: GPUBuffer, offset?: number, size?: number}} Span */
/** @typedef {keyof typeof abi.nib_type} Type */
/** @typedef {{layout: keyof typeof abi.nib_layout, rows: number, cols: number, groupSize?: number, scaleType?: Type}} Shape */
/** @typedef {{count: number, rows?: number, keyType?: keyof typeof abi.nib_key_type}} KeyRows */
/** @typedef {KeyRows & {firstBit?: number, endBit?: number}} Digits */
/** @typedef {Digits & {valueType?: keyof typeof abi.nib_sort_values, descending?: boolean}} SortShape */
/** @typedef {KeyRows & {k: number, smallest?: boolean}} TopKShape */

/**
 * @typedef {{a: Span, x: Span, y: Span, bias?: Span, secondBias?: Span, rows: number, cols: number} & Partial<Record<
 *   "channels" | "batch" | "broadcast" | "aOffset" | "aRowStride" | "aChannelStride" | "aBatchStride" | "xOffset" |
 *   "xChannelStride" | "xBatchStride" | "yOffset" | "yBatchStride", number>>} MatvecParams
 */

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

  /** The members of a nib_span. @param {string} name @param {any} span */
  #span(name, span) {
    const buffer = span?.buffer ?? span;
    const offset = span?.offset ?? 0;
    const size = span?.buffer && span.size !== undefined ? span.size : buffer ? buffer.size - offset : 0;
    if (buffer && !(offset + size <= buffer.size)) {
      throw new NibbleError("bad-argument", `${name} needs to be a GPUBuffer, or a range inside one.`);
    }
    return { buffer: buffer ? this.#lend(buffer) : 0, offset, size };
  }

  /** @param {import("./wasm.js").Struct} struct @param {Record<string, any>} params @returns {number} */
  #struct(struct, params) {
    const unknown = Object.keys(params).find((name) => !Object.hasOwn(struct.members, name) || name === "structSize");
    if (unknown) throw new NibbleError("bad-argument", `There is no parameter ${unknown}.`);
    const values = Object.entries(struct.members).map(([name, { type }]) => {
      const value = params[name];
      if (type === abi.nib_span) return [name, this.#span(name, value)];
      return [name, name === "shape" ? (value ? this.#struct(abi.nib_weight_shape, value) : 0) : value];
    });
    return this.#wasm.struct(struct, Object.fromEntries(values));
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

  /** @param {string} name @param {import("./wasm.js").Struct} struct @param {GPUCommandEncoder} encoder @param {object} params */
  #record(name, struct, encoder, params) {
    this.#during(() => {
      this.#wasm.call("nib_webgpu_record_into", this.#cmd, this.#lend(encoder));
      this.#wasm.call(name, this.#cmd, this.#struct(struct, params));
    });
  }

  /** @param {string} name @param {() => number[]} args */
  #size(name, args) {
    return this.#during(() => {
      const size = this.#wasm.temp(BigUint64Array.BYTES_PER_ELEMENT);
      this.#wasm.call(name, ...args(), size);
      return this.#wasm.u64(size);
    });
  }

  /** @param {"q8_1" | "q8_1_x4"} type @param {number} count */
  quantizedSize(type, count) {
    return Number(this.#wasm.c.nib_quantized_size(enumValue(abi.nib_type, "type", type), BigInt(count)));
  }

  /** @param {GPUCommandEncoder} encoder @param {{x: Span, y: Span, count: number, yType: "q8_1" | "q8_1_x4"}} params */
  quantize(encoder, params) {
    this.#record("nib_cmd_quantize", abi.nib_quantize_params, encoder, params);
  }

  /** @param {Shape} shape */
  weightSize(shape) {
    return this.#size("nib_weight_size", () => [this.#struct(abi.nib_weight_shape, shape)]);
  }

  /** The order of a weight's columns, from its g_idx. @param {Shape} shape @param {Int32Array} groups */
  weightOrder(shape, groups) {
    if (groups.length !== shape.cols)
      throw new NibbleError("bad-argument", `groups has ${groups.length} items, needs ${shape.cols}.`);
    return this.#during(() => {
      const wasm = this.#wasm;
      const [from, to] = [wasm.temp(WORD_BYTES * groups.length), wasm.temp(WORD_BYTES * groups.length)];
      new Int32Array(wasm.memory.buffer, from, groups.length).set(groups);
      wasm.call("nib_weight_order", this.#struct(abi.nib_weight_shape, shape), from, to);
      return new Uint32Array(wasm.memory.buffer, to, groups.length).slice();
    });
  }

  /**
   * @param {GPUCommandEncoder} encoder
   * @param {{shape: Shape, data: Span, prepared: Span, scales?: Span, zeros?: Span, order?: Span}} params
   */
  prepareWeight(encoder, params) {
    this.#record("nib_cmd_prepare_weight", abi.nib_prepare_params, encoder, params);
  }

  /**
   * @param {GPUCommandEncoder} encoder
   * @param {{shape: Shape, prepared: Span, x: Span, y: Span, m: number, xType?: Type, yType?: "f32" | "f16",
   *   batch?: number, alpha?: number, order?: Span}} params
   */
  linear(encoder, params) {
    this.#record("nib_cmd_linear", abi.nib_linear_params, encoder, params);
  }

  /** @param {GPUCommandEncoder} encoder @param {MatvecParams} params */
  matvec(encoder, params) {
    this.#record("nib_cmd_matvec", abi.nib_matvec_params, encoder, params);
  }

  /** @param {SortShape} params */
  sortScratchSize(params) {
    return this.#size("nib_sort_scratch_size", () => [this.#gpu, this.#struct(abi.nib_sort_params, params)]);
  }

  /** @param {GPUCommandEncoder} encoder @param {SortShape & {keys: Span, values?: Span, scratch?: Span, gpuCount?: Span}} params */
  sort(encoder, params) {
    this.#record("nib_cmd_sort", abi.nib_sort_params, encoder, params);
  }

  /** @param {GPUCommandEncoder} encoder @param {Digits & {keys: Span, counts: Span, gpuCount?: Span}} params */
  histogram(encoder, params) {
    this.#record("nib_cmd_histogram", abi.nib_histogram_params, encoder, params);
  }

  /** @param {TopKShape} params */
  topKScratchSize(params) {
    return this.#size("nib_top_k_scratch_size", () => [this.#gpu, this.#struct(abi.nib_top_k_params, params)]);
  }

  /** @param {GPUCommandEncoder} encoder @param {TopKShape & {keys: Span, topKeys: Span, topIndices: Span, scratch?: Span}} params */
  topK(encoder, params) {
    this.#record("nib_cmd_top_k", abi.nib_top_k_params, encoder, params);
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
