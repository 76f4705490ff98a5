"""Writes a model of every family and weight format that the tests make, for bench/compare_builds.py.

PYTHONPATH=tests python -m formats.every_model FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from engine import test_families, test_logits
from formats import families, packers, test_schemes
from formats.tiny_models import BLOCK_TYPES, FLOAT_TYPES, Tiny, write_gguf

# Several pages of the KV cache, and many times the short sliding windows.
TOKENS = 150
# Past the longest window, and enough keys that attention splits them among workgroups.
MANY_TOKENS = 1300


class Cases:
    def __init__(self, folder):
        self.folder, self.entries = folder, {}

    def path(self, name):
        return self.folder / name.replace(" ", "-")

    def add(self, name, model, *flags, tokens=TOKENS):
        self.entries[name] = {"model": str(model.relative_to(self.folder)), "tokens": tokens, "flags": flags}


def add_families(cases):
    for name in test_families.CASES:
        model, folder = test_families.make(name), cases.path(name)
        model.to(torch.bfloat16).save_pretrained(folder)
        cases.add(f"{name} folder at q4", folder)
        cases.add(f"{name} gguf", families.write_gguf(cases.path(f"{name}.gguf"), model))
    cases.add("phi3 with longrope, short", cases.path("phi3 with longrope"), "--quant", "none", tokens=40)


def add_long_windows(cases):
    for family, window in [("mistral", 100), ("mistral", 1100), ("gemma3", 100)]:
        name, layers = f"{family} with a window of {window}", 6 if family == "gemma3" else 1
        sizes = {"head_dim": 64, "num_hidden_layers": layers, "max_position_embeddings": 2048}
        test_families.make(family, sliding_window=window, **sizes).to(torch.bfloat16).save_pretrained(cases.path(name))
        cases.add(name, cases.path(name), "--quant", "none", tokens=MANY_TOKENS)


def add_llamas(cases):
    for name, write in test_logits.MODELS.items():
        cases.add(f"llama {name}", write(cases.path(name)), tokens=MANY_TOKENS if name == "long" else TOKENS)
    for quant in ("q8", "none"):
        cases.add(f"llama tied folder at {quant}", cases.path("tied folder"), "--quant", quant)
    for kind in [*BLOCK_TYPES, *FLOAT_TYPES]:
        width = 64 if kind in FLOAT_TYPES else 256
        tiny = Tiny(layers=1, width=width, ffn=width, tied=True)
        cases.add(f"type {kind}", write_gguf(cases.path(f"{kind}.gguf"), tiny, kind))


def add_schemes(cases):
    packers.find_libraries()
    for name, (packer, settings) in test_schemes.CASES.items():
        if packer is packers.torchao_tiled and not torch.cuda.is_available():
            print(f"Left out {name}, which PyTorch packs only with CUDA.")
            continue
        folder = cases.path(name)
        folder.mkdir(exist_ok=True)
        packer(families.random_model("llama", **test_schemes.SIZES), folder, **settings)
        shutil.rmtree(folder / "floats", ignore_errors=True)  # what MLX was packed from
        cases.add(f"scheme {name}", folder)


if __name__ == "__main__":
    cases = Cases(Path(sys.argv[1]))
    cases.folder.mkdir(parents=True, exist_ok=True)
    for add in (add_families, add_long_windows, add_llamas, add_schemes):
        add(cases)
    (cases.folder / "cases.json").write_text(json.dumps(cases.entries, indent=1))
