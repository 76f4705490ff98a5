"""Writes a random LoRA adapter for every matrix in the layers of one of synth_gguf.py's shapes, as PEFT saves one.

python bench/synth_adapter.py 8b 16 FOLDER
"""

import argparse
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from synth_gguf import SHAPES


def write_adapter(size: str, rank: int, folder: Path) -> None:
    layers, width, ffn, heads, kv_heads, _, _ = SHAPES[size]
    kv, rng = width // heads * kv_heads, np.random.default_rng(0)
    matrices = {"self_attn.q": (width, width), "self_attn.k": (kv, width), "self_attn.v": (kv, width)}
    matrices |= {"self_attn.o": (width, width), "mlp.down": (width, ffn)}
    matrices |= {"mlp.gate": (ffn, width), "mlp.up": (ffn, width)}
    tensors = {}
    for layer in range(layers):
        for name, (rows, cols) in matrices.items():
            module = f"base_model.model.model.layers.{layer}.{name}_proj"
            tensors[f"{module}.lora_A.weight"] = rng.standard_normal((rank, cols), np.float32) / np.float32(cols**0.5)
            tensors[f"{module}.lora_B.weight"] = rng.standard_normal((rows, rank), np.float32) / np.float32(100)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": rank, "lora_alpha": rank}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("size", choices=SHAPES)
    parser.add_argument("rank", type=int)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    write_adapter(args.size, args.rank, args.folder)
