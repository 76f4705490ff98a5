// The callbacks of the nib_source in host_source.c, which read Blobs in a worker.

/** @param {import("./wasm.js").Wasm} wasm @param {Map<string, Blob>} blobs By their paths in the source. */
export function fileImports(wasm, blobs) {
  // A file's handle is its place here plus one, since 0 means that there is no such file.
  const [paths, files] = [[...blobs.keys()], [...blobs.values()]];
  return {
    nib_host_open: wasm.reporting("io-error", (_user, path, file, size) => {
      const place = paths.indexOf(wasm.text(path));
      wasm.setU32(file, place + 1);
      wasm.setU64(size, files[place]?.size ?? 0);
    }),
    nib_host_read: wasm.reporting("io-error", (_user, file, offset, bytes, size, count) => {
      const part = files[file - 1].slice(Number(offset), Number(offset) + size);
      const read = new Uint8Array(new FileReaderSync().readAsArrayBuffer(part));
      wasm.bytes(bytes, size).set(read);
      wasm.setU32(count, read.length);
    }),
  };
}
