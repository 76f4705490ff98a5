// Starts the chat with a model that runs in the browser. ?hub=ADDRESS names a mirror of the Hugging Face hub.
import { forgetDownloads, Model, NibbleError } from "nibble";
import { element, run, showPart, useModel } from "./chat.js";
import { findFiles } from "./hub.js";

const [status, progress] = ["status", "progress"].map(element);
const hub = new URLSearchParams(location.search).get("hub") ?? "https://huggingface.co";

/** @type {Model | undefined} */
let model;

/** @param {string} why */
function closeModel(why = "No model is loaded.") {
  model?.close();
  model = undefined;
  useModel(undefined, why);
  showPart("open", true);
}

/** @param {number} bytes */
const megabytes = (bytes) => `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;

/** The time left is for the file that is under way. @returns {(now: import("nibble").Progress) => void} */
function progressDisplay() {
  let [started, lastShare] = [performance.now(), 0];
  return ({ phase, share, bytes }) => {
    if (share < lastShare) started = performance.now();
    lastShare = share;
    const seconds = (performance.now() - started) / 1000;
    const left = (seconds * (1 - share)) / share;
    const time = left < 120 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`;
    const remark = phase === "download" && seconds > 1 && Number.isFinite(left) ? `, ${time} left` : "";
    status.textContent = `${phase === "download" ? "Downloading" : "Sending to the GPU"}: ${megabytes(bytes)}${remark}`;
    if (Number.isNaN(share)) progress.removeAttribute("value");
    else progress.value = share;
  };
}

/** @param {Model} speaker @returns {import("./chat.js").Generate} */
function repliesOf(speaker) {
  return async function* (messages, options) {
    try {
      yield* speaker.generate(messages, options);
    } catch (error) {
      if (error instanceof NibbleError && ["device-lost", "driver-error", "no-memory"].includes(error.code))
        closeModel();
      throw error;
    }
  };
}

/** @param {string | File[]} source */
function load(source) {
  closeModel("Opening the model.");
  progress.hidden = false;
  progress.removeAttribute("value");
  return run(async (signal) => {
    try {
      const { files, name } =
        typeof source === "string" ? await findFiles(source, hub, signal) : { files: source, name: source[0].name };
      const loaded = await Model.load(files, { signal, onProgress: progressDisplay() });
      if (!loaded.info.generates) {
        loaded.close();
        throw new Error(`${name} embeds texts, and cannot chat. Load another model.`);
      }
      model = loaded;
      const { family, weightBytes, device } = model.info;
      useModel(repliesOf(model), `Ready: ${name} (${family}, ${megabytes(weightBytes)}), on ${device}`);
    } finally {
      if (!model) closeModel();
    }
  });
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
// A phone needs the room for the chat.
element("talk").addEventListener("submit", () => innerWidth < 480 && model && showPart("open", false));
element("show-open").hidden = false;
closeModel("Load a file, or owner/name from the hub. It runs on your GPU, and your messages never leave this page.");
