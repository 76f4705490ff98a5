"""Write a GGUF file with a real model's shape and random weights, for speed measurements.

Needs only numpy. The file has no tokenizer, so drive it with token ids; llama-bench loads it.
The mix of tensor types follows what llama-quantize gives a file of that name; a pure one has only that type.
"""

import argparse
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

Shape = tuple[int, int, int, int, int, int, bool]

# layers, width, feed-forward width, heads, KV heads, vocabulary, output tied to the embedding
SHAPES: dict[str, Shape] = {
    "8b": (32, 4096, 14336, 32, 8, 128256, False),  # Llama 3.1 8B
    "7b": (28, 3584, 18944, 28, 4, 152064, False),  # the sizes of Qwen2.5 7B
    "1b": (16, 2048, 8192, 32, 8, 128256, True),  # Llama 3.2 1B
    "tiny": (2, 256, 512, 4, 2, 1024, False),
}
# type id, weights a block, bytes a block
TYPES = {"f32": (0, 1, 4), "q4_0": (2, 32, 18), "q4_k": (12, 256, 144), "q6_k": (14, 256, 210)}
TYPES |= {"q4_1": (3, 32, 20), "iq4_nl": (20, 32, 18), "iq4_xs": (23, 256, 136)}
TYPES |= {"mxfp4": (39, 32, 17), "nvfp4": (40, 64, 36), "iq3_s": (21, 256, 110), "iq3_xxs": (18, 256, 98)}
TYPES |= {"iq2_s": (22, 256, 82), "iq2_xs": (17, 256, 74), "iq2_xxs": (16, 256, 66), "iq1_s": (19, 256, 50)}
TYPES |= {"iq1_m": (29, 256, 56)}
# Where a block has its f16 factors, and their sizes for rows of 4,096
FACTORS = {"q4_0": {0: 4e-3}, "q4_1": {0: 4e-3, 1: -3e-2}, "q4_k": {0: 8e-5, 1: 6e-4}, "q6_k": {-1: 1.5e-5}}
FACTORS |= {"iq4_nl": {0: 2.5e-4}, "iq4_xs": {0: 1.5e-5}}
FACTORS |= {"iq3_s": {0: 1.3e-4}, "iq3_xxs": {0: 1.3e-4}, "iq1_s": {0: 2e-3}}
FACTORS |= {kind: {0: 3e-4} for kind in ("iq2_s", "iq2_xs", "iq2_xxs")}
# general.file_type
MIXES = {"q4_0": 2, "q4_k_m": 15, "pure_q4_0": 2, "pure_q4_1": 3, "pure_q4_k": 14, "pure_iq4_nl": 25, "pure_iq4_xs": 30}
MIXES |= {"pure_mxfp4": 38, "pure_nvfp4": 39, "pure_iq3_s": 26, "pure_iq3_xxs": 23, "pure_iq2_s": 28}
MIXES |= {"pure_iq2_xs": 20, "pure_iq2_xxs": 19, "pure_iq1_s": 24, "pure_iq1_m": 31}
ALIGNMENT = 32


def tensors(shape: Shape, mix: str) -> Iterator[tuple[str, tuple[int, ...], str]]:
    layers, width, ff, heads, kv_heads, vocab, tied = shape
    base = "q4_k" if mix == "q4_k_m" else mix.removeprefix("pure_")
    head = base if mix.startswith("pure_") else "q6_k"
    kv_width = width // heads * kv_heads
    yield "token_embd.weight", (width, vocab), head if tied else base
    yield "output_norm.weight", (width,), "f32"
    if not tied:
        yield "output.weight", (width, vocab), head
    eighth = layers // 8
    for i in range(layers):
        finer = mix == "q4_k_m" and (i < eighth or i >= 7 * eighth or (i - eighth) % 3 == 2)
        wide = "q6_k" if finer else base
        for name, dims, kind in [
            ("attn_norm", (width,), "f32"),
            ("attn_q", (width, width), base),
            ("attn_k", (width, kv_width), base),
            ("attn_v", (width, kv_width), wide),
            ("attn_output", (width, width), base),
            ("ffn_norm", (width,), "f32"),
            ("ffn_gate", (width, ff), base),
            ("ffn_up", (width, ff), base),
            ("ffn_down", (ff, width), wide),
        ]:
            yield f"blk.{i}.{name}.weight", dims, kind


def byte_size(dims: tuple[int, ...], kind: str) -> int:
    _, weights, size = TYPES[kind]
    return int(np.prod(dims)) // weights * size


def set_small_scales(blocks: np.ndarray, kind: str) -> None:
    """For the types whose blocks have no plain f16."""
    if kind == "iq1_m":  # 2^-9, with a quarter of its bits at the top of each of the last four halves
        blocks[:, -7::2] = blocks[:, -7::2] & 0x0F | np.array([0, 0, 0x80, 0x10], np.uint8)
    elif kind == "nvfp4":
        blocks[:, :4] = 3
    else:
        blocks[:, 0] = 119


def random_tensor(rng: np.random.Generator, dims: tuple[int, ...], kind: str) -> bytes | memoryview:
    """Random quants under scales that give zero-mean weights and outputs of about unit size."""
    if kind == "f32":
        return rng.uniform(0.9, 1.1, dims).astype("<f4").tobytes()
    size = byte_size(dims, kind)
    raw = rng.bit_generator.random_raw(-(-size // 8)).view(np.uint8)[:size]
    if kind not in FACTORS:
        set_small_scales(raw.reshape(-1, TYPES[kind][2]), kind)
        return raw.data
    halves = raw.view("<f2").reshape(-1, TYPES[kind][2] // 2)
    gain = rng.choice([-1.0, 1.0], len(halves)) * (4096 / dims[0]) ** 0.5
    for place, factor in FACTORS[kind].items():
        halves[:, place] = gain * factor
    return raw.data


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def field(key: str, value: str | float | int) -> bytes:
    if isinstance(value, str):
        return text(key) + struct.pack("<I", 8) + text(value)
    if isinstance(value, float):
        return text(key) + struct.pack("<If", 6, value)
    return text(key) + struct.pack("<II", 4, value)


def write_model(size: str, mix: str, path: Path, layers: int = 0) -> None:
    shape = (layers or SHAPES[size][0], *SHAPES[size][1:])
    layers, width, ff, heads, kv_heads, vocab, _ = shape
    metadata: dict[str, str | float | int] = {
        "general.architecture": "llama",
        "general.name": f"random-{size}-{mix}",
        "general.file_type": MIXES[mix],
        "llama.block_count": layers,
        "llama.context_length": 131072,
        "llama.embedding_length": width,
        "llama.feed_forward_length": ff,
        "llama.vocab_size": vocab,
        "llama.attention.head_count": heads,
        "llama.attention.head_count_kv": kv_heads,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.dimension_count": width // heads,
        "llama.rope.freq_base": 500000.0,
        "tokenizer.ggml.model": "none",
    }
    table = list(tensors(shape, mix))
    header = b"GGUF" + struct.pack("<IQQ", 3, len(table), len(metadata))
    header += b"".join(field(key, value) for key, value in metadata.items())
    offset = 0
    for name, dims, kind in table:
        header += text(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, TYPES[kind][0], offset)
        offset += -(-byte_size(dims, kind) // ALIGNMENT) * ALIGNMENT
    rng = np.random.default_rng(0)
    partial = path.with_name(path.name + ".partial")
    with open(partial, "wb") as out:
        out.write(header)
        for _, dims, kind in table:
            out.write(bytes(-out.tell() % ALIGNMENT))
            out.write(random_tensor(rng, dims, kind))
    partial.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SHAPES)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--layers", type=int, default=0, help="fewer than the real model has, for quick tuning")
    args = parser.parse_args()
    write_model(args.size, args.mix, args.out, args.layers)
