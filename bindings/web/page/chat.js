// The chat page. ?temperature=0 makes replies repeatable.
import { forgetDownloads, Model, NibbleError } from "nibble";

/** @param {string} id @returns {any} */
const element = (id) => document.getElementById(id);
const [status, progress, log, message] = ["status", "progress", "log", "message"].map(element);
const temperature = Number(new URLSearchParams(location.search).get("temperature") ?? 0.7);

/** @type {Model | undefined} */
let model;
/** Stops what is under way. @type {AbortController | undefined} */
let work;
/** @type {import("nibble").Message[]} */
let conversation = [];

function showControls() {
  for (const id of ["address", "load", "pick", "forget"]) element(id).disabled = Boolean(work);
  for (const id of ["send", "clear"]) element(id).disabled = Boolean(work) || !model;
  element("stop").hidden = !work;
  element("send").hidden = Boolean(work);
  message.disabled = !model;
  message.placeholder = model ? "Ask something" : "Load a model to begin";
}

function closeModel() {
  model?.close();
  model = undefined;
  status.textContent = "No model is loaded.";
}

/** @param {(signal: AbortSignal) => Promise<void>} task */
async function run(task) {
  const { signal } = (work = new AbortController());
  element("error").hidden = true;
  showControls();
  try {
    await task(signal);
  } catch (error) {
    if (!model || (error instanceof NibbleError && ["device-lost", "driver-error", "no-memory"].includes(error.code)))
      closeModel();
    const text = error instanceof Error ? error.message : String(error);
    element("error").textContent = text;
    element("error").hidden = signal.aborted;
  }
  work = undefined;
  progress.hidden = true;
  showControls();
  message.focus();
}

/** @param {number} bytes */
const megabytes = (bytes) => `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;

/** @param {import("nibble").Progress} now */
function showProgress({ phase, share, bytes }) {
  status.textContent = `${phase === "download" ? "Downloading" : "Sending to the GPU"}: ${megabytes(bytes)}`;
  if (Number.isNaN(share)) progress.removeAttribute("value");
  else progress.value = share;
}

/** @param {string | File[]} source */
function load(source) {
  closeModel();
  status.textContent = "Opening the model.";
  progress.hidden = false;
  progress.removeAttribute("value");
  return run(async (signal) => {
    model = await Model.load(source, { signal, onProgress: showProgress });
    status.textContent = `Ready: ${model.info.family}, ${megabytes(model.info.weightBytes)}, on ${model.info.device}`;
  });
}

/** Text only, never markup. @param {string} tag @param {string} className @param {string} text */
function addToLog(tag, className, text) {
  const added = log.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
  log.scrollTop = log.scrollHeight;
  return added;
}

/** @param {Model} speaker @param {string} content @param {AbortSignal} signal */
async function reply(speaker, content, signal) {
  /** @type {import("nibble").Message[]} */
  const asked = [...conversation, { role: "user", content }];
  const [question, answer, note] = [
    addToLog("p", "user", content),
    addToLog("p", "assistant", ""),
    addToLog("small", "speed", "Reading the prompt."),
  ];
  let tokens = 0;
  let firstTime = 0;
  try {
    for await (const { text, ending } of speaker.generate(asked, { signal, temperature })) {
      const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      answer.append(text);
      if (ending === "full") note.append(". The context is full: start a new chat.");
      if (ending) break;
      firstTime ||= performance.now();
      const speed = tokens++
        ? `, ${((tokens - 1) / ((performance.now() - firstTime) / 1000)).toFixed(1)} a second`
        : "";
      note.textContent = `${tokens} ${tokens === 1 ? "token" : "tokens"}${speed}`;
      if (follows) log.scrollTop = log.scrollHeight;
    }
  } finally {
    if (tokens) {
      conversation = [...asked, { role: "assistant", content: answer.textContent }];
    } else {
      for (const line of [question, answer, note]) line.remove();
      message.value ||= content;
    }
  }
}

element("open").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  load(element("address").value.trim());
};
element("pick").onclick = () => element("files").click();
element("forget").onclick = () =>
  run(async () => {
    closeModel();
    await forgetDownloads();
    status.textContent = "The downloads have been removed.";
  });
element("files").onchange = () => {
  const files = [...element("files").files];
  element("files").value = "";
  if (files.length) load(files);
};
element("talk").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  const [speaker, content] = [model, message.value.trim()];
  if (!speaker || !content || work) return;
  message.value = "";
  run((signal) => reply(speaker, content, signal));
};
message.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  element("talk").requestSubmit();
};
element("stop").onclick = () => work?.abort();
element("clear").onclick = () => {
  conversation = [];
  log.replaceChildren();
  element("error").hidden = true;
};
