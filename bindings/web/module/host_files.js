// src/base/file.h, for reading Blobs in a worker. Together they are the folder ".".
import { nib_path_kind } from "./abi.js";
import { messageOf, NibbleError } from "./errors.js";
import { Handles } from "./wasm.js";

/** @param {import("./wasm.js").Wasm} wasm @param {Map<string, Blob>} blobs By name. */
export function fileImports(wasm, blobs) {
  const files = new Handles();
  /** @param {number} path */
  const nameAt = (path) => wasm.text(path).replace(/^\.\//, "");
  return {
    nib_path_kind_of: (/** @type {number} */ path) =>
      nameAt(path) === "."
        ? nib_path_kind.folder
        : blobs.has(nameAt(path))
          ? nib_path_kind.file
          : nib_path_kind.missing,
    nib_file_open: wasm.reporting("io-error", (path, file) => {
      const name = nameAt(path);
      wasm.setU32(file, 0);
      if (!blobs.has(name)) throw new Error(`${name} is not among the model's files`);
      wasm.setU32(file, files.add({ blob: blobs.get(name), name, path: wasm.allocText(name).at }));
    }),
    nib_file_close: (/** @type {number} */ file) => wasm.c.free(files.take(file)?.path ?? 0),
    nib_file_path: (/** @type {number} */ file) => files.get(file).path,
    nib_file_size: (/** @type {number} */ file) => BigInt(files.get(file).blob.size),
    nib_file_read: wasm.reporting("io-error", (file, offset, bytes, size) => {
      const { blob, name } = files.get(file);
      const start = Number(BigInt.asUintN(64, offset));
      if (start + size > blob.size)
        throw new NibbleError("bad-file", `${name} is cut short: it ends at byte ${blob.size}`);
      try {
        wasm
          .bytes(bytes, size)
          .set(new Uint8Array(new FileReaderSync().readAsArrayBuffer(blob.slice(start, start + size))));
      } catch (error) {
        throw new Error(`cannot read ${name}: ${messageOf(error)}`);
      }
    }),
  };
}
