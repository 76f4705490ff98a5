// The thread that a model lives in. It takes one request at a time, and answers each with events and then an end.
import { download, forgetDownloads } from "./download.js";
import { Engine } from "./engine.js";
import { messageOf, NibbleError } from "./errors.js";

const PROGRESS_MILLISECONDS = 50;
// A file of settings or a tokenizer is smaller, and soon fetched again.
const SMALL_FILE_BYTES = 64 << 20;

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

const TEXT_ADVICE = { "context-full": "Split the text, or set truncate." };
const ADAPTER_ADVICE = {
  "bad-file": "Use a PEFT folder or a GGUF adapter that was made for this model.",
  unsupported: "Try another adapter.",
  "io-error": "Pick the adapter's files again.",
};
const STATE_ADVICE = {
  "bad-file": "Go on without it: generate runs the conversation again.",
  unsupported: "",
  "io-error": "",
  "context-full": "Load the model with more contextTokens.",
};

/** @typedef {(event: unknown) => void} Emit */
/** @typedef {{subject: any, options: any, signal: AbortSignal, emit: Emit}} Request */
/** @typedef {import("./sources.js").Sources} Sources */
/** @typedef {Map<string, Blob>} Files */

/** @type {Engine} */
let engine;
/** Why there is no engine any more. @type {unknown} */
let fatal;
/** What the engine was given. @type {{sources: Sources, files: Files, options: import("./nibble.js").LoadOptions}} */
let loaded;
/** The same for its adapters, by their ids. @type {Map<number, Files>} */
const adapters = new Map();
/** @type {Map<number, AbortController>} */
const requests = new Map();
let turn = Promise.resolve();

/**
 * A browser says only later that a shader did not compile, and not which feature is to blame. So the model is loaded
 * again with none.
 * @param {unknown} error Thrown again, if that would not help. @param {(share: number) => void} [onProgress]
 */
async function fallBack(error, onProgress = () => {}) {
  if (!(error instanceof NibbleError) || error.code !== "driver-error" || loaded.options.baseline) throw error;
  console.warn(`nibble: going on without optional features, more slowly: ${error.message}`);
  engine.destroy();
  loaded.options = { ...loaded.options, baseline: true };
  try {
    engine = await Engine.create(true);
    const info = await engine.load(loaded.files, loaded.options, onProgress);
    for (const [id, files] of adapters) await engine.loadAdapter(id, files);
    return info;
  } catch (again) {
    throw (fatal = again);
  }
}

/**
 * Does it once more, if it ends in falling back.
 * @template T @param {() => Promise<T>} work @param {() => boolean} [canRepeat]
 */
async function withFallback(work, canRepeat = () => true) {
  try {
    return await work();
  } catch (error) {
    await fallBack(error);
    if (!canRepeat()) throw error;
    return work();
  }
}

/**
 * Removes the downloads that an error casts doubt on, and returns their addresses. Of several, those are the ones that
 * it names, or if it names none the small ones: the rest may be gigabytes.
 * @param {unknown} error @param {{sources: Sources, files: Files}} given
 */
async function forgetBadDownloads(error, { sources, files }) {
  if (!(error instanceof NibbleError) || error.code !== "bad-file") return [];
  const named = [...sources.keys()].filter((path) => sources.size === 1 || error.message.includes(path));
  const small = [...sources.keys()].filter((path) => (files.get(path)?.size ?? 0) < SMALL_FILE_BYTES);
  const doubtful = (named.length ? named : small)
    .filter((path) => files.has(path))
    .map((path) => sources.get(path))
    .filter((source) => typeof source === "string");
  await Promise.allSettled(doubtful.map(forgetDownloads));
  return doubtful;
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
 * Downloads what has an address, and opens the files. A bad one that was found in storage is fetched again, once.
 * @template T @param {Request} request @param {(files: Files) => Promise<T>} open
 */
async function openFiles({ subject: sources, options: { reload }, signal, emit }, open) {
  for (const fresh = new Set(); ; ) {
    const files = new Map();
    try {
      for (const [path, source] of sources) {
        const { blob, isFresh } =
          typeof source === "string"
            ? await download(source, { reload, signal, onProgress: reportDownload(emit) })
            : { blob: source, isFresh: false };
        files.set(path, blob);
        if (isFresh) fresh.add(source);
      }
      return await open(files);
    } catch (error) {
      const doubtful = await forgetBadDownloads(error, { sources, files });
      if (doubtful.every((url) => fresh.has(url))) throw error;
      // Even if it could not be removed, this was its one more try.
      for (const url of doubtful) fresh.add(url);
    }
  }
}

/** @param {Request} request */
async function load(request) {
  const { subject: sources, options, emit } = request;
  // A browser with no GPU says so before anything is downloaded.
  engine = await Engine.create(Boolean(options.baseline));
  return openFiles(request, async (files) => {
    if (loaded) {
      engine.destroy();
      engine = await Engine.create(Boolean(options.baseline));
    }
    loaded = { sources, files, options };
    const bytes = [...files.values()].reduce((sum, file) => sum + file.size, 0);
    const onProgress = (/** @type {number} */ share) =>
      emit({ phase: "upload", share, bytes: Math.round(share * bytes) });
    return engine.load(files, options, onProgress).catch((error) => fallBack(error, onProgress));
  });
}

/** @param {Request} request */
function generate({ subject, options, signal, emit }) {
  let hasBegun = false;
  const onPiece = (/** @type {unknown} */ piece) => {
    hasBegun = true;
    emit(piece);
  };
  return withFallback(
    () => engine.generate(subject, options, signal, onPiece),
    () => !hasBegun,
  );
}

/** @param {"embed" | "rerank"} verb @returns {(request: Request) => Promise<unknown>} */
function retrieving(verb) {
  return ({ subject, options, signal }) =>
    withFallback(async () => (await engine.retriever())[verb](subject, options, signal));
}

/** @param {Request} request */
function loadAdapter(request) {
  if (!loaded.options.adapters) throw new NibbleError("bad-argument", "Load the model with adapters: true first");
  const { adapterId } = request.options;
  return openFiles(request, async (files) => {
    const gpuBytes = await withFallback(() => engine.loadAdapter(adapterId, files));
    adapters.set(adapterId, files);
    return gpuBytes;
  });
}

/** @param {Request} request */
function closeAdapter({ subject: id }) {
  adapters.delete(id);
  return withFallback(() => engine.closeAdapter(id));
}

/** Falling back loses the sequence, so there is then nothing to save. */
function saveState() {
  return withFallback(
    () => engine.saveState(),
    () => false,
  );
}

/** @param {Request} request */
async function restoreState({ subject: blob, options }) {
  const bytes = await blob.arrayBuffer().catch((/** @type {unknown} */ error) => {
    throw new NibbleError("io-error", `The state could not be read: ${messageOf(error)}`);
  });
  return withFallback(() => engine.restoreState(new Uint8Array(bytes), options));
}

/**
 * Where it `blamesModel`, a bad file is one of the model's. Its `advice` goes before the usual.
 * @type {Record<string, {run: (request: Request) => unknown, blamesModel?: boolean, advice?: typeof ADVICE}>}
 */
const VERBS = {
  load: { run: load },
  tokenize: { run: ({ subject, options }) => engine.encode(subject, options), blamesModel: true },
  generate: { run: generate, blamesModel: true },
  embed: { run: retrieving("embed"), blamesModel: true, advice: TEXT_ADVICE },
  rerank: { run: retrieving("rerank"), blamesModel: true, advice: TEXT_ADVICE },
  loadAdapter: { run: loadAdapter, advice: ADAPTER_ADVICE },
  closeAdapter: { run: closeAdapter },
  saveState: { run: saveState },
  restoreState: { run: restoreState, advice: STATE_ADVICE },
};

/** @param {{id: number, verb: string, subject: any, options: any}} request @param {AbortSignal} signal */
async function answer({ id, verb, subject, options }, signal) {
  const { run, blamesModel, advice } = VERBS[verb];
  try {
    if (fatal) throw fatal;
    const result = await run({ subject, options, signal, emit: (event) => postMessage({ id, event }) });
    postMessage({ id, result }, { transfer: result instanceof Uint8Array ? [result.buffer] : [] });
  } catch (error) {
    if (blamesModel) await forgetBadDownloads(error, loaded);
    const code = error instanceof NibbleError ? error.code : "driver-error";
    const message = `${messageOf(error)}. ${advice?.[code] ?? ADVICE[code] ?? ""}`.trim();
    postMessage({ id, error: { code, message } });
  }
  requests.delete(id);
}

self.onmessage = ({ data }) => {
  if (data.verb === "cancel") return requests.get(data.id)?.abort();
  const controller = new AbortController();
  requests.set(data.id, controller);
  turn = turn.then(() => answer(data, controller.signal));
};
