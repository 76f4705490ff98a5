// nibble in a web page: language models, which run in a worker, and the kernels, on the page's own device.
import { NibbleError } from "./errors.js";
import { listSources } from "./sources.js";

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
 * @property {number} [contextTokens] 4,096, or the trained context if that is less. Also the most in one
 *   submission of texts to embed.
 * @property {number} [batch] The most tokens of a prompt in one submission: 128.
 * @property {"q4" | "q8" | "none"} [quant] What becomes of float matrices: q4 for a folder, unless it embeds and
 *   is small; else none.
 * @property {"f16" | "q8"} [kv] The KV cache's format: f16. q8 takes about half the memory.
 * @property {boolean} [reload] Download again what is in storage.
 * @property {boolean} [baseline] Use WebGPU's default limits, and none of its optional features.
 * @property {boolean} [adapters] Keep working memory for `loadAdapter`'s adapters.
 * @property {"none" | "auto" | "lookup" | "self"} [draft] Where guesses for speculative decoding come from: none.
 * @property {boolean} [deterministic] A seed gives the same text whatever is cached or drafted. Prompts are slower.
 */

/**
 * @typedef {object} ModelInfo
 * @property {string} family
 * @property {string} device
 * @property {number} weightBytes On the GPU.
 * @property {number} gpuBytes With its cache and working memory, as it was loaded.
 * @property {number} wasmBytes The most WebAssembly memory that loading took.
 * @property {number} contextTokens
 * @property {boolean} generates False for one that only embeds or reranks.
 * @property {boolean} reranks It is a cross-encoder.
 * @property {number} embeddingSize The floats that a text gives, or a cross-encoder's labels; 0 if it only generates.
 * @property {number} textTokens The most in a text to embed, or in a query and a document together.
 */

/**
 * @typedef {object} EmbedOptions
 * @property {string} [prompt] The name of one of the model's prompts, such as "query". It may have a default one.
 * @property {number} [dimensions] Keep only so many of each vector's first values, scaled to a length of 1 again.
 * @property {boolean} [truncate] Cut a text that is too long, which is otherwise refused.
 * @property {AbortSignal} [signal]
 */

/**
 * @typedef {object} Ranked
 * @property {number} index The document's.
 * @property {number} score From 0 to 1.
 */

/**
 * @typedef {object} Restored
 * @property {number} tokens How many the state has.
 * @property {boolean} hasCache If not, the console has the cause, and the tokens are run again.
 */

/**
 * @typedef {object} Adapter
 * @property {number} gpuBytes
 * @property {() => Promise<void>} close Frees them. Closing its model does too.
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
 * @property {string} [prediction] Text that the reply is expected to have, which a model loaded with `draft` guesses from.
 * @property {Record<number, number>} [logitBias] For each token, from -100 to 100.
 * @property {Adapter} [adapter] A change of it, or of its strength, runs the whole prompt again.
 * @property {number} [strength] 1, which is the adapter as it was trained.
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

const LOAD_OPTIONS = [
  "contextTokens",
  "batch",
  "quant",
  "kv",
  "reload",
  "baseline",
  "adapters",
  "draft",
  "deterministic",
];
const SAMPLING_OPTIONS = ["maxTokens", "temperature", "topK", "topP", "minP", "repeatPenalty", "seed", "logitBias"];
const TEXT_OPTIONS = [...SAMPLING_OPTIONS, "prediction", "stop", "schema", "json", "regex", "choices", "grammar"];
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
  if (typeof (options.prediction ?? "") !== "string")
    throw new NibbleError("bad-argument", "prediction needs to be a string.");
  const given = Object.entries(options).filter(([, value]) => value !== null);
  const copies = Object.fromEntries(given.map(([name, value]) => [name, copyJson(value)]));
  return { ...copies, stop, logitBias: { ...options.logitBias } };
}

/** @param {unknown} texts */
function copyTexts(texts) {
  if (!Array.isArray(texts)) throw new NibbleError("bad-argument", "The texts need to be an array of strings.");
  const wrong = texts.findIndex((text) => typeof text !== "string");
  if (wrong >= 0) throw new NibbleError("bad-argument", `Text ${wrong} is no string.`);
  return [...texts];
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

  /**
   * The same, for its result.
   * @param {string} verb @param {unknown} subject @param {object} options @param {AbortSignal} [signal]
   * @param {(event: any) => void} [onEvent] @returns {Promise<any>}
   */
  async ask(verb, subject, options, signal, onEvent) {
    const events = this.request(verb, subject, options, signal);
    try {
      for (;;) {
        const { done, value } = await events.next();
        if (done) return value;
        onEvent?.(value);
      }
    } finally {
      events.return(undefined);
    }
  }
}

export class Model {
  #channel;
  /** @type {WeakMap<Adapter, number>} */
  #adapterIds = new WeakMap();
  #lastAdapterId = 0;

  /** Use Model.load. @private @param {unknown} channel @param {ModelInfo} info */
  constructor(channel, info) {
    this.#channel = /** @type {Channel} */ (channel);
    /** @readonly */
    this.info = info;
  }

  /**
   * Opens a GGUF file, by its address or as the user picked it. A list is the parts of a split file, or the files of a
   * Hugging Face folder, with those of its subfolders. Downloads are kept, by address.
   * @param {import("./sources.js").Source} source @param {LoadOptions} [options]
   */
  static async load(source, { onProgress, signal, ...options } = {}) {
    if (!navigator.gpu) {
      const advice = isSecureContext
        ? "Use a current Chrome, Edge, Firefox or Safari"
        : "Open the page through https or localhost";
      throw new NibbleError("no-device", `This page has no WebGPU. ${advice}.`);
    }
    checkOptions(options, LOAD_OPTIONS);
    const sources = listSources(source);
    const channel = new Channel();
    try {
      return new Model(channel, await channel.ask("load", sources, options, signal, onProgress));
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
  generate(prompt, { signal, adapter, strength, ...options } = {}) {
    const settings = { ...copyOptions(prompt, options), ...this.#choose({ adapter, strength }) };
    return this.#channel.request("generate", copyPrompt(prompt), settings, signal);
  }

  /**
   * The tokens that `generate` would start from.
   * @param {string | Message[]} prompt @param {GenerateOptions} [options] @returns {Promise<Uint32Array>}
   */
  async tokenize(prompt, { adapter: _adapter, strength: _strength, ...options } = {}) {
    return this.#channel.ask("tokenize", copyPrompt(prompt), copyOptions(prompt, options));
  }

  /**
   * A vector of length 1 for a text, or one for each of an array's. Texts that mean much the same have a large dot
   * product.
   * @template {string | readonly string[]} T @param {T} texts @param {EmbedOptions} [options]
   * @returns {Promise<T extends string ? Float32Array : Float32Array[]>}
   */
  async embed(texts, { signal, ...options } = {}) {
    checkOptions(options, ["prompt", "dimensions", "truncate"]);
    if (typeof (options.prompt ?? "") !== "string") throw new NibbleError("bad-argument", "prompt needs to be a name.");
    const isOne = typeof texts === "string";
    const vectors = await this.#channel.ask("embed", copyTexts(isOne ? [texts] : texts), options, signal);
    return isOne ? vectors[0] : vectors;
  }

  /**
   * How well each document goes with the query, the best first. The model has to be a cross-encoder.
   * @param {string} query @param {readonly string[]} documents
   * @param {Pick<EmbedOptions, "truncate" | "signal">} [options] @returns {Promise<Ranked[]>}
   */
  async rerank(query, documents, { signal, ...options } = {}) {
    checkOptions(options, ["truncate"]);
    if (typeof query !== "string") throw new NibbleError("bad-argument", "The query needs to be a string.");
    return this.#channel.ask("rerank", copyTexts(documents), { ...options, query }, signal);
  }

  /**
   * The last prompt and reply, as tokens and their cache. Any build of nibble can restore it, with the same model.
   * @returns {Promise<Uint8Array<ArrayBuffer>>}
   */
  async saveState() {
    return this.#channel.ask("saveState", undefined, {});
  }

  /**
   * Makes a saved state the last prompt and reply, so that `generate` runs only what is new.
   * @param {Blob | BufferSource} state
   * @param {Pick<GenerateOptions, "adapter" | "strength">} [options] Those that it was saved with.
   * @returns {Promise<Restored>}
   */
  async restoreState(state, options = {}) {
    checkOptions(options, ["adapter", "strength"]);
    if (!(state instanceof Blob || state instanceof ArrayBuffer || ArrayBuffer.isView(state)))
      throw new NibbleError("bad-argument", "A state is a Blob, an ArrayBuffer or a Uint8Array.");
    return this.#channel.ask("restoreState", new Blob([state]), this.#choose(options));
  }

  /**
   * Opens a LoRA adapter: a GGUF file, or the files of a PEFT folder. The model needs the option `adapters`.
   * @param {import("./sources.js").Source} source
   * @param {Pick<LoadOptions, "onProgress" | "signal" | "reload">} [options] @returns {Promise<Adapter>}
   */
  async loadAdapter(source, { onProgress, signal, ...options } = {}) {
    checkOptions(options, ["reload"]);
    const [sources, adapterId] = [listSources(source), ++this.#lastAdapterId];
    // It can fail only with the whole model, which frees the adapter too.
    const close = () => this.#channel.ask("closeAdapter", adapterId, {}).catch(() => {});
    try {
      const gpuBytes = await this.#channel.ask("loadAdapter", sources, { ...options, adapterId }, signal, onProgress);
      const adapter = Object.freeze({ gpuBytes, close });
      this.#adapterIds.set(adapter, adapterId);
      return adapter;
    } catch (error) {
      close(); // The worker may have finished just as it was stopped.
      throw error;
    }
  }

  /** @param {Pick<GenerateOptions, "adapter" | "strength">} options @returns {{adapterId?: number, strength?: number}} */
  #choose({ adapter, strength }) {
    if (!adapter) return {};
    if (!this.#adapterIds.has(adapter))
      throw new NibbleError("bad-argument", "adapter needs to come from this model's loadAdapter.");
    if (typeof (strength ?? 1) !== "number") throw new NibbleError("bad-argument", "strength needs to be a number.");
    return { adapterId: this.#adapterIds.get(adapter), strength: strength ?? 1 };
  }

  /** Frees its memory, and ends any call that is under way. */
  close() {
    this.#channel.close();
  }
}
