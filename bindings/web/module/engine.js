// A model on a device of its own, through the C engine. It runs in the worker, where files can be read synchronously.
import * as abi from "./abi.js";
import { messageOf, NibbleError } from "./errors.js";
import { fileImports } from "./host_files.js";
import { GpuHost } from "./host_gpu.js";
import { jsonImports } from "./host_json.js";
import { textImports } from "./host_text.js";
import { ChatReply, TextReply } from "./replies.js";
import { unsignedValue, Wasm, WORD_BYTES } from "./wasm.js";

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
  #c = { gpu: 0, model: 0, tokenizer: 0, context: 0, sequence: 0 };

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
      ...fileImports(wasm, files),
      ...jsonImports(wasm),
      ...textImports(wasm),
    });
    c.gpu = await this.#host.adopt(options.baseline ? ALL_FEATURES : 0);
    const names = [...files.keys()].sort();
    const gguf = names.length === 1 ? names[0] : names.find((name) => name.endsWith(".gguf"));
    const path = wasm.allocText(files.has("config.json") ? "." : (gguf ?? ".")).at;

    const source = wasm.create("nib_host_source");
    const loading = wasm.scoped(() =>
      wasm.create(
        "nib_loading_start",
        c.gpu,
        path,
        wasm.struct(abi.nib_model_options, { quant: options.quant, source }),
      ),
    );
    c.tokenizer = wasm.create("nib_tokenizer_open_from", source, path);
    const share = wasm.alloc(Float32Array.BYTES_PER_ELEMENT);
    for (let before = -1; !(c.model = wasm.create("nib_loading_poll", loading, share)); ) {
      const now = wasm.view.getFloat32(share, true);
      if (now === before) await this.#host.nextFinish();
      else onProgress((before = now));
    }
    wasm.c.nib_loading_destroy(loading);

    const info = wasm.read(abi.nib_model_info, wasm.c.nib_model_get_info(c.model));
    const contextTokens = options.contextTokens || Math.min(USUAL_CONTEXT, info.trainedContext);
    await this.#createContext(contextTokens, options.batch ?? USUAL_BATCH);
    return {
      family: wasm.text(info.family),
      weightBytes: info.weightBytes,
      contextTokens,
      device: wasm.text(wasm.read(abi.nib_gpu_info, wasm.c.nib_gpu_get_info(c.gpu)).name),
      wasmBytes: wasm.memory.buffer.byteLength,
    };
  }

  /** @param {number} contextTokens @param {number} batch */
  async #createContext(contextTokens, batch) {
    const [wasm, c] = [this.#wasm, this.#c];
    const tokens = unsignedValue("contextTokens", contextTokens, abi.nib_context_options.members.tokens.size);
    // A browser says only later that an allocation failed.
    this.#device.pushErrorScope("out-of-memory");
    c.context = wasm.scoped(() => {
      const options = wasm.struct(abi.nib_context_options, { tokens, sequenceTokens: tokens, batch });
      return wasm.create("nib_context_create", c.model, options);
    });
    if (await this.#device.popErrorScope())
      throw new NibbleError("no-memory", `out of GPU memory for a context of ${contextTokens} tokens`);
    c.sequence = wasm.create("nib_sequence_create", c.context);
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
    });
    wasm.call("nib_sequence_generate", c.sequence, params);
  }

  #take() {
    const wasm = this.#wasm;
    return wasm.scoped(() => {
      const [outcome, token] = [wasm.temp(WORD_BYTES), wasm.temp(WORD_BYTES)];
      wasm.call("nib_sequence_take", this.#c.sequence, outcome, token);
      return { outcome: wasm.u32(outcome), token: wasm.u32(token) };
    });
  }

  /**
   * @param {string | import("./nibble.js").Message[]} prompt @param {import("./nibble.js").GenerateOptions} options
   * @param {AbortSignal} signal @param {(piece: import("./nibble.js").Piece) => void} onPiece
   */
  async generate(prompt, options, signal, onPiece) {
    const [wasm, c] = [this.#wasm, this.#c];
    const reply = this.#replyTo(prompt);
    /** @param {import("./nibble.js").Piece["ending"]} ending */
    const end = (ending) => onPiece({ ...reply.take(), ending });
    try {
      wasm.scoped(() => {
        const tokens = reply.open(c.tokenizer, prompt, options, false);
        wasm.call("nib_sequence_assign", c.sequence, wasm.words(tokens), tokens.length, 0);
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
