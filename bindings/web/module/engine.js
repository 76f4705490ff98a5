// A model on a device of its own, through the C engine. It runs in the worker, where files can be read synchronously.
import * as abi from "./abi.js";
import { messageOf, NibbleError } from "./errors.js";
import { fileImports } from "./host_files.js";
import { GpuHost } from "./host_gpu.js";
import { jsonImports } from "./host_json.js";
import { textImports } from "./host_text.js";
import { ChatReply, encode, TextReply } from "./replies.js";
import { Retriever } from "./retrieval.js";
import { unsignedValue, Wasm, WORD_BYTES } from "./wasm.js";

/** @typedef {{adapterId?: number, strength?: number}} AdapterChoice */

const USUAL_CONTEXT = 4096;
// A browser's watchdog, and its drawing, want short submissions.
const USUAL_BATCH = 128;
const USUAL_SAMPLING = { temperature: 0.7, topK: 40, topP: 0.95, minP: 0, repeatPenalty: 1 };
const ALL_FEATURES = 0xffffffff;
const FEATURES = ["subgroups", "shader-f16"];
const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
];

/** @param {boolean} baseline @returns {Promise<GPUDevice>} */
async function openDevice(baseline) {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new NibbleError("no-device", "this browser offers no WebGPU device");
  const wanted = {
    requiredFeatures: FEATURES.filter((name) => adapter.features.has(name)),
    requiredLimits: Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]])),
  };
  return adapter.requestDevice(baseline ? {} : wanted).catch((/** @type {unknown} */ error) => {
    throw new NibbleError("no-device", `the GPU could not be opened: ${messageOf(error)}`);
  });
}

export class Engine {
  #wasm = new Wasm();
  #host;
  #device;
  #c = { gpu: 0, source: 0, model: 0, tokenizer: 0, context: 0, sequence: 0 };
  /** What the source has now. @type {Map<string, Blob>} */
  #files = new Map();
  #info = /** @type {import("./nibble.js").ModelInfo} */ ({});
  /** @type {Retriever | undefined} */
  #retriever;
  /** Each nib_adapter, by its id. @type {Map<number, number>} */
  #adapters = new Map();
  /** @type {number | undefined} */
  #adapterInUse;

  /** @param {GPUDevice} device */
  constructor(device) {
    this.#host = new GpuHost(this.#wasm, device, true);
    this.#device = device;
  }

  /** Frees its GPU memory now. */
  destroy() {
    this.#device.destroy();
  }

  /** @param {boolean} baseline */
  static async create(baseline) {
    return new Engine(await openDevice(baseline));
  }

  /**
   * @param {Map<string, Blob>} files @param {import("./nibble.js").LoadOptions} options
   * @param {(share: number) => void} onProgress @returns {Promise<import("./nibble.js").ModelInfo>}
   */
  async load(files, options, onProgress) {
    const [wasm, c] = [this.#wasm, this.#c];
    await wasm.start({
      ...this.#host.imports(),
      ...fileImports(wasm, this.#files),
      ...jsonImports(wasm),
      ...textImports(wasm),
    });
    c.gpu = await this.#host.adopt(options.baseline ? ALL_FEATURES : 0);
    c.source = wasm.create("nib_host_source");
    await this.#openModel(files, options, onProgress);

    const model = wasm.read(abi.nib_model_info, wasm.c.nib_model_get_info(c.model));
    const contextTokens = options.contextTokens || Math.min(USUAL_CONTEXT, model.trainedContext);
    const tokens = unsignedValue("contextTokens", contextTokens, abi.nib_context_options.members.tokens.size);
    const [batch, adapters] = [options.batch ?? USUAL_BATCH, options.adapters ? 1 : 0];
    const { kv, draft, deterministic: isDeterministic } = options;
    c.context = await this.#createContext({
      tokens,
      sequenceTokens: tokens,
      batch,
      adapters,
      kv,
      draft,
      isDeterministic,
    });
    return (this.#info = {
      family: wasm.text(model.family),
      weightBytes: model.weightBytes,
      gpuBytes: this.#gpuBytes,
      contextTokens,
      device: wasm.text(wasm.read(abi.nib_gpu_info, wasm.c.nib_gpu_get_info(c.gpu)).name),
      wasmBytes: wasm.memory.buffer.byteLength,
      generates: Boolean(model.generates),
      reranks: Boolean(model.scores),
      embeddingSize: model.embeddingSize,
      textTokens: Math.min(model.textTokens, Number(tokens)),
    });
  }

  get #gpuBytes() {
    return Number(this.#wasm.c.nib_gpu_memory_in_use(this.#c.gpu));
  }

  /**
   * Makes these the source's files, and returns the temporary path of the folder or GGUF file that they are.
   * @param {Map<string, Blob>} files @param {string} settings The name of a file that such a folder has.
   */
  #offer(files, settings) {
    this.#files.clear();
    for (const [path, file] of files) this.#files.set(path, file);
    const names = [...files.keys()].sort();
    const gguf = names.length === 1 ? names[0] : names.find((name) => name.endsWith(".gguf"));
    return this.#wasm.tempText(files.has(settings) ? "." : (gguf ?? ".")).at;
  }

  /**
   * @param {Map<string, Blob>} files @param {import("./nibble.js").LoadOptions} options
   * @param {(share: number) => void} onProgress
   */
  async #openModel(files, { quant, draft }, onProgress) {
    const [wasm, c] = [this.#wasm, this.#c];
    const loading = wasm.scoped(() => {
      const path = this.#offer(files, "config.json");
      const [log, skipsDraftHead] = [wasm.c.nib_host_logger(), draft !== "auto" && draft !== "self"];
      const options = wasm.struct(abi.nib_model_options, { quant, source: c.source, log, skipsDraftHead });
      const started = wasm.create("nib_loading_start", c.gpu, path, options);
      c.tokenizer = wasm.create("nib_tokenizer_open_from", c.source, path);
      return started;
    });
    const share = wasm.alloc(Float32Array.BYTES_PER_ELEMENT);
    for (let before = -1; !(c.model = wasm.create("nib_loading_poll", loading, share)); ) {
      const now = wasm.view.getFloat32(share, true);
      if (now === before) await this.#host.nextFinish();
      else onProgress((before = now));
    }
    wasm.c.nib_loading_destroy(loading);
  }

  /**
   * A browser says only later that an allocation failed.
   * @param {string} purpose For the error. @param {() => number} allocate
   */
  async #allocating(purpose, allocate) {
    this.#device.pushErrorScope("out-of-memory");
    let [made, failure] = [0, undefined];
    try {
      made = this.#wasm.scoped(allocate);
    } finally {
      failure = this.#device.popErrorScope();
    }
    if (await failure) throw new NibbleError("no-memory", `out of GPU memory for ${purpose}`);
    return made;
  }

  /** @param {{[name in keyof typeof abi.nib_context_options.members]?: unknown}} options */
  #createContext(options) {
    const wasm = this.#wasm;
    return this.#allocating(`a context of ${options.tokens} tokens`, () =>
      wasm.create("nib_context_create", this.#c.model, wasm.struct(abi.nib_context_options, options)),
    );
  }

  /** A model that also generates gets its context for texts only when it is first asked for. */
  async retriever() {
    if (this.#retriever) return this.#retriever;
    const [c, info] = [this.#c, this.#info];
    const context = info.generates
      ? await this.#createContext({ tokens: info.contextTokens, embeds: true })
      : c.context;
    return (this.#retriever = new Retriever(this.#wasm, this.#host, { context, tokenizer: c.tokenizer }, info));
  }

  /** C refuses this to a model that does not generate. */
  get #sequence() {
    return (this.#c.sequence ||= this.#wasm.create("nib_sequence_create", this.#c.context));
  }

  /** Returns the bytes that it takes on the GPU. @param {number} id The page's name for it. @param {Map<string, Blob>} files */
  async loadAdapter(id, files) {
    const [wasm, c, before] = [this.#wasm, this.#c, this.#gpuBytes];
    let adapter = 0;
    try {
      await this.#allocating("the adapter", () => {
        const options = wasm.struct(abi.nib_adapter_options, { source: c.source, isPolled: true });
        return (adapter = wasm.create("nib_adapter_open", c.model, this.#offer(files, "adapter_config.json"), options));
      });
      while (!wasm.create("nib_adapter_poll", adapter)) await this.#host.nextFinish();
    } catch (error) {
      wasm.c.nib_adapter_close(adapter);
      throw error;
    }
    this.#adapters.set(id, adapter);
    return this.#gpuBytes - before;
  }

  /** @param {number} id */
  async closeAdapter(id) {
    const [wasm, adapter] = [this.#wasm, this.#adapters.get(id)];
    if (!adapter) return;
    // The context has to come to rest: a stopped reply may still be running, and so would tokens that lose their adapter.
    const isInUse = id === this.#adapterInUse;
    wasm.c.nib_sequence_truncate(this.#sequence, isInUse ? 0 : this.#tokenCount);
    if (isInUse) this.#useAdapter({});
    while (await this.#host.advance(this.#c.context));
    this.#adapters.delete(id);
    wasm.c.nib_adapter_close(adapter);
  }

  /** @param {AdapterChoice} choice */
  #useAdapter({ adapterId, strength = 1 }) {
    const adapter = adapterId === undefined ? 0 : this.#adapters.get(adapterId);
    if (adapter === undefined) throw new NibbleError("bad-argument", "This adapter has been closed");
    this.#wasm.call("nib_sequence_set_adapter", this.#sequence, adapter, strength);
    this.#adapterInUse = adapterId;
  }

  get #tokenCount() {
    const wasm = this.#wasm;
    return wasm.scoped(() => {
      const count = wasm.temp(WORD_BYTES);
      wasm.c.nib_sequence_tokens(this.#sequence, count);
      return wasm.u32(count);
    });
  }

  async #finishTransfer() {
    while (this.#wasm.c.nib_sequence_is_transferring(this.#sequence)) await this.#host.advance(this.#c.context);
  }

  async saveState() {
    const wasm = this.#wasm;
    wasm.call("nib_sequence_save", this.#sequence);
    await this.#finishTransfer();
    return wasm.scoped(() => {
      const [bytes, size] = [wasm.temp(WORD_BYTES), wasm.temp(WORD_BYTES)];
      wasm.call("nib_sequence_take_state", this.#sequence, bytes, size);
      try {
        return wasm.bytes(wasm.u32(bytes), wasm.u32(size)).slice();
      } finally {
        wasm.c.nib_free(wasm.u32(bytes));
      }
    });
  }

  /** @param {Uint8Array} state @param {AdapterChoice} choice @returns {Promise<import("./nibble.js").Restored>} */
  async restoreState(state, choice) {
    const wasm = this.#wasm;
    this.#useAdapter(choice);
    const at = wasm.alloc(state.length);
    try {
      wasm.bytes(at, state.length).set(state);
      const hasCache = Boolean(wasm.create("nib_sequence_restore", this.#sequence, at, state.length));
      await this.#finishTransfer();
      return { tokens: this.#tokenCount, hasCache };
    } finally {
      wasm.c.free(at);
    }
  }

  /** @param {string | import("./nibble.js").Message[]} prompt */
  #replyTo(prompt) {
    return new (typeof prompt === "string" ? TextReply : ChatReply)(this.#wasm);
  }

  /** @param {string | import("./nibble.js").Message[]} prompt @param {import("./nibble.js").GenerateOptions} options */
  encode(prompt, options) {
    const reply = this.#replyTo(prompt);
    try {
      return this.#wasm.scoped(() => reply.open(this.#c.tokenizer, prompt, options, true));
    } finally {
      reply.close();
    }
  }

  /** @param {import("./nibble.js").GenerateOptions} options @param {number} constraint */
  #startGenerating(options, constraint) {
    const [wasm, c] = [this.#wasm, this.#c];
    const recommended = wasm.read(abi.nib_recommendation, wasm.c.nib_tokenizer_recommendation(c.tokenizer));
    /** @param {keyof typeof USUAL_SAMPLING} name */
    const setting = (name) => options[name] ?? (recommended[name] < 0 ? USUAL_SAMPLING[name] : recommended[name]);
    const suppressed = wasm.readWords(recommended.suppressed, recommended.suppressedCount);
    const biases = [
      ...Array.from(suppressed, (token) => ({ token, value: -Infinity })),
      ...Object.entries(options.logitBias ?? {}).map(([token, value]) => ({ token: Number(token), value })),
    ];
    const count = wasm.temp(WORD_BYTES);
    const stopTokens = wasm.c.nib_tokenizer_end_tokens(c.tokenizer, count);
    const prediction = options.prediction === undefined ? [] : encode(wasm, c.tokenizer, options.prediction, 0);
    const params = wasm.struct(abi.nib_generate_params, {
      repeatPenalty: setting("repeatPenalty"),
      // To C a topP of 0 is the default, which keeps all tokens. Here it keeps the best one.
      temperature: setting("topP") === 0 ? 0 : setting("temperature"),
      topK: setting("topK"),
      topP: setting("topP"),
      minP: setting("minP"),
      seed: options.seed ?? Math.floor(Math.random() * 2 ** 53),
      stopTokens,
      stopCount: wasm.u32(count),
      maxTokens: options.maxTokens,
      constraint,
      biases: wasm.structs(abi.nib_logit_bias, biases),
      biasCount: biases.length,
      prediction: wasm.words(prediction),
      predictionCount: prediction.length,
    });
    wasm.call("nib_sequence_generate", this.#sequence, params);
  }

  #take() {
    const wasm = this.#wasm;
    return wasm.scoped(() => {
      const [outcome, token] = [wasm.temp(WORD_BYTES), wasm.temp(WORD_BYTES)];
      wasm.call("nib_sequence_take", this.#sequence, outcome, token);
      return { outcome: wasm.u32(outcome), token: wasm.u32(token) };
    });
  }

  /**
   * @param {string | import("./nibble.js").Message[]} prompt
   * @param {import("./nibble.js").GenerateOptions & AdapterChoice} options
   * @param {AbortSignal} signal @param {(piece: import("./nibble.js").Piece) => void} onPiece
   */
  async generate(prompt, options, signal, onPiece) {
    const [wasm, c] = [this.#wasm, this.#c];
    this.#useAdapter(options);
    const reply = this.#replyTo(prompt);
    /** @param {import("./nibble.js").Piece["ending"]} ending */
    const end = (ending) => onPiece({ ...reply.take(), ending });
    try {
      wasm.scoped(() => {
        const tokens = reply.open(c.tokenizer, prompt, options, false);
        wasm.call("nib_sequence_assign", this.#sequence, wasm.words(tokens), tokens.length, 0);
        this.#startGenerating(options, reply.constraint);
      });
      while (!signal.aborted) {
        if (reply.hasStopped) return end("stop");
        wasm.call("nib_context_poll", c.context, 0);
        const { outcome, token } = this.#take();
        if (outcome === abi.nib_outcome.waiting) await this.#host.nextFinish();
        else if (outcome === abi.nib_outcome.token) onPiece({ ...reply.take(token), token });
        else if (outcome === abi.nib_outcome.stop || outcome === abi.nib_outcome.complete) return end("stop");
        else return end(outcome === abi.nib_outcome.limit ? "limit" : "full");
      }
    } finally {
      reply.close();
    }
  }
}
