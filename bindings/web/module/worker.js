// The thread that a model lives in. It takes one request at a time, and answers each with events and then an end.
import { download, forgetDownloads } from "./download.js";
import { Engine } from "./engine.js";
import { messageOf, NibbleError } from "./errors.js";

const PROGRESS_MILLISECONDS = 50;
// A file of settings or a tokenizer is smaller, and soon fetched again.
const SMALL_FILE_BYTES = 64 << 20;
// The subfolders are sentence-transformers' modules, such as 1_Pooling, and that of transformers' other templates.
const IN_SUBFOLDER = /^(.*\/|)((?:\d+_\w+|additional_chat_templates)\/[^/]+)$/;

/** What to do about it. @type {Partial<Record<import("./errors.js").ErrorCode, string>>} */
const ADVICE = {
  "bad-file": "Use a whole GGUF file of a language model.",
  unsupported: "Try another model.",
  "no-memory": "Close other tabs, or use a smaller model or context.",
  "io-error": "Pick the model's files again.",
  "no-device": "Use a current Chrome, Edge, Firefox or Safari, with graphics acceleration turned on.",
  "device-lost": "Load the model again. If it happens again, use a smaller one.",
  "driver-error": "Update the browser and the graphics driver, and load the model again.",
  "context-full": "Shorten the prompt, or start a new conversation.",
};

/** @type {Engine} */
let engine;
/** Why there is no engine any more. @type {unknown} */
let fatal;
/** What the engine was given. @type {{sources: (string | Blob)[], files: Map<string, Blob>, options: import("./nibble.js").LoadOptions}} */
let loaded;
/** @type {Map<number, AbortController>} */
const requests = new Map();
let turn = Promise.resolve();

/** @typedef {(event: unknown) => void} Emit */

/**
 * A browser says only later that a shader did not compile, and not which feature is to blame. So the model is loaded
 * again with none.
 * @param {unknown} error Thrown again, if that would not help. @param {(share: number) => void} onProgress
 */
async function fallBack(error, onProgress) {
  if (!(error instanceof NibbleError) || error.code !== "driver-error" || loaded.options.baseline) throw error;
  console.warn(`nibble: going on without optional features, more slowly: ${error.message}`);
  engine.destroy();
  loaded.options = { ...loaded.options, baseline: true };
  try {
    engine = await Engine.create(true);
    return await engine.load(loaded.files, loaded.options, onProgress);
  } catch (again) {
    throw (fatal = again);
  }
}

/** @param {string | Blob} source */
function pathOf(source) {
  if (typeof source === "string") return new URL(source).pathname;
  return source instanceof File ? source.webkitRelativePath || source.name : "";
}

/**
 * A file's path in the model's folder. The files may come from anywhere, so that is the file's own name, unless it lies
 * in a subfolder that models have, beside another of the files.
 * @param {string | Blob} source @param {(string | Blob)[]} sources
 */
function nameOf(source, sources) {
  const [, folder, inner] = pathOf(source).match(IN_SUBFOLDER) ?? [];
  const isBeside = (/** @type {string | Blob} */ other) => pathOf(other).replace(/[^/]*$/, "") === folder;
  return inner && sources.some(isBeside) ? inner : pathOf(source).split("/").pop() || "the model";
}

/**
 * Removes the downloads that an error casts doubt on, and returns their addresses. Of several, those are the ones that
 * it names, or if it names none the small ones: the rest may be gigabytes.
 * @param {unknown} error
 */
async function forgetBadDownloads(error) {
  if (!(error instanceof NibbleError) || error.code !== "bad-file") return [];
  const { sources, files } = loaded;
  const named = sources.filter((source) => sources.length === 1 || error.message.includes(nameOf(source, sources)));
  const small = sources.filter((source) => (files.get(nameOf(source, sources))?.size ?? 0) < SMALL_FILE_BYTES);
  const doubtful = (named.length ? named : small)
    .filter((source) => typeof source === "string")
    .filter((url) => files.has(nameOf(url, sources)));
  await Promise.allSettled(doubtful.map(forgetDownloads));
  return doubtful;
}

/** @param {any} prompt @param {object} options @param {AbortSignal} signal @param {Emit} emit */
async function generate(prompt, options, signal, emit) {
  let hasBegun = false;
  try {
    await engine.generate(prompt, options, signal, (piece) => {
      hasBegun = true;
      emit(piece);
    });
  } catch (error) {
    await fallBack(error, () => {});
    if (hasBegun) throw error;
    await engine.generate(prompt, options, signal, emit);
  }
}

/** @param {Emit} emit @returns {import("./download.js").OnProgress} */
function reportDownload(emit) {
  let reported = -Infinity;
  return (done, total) => {
    if (performance.now() - reported < PROGRESS_MILLISECONDS && done !== total) return;
    reported = performance.now();
    emit({ phase: "download", share: total ? Math.min(done / total, 1) : NaN, bytes: done });
  };
}

/**
 * @param {(string | Blob)[]} sources @param {import("./nibble.js").LoadOptions} options @param {Emit} emit
 * @param {Set<string>} fresh Gets the addresses that were fetched now, and not found in storage.
 */
async function open(sources, options, emit, fresh) {
  engine = await Engine.create(Boolean(options.baseline));
  const files = new Map();
  loaded = { sources, files, options };
  for (const source of sources) {
    if (typeof source !== "string") {
      files.set(nameOf(source, sources), source);
      continue;
    }
    const { blob, isFresh } = await download(source, Boolean(options.reload), reportDownload(emit));
    files.set(nameOf(source, sources), blob);
    if (isFresh) fresh.add(source);
  }
  const bytes = [...files.values()].reduce((sum, file) => sum + file.size, 0);
  const onProgress = (/** @type {number} */ share) =>
    emit({ phase: "upload", share, bytes: Math.round(share * bytes) });
  return engine.load(files, options, onProgress).catch((error) => fallBack(error, onProgress));
}

/** @param {(string | Blob)[]} sources @param {import("./nibble.js").LoadOptions} options @param {Emit} emit */
async function load(sources, options, emit) {
  const repeated = sources.map((source) => nameOf(source, sources)).find((name, i, names) => names.indexOf(name) < i);
  if (repeated) throw new NibbleError("bad-argument", `Two of the files are called ${repeated}`);
  // A bad file that was found in storage is fetched again, once.
  for (const fresh = new Set(); ; engine.destroy()) {
    try {
      return await open(sources, options, emit, fresh);
    } catch (error) {
      const doubtful = await forgetBadDownloads(error);
      if (doubtful.every((url) => fresh.has(url))) throw error;
      // Even if it could not be removed, this was its one more try.
      for (const url of doubtful) fresh.add(url);
    }
  }
}

/** @param {{id: number, verb: string, subject: any, options: any}} request @param {AbortSignal} signal */
async function answer({ id, verb, subject, options }, signal) {
  /** @type {Emit} */
  const emit = (event) => postMessage({ id, event });
  try {
    if (fatal) throw fatal;
    const result =
      verb === "load"
        ? await load(subject, options, emit)
        : verb === "tokenize"
          ? engine.encode(subject, options)
          : await generate(subject, options, signal, emit);
    postMessage({ id, result });
  } catch (error) {
    if (verb !== "load") await forgetBadDownloads(error);
    const code = error instanceof NibbleError ? error.code : "driver-error";
    postMessage({ id, error: { code, message: `${messageOf(error)}. ${ADVICE[code] ?? ""}`.trim() } });
  }
  requests.delete(id);
}

self.onmessage = ({ data }) => {
  if (data.verb === "cancel") return requests.get(data.id)?.abort();
  const controller = new AbortController();
  requests.set(data.id, controller);
  turn = turn.then(() => answer(data, controller.signal));
};
