// A model on a device of its own, through the C engine. It runs in the worker, where files can be read synchronously.
import * as abi from "./abi.js";
import { messageOf, NibbleError } from "./errors.js";
import { fileImports } from "./host_files.js";
import { GpuHost } from "./host_gpu.js";
import { jsonImports } from "./host_json.js";
import { textImports } from "./host_text.js";
import { unsignedValue, Wasm, WORD_BYTES } from "./wasm.js";

const USUAL_CONTEXT = 4096;
// A browser's watchdog, and its drawing, want short submissions.
const USUAL_BATCH = 128;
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
  #c = { gpu: 0, model: 0, tokenizer: 0, decoder: 0, context: 0, sequence: 0 };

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

    const loading = wasm.scoped(() =>
      wasm.create("nib_loading_start", c.gpu, path, wasm.struct(abi.nib_model_options, { quant: options.quant })),
    );
    c.tokenizer = wasm.create("nib_tokenizer_open", path);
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
  encode(prompt) {
    const [wasm, c] = [this.#wasm, this.#c];
    return wasm.scoped(() => {
      const [array, count] = [wasm.temp(WORD_BYTES), wasm.temp(WORD_BYTES)];
      if (typeof prompt === "string") {
        const { at, length } = wasm.tempText(prompt);
        wasm.call("nib_encode", c.tokenizer, at, length, abi.nib_encode_flags.add_special, array, count);
      } else {
        const messages = wasm.temp(prompt.length * abi.nib_message.size);
        for (const [i, { role, content }] of prompt.entries()) {
          const { at, length } = wasm.tempText(content);
          const message = { role: wasm.tempText(role).at, content: at, contentLength: length };
          wasm.write(abi.nib_message, messages + i * abi.nib_message.size, message);
        }
        wasm.call("nib_encode_chat", c.tokenizer, messages, prompt.length, 0, array, count);
      }
      const tokens = new Uint32Array(wasm.memory.buffer, wasm.u32(array), wasm.u32(count)).slice();
      wasm.c.nib_free(wasm.u32(array));
      return tokens;
    });
  }

  /** Keeps what the sequence already has of the tokens. @param {Uint32Array} tokens */
  #setPrompt(tokens) {
    const [wasm, { sequence }] = [this.#wasm, this.#c];
    const [count, rest] = [wasm.temp(WORD_BYTES), wasm.temp(tokens.byteLength)];
    const held = new Uint32Array(wasm.memory.buffer, wasm.c.nib_sequence_tokens(sequence, count), wasm.u32(count));
    let kept = 0;
    while (kept < held.length && held[kept] === tokens[kept]) kept++;
    new Uint32Array(wasm.memory.buffer, rest, tokens.length).set(tokens);
    wasm.c.nib_sequence_truncate(sequence, kept);
    wasm.call("nib_sequence_append", sequence, rest + kept * WORD_BYTES, tokens.length - kept);
  }

  /** @param {import("./nibble.js").GenerateOptions} options */
  #startGenerating(options) {
    const [wasm, c] = [this.#wasm, this.#c];
    const { temperature = 0.7, topK = 40, topP = 0.95, seed = Math.floor(Math.random() * 2 ** 53) } = options;
    const count = wasm.temp(WORD_BYTES);
    const stopTokens = wasm.c.nib_tokenizer_end_tokens(c.tokenizer, count);
    const params = wasm.struct(abi.nib_generate_params, {
      repeatPenalty: options.repeatPenalty,
      // To C a topP of 0 is the default, which keeps all tokens. Here it keeps the best one.
      temperature: topP === 0 ? 0 : temperature,
      topK,
      topP,
      minP: options.minP,
      seed,
      stopTokens,
      stopCount: wasm.u32(count),
      maxTokens: options.maxTokens,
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

  /** A decoder keeps its stop strings, so each text gets a new one. @param {Iterable<number>} before @param {string[]} stops */
  #startDecoding(before, stops) {
    const [wasm, c] = [this.#wasm, this.#c];
    const decoder = wasm.create("nib_decoder_create", c.tokenizer);
    wasm.c.nib_decoder_destroy(c.decoder);
    c.decoder = decoder;
    for (const token of before) wasm.c.nib_decoder_push(decoder, token, 0);
    for (const stop of stops) {
      const { at, length } = wasm.tempText(stop);
      wasm.call("nib_decoder_add_stop", decoder, at, length);
    }
  }

  /** @param {string} name @param {...number} args */
  #decode(name, ...args) {
    const wasm = this.#wasm;
    return wasm.scoped(() => {
      const length = wasm.temp(WORD_BYTES);
      return wasm.text(wasm.c[name](this.#c.decoder, ...args, length), wasm.u32(length));
    });
  }

  /**
   * @param {string | import("./nibble.js").Message[]} prompt @param {import("./nibble.js").GenerateOptions} options
   * @param {AbortSignal} signal @param {(piece: import("./nibble.js").Piece) => void} onPiece
   */
  async generate(prompt, options, signal, onPiece) {
    const [wasm, c] = [this.#wasm, this.#c];
    const tokens = this.encode(prompt);
    wasm.scoped(() => {
      this.#startDecoding(typeof prompt === "string" ? tokens : [], [options.stop ?? []].flat());
      this.#setPrompt(tokens);
      this.#startGenerating(options);
    });
    /** @param {import("./nibble.js").Piece["ending"]} ending */
    const end = (ending) => onPiece({ text: this.#decode("nib_decoder_flush"), ending });
    while (!signal.aborted) {
      if (wasm.c.nib_decoder_stopped(c.decoder)) return end("stop");
      wasm.call("nib_context_poll", c.context, 0);
      const { outcome, token } = this.#take();
      if (outcome === abi.nib_outcome.waiting) await this.#host.nextFinish();
      else if (outcome === abi.nib_outcome.token) onPiece({ text: this.#decode("nib_decoder_push", token), token });
      else return end(outcome === abi.nib_outcome.stop ? "stop" : outcome === abi.nib_outcome.limit ? "limit" : "full");
    }
  }
}
