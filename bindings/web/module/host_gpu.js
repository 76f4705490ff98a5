// src/gpu/webgpu/host.h, on a GPUDevice.
import * as abi from "./abi.js";
import { messageOf, NibbleError } from "./errors.js";
import { Handles } from "./wasm.js";

const PARAMS_BINDING = abi.NIB_WG_PARAMS_BINDING;
// WebGPU allows no smaller subgroup, so this holds where a browser does not say.
const LEAST_SUBGROUP_SIZE = 4;
// C only checks that a device's address is not NULL. Each host has one device.
const THE_DEVICE = 1;
// Browsers repeat a timer no faster than this.
const POLL_MILLISECONDS = 4;
/** PCI ids, which the tuning goes by. @type {Record<string, number>} */
const VENDORS = { nvidia: 0x10de, amd: 0x1002, intel: 0x8086, apple: 0x106b };

export class GpuHost {
  handles = new Handles();
  /** Ends all work. @type {NibbleError | undefined} */
  failure;
  #wasm;
  #device;
  #isOwn;
  /** What waits for pipelines, in order. @type {Promise<void> | undefined} */
  #backlog;
  /** Submissions that have not finished, the oldest first. @type {Set<Promise<void>>} */
  #running = new Set();

  /**
   * On a device of its own it catches errors, and compiles without holding up the browser's drawing. On a page's, work
   * has to go into the page's encoder at once, and errors are the page's.
   * @param {import("./wasm.js").Wasm} wasm @param {GPUDevice} device @param {boolean} isOwn
   */
  constructor(wasm, device, isOwn) {
    this.#wasm = wasm;
    this.#device = device;
    this.#isOwn = isOwn;
    device.lost.then((/** @type {{message: string}} */ info) => {
      this.failure = new NibbleError("device-lost", `the GPU was lost (${messageOf(info.message)})`);
    });
    if (!isOwn) return;
    device.addEventListener("uncapturederror", (/** @type {{error: Error}} */ { error }) => {
      const isMemory = error.constructor.name === "GPUOutOfMemoryError";
      this.failure ??= new NibbleError(
        isMemory ? "no-memory" : "driver-error",
        isMemory ? "out of GPU memory" : `WebGPU failed: ${error.message}`,
      );
    });
  }

  /** Makes the nib_gpu, and has its fast variants work out known answers. @param {number} [disabledFeatures] */
  async adopt(disabledFeatures = 0) {
    const wasm = this.#wasm;
    const gpu = wasm.scoped(() =>
      wasm.create(
        "nib_webgpu_adopt",
        wasm.struct(abi.nib_webgpu_device, { device: THE_DEVICE }),
        wasm.struct(abi.nib_gpu_options, { disabledFeatures, log: wasm.c.nib_host_logger() }),
      ),
    );
    while (!wasm.create("nib_gpu_verify", gpu)) await this.nextFinish();
    return gpu;
  }

  /** Settles when the oldest submission has finished. */
  async nextFinish() {
    // Firefox looks for finished work only every 100 ms, and at each submission, even an empty one.
    const polling = setInterval(() => this.#device.queue.submit([]), POLL_MILLISECONDS);
    await this.#running.values().next().value;
    clearInterval(polling);
  }

  /** Waits for any step that is running, and then polls. Says whether work remains. @param {number} context */
  async advance(context) {
    await this.nextFinish();
    return Boolean(this.#wasm.create("nib_context_poll", context));
  }

  /** @param {() => unknown} action Runs now if nothing is ahead of it. */
  #inTurn(action) {
    if (this.#backlog) this.#holdUntil(this.#backlog.then(action));
    else action();
  }

  /** @param {Promise<unknown>} promise */
  #holdUntil(promise) {
    const backlog = promise
      .catch((error) => (this.failure ??= new NibbleError("driver-error", `WebGPU failed: ${messageOf(error)}`)))
      .then(() => {
        if (this.#backlog === backlog) this.#backlog = undefined;
      });
    this.#backlog = backlog;
  }

  /** @param {number} at A nib_wg_description. */
  #describe(at) {
    const { limits, features, adapterInfo: info = {} } = this.#device;
    const hasDot = navigator.gpu.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product");
    // Shaders number their threads by subgroup and lane.
    const hasSubgroups = features.has("subgroups") && navigator.gpu.wgslLanguageFeatures?.has("subgroup_id");
    this.#wasm.write(abi.nib_wg_description, at, {
      maxBindingBytes: limits.maxStorageBufferBindingSize,
      maxBufferBytes: limits.maxBufferSize,
      alignment: limits.minStorageBufferOffsetAlignment,
      maxInvocations: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
      maxSharedBytes: limits.maxComputeWorkgroupStorageSize,
      maxWorkgroups: limits.maxComputeWorkgroupsPerDimension,
      maxBindings: limits.maxStorageBuffersPerShaderStage,
      features:
        (hasSubgroups ? abi.nib_feature.subgroups : 0) |
        (hasDot ? abi.nib_feature.integer_dot : 0) |
        (features.has("shader-f16") ? abi.nib_feature.f16 : 0),
      subgroupSize: info.subgroupMinSize || LEAST_SUBGROUP_SIZE,
      vendor: VENDORS[info.vendor] ?? 0,
      isSoftware: Number(Boolean(info.isFallbackAdapter) || info.architecture === "swiftshader"),
      deviceCount: 1,
      name: info.description || `${info.vendor ?? ""} ${info.architecture ?? ""}`.trim() || "a WebGPU device",
      driver: "the browser",
    });
  }

  /** @param {number} at A nib_wg_source. */
  #createProgram(at) {
    const [wasm, device] = [this.#wasm, this.#device];
    const { name, text, bound, writable } = wasm.read(abi.nib_wg_source, at);
    const [label, code] = [wasm.text(name), wasm.text(text)];
    const entries = [];
    for (let binding = 0; binding <= PARAMS_BINDING; binding++) {
      const type = binding === PARAMS_BINDING ? "uniform" : (writable >> binding) & 1 ? "storage" : "read-only-storage";
      if (binding === PARAMS_BINDING || (bound >> binding) & 1)
        entries.push({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } });
    }
    const program = { layout: device.createBindGroupLayout({ entries }), pipeline: undefined };
    const descriptor = {
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [program.layout] }),
      compute: { module: device.createShaderModule({ label, code }) },
    };
    if (this.#isOwn) {
      const made = device
        .createComputePipelineAsync(descriptor)
        .then((/** @type {any} */ pipeline) => (program.pipeline = pipeline));
      this.#holdUntil(Promise.all([this.#backlog, made]));
    } else {
      program.pipeline = device.createComputePipeline(descriptor);
    }
    wasm.write(abi.nib_wg_source, at, { program: this.handles.add(program) });
  }

  /**
   * Reads nib_wg_ops now, and returns what encodes them.
   * @param {number} at @param {number} count @returns {(encoder: GPUCommandEncoder) => void}
   */
  #readOps(at, count) {
    const ops = Array.from({ length: count }, (_, i) => {
      const { verb, first, second, x, y, z } = this.#wasm.read(abi.nib_wg_op, at + i * abi.nib_wg_op.size);
      return { verb, first: this.handles.get(first), second: this.handles.get(second), numbers: [x, y, z] };
    });
    return (encoder) => {
      /** @type {any} */
      let pass;
      for (const { verb, first, second, numbers } of ops) {
        if (verb === abi.nib_wg_verb.dispatch) {
          pass ??= encoder.beginComputePass();
          pass.setPipeline(first.pipeline);
          pass.setBindGroup(0, second);
          pass.dispatchWorkgroups(...numbers);
        } else {
          pass?.end();
          pass = undefined;
          const [fromOffset, toOffset, size] = numbers;
          encoder.copyBufferToBuffer(first, fromOffset, second, toOffset, size);
        }
      }
      pass?.end();
    };
  }

  /** @param {(encoder: GPUCommandEncoder) => void} encode @param {any} mailbox @param {number} size */
  #submit(encode, mailbox, size) {
    const device = this.#device;
    const mapped = new Promise((resolve) =>
      this.#inTurn(() => {
        if (this.failure) return resolve(undefined);
        const encoder = device.createCommandEncoder();
        encode(encoder);
        device.queue.submit([encoder.finish()]);
        resolve(mailbox.mapAsync(GPUMapMode.READ, 0, size));
      }),
    );
    mailbox.posted = size;
    // A mapping fails only with the device, whose own report may be a moment behind.
    const finished = mapped
      .catch(() => (this.failure ??= new NibbleError("device-lost", "the GPU was lost")))
      .then(() => void this.#running.delete(finished));
    this.#running.add(finished);
  }

  /** @returns {import("./wasm.js").Functions} */
  imports() {
    const [wasm, device, handles] = [this.#wasm, this.#device, this.handles];
    /** Of the kinds that are buffers. @type {Map<number, number>} */
    const usages = new Map([
      [abi.nib_wg_kind.storage, GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST],
      [abi.nib_wg_kind.uniform, GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST],
      [abi.nib_wg_kind.mailbox, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST],
    ]);
    /** @param {(...args: any[]) => void} work Gets all but the first parameter, the host. */
    const checked = (work) =>
      wasm.reporting("driver-error", (_host, ...args) => {
        if (this.failure) throw this.failure;
        work(...args);
      });
    return {
      nib_host_log: (_user, level, message) => {
        if (level === abi.nib_log_level.warning) console.warn(`nibble: ${wasm.text(message)}`);
      },
      nib_wg_host_open: checked((_theirs, _host, description) => this.#describe(description)),
      nib_wg_host_close() {},
      nib_wg_tick_seconds: () => 1e-9, // WebGPU's timestamps are in nanoseconds
      nib_wg_create: checked((kind, size, handle) => {
        const usage = usages.get(kind);
        if (!usage) throw new NibbleError("unsupported", "a browser has no clock for marks");
        wasm.setU64(handle, handles.add(device.createBuffer({ size: Number(size), usage })));
      }),
      nib_wg_release: (_host, kind, handle) => {
        const object = handles.take(handle);
        if (object && usages.has(kind) && this.#isOwn) this.#inTurn(() => object.destroy());
      },
      nib_wg_create_programs: checked((sources, count) => {
        for (let i = 0; i < count; i++) this.#createProgram(sources + i * abi.nib_wg_source.size);
      }),
      nib_wg_create_bindings: checked((program, spans, bindings) => {
        const entries = [];
        for (let binding = 0; binding <= PARAMS_BINDING; binding++) {
          const { buffer, offset, size } = wasm.read(abi.nib_span, spans + binding * abi.nib_span.size);
          if (size) entries.push({ binding, resource: { buffer: handles.get(buffer), offset, size } });
        }
        wasm.setU64(bindings, handles.add(device.createBindGroup({ layout: handles.get(program).layout, entries })));
      }),
      nib_wg_write: checked((span, at) => {
        const { buffer: handle, offset, size } = wasm.read(abi.nib_span, span);
        const [buffer, bytes] = [
          handles.get(handle),
          this.#backlog ? wasm.bytes(at, size).slice() : wasm.bytes(at, size),
        ];
        this.#inTurn(() => device.queue.writeBuffer(buffer, offset, bytes));
      }),
      nib_wg_encode: checked((encoder, ops, count) => this.#readOps(ops, count)(handles.get(encoder))),
      nib_wg_submit: checked((ops, count, mailbox, size) =>
        this.#submit(this.#readOps(ops, count), handles.get(mailbox), size),
      ),
      nib_wg_collect: checked((handle, block, bytes, finished) => {
        const mailbox = handles.get(handle);
        const isMapped = mailbox.mapState === "mapped";
        if (block && !isMapped) throw new NibbleError("unsupported", "a browser cannot wait for the GPU");
        wasm.view.setUint8(finished, Number(isMapped));
        if (!isMapped) return;
        wasm.bytes(bytes, mailbox.posted).set(new Uint8Array(mailbox.getMappedRange(0, mailbox.posted)));
        mailbox.unmap();
      }),
    };
  }
}
