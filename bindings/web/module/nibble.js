// nibble in a web page: language models, which run in a worker, and the kernels, on the page's own device.
import { NibbleError } from "./errors.js";

export { forgetDownloads } from "./download.js";
export { Kernels } from "./kernels.js";
export { NibbleError };

/**
 * @typedef {object} Progress
 * @property {"download" | "upload"} phase To storage, and from there to the GPU.
 * @property {number} share From 0 to 1; NaN if the server does not say how large the file is.
 * @property {number} bytes So far.
 */

/**
 * @typedef {object} LoadOptions
 * @property {(progress: Progress) => void} [onProgress]
 * @property {AbortSignal} [signal]
 * @property {number} [contextTokens] 4,096, or the trained context if that is less.
 * @property {number} [batch] The most tokens in one submission: 128.
 * @property {"q4" | "q8" | "none"} [quant] What becomes of float matrices: q4 for a folder, else none.
 * @property {boolean} [reload] Download again what is in storage.
 * @property {boolean} [baseline] Use WebGPU's default limits, and none of its optional features.
 */

/**
 * @typedef {object} ModelInfo
 * @property {string} family
 * @property {string} device
 * @property {number} weightBytes On the GPU.
 * @property {number} wasmBytes The most WebAssembly memory that loading took.
 * @property {number} contextTokens
 */

/** @typedef {{role: "system" | "user" | "assistant", content: string}} Message */

/**
 * @typedef {object} GenerateOptions
 * @property {AbortSignal} [signal] Stops it, and the iterator throws the signal's reason. Leaving the loop stops it too.
 * @property {number} [maxTokens] 0, the default, means until the context is full.
 * @property {number} [temperature] 0.7; 0 takes the best token.
 * @property {number} [topK] 40; 0 keeps all.
 * @property {number} [topP] 0.95.
 * @property {number} [minP]
 * @property {number} [repeatPenalty]
 * @property {number} [seed] Random.
 * @property {string | string[]} [stop] The text ends before the first of these, which may name control tokens.
 */

/**
 * @typedef {object} Piece
 * @property {string} text Whole characters; it may be empty. It is the model's: never use it as markup.
 * @property {number} [token] In all but the last piece.
 * @property {"stop" | "limit" | "full"} [ending] In the last: the model or a stop string ended it, or maxTokens did, or
 *   the context.
 */

const LOAD_OPTIONS = ["contextTokens", "batch", "quant", "reload", "baseline"];
const GENERATE_OPTIONS = ["maxTokens", "temperature", "topK", "topP", "minP", "repeatPenalty", "seed", "stop"];

/** @param {object} options @param {string[]} known */
function checkOptions(options, known) {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new NibbleError("bad-argument", `There is no option ${unknown}.`);
}

/** Plain data, as it is now: the caller may change theirs, and a proxy cannot be posted. @param {string | Message[]} prompt */
function copyPrompt(prompt) {
  if (typeof prompt === "string") return prompt;
  if (!Array.isArray(prompt)) throw new NibbleError("bad-argument", "A prompt is a string or an array of messages.");
  return Array.from(prompt, (message, i) => {
    const { role, content } = message ?? {};
    if (typeof role !== "string" || typeof content !== "string" || role.includes("\0"))
      throw new NibbleError("bad-argument", `Message ${i} needs a role and content as text, and no NUL in its role.`);
    return { role, content };
  });
}

/** Plain data too. @param {GenerateOptions["stop"]} stop */
function copyStops(stop) {
  const stops = [stop ?? []].flat();
  if (stops.every((text) => typeof text === "string")) return stops;
  throw new NibbleError("bad-argument", "stop needs to be a string or an array of strings.");
}

/** Requests to a worker, and their answers. */
class Channel {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  /** @type {Map<number, (answer: any) => void>} */
  #listeners = new Map();
  #lastId = 0;
  /** @type {NibbleError | undefined} */
  #closed;

  constructor() {
    this.#worker.onmessage = ({ data }) => this.#listeners.get(data.id)?.(data);
    this.#worker.onerror = () =>
      this.close(
        new NibbleError(
          "download-failed",
          "nibble's worker did not start. Serve all of the package's files from the page's own site.",
        ),
      );
  }

  /** @param {NibbleError} [why] */
  close(why = new NibbleError("bad-argument", "This model has been closed.")) {
    this.#closed ??= why;
    this.#worker.terminate();
    for (const listener of this.#listeners.values()) listener({ error: why });
  }

  /**
   * Yields the request's events, and returns its result.
   * @param {string} verb @param {unknown} subject @param {object} options @param {AbortSignal} [signal]
   * @returns {AsyncGenerator<any, any>}
   */
  async *request(verb, subject, options, signal) {
    if (this.#closed) throw this.#closed;
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    /** @type {any[]} */
    const answers = [];
    let wake = () => {};
    const cancel = () => {
      this.#worker.postMessage({ id, verb: "cancel" });
      wake();
    };
    this.#worker.postMessage({ id, verb, subject, options });
    this.#listeners.set(id, (answer) => {
      answers.push(answer);
      wake();
    });
    signal?.addEventListener("abort", cancel);
    try {
      for (;;) {
        signal?.throwIfAborted();
        const answer = answers.shift();
        if (!answer) await new Promise((resolve) => (wake = () => resolve(undefined)));
        else if (answer.error) throw new NibbleError(answer.error.code, answer.error.message);
        else if (answer.event) yield answer.event;
        else return answer.result;
      }
    } finally {
      signal?.removeEventListener("abort", cancel);
      this.#listeners.delete(id);
      cancel();
    }
  }
}

export class Model {
  #channel;

  /** Use Model.load. @private @param {unknown} channel @param {ModelInfo} info */
  constructor(channel, info) {
    this.#channel = /** @type {Channel} */ (channel);
    /** @readonly */
    this.info = info;
  }

  /**
   * Opens a GGUF file, by its address or as the user picked it. A list is the parts of a split file, or the files of a
   * Hugging Face folder. Downloads are kept, by address.
   * @param {string | URL | Blob | Iterable<string | URL | File>} source @param {LoadOptions} [options]
   */
  static async load(source, { onProgress, signal, ...options } = {}) {
    if (!navigator.gpu) {
      const advice = isSecureContext
        ? "Use a current Chrome, Edge, Firefox or Safari"
        : "Open the page through https or localhost";
      throw new NibbleError("no-device", `This page has no WebGPU. ${advice}.`);
    }
    checkOptions(options, LOAD_OPTIONS);
    const isOne = typeof source === "string" || source instanceof URL || source instanceof Blob;
    if (!isOne && !source?.[Symbol.iterator])
      throw new NibbleError("bad-argument", "A model's source is an address, a file, or a list of them.");
    const sources = (isOne ? [source] : [...source]).map((one) => {
      if (one instanceof Blob) return one;
      if (!URL.canParse(one, location.href))
        throw new NibbleError("bad-argument", `${one} is no address. Check it for typing mistakes.`);
      return new URL(one, location.href).href;
    });
    const channel = new Channel();
    try {
      for (const loading = channel.request("load", sources, options, signal); ; ) {
        const { done, value } = await loading.next();
        if (done) return new Model(channel, value);
        onProgress?.(value);
      }
    } catch (error) {
      channel.close();
      throw error;
    }
  }

  /**
   * Streams what follows a text, or the reply to a conversation. Whatever starts as the last prompt and reply did is not
   * run again. Calls wait their turn.
   * @param {string | Message[]} prompt @param {GenerateOptions} [options] @returns {AsyncGenerator<Piece, void>}
   */
  generate(prompt, { signal, ...options } = {}) {
    checkOptions(options, GENERATE_OPTIONS);
    return this.#channel.request("generate", copyPrompt(prompt), { ...options, stop: copyStops(options.stop) }, signal);
  }

  /**
   * The tokens that `generate` would start from.
   * @param {string | Message[]} prompt @returns {Promise<Uint32Array>}
   */
  async tokenize(prompt) {
    return (await this.#channel.request("tokenize", copyPrompt(prompt), {}).next()).value;
  }

  /** Frees its memory, and ends any call that is under way. */
  close() {
    this.#channel.close();
  }
}
