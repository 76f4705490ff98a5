"""Measures each 4-bit format on the 8B shape, with every matrix in that format, and writes the figures as JSON.

    python bench/compare_formats.py --nibble build/nibble --models FOLDER -o bench/results/formats.json

FOLDER needs 40 GB. The random models are written there a few at a time, and removed.
"""

import argparse
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import batched
from pathlib import Path

from compare import Figures, run
from synth_folder import SCHEMES, write_folder
from synth_gguf import SHAPES, write_model

FORMATS = ["Q4_0", "MXFP4", "NVFP4", "Q4_1", "Q4_K", "IQ4_NL", "IQ4_XS", *SCHEMES]


def write(name: str, folder: Path) -> Path:
    if name in SCHEMES:
        write_folder("8b", name, folder / name)
    else:
        write_model("8b", "pure_" + name.lower(), folder / name)
    return folder / name


def measure(nibble: Path, path: Path) -> Figures:
    layers, width, ffn, heads, kv_heads, vocabulary, _ = SHAPES["8b"]
    read = layers * (2 * width + 2 * width // heads * kv_heads + 3 * ffn) + vocabulary  # all but the embedding
    report = json.loads(run(nibble, "bench", path, "--json", "-p", 512, "-n", 128, "-r", 3, "--warm-up", 0.4))
    prompt, decode = (result["tokens_per_second"] for result in report["results"])
    step_bytes = report["weight_bytes"] * read / (read + vocabulary)
    return {"format": path.name, "prompt": prompt, "decode": decode, "step_bytes": step_bytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--models", "-o"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    rows = []
    for names in batched(FORMATS, 8):
        with tempfile.TemporaryDirectory(dir=args.models) as folder, ProcessPoolExecutor() as pool:
            for path in list(pool.map(write, names, [Path(folder)] * len(names))):
                rows.append(measure(args.nibble, path))
                rates = [row["decode"] * row["step_bytes"] for row in rows]
                print(f"{path.name:32}{rows[-1]['decode']:6.0f} tokens/s{rates[-1] / rates[0]:8.1%} of Q4_0's bytes/s")
    args.o.write_text(json.dumps(rows) + "\n")


if __name__ == "__main__":
    main()
