"""Write a quantized Hugging Face folder with a real model's shape and random weights, for speed measurements.

Needs only numpy. Every matrix is quantized, the embedding and the output too, and all layers are the same bytes.
"""

import argparse
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from synth_gguf import SHAPES

Tensors = dict[str, NDArray[Any]]

# quant_method, group size, and what sets it apart
SCHEMES = {
    "compressed-tensors": ("compressed-tensors", 128, ""),
    "compressed-tensors with zeros": ("compressed-tensors", 128, "zeros"),
    "compressed-tensors by channel": ("compressed-tensors", 0, ""),
    "GPTQ": ("gptq", 128, ""),
    "GPTQ, groups of 32": ("gptq", 32, ""),
    "GPTQ in activation order": ("gptq", 128, "ordered"),
    "AWQ": ("awq", 128, ""),
    "MLX": ("mlx", 64, ""),
    "torchao tiled": ("torchao", 128, "Int4TilePackedTo4dTensor"),
    "torchao plain": ("torchao", 128, "Int4Tensor"),
    "torchao unpacked": ("torchao", 32, "IntxUnpackedToInt8Tensor"),
}
DTYPES = {"int8": "I8", "int32": "I32", "float16": "F16"}


def matrix(scheme: str, rows: int, cols: int, may_be_ordered: bool) -> Tensors:
    """Its weights have a mean of about zero, and give outputs of about unit size."""
    method, size, detail = SCHEMES[scheme]
    rng, groups = np.random.default_rng(rows + cols), cols // (size or cols)
    codes = rng.bit_generator.random_raw(rows * cols // 16).view(np.int32).reshape(rows, -1)
    scales = (rng.choice([-0.2, 0.2], (rows, groups)) / cols**0.5).astype(np.float16)
    eights = np.full(rows * groups // 8, 0x88888888, np.uint32).view(np.int32)
    if method == "compressed-tensors":
        zeros = {"weight_zero_point": eights.reshape(-1, groups)} if detail else {}
        return {"weight_packed": codes, "weight_scale": scales} | zeros
    if method == "mlx":
        return {"weight": codes, "scales": scales, "biases": -8 * scales}
    if method != "torchao":
        tensors: Tensors = {"qweight": codes.reshape(cols // 8 if method == "gptq" else cols, -1), "scales": scales.T}
        if detail and may_be_ordered:
            tensors["g_idx"] = np.random.default_rng(0).permutation(cols).astype(np.int32) // size
        return tensors | {"qzeros": eights.reshape(groups, -1)}
    if detail == "Int4Tensor":
        return {"_weight_qdata": codes.view(np.int8), "_weight_scale": scales.T, "_weight_zero_point": scales.T / 2}
    if detail == "Int4TilePackedTo4dTensor":
        pairs = np.stack([scales.T, scales.T / 2], 2)
        return {"_weight_qdata": codes.reshape(rows // 8, -1, 32, 4), "_weight_scale_and_zero": pairs}
    unpacked = np.tile(codes.view(np.int8) >> 4, 2)
    return {"_weight_qdata": unpacked, "_weight_scale": scales, "_weight_zero_point": np.zeros(scales.shape, np.int8)}


def write_safetensors(path: Path, tensors: Tensors, metadata: dict[str, str]) -> None:
    header: dict[str, object] = {"__metadata__": metadata}
    offset = 0
    for name, array in tensors.items():
        places = [offset, offset := offset + array.nbytes]
        header[name] = {"dtype": DTYPES[array.dtype.name], "shape": array.shape, "data_offsets": places}
    text = json.dumps(header).encode()
    with open(path, "wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for array in tensors.values():
            out.write(np.ascontiguousarray(array).data)


def write_folder(size: str, scheme: str, folder: Path, layers: int = 0) -> None:
    all_layers, width, ffn, heads, kv_heads, vocabulary, _ = SHAPES[size]
    method, group_size, detail = SCHEMES[scheme]
    kv = width // heads * kv_heads
    shapes = {"self_attn.q": (width, width), "self_attn.k": (kv, width), "self_attn.v": (kv, width)}
    shapes |= {
        "self_attn.o": (width, width),
        "mlp.gate": (ffn, width),
        "mlp.up": (ffn, width),
        "mlp.down": (width, ffn),
    }
    modules = dict.fromkeys(["model.embed_tokens", "lm_head"], matrix(scheme, vocabulary, width, False))
    layer = {f"{name}_proj": matrix(scheme, *shape, True) for name, shape in shapes.items()}
    norm = {"weight": np.ones(width, np.float16)}
    layer |= {"input_layernorm": norm, "post_attention_layernorm": norm}
    modules["model.norm"] = norm
    for i in range(layers or all_layers):
        modules |= {f"model.layers.{i}.{name}": parts for name, parts in layer.items()}

    about = json.dumps({"_type": detail, "_data": {"block_size": [1, group_size], "target_dtype": {"_data": "int4"}}})
    metadata = {f"{name}.weight": about for name in modules} | {"tensor_names": "[]"} if method == "torchao" else {}
    config = {"model_type": "llama", "num_hidden_layers": layers or all_layers, "vocab_size": vocabulary}
    config |= {"hidden_size": width, "intermediate_size": ffn, "max_position_embeddings": 8192}
    config |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    config["quantization_config"] = {"quant_method": method, "checkpoint_format": "gptq_v2"}
    folder.mkdir(exist_ok=True)
    tensors = {f"{name}.{suffix}": array for name, parts in modules.items() for suffix, array in parts.items()}
    write_safetensors(folder / "model.safetensors", tensors, metadata)
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SHAPES)
    parser.add_argument("scheme", choices=SCHEMES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--layers", type=int, default=0, help="fewer than the real model has, for quick tuning")
    args = parser.parse_args()
    write_folder(args.size, args.scheme, args.out, args.layers)
