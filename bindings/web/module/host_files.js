// The callbacks of the nib_source in host_source.c, which read Blobs in a worker.

/**
 * @param {import("./wasm.js").Wasm} wasm
 * @param {Map<string, Blob>} blobs By their paths in the source. They may change while C has none of them open.
 */
export function fileImports(wasm, blobs) {
  // A file's handle is its place in the map plus one, since 0 means that there is no such file.
  return {
    nib_host_open: wasm.reporting("io-error", (_user, path, file, size) => {
      wasm.setU32(file, [...blobs.keys()].indexOf(wasm.text(path)) + 1);
      wasm.setU64(size, blobs.get(wasm.text(path))?.size ?? 0);
    }),
    nib_host_read: wasm.reporting("io-error", (_user, file, offset, bytes, size, count) => {
      const part = [...blobs.values()][file - 1].slice(Number(offset), Number(offset) + size);
      const read = new Uint8Array(new FileReaderSync().readAsArrayBuffer(part));
      wasm.bytes(bytes, size).set(read);
      wasm.setU32(count, read.length);
    }),
  };
}
