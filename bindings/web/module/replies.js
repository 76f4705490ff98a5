// A prompt's tokens, and the pieces of the reply to it: for a conversation, and for a plain text.
import * as abi from "./abi.js";
import { NibbleError } from "./errors.js";
import { enumValue, WORD_BYTES } from "./wasm.js";

/** @typedef {import("./nibble.js").GenerateOptions} Options */
/** @typedef {import("./nibble.js").Piece} Piece */
/** @typedef {import("./wasm.js").Wasm} Wasm */

/** A temporary C string, or NULL. @param {Wasm} wasm @param {string | undefined} text */
function optionalText(wasm, text) {
  if (text?.includes("\0")) throw new NibbleError("bad-argument", "Only a message's content and a stop may hold NUL");
  return text === undefined ? 0 : wasm.tempText(text).at;
}

/** @param {Wasm} wasm @param {number} tokenizer @param {string} text @param {number} flags */
export function encode(wasm, tokenizer, text, flags) {
  const [array, count, { at, length }] = [wasm.temp(WORD_BYTES), wasm.temp(WORD_BYTES), wasm.tempText(text)];
  wasm.call("nib_encode", tokenizer, at, length, flags, array, count);
  const tokens = wasm.readWords(wasm.u32(array), wasm.u32(count));
  wasm.c.nib_free(wasm.u32(array));
  return tokens;
}

/** @param {unknown} value */
const asJson = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** The one constraint that the options give. @param {Options} options @returns {[string?, string?]} */
function constraintOf({ schema, json, regex, choices, grammar }) {
  /** @type {[string, unknown][]} */
  const all = Object.entries({ schema, json: json || undefined, regex, choices, gbnf: grammar });
  const given = all.filter(([, source]) => source !== undefined);
  if (given.length > 1)
    throw new NibbleError("bad-argument", "A reply can keep to only one of schema, json, regex, choices and grammar");
  return given.length ? [given[0][0], asJson(given[0][1])] : [];
}

/** @param {Wasm} wasm @param {import("./nibble.js").Message} message */
function messageMembers(wasm, { role, content, reasoning, calls = [], callId, name }) {
  const { at, length } = wasm.tempText(content);
  const callMembers = calls.map((call) => ({
    id: optionalText(wasm, call.id),
    name: optionalText(wasm, call.name),
    arguments: optionalText(wasm, asJson(call.arguments)),
  }));
  return {
    role: optionalText(wasm, role),
    content: at,
    contentLength: length,
    reasoning: optionalText(wasm, reasoning),
    calls: wasm.structs(abi.nib_tool_call, callMembers),
    callCount: calls.length,
    callId: optionalText(wasm, callId),
    name: optionalText(wasm, name),
  };
}

/** @param {Wasm} wasm @param {Options} options @param {boolean} onlyEncodes */
function chatOptions(wasm, options, onlyEncodes) {
  const { tools, toolChoice, think } = options;
  const [constraint, source] = constraintOf(options);
  const stops = [options.stop ?? []].flat().map((stop) => wasm.tempText(stop));
  const functions = tools?.map((tool) => ("function" in tool ? tool : { type: "function", function: tool }));
  return wasm.struct(abi.nib_chat_options, {
    tools: optionalText(wasm, JSON.stringify(functions)),
    toolChoice: typeof toolChoice === "object" ? undefined : toolChoice,
    toolName: optionalText(wasm, typeof toolChoice === "object" ? toolChoice.name : undefined),
    oneCall: options.oneCall,
    variables: optionalText(wasm, JSON.stringify(options.variables)),
    thinking: think === undefined ? undefined : think ? "on" : "off",
    inlineReasoning: think === undefined && !tools && !constraint,
    constraint,
    constraintSource: optionalText(wasm, source),
    stops: wasm.words(stops.map(({ at }) => at)),
    stopLengths: wasm.words(stops.map(({ length }) => length)),
    stopCount: stops.length,
    continues: options.continues,
    onlyEncodes,
  });
}

export class ChatReply {
  #wasm;
  #prompt = 0;
  #reply = 0;
  constraint = 0;

  /** @param {Wasm} wasm */
  constructor(wasm) {
    this.#wasm = wasm;
  }

  /**
   * Returns the prompt's tokens. Call it inside wasm.scoped, and `close` after a failure too.
   * @param {number} tokenizer @param {any} messages @param {Options} options @param {boolean} onlyEncodes
   */
  open(tokenizer, messages, options, onlyEncodes) {
    const wasm = this.#wasm;
    const members = messages.map((/** @type {any} */ message) => messageMembers(wasm, message));
    const array = wasm.structs(abi.nib_message, members);
    const settings = chatOptions(wasm, options, onlyEncodes);
    this.#prompt = wasm.create("nib_prompt_create", tokenizer, array, messages.length, settings);
    this.#reply = wasm.create("nib_reply_create", this.#prompt);
    this.constraint = wasm.c.nib_prompt_constraint(this.#prompt);
    const count = wasm.temp(WORD_BYTES);
    return wasm.readWords(wasm.c.nib_prompt_tokens(this.#prompt, count), wasm.u32(count));
  }

  get hasStopped() {
    return Boolean(this.#wasm.c.nib_reply_stopped(this.#reply, 0));
  }

  /** @param {number} [token] None at the end. @returns {Piece} */
  take(token) {
    const wasm = this.#wasm;
    if (token === undefined) wasm.call("nib_reply_finish", this.#reply);
    else wasm.call("nib_reply_push", this.#reply, token);
    /** @type {Piece} */
    const piece = { text: "" };
    for (let at; (at = wasm.c.nib_reply_take(this.#reply)); ) {
      const { kind, text, length, call } = wasm.read(abi.nib_piece, at);
      if (call) (piece.calls ??= []).push(this.#readCall(call));
      else piece[kind === abi.nib_piece_kind.text ? "text" : "reasoning"] = wasm.text(text, length);
    }
    return piece;
  }

  /** @param {number} at */
  #readCall(at) {
    const wasm = this.#wasm;
    const call = wasm.read(abi.nib_tool_call, at);
    return { id: wasm.text(call.id), name: wasm.text(call.name), arguments: JSON.parse(wasm.text(call.arguments)) };
  }

  close() {
    this.#wasm.c.nib_reply_destroy(this.#reply);
    this.#wasm.c.nib_prompt_destroy(this.#prompt);
  }
}

/** It has the same members as ChatReply. */
export class TextReply {
  #wasm;
  #decoder = 0;
  constraint = 0;

  /** @param {Wasm} wasm */
  constructor(wasm) {
    this.#wasm = wasm;
  }

  /** @param {number} tokenizer @param {any} text @param {Options} options @param {boolean} onlyEncodes */
  open(tokenizer, text, options, onlyEncodes) {
    const wasm = this.#wasm;
    const tokens = encode(wasm, tokenizer, text, abi.nib_encode_flags.add_special);
    if (onlyEncodes) return tokens;
    this.#decoder = wasm.create("nib_decoder_create", tokenizer);
    for (const token of tokens) wasm.c.nib_decoder_push(this.#decoder, token, 0);
    for (const stop of [options.stop ?? []].flat().map((stop) => wasm.tempText(stop)))
      wasm.call("nib_decoder_add_stop", this.#decoder, stop.at, stop.length);
    const [kind, source] = constraintOf(options);
    if (kind) {
      const number = enumValue(abi.nib_constraint_kind, "The constraint", kind);
      this.constraint = wasm.create("nib_constraint_create", tokenizer, number, optionalText(wasm, source));
    }
    return tokens;
  }

  get hasStopped() {
    return Boolean(this.#wasm.c.nib_decoder_stopped(this.#decoder));
  }

  /** @param {number} [token] @returns {Piece} */
  take(token) {
    const [wasm, decoder] = [this.#wasm, this.#decoder];
    return wasm.scoped(() => {
      const length = wasm.temp(WORD_BYTES);
      const at =
        token === undefined
          ? wasm.c.nib_decoder_flush(decoder, length)
          : wasm.c.nib_decoder_push(decoder, token, length);
      return { text: wasm.text(at, wasm.u32(length)) };
    });
  }

  close() {
    this.#wasm.c.nib_decoder_destroy(this.#decoder);
    this.#wasm.c.nib_constraint_destroy(this.constraint);
  }
}
