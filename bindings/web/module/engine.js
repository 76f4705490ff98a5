// A model on a device of its own, through the C engine. It runs in the worker, where files can be read synchronously.
import { messageOf, NibbleError } from "./errors.js";
import { fileImports } from "./host_files.js";
import { GpuHost } from "./host_gpu.js";
import { jsonImports } from "./host_json.js";
import { textImports } from "./host_text.js";
import { Wasm } from "./wasm.js";

const WAITING = 1,
  TOKEN = 2,
  STOP = 3,
  LIMIT = 4;
const ADD_SPECIAL = 1;
const USUAL_CONTEXT = 4096;
// A browser's watchdog, and its drawing, want short submissions.
const USUAL_BATCH = 128;
const QUANTS = ["q4", "q8", "none"];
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
    c.gpu = await this.#host.adopt(options.baseline ? 0xffffffff : 0);
    const names = [...files.keys()].sort();
    const gguf = names.length === 1 ? names[0] : names.find((name) => name.endsWith(".gguf"));
    const path = wasm.allocText(files.has("config.json") ? "." : (gguf ?? ".")).at;

    const quant = options.quant === undefined ? 0 : QUANTS.indexOf(options.quant) + 1;
    if (options.quant !== undefined && !quant)
      throw new NibbleError("bad-argument", "quant needs to be q4, q8 or none");
    const loading = wasm.scoped(() => wasm.create("nib_loading_start", c.gpu, path, wasm.struct(["u32", quant])));
    c.tokenizer = wasm.create("nib_tokenizer_open", path);
    c.decoder = wasm.create("nib_decoder_create", c.tokenizer);
    const share = wasm.alloc(4);
    for (let before = -1; !(c.model = wasm.create("nib_loading_poll", loading, share)); ) {
      const now = wasm.view.getFloat32(share, true);
      if (now === before) await this.#host.nextFinish();
      else onProgress((before = now));
    }
    wasm.c.nib_loading_destroy(loading);

    const info = wasm.c.nib_model_get_info(c.model);
    const contextTokens = options.contextTokens || Math.min(USUAL_CONTEXT, wasm.u32(info + 16));
    /** @type {import("./wasm.js").Field} */
    const tokens = ["u32", contextTokens, "contextTokens"];
    // A browser says only later that an allocation failed.
    this.#device.pushErrorScope("out-of-memory");
    c.context = wasm.scoped(() =>
      wasm.create(
        "nib_context_create",
        c.model,
        wasm.struct(tokens, ["u32", 1], ["u32", options.batch ?? USUAL_BATCH, "batch"], ["bool", false], tokens),
      ),
    );
    if (await this.#device.popErrorScope())
      throw new NibbleError("no-memory", `out of GPU memory for a context of ${contextTokens} tokens`);
    c.sequence = wasm.create("nib_sequence_create", c.context);
    return {
      family: wasm.text(wasm.u32(info)),
      weightBytes: wasm.u64s(info + 24, 1)[0],
      contextTokens,
      device: wasm.text(wasm.u32(wasm.c.nib_gpu_get_info(c.gpu))),
      wasmBytes: wasm.memory.buffer.byteLength,
    };
  }

  /** @param {string | import("./nibble.js").Message[]} prompt */
  encode(prompt) {
    const [wasm, c] = [this.#wasm, this.#c];
    return wasm.scoped(() => {
      const result = wasm.temp(8);
      if (typeof prompt === "string") {
        const { at, length } = wasm.tempText(prompt);
        wasm.call("nib_encode", c.tokenizer, at, length, ADD_SPECIAL, result, result + 4);
      } else {
        const messages = wasm.temp(12 * prompt.length + 4);
        for (const [i, { role, content }] of prompt.entries()) {
          wasm.setU32(messages + 12 * i, 12, wasm.tempText(role).at, wasm.tempText(content).at);
        }
        wasm.call("nib_encode_chat", c.tokenizer, messages, prompt.length, 0, result, result + 4);
      }
      const tokens = new Uint32Array(wasm.memory.buffer, wasm.u32(result), wasm.u32(result + 4)).slice();
      wasm.c.nib_free(wasm.u32(result));
      return tokens;
    });
  }

  /** Keeps what the sequence already has of the tokens. @param {Uint32Array} tokens */
  #feed(tokens) {
    const [wasm, { sequence }] = [this.#wasm, this.#c];
    const [count, rest] = [wasm.temp(4), wasm.temp(tokens.byteLength + 4)];
    const held = new Uint32Array(wasm.memory.buffer, wasm.c.nib_sequence_tokens(sequence, count), wasm.u32(count));
    let kept = 0;
    while (kept < held.length && held[kept] === tokens[kept]) kept++;
    new Uint32Array(wasm.memory.buffer, rest, tokens.length).set(tokens);
    wasm.c.nib_sequence_truncate(sequence, kept);
    wasm.call("nib_sequence_append", sequence, rest + 4 * kept, tokens.length - kept);
  }

  /** @param {import("./nibble.js").GenerateOptions} options */
  #startGenerating(options) {
    const [wasm, c] = [this.#wasm, this.#c];
    const { temperature = 0.7, topK = 40, topP = 0.95, seed = Math.floor(Math.random() * 2 ** 53) } = options;
    const count = wasm.temp(4);
    const stops = wasm.c.nib_tokenizer_end_tokens(c.tokenizer, count);
    const params = wasm.struct(
      ["f32", options.repeatPenalty, "repeatPenalty"],
      ["u32", 0],
      ["f32", topP === 0 ? 0 : temperature, "temperature"],
      ["u32", topK, "topK"],
      ["f32", topP, "topP"],
      ["f32", options.minP, "minP"],
      ["u64", seed, "seed"],
      ["u32", stops],
      ["u32", wasm.u32(count)],
      ["u32", options.maxTokens, "maxTokens"],
    );
    wasm.call("nib_sequence_generate", c.sequence, params);
  }

  #take() {
    const wasm = this.#wasm;
    return wasm.scoped(() => {
      const result = wasm.temp(8);
      wasm.call("nib_sequence_take", this.#c.sequence, result, result + 4);
      return { outcome: wasm.u32(result), token: wasm.u32(result + 4) };
    });
  }

  /** @param {string} name @param {...number} args */
  #decode(name, ...args) {
    const wasm = this.#wasm;
    return wasm.scoped(() => {
      const length = wasm.temp(4);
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
      this.#feed(tokens);
      this.#startGenerating(options);
    });
    this.#decode("nib_decoder_flush");
    if (typeof prompt === "string") for (const token of tokens) wasm.c.nib_decoder_push(c.decoder, token, 0);
    while (!signal.aborted) {
      wasm.call("nib_context_poll", c.context, 0);
      const { outcome, token } = this.#take();
      if (outcome === WAITING) await this.#host.nextFinish();
      else if (outcome === TOKEN) onPiece({ text: this.#decode("nib_decoder_push", token), token });
      else
        return onPiece({
          text: this.#decode("nib_decoder_flush"),
          ending: outcome === STOP ? "stop" : outcome === LIMIT ? "limit" : "full",
        });
    }
  }
}
