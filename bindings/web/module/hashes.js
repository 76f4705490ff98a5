// The hashes that a model hub publishes: SHA-256 for a large file, and for a small one git's id of it.
import { Sha256 } from "./sha256.js";

// Git LFS allows no larger pointer.
const LARGEST_POINTER = 1024;
// Git's id needs the whole file in memory. The hub keeps files of more than 10 MB in Git LFS.
const LARGEST_GIT_FILE = 64 << 20;
const HUB_FILE = /^(.*?\/[^/]+\/)resolve(\/[^/]+\/.+)$/;

/** @typedef {{update: (bytes: Uint8Array<ArrayBuffer>) => void, matches: () => Promise<boolean>}} Check */

/** @param {string} algorithm @param {BufferSource} bytes */
export async function hexDigest(algorithm, bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest(algorithm, bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} expected @returns {Check} */
function sha256Check(expected) {
  const hash = new Sha256();
  return { update: (bytes) => hash.update(bytes), matches: async () => hash.finish() === expected };
}

/** @param {string} expected @returns {Check} */
function gitCheck(expected) {
  /** @type {BlobPart[]} */
  const parts = [];
  let size = 0;
  return {
    update(bytes) {
      size += bytes.length;
      if (size <= LARGEST_GIT_FILE) parts.push(bytes);
    },
    async matches() {
      if (size > LARGEST_GIT_FILE) return true;
      return (await hexDigest("SHA-1", await new Blob([`blob ${size}\0`, ...parts]).arrayBuffer())) === expected;
    },
  };
}

/** The hash in the Git LFS pointer that the hub serves under raw/ in place of resolve/. @param {string} url */
async function readPointer(url) {
  const address = new URL(url);
  if (!HUB_FILE.test(address.pathname)) return undefined;
  address.pathname = address.pathname.replace(HUB_FILE, "$1raw$2");
  const { ok, body } = await fetch(address, { cache: "no-store" });
  if (!ok || !body) return undefined;
  // Another server may answer with the file itself.
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part; text.length < LARGEST_POINTER && (part = (await reader.read()).value); ) text += part;
  await reader.cancel();
  return /^version https:\/\/git-lfs\S+\noid sha256:([0-9a-f]{64})\n/.exec(text)?.[1];
}

/** @param {string} url @param {Response} response */
async function publishedHash(url, { headers, redirected }) {
  // Only the hub's own answers name a commit. Any other server's tag may look like a hash and be something else.
  if (headers.has("X-Repo-Commit"))
    return /^(?:W\/)?"?(\w+)"?$/.exec(headers.get("X-Linked-Etag") ?? headers.get("ETag") ?? "")?.[1];
  // For a large file the hub's own answer is a redirect to its storage, and a page cannot read a redirect's headers.
  return redirected ? readPointer(url).catch(() => undefined) : undefined;
}

/**
 * What checks the body of the answer for `url`, if a hash of it has been published.
 * @param {string} url @param {Response} response @returns {Promise<Check | undefined>}
 */
export async function findCheck(url, response) {
  const hash = (await publishedHash(url, response)) ?? "";
  if (/^[0-9a-f]{64}$/.test(hash)) return sha256Check(hash);
  return /^[0-9a-f]{40}$/.test(hash) ? gitCheck(hash) : undefined;
}
