// Downloads, kept in the site's private file system. A file is written beside its place, and takes that place only once
// it has been checked, so it is whole or empty. Its name is the SHA-256 of its address.
import { messageOf, NibbleError } from "./errors.js";
import { findCheck, hexDigest } from "./hashes.js";

const FOLDER = "nibble-models";

/** @typedef {(done: number, total: number) => void} OnProgress `total` is 0 where the server does not say. */
/** @typedef {{reload?: boolean, signal: AbortSignal, onProgress: OnProgress}} Options */

/** @param {string} url */
function nameFor(url) {
  return hexDigest("SHA-256", new TextEncoder().encode(url));
}

/** @param {string} url @param {string} why */
function downloadError(url, why) {
  return new NibbleError("download-failed", `Could not download ${url}: ${why}.`);
}

/** Some servers answer for a missing file with a page of their own, and call that a success. @param {Response} response @param {Uint8Array} start */
function isWebPage(response, start) {
  return response.headers.get("Content-Type")?.startsWith("text/html") && /^\s*</.test(new TextDecoder().decode(start));
}

/** The body at `url`, in pieces. It ends with an error unless it is the whole file. @param {string} url @param {Options} options */
async function* receive(url, { signal, onProgress }) {
  const response = await fetch(url, { cache: "no-store", signal }).catch(() => {
    throw downloadError(
      url,
      "no answer came. Check the address and your connection. A server on another site has to allow CORS",
    );
  });
  // The other kinds of success bring a part of the file, or none of it.
  if (response.status !== 200 || !response.body)
    throw downloadError(url, `the server answered ${response.status}. Check the address`);
  const total = Number(response.headers.get("Content-Length"));
  const check = await findCheck(url, response);
  const reader = response.body.getReader();
  try {
    for (let done = 0; ; onProgress(done, total)) {
      const { value } = await reader.read().catch(() => {
        throw downloadError(url, `the connection broke after ${done} bytes. Try again`);
      });
      if (!value) break;
      if (done === 0 && isWebPage(response, value)) throw new NibbleError("bad-file", `${url} is a web page`);
      check?.update(value);
      yield value;
      done += value.length;
    }
  } finally {
    await reader.cancel().catch(() => {});
  }
  if (check && !(await check.matches()))
    throw downloadError(url, "it arrived damaged, for it does not have the hash that the hub gives. Try again");
}

/** Writes all the pieces and closes the stream, or aborts it. @param {AsyncIterable<Uint8Array>} pieces @param {WritableStream} stream */
async function writeAll(pieces, stream) {
  const writer = stream.getWriter();
  try {
    for await (const piece of pieces) await writer.write(piece);
    await writer.close();
  } catch (error) {
    await writer.abort(error).catch(() => {});
    throw error;
  }
}

/** @param {string} url @param {Options} options */
async function downloadToStorage(url, options) {
  const name = await nameFor(url);
  const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle(FOLDER, { create: true });
  return navigator.locks.request(`${FOLDER}/${name}`, async () => {
    const handle = await folder.getFileHandle(name, { create: true });
    const isFresh = options.reload || (await handle.getFile()).size === 0;
    if (isFresh) await writeAll(receive(url, options), await handle.createWritable());
    return { blob: await handle.getFile(), isFresh };
  });
}

/** @param {string} url @param {Options} options */
async function downloadToMemory(url, options) {
  const { readable, writable } = new TransformStream();
  const [writing, reading] = await Promise.allSettled([
    writeAll(receive(url, options), writable),
    new Response(readable).blob(),
  ]);
  if (reading.status === "fulfilled") return { blob: reading.value, isFresh: true };
  if (writing.status === "rejected" && writing.reason instanceof NibbleError) throw writing.reason;
  throw downloadError(
    url,
    `the browser cannot hold it (${messageOf(reading.reason)}). Free some space, or save the file yourself and pick it`,
  );
}

/**
 * The file at `url`, from storage if it is there. A private window may have no storage, or too little, and then the
 * file lasts only as long as its Blob.
 * @param {string} url @param {Options} options
 * @returns {Promise<{blob: Blob, isFresh: boolean}>}
 */
export async function download(url, options) {
  try {
    return await downloadToStorage(url, options);
  } catch (error) {
    if (error instanceof NibbleError) throw error;
    console.warn(`nibble: ${url} will not be kept, because the browser cannot store it: ${messageOf(error)}`);
  }
  const fetched = await downloadToMemory(url, options);
  // The next load must not go back to the file that this one was asked to replace.
  if (options.reload) await forgetDownloads(url).catch(() => {});
  return fetched;
}

/**
 * Removes one download, or with no argument all of them.
 * @param {string | URL} [url]
 */
export async function forgetDownloads(url) {
  // Where there is no storage, nothing was kept.
  const root = await navigator.storage.getDirectory().catch(() => undefined);
  try {
    if (!url) return await root?.removeEntry(FOLDER, { recursive: true });
    await (await root?.getDirectoryHandle(FOLDER))?.removeEntry(await nameFor(new URL(url, location.href).href));
  } catch (error) {
    if (/** @type {Error} */ (error).name !== "NotFoundError") throw error;
  }
}
