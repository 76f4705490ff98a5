"""Times embedding beside sentence-transformers in f16 on CUDA, in one run, and writes the figures as JSON.

    python bench/compare_embedding.py --nibble build/nibble --model FOLDER -o bench/results/embedding.json

FOLDER is all-MiniLM-L6-v2. The 4,096 texts are of its vocabulary's whole words, and have 16 to 256 tokens. Both times
include tokenizing, and end with the vectors in the host's memory. The peer gets the best of several batch sizes.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from compare import run
from sentence_transformers import SentenceTransformer

TEXTS, REPEATS = 4096, 3
BATCH_SIZES = [32, 128, 512]


def random_texts(folder: Path) -> list[str]:
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    words, rng = np.array([word for word in vocabulary if word.isascii() and word.isalpha()]), np.random.default_rng(0)
    return [" ".join(rng.choice(words, tokens - 2)) for tokens in rng.integers(16, 257, TEXTS)]


def their_rate(model: Any, texts: list[str], batch_size: int) -> float:
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        model.encode(texts, batch_size=batch_size)
        seconds.append(time.perf_counter() - start)
    return len(texts) / statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--model", "-o"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    texts, model = random_texts(args.model), SentenceTransformer(str(args.model), device="cuda")
    expected = model.encode(texts, normalize_embeddings=True)
    theirs = {size: their_rate(model.half(), texts, size) for size in BATCH_SIZES}
    with tempfile.TemporaryDirectory() as folder:
        lines, out = Path(folder) / "texts.txt", Path(folder) / "out.npy"
        lines.write_text("\n".join(texts))
        ours = json.loads(run(args.nibble, "bench", args.model, "--texts", lines, "-r", REPEATS, "--json"))
        subprocess.run([args.nibble, "embed", args.model, "-o", out], input=lines.read_bytes(), check=True)
        least_cosine = float((np.load(out) * expected).sum(1).min())
    figures = {"nibble": ours, "sentence_transformers": theirs, "least_cosine": least_cosine}
    args.o.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
