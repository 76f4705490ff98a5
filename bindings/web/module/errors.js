// The module's one kind of error.

/** The names of nib_status's values. The last is the module's own. */
export const CODES = /** @type {const} */ ([
  "ok",
  "bad-argument",
  "bad-file",
  "unsupported",
  "no-memory",
  "io-error",
  "no-device",
  "device-lost",
  "driver-error",
  "context-full",
  "download-failed",
]);

/** @typedef {typeof CODES[number]} ErrorCode */

export class NibbleError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message A sentence for a person.
   */
  constructor(code, message) {
    super(message);
    this.name = "NibbleError";
    this.code = code;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return (error instanceof Error ? error.message : String(error)).replace(/\.$/, "");
}
