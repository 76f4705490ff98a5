// Embeddings and a cross-encoder's scores, from a context that embeds.
import * as abi from "./abi.js";
import { NibbleError } from "./errors.js";
import { unsignedValue, WORD_BYTES } from "./wasm.js";

/** @typedef {import("./nibble.js").EmbedOptions & {query?: string}} Options */

/**
 * From 0 to 1, as the server gives it. Of several labels, the last is taken to mean relevant.
 * @param {Float32Array} logits
 */
function relevanceOf(logits) {
  const others = logits.length === 1 ? [0] : [...logits.subarray(0, -1)];
  return 1 / others.reduce((sum, other) => sum + Math.exp(other - logits[logits.length - 1]), 1);
}

export class Retriever {
  #wasm;
  #host;
  #c;
  #info;

  /**
   * @param {import("./wasm.js").Wasm} wasm @param {import("./host_gpu.js").GpuHost} host
   * @param {{context: number, tokenizer: number}} c @param {import("./nibble.js").ModelInfo} info
   */
  constructor(wasm, host, c, info) {
    this.#wasm = wasm;
    this.#host = host;
    this.#c = c;
    this.#info = info;
  }

  /** @param {string[]} texts @param {Options} options @param {AbortSignal} signal */
  embed(texts, options, signal) {
    if (this.#info.reranks) throw new NibbleError("bad-argument", "This is a cross-encoder: use rerank");
    return this.#run(texts, options, signal);
  }

  /** @param {string[]} documents @param {Options} options @param {AbortSignal} signal */
  async rerank(documents, options, signal) {
    if (!this.#info.reranks) throw new NibbleError("bad-argument", "This model is no cross-encoder: use embed");
    const logits = await this.#run(documents, options, signal);
    return logits.map((values, index) => ({ index, score: relevanceOf(values) })).sort((a, b) => b.score - a.score);
  }

  /** @param {string[]} texts @param {Options} options @param {AbortSignal} signal */
  async #run(texts, options, signal) {
    const [wasm, { context }, size] = [this.#wasm, this.#c, this.#info.embeddingSize];
    const count = Number(unsignedValue("dimensions", options.dimensions ?? size, WORD_BYTES));
    const results = [];
    try {
      for (const [index, text] of texts.entries()) wasm.scoped(() => this.#add(index, text, options));
      while (results.length < texts.length) {
        signal.throwIfAborted();
        const values = wasm.scoped(() => this.#take(count));
        if (values) results.push(values);
        else await this.#host.advance(context);
      }
      return results;
    } finally {
      wasm.c.nib_embed_clear(context);
    }
  }

  /** @param {number} index @param {string} text @param {Options} options */
  #add(index, text, { query, prompt, truncate }) {
    const wasm = this.#wasm;
    const first = wasm.tempText(query ?? text);
    const second = query === undefined ? undefined : wasm.tempText(text);
    const input = wasm.struct(abi.nib_embed_input, {
      text: first.at,
      length: first.length,
      second: second?.at,
      secondLength: second?.length,
      prompt: prompt ? wasm.tempText(prompt).at : 0,
      cuts: truncate,
    });
    try {
      wasm.call("nib_embed_add", this.#c.context, this.#c.tokenizer, input, 0);
    } catch (error) {
      throw error instanceof NibbleError ? new NibbleError(error.code, `Text ${index}: ${error.message}`) : error;
    }
  }

  /** The oldest text's result, if it is ready. @param {number} count */
  #take(count) {
    const wasm = this.#wasm;
    const [values, isReady] = [wasm.temp(this.#info.embeddingSize * Float32Array.BYTES_PER_ELEMENT), wasm.temp(1)];
    wasm.call("nib_embed_take", this.#c.context, values, count, isReady);
    return wasm.view.getUint8(isReady) ? new Float32Array(wasm.memory.buffer, values, count).slice() : undefined;
  }
}
