// The chat, wherever its model runs: start.js gives it one in the browser, and start_served.js that of `nibble serve`.
// ?temperature=0 makes replies repeatable.
import { make, showMarkdown } from "./markdown.js";

/** @typedef {{role: "system" | "user" | "assistant", content: string, reasoning?: string}} Message */
/** @typedef {{text: string, reasoning?: string, ending?: string, tokens?: number}} Piece `tokens` is the reply's count so far. */
/** @typedef {(messages: Message[], options: {signal: AbortSignal, temperature?: number}) => AsyncIterable<Piece>} Generate */

/** @param {string} id @returns {any} */
export const element = (id) => document.getElementById(id);
const [log, message, system] = ["log", "message", "system"].map(element);
const givenTemperature = new URLSearchParams(location.search).get("temperature");
const sampling = givenTemperature ? { temperature: Number(givenTemperature) } : {};
// Where there is no keyboard, Enter makes a new line, and the message box is not given the focus unasked.
const isTouch = matchMedia("(pointer: coarse)").matches;
const NEAR_END_PIXELS = 40;

/** @type {Generate | undefined} */
let generate;
/** Stops what is under way. @type {AbortController | undefined} */
let work;
/** @type {Message[]} */
let conversation = [];

function showControls() {
  for (const id of ["address", "load", "pick", "forget", "connect"]) element(id).disabled = Boolean(work);
  for (const id of ["send", "clear"]) element(id).disabled = Boolean(work) || !generate;
  element("stop").hidden = !work;
  element("send").hidden = Boolean(work);
  message.disabled = !generate;
  message.placeholder = generate ? "Ask something" : "There is no model yet";
}

/** @param {Generate | undefined} model @param {string} status */
export function useModel(model, status) {
  generate = model;
  element("status").textContent = status;
  showControls();
}

/** Shows or hides the part that a button of the title bar controls. @param {"open" | "system"} id @param {boolean} isShown */
export function showPart(id, isShown) {
  element(id).hidden = !isShown;
  element(`show-${id}`).ariaExpanded = String(isShown);
}

/** Runs a task that the Stop button can end, and shows its error. @param {(signal: AbortSignal) => Promise<void>} task */
export async function run(task) {
  const { signal } = (work = new AbortController());
  element("error").hidden = true;
  showControls();
  try {
    await task(signal);
  } catch (error) {
    element("error").textContent = error instanceof Error ? error.message : String(error);
    element("error").hidden = signal.aborted;
  }
  work = undefined;
  element("progress").hidden = true;
  showControls();
  if (!isTouch && document.activeElement !== system) message.focus();
}

/** A reply as it comes, and its place in the log. */
class Reply {
  tokens = 0;
  #text = "";
  #reasoning = "";
  #ending = "";
  #firstTime = 0;
  #lastTime = 0;
  #frame = 0;
  #summary = make("summary");
  #thoughts = make("div", [], { className: "markdown" });
  #fold = make("details", [this.#summary, this.#thoughts], { className: "reasoning", hidden: true });
  #answer = make("div", [], { className: "assistant markdown" });
  #note = make("small", ["Reading the prompt."], { className: "speed" });
  element = make("div", [this.#fold, this.#answer, this.#note], { ariaBusy: "true" });

  /** Reasoning may also come in the text, between <think> and </think>. @returns {Message} */
  get message() {
    const [, inline = "", content = this.#text] =
      /^\s*<think>([\s\S]*?)(?:<\/think>|$)([\s\S]*)/.exec(this.#text) ?? [];
    const reasoning = (this.#reasoning + inline).trim();
    return reasoning ? { role: "assistant", content: content.trimStart(), reasoning } : { role: "assistant", content };
  }

  /** @param {Piece} piece */
  add({ text, reasoning = "", ending = "", tokens }) {
    this.#text += text;
    this.#reasoning += reasoning;
    this.#ending ||= ending;
    this.tokens = tokens ?? this.tokens + (ending ? 0 : 1);
    this.#lastTime = performance.now();
    this.#firstTime ||= this.#lastTime;
    this.#frame ||= requestAnimationFrame(() => this.#show());
  }

  end() {
    this.#ending ||= "stopped";
    this.element.ariaBusy = "false";
    cancelAnimationFrame(this.#frame);
    this.#show();
  }

  #show() {
    this.#frame = 0;
    const follows = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PIXELS;
    const { content, reasoning = "" } = this.message;
    this.#fold.hidden = !reasoning;
    this.#summary.textContent = content || this.#ending ? "Reasoning" : "Thinking…";
    showMarkdown(this.#thoughts, reasoning);
    showMarkdown(this.#answer, content);
    const seconds = (this.#lastTime - this.#firstTime) / 1000;
    const speed = this.tokens > 1 && seconds > 0 ? `, ${((this.tokens - 1) / seconds).toFixed(1)} a second` : "";
    const remark = { full: ". The context is full: start a new chat.", stopped: ". Stopped." }[this.#ending] ?? "";
    this.#note.textContent = `${this.tokens} ${this.tokens === 1 ? "token" : "tokens"}${speed}${remark}`;
    if (follows) log.scrollTop = log.scrollHeight;
  }
}

/** A reply that is stopped stays as far as it came. @param {Generate} model @param {string} content @param {AbortSignal} signal */
async function ask(model, content, signal) {
  /** @type {Message[]} */
  const asked = [...conversation, { role: "user", content }];
  /** @type {Message[]} */
  const opening = system.value.trim() ? [{ role: "system", content: system.value.trim() }] : [];
  const [question, reply] = [make("p", [content], { className: "user", dir: "auto" }), new Reply()];
  log.append(question, reply.element);
  log.scrollTop = log.scrollHeight;
  try {
    for await (const piece of model([...opening, ...asked], { signal, ...sampling })) reply.add(piece);
  } finally {
    reply.end();
    if (reply.tokens) {
      conversation = [...asked, reply.message];
    } else {
      question.remove();
      reply.element.remove();
      message.value ||= content;
    }
  }
}

element("talk").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  const [model, content] = [generate, message.value.trim()];
  if (!model || !content || work) return;
  message.value = "";
  run((signal) => ask(model, content, signal));
};
message.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
  event.preventDefault();
  element("talk").requestSubmit();
};
log.onclick = async (/** @type {{target: HTMLElement}} */ { target }) => {
  if (!target.matches(".copy")) return;
  const copying = navigator.clipboard.writeText(target.closest(".code")?.querySelector("code")?.textContent ?? "");
  target.textContent = await copying.then(
    () => "Copied",
    () => "Not allowed",
  );
};
element("stop").onclick = () => work?.abort();
element("clear").onclick = () => {
  conversation = [];
  log.replaceChildren();
  element("error").hidden = true;
};
element("show-open").onclick = () => showPart("open", element("open").hidden);
element("show-system").onclick = () => {
  showPart("system", system.hidden);
  system.focus();
};
// A prompt that is folded away still counts, so its button shows that there is one.
system.oninput = () => (element("show-system").textContent = system.value.trim() ? "System ✓" : "System");
