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

/** @typedef {{id?: string, name: string, arguments: any}} Call Its arguments are an object. */
/** @typedef {{name: string, description?: string, parameters?: object, strict?: boolean}} Tool */

/**
 * @typedef {object} Message
 * @property {"system" | "user" | "assistant" | "tool"} role The last is for a call's result.
 * @property {string} content
 * @property {string} [reasoning] The assistant's, as are the calls.
 * @property {Call[]} [calls]
 * @property {string} [callId] Of the call whose result it is.
 * @property {string} [name] Of that call's tool.
 */

/**
 * @typedef {object} GenerateOptions
 * @property {AbortSignal} [signal] Stops it, and the iterator throws the signal's reason. Leaving the loop stops it too.
 * @property {number} [maxTokens] 0, the default, means until the context is full.
 * @property {number} [temperature] 0 takes the best token. This and the next four are as the model recommends, or 0.7.
 * @property {number} [topK] 40; 0 keeps all.
 * @property {number} [topP] 0.95.
 * @property {number} [minP]
 * @property {number} [repeatPenalty]
 * @property {number} [seed] Random.
 * @property {string | string[]} [stop] The text ends before the first of these, which may name control tokens.
 * @property {Record<number, number>} [logitBias] For each token, from -100 to 100.
 * @property {object | string} [schema] The text keeps to this JSON Schema, or to one of the next four.
 * @property {boolean} [json] Any JSON.
 * @property {string} [regex]
 * @property {string[]} [choices]
 * @property {string} [grammar] In GBNF.
 * @property {(Tool | {type: "function", function: Tool})[]} [tools] This and the rest are for a conversation.
 * @property {"auto" | "none" | "required" | {name: string}} [toolChoice]
 * @property {boolean} [oneCall] In a reply, at the most.
 * @property {boolean} [think] Whether it reasons first. With this, tools or a constraint, reasoning is apart from text.
 * @property {object} [variables] For the chat template.
 * @property {boolean} [continues] Go on from the last message, which is the assistant's.
 */

/**
 * @typedef {object} Piece
 * @property {string} text Whole characters; it may be empty. It is the model's: never use it as markup.
 * @property {string} [reasoning]
 * @property {Call[]} [calls] Each is whole.
 * @property {number} [token] In all but the last piece.
 * @property {"stop" | "limit" | "full"} [ending] In the last: the model or a stop string ended it, or maxTokens did, or
 *   the context.
 */

const LOAD_OPTIONS = ["contextTokens", "batch", "quant", "reload", "baseline"];
const SAMPLING_OPTIONS = ["maxTokens", "temperature", "topK", "topP", "minP", "repeatPenalty", "seed", "logitBias"];
const TEXT_OPTIONS = [...SAMPLING_OPTIONS, "stop", "schema", "json", "regex", "choices", "grammar"];
const CHAT_OPTIONS = [...TEXT_OPTIONS, "tools", "toolChoice", "oneCall", "think", "variables", "continues"];

/** @param {object} options @param {string[]} known */
function checkOptions(options, known) {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new NibbleError("bad-argument", `There is no option ${unknown}.`);
}

/** @template T @param {T} value @returns {T} */
const copyJson = (value) => (value && typeof value === "object" ? JSON.parse(JSON.stringify(value)) : value);

/** Plain data, as it is now: the caller may change theirs, and a proxy cannot be posted. @param {string | Message[]} prompt */
function copyPrompt(prompt) {
  if (typeof prompt === "string") return prompt;
  if (!Array.isArray(prompt)) throw new NibbleError("bad-argument", "A prompt is a string or an array of messages.");
  return Array.from(prompt, (message, i) => {
    const { role, content, reasoning, calls, callId, name } = message ?? {};
    if (typeof role !== "string" || typeof content !== "string" || role.includes("\0"))
      throw new NibbleError("bad-argument", `Message ${i} needs a role and content as text, and no NUL in its role.`);
    const textOrNone = (/** @type {unknown} */ value) => (typeof value === "string" ? value : undefined);
    if (calls && !(Array.isArray(calls) && calls.every((call) => typeof call?.name === "string")))
      throw new NibbleError("bad-argument", `The calls of message ${i} need to be an array, each with a name.`);
    const copies = calls?.map((call) => ({ ...copyJson(call), id: textOrNone(call.id) }));
    return {
      role,
      content,
      reasoning: textOrNone(reasoning),
      calls: copies,
      callId: textOrNone(callId),
      name: textOrNone(name),
    };
  });
}

/** Plain data too. @param {string | Message[]} prompt @param {GenerateOptions} options */
function copyOptions(prompt, options) {
  checkOptions(options, typeof prompt === "string" ? TEXT_OPTIONS : CHAT_OPTIONS);
  const stop = [options.stop ?? []].flat();
  if (!stop.every((text) => typeof text === "string"))
    throw new NibbleError("bad-argument", "stop needs to be a string or an array of strings.");
  if (options.tools && !(Array.isArray(options.tools) && options.tools.every((tool) => tool instanceof Object)))
    throw new NibbleError("bad-argument", "tools needs to be an array of objects.");
  if (![options.regex, options.grammar].every((source) => typeof (source ?? "") === "string"))
    throw new NibbleError("bad-argument", "regex and grammar need to be strings.");
  const given = Object.entries(options).filter(([, value]) => value !== null);
  const copies = Object.fromEntries(given.map(([name, value]) => [name, copyJson(value)]));
  return { ...copies, stop, logitBias: { ...options.logitBias } };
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
    const settings = copyOptions(prompt, options);
    return this.#channel.request("generate", copyPrompt(prompt), settings, signal);
  }

  /**
   * The tokens that `generate` would start from.
   * @param {string | Message[]} prompt @param {GenerateOptions} [options] @returns {Promise<Uint32Array>}
   */
  async tokenize(prompt, options = {}) {
    return (await this.#channel.request("tokenize", copyPrompt(prompt), copyOptions(prompt, options)).next()).value;
  }

  /** Frees its memory, and ends any call that is under way. */
  close() {
    this.#channel.close();
  }
}
