// SHA-256 of a stream, as FIPS 180-4 defines it. The browser's own digest needs all of a file in memory at once.

const BLOCK_BYTES = 64;
const LENGTH_BYTES = 8;
const ROUNDS = 64;
const STATE_WORDS = 8;

/** @type {number[]} */
const PRIMES = [];
for (let n = 2; PRIMES.length < ROUNDS; n++) if (PRIMES.every((prime) => n % prime)) PRIMES.push(n);

/** The first 32 bits after the point. @param {number} root */
const fractionOf = (root) => Math.floor((root % 1) * 2 ** 32);
const FIRST_STATE = Int32Array.from(PRIMES.slice(0, STATE_WORDS), (prime) => fractionOf(Math.sqrt(prime)));
const ROUND_CONSTANTS = Int32Array.from(PRIMES, (prime) => fractionOf(Math.cbrt(prime)));

const schedule = new Int32Array(ROUNDS);

/** @param {number} word @param {number} bits */
const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));

/** Takes in the block at `at`. The letters and the numbers are the standard's. @param {Int32Array} state @param {DataView} bytes @param {number} at */
function compress(state, bytes, at) {
  const w = schedule;
  for (let t = 0; t < 16; t++) w[t] = bytes.getInt32(at + 4 * t);
  for (let t = 16; t < ROUNDS; t++) {
    const sigma0 = rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ (w[t - 15] >>> 3);
    const sigma1 = rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ (w[t - 2] >>> 10);
    w[t] = (w[t - 16] + sigma0 + w[t - 7] + sigma1) | 0;
  }
  let a = state[0],
    b = state[1],
    c = state[2],
    d = state[3],
    e = state[4],
    f = state[5],
    g = state[6],
    h = state[7];
  for (let t = 0; t < ROUNDS; t++) {
    const t1 =
      (h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + ROUND_CONSTANTS[t] + w[t]) | 0;
    const t2 = ((rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
    h = g;
    g = f;
    f = e;
    e = (d + t1) | 0;
    d = c;
    c = b;
    b = a;
    a = (t1 + t2) | 0;
  }
  state[0] += a;
  state[1] += b;
  state[2] += c;
  state[3] += d;
  state[4] += e;
  state[5] += f;
  state[6] += g;
  state[7] += h;
}

export class Sha256 {
  #state = FIRST_STATE.slice();
  /** The start of a block that is not yet whole. */
  #block = new Uint8Array(BLOCK_BYTES);
  #length = 0;

  /** @param {Uint8Array} bytes */
  update(bytes) {
    const held = this.#length % BLOCK_BYTES;
    this.#length += bytes.length;
    let at = Math.min(BLOCK_BYTES - held, bytes.length);
    this.#block.set(bytes.subarray(0, at), held);
    if (held + at < BLOCK_BYTES) return;
    compress(this.#state, new DataView(this.#block.buffer), 0);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (; at + BLOCK_BYTES <= bytes.length; at += BLOCK_BYTES) compress(this.#state, view, at);
    this.#block.set(bytes.subarray(at));
  }

  /** Ends the stream, and gives the hash in hexadecimal. */
  finish() {
    // The padding is a set bit, zeros, and the length in bits at the very end of a block.
    const end = Math.ceil((this.#length + 1 + LENGTH_BYTES) / BLOCK_BYTES) * BLOCK_BYTES;
    const padding = new Uint8Array(end - this.#length);
    padding[0] = 0x80;
    new DataView(padding.buffer).setBigUint64(padding.length - LENGTH_BYTES, BigInt(this.#length) * 8n);
    this.update(padding);
    return Array.from(this.#state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
  }
}
