// Downloads, kept in the site's private file system. A file is written beside its place, so it is whole or empty.
import { messageOf, NibbleError } from "./errors.js";

const FOLDER = "nibble-models";

async function openFolder() {
  return (await navigator.storage.getDirectory()).getDirectoryHandle(FOLDER, { create: true });
}

/** @param {string} url */
async function nameFor(url) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(url));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} url @param {string} why */
function downloadError(url, why) {
  return new NibbleError("download-failed", `Could not download ${url}: ${why}.`);
}

/** @param {string} url @param {FileSystemFileHandle} handle @param {(done: number, total: number) => void} onProgress */
async function save(url, handle, onProgress) {
  const response = await fetch(url, { cache: "no-store" }).catch(() => {
    throw downloadError(
      url,
      "no answer came. Check the address and your connection. A server on another site has to allow CORS",
    );
  });
  if (!response.ok || !response.body)
    throw downloadError(url, `the server answered ${response.status}. Check the address`);
  const total = Number(response.headers.get("Content-Length"));
  const reader = response.body.getReader();
  const file = await handle.createWritable();
  try {
    for (let done = 0; ; onProgress(done, total)) {
      const { value } = await reader.read().catch(() => {
        throw downloadError(url, `the connection broke after ${done} bytes. Try again`);
      });
      if (!value) return await file.close();
      await file.write(value);
      done += value.length;
    }
  } catch (error) {
    await Promise.allSettled([file.abort(), reader.cancel()]);
    throw error;
  }
}

/**
 * The file at `url`, from storage if it is there. `total` is 0 where the server does not say.
 * @param {string} url @param {boolean} reload @param {(done: number, total: number) => void} onProgress
 * @returns {Promise<File>}
 */
export async function download(url, reload, onProgress) {
  const name = await nameFor(url);
  try {
    return await navigator.locks.request(`${FOLDER}/${name}`, async () => {
      const handle = await (await openFolder()).getFileHandle(name, { create: true });
      if (reload || (await handle.getFile()).size === 0) await save(url, handle, onProgress);
      return handle.getFile();
    });
  } catch (error) {
    if (error instanceof NibbleError) throw error;
    throw downloadError(
      url,
      `the browser cannot store it (${messageOf(error)}). Free some space, or save the file yourself and pick it`,
    );
  }
}

/**
 * Removes one download, or with no argument all of them.
 * @param {string | URL} [url]
 */
export async function forgetDownloads(url) {
  const [folder, name] = url
    ? [await openFolder(), await nameFor(new URL(url, location.href).href)]
    : [await navigator.storage.getDirectory(), FOLDER];
  await folder.removeEntry(name, { recursive: true }).catch((error) => {
    if (error.name !== "NotFoundError") throw error;
  });
}
