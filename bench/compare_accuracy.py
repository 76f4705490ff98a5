"""Measures how far nibble and llama.cpp are from a float pass over the same weights, however the tokens are fed.

    python bench/compare_accuracy.py --nibble build/nibble --llama-cpp PREFIX -o OUT.json MODEL.gguf...

The models are Llama ones with a tokenizer. The text is the one that the tests use.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from compare import Figures, run
from numpy.typing import NDArray

TOKENS = 1024


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    result: NDArray[np.float64] = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return result


def measure(nibble: Path, llama_cpp: Path, model: Path, out: Path) -> Figures:
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from formats.tiny_models import reference_logits, reference_model

    prose = re.sub(r"(?<!\n)\n(?!\n)", " ", topics["objects"] + topics["execmodel"])
    words = subprocess.run([nibble, "tokenize", model], input=prose, capture_output=True, text=True, check=True).stdout
    ids = [int(word) for word in words.split()][: TOKENS + 1]
    listed = ",".join(map(str, ids[:-1]))
    expected = log_softmax(reference_logits(reference_model(model), ids[:-1]))

    def score(got: NDArray[np.float64]) -> Figures:
        divergence = (np.exp(expected) * (expected - got)).sum(1).mean()
        return {"divergence": divergence, "perplexity": np.exp(-got[range(TOKENS), ids[1:]].mean())}

    ours = [nibble, "logits", model, "--ids", listed, "-o", out]
    commands = {
        "llama.cpp": [sys.executable, Path(__file__).with_name("llama_logits.py"), llama_cpp, model, out, listed],
        "nibble": [*ours, "--step"],
        **{f"nibble, {rows} at a time": [*ours, "--batch", rows] for rows in (2, 4, 16, 64)},
        "nibble, a prompt": ours,
        "nibble --deterministic": [*ours, "--deterministic"],
        "nibble --kv q8": [*ours, "--kv", "q8"],
        "nibble --int8, 8 at a time": [*ours, "--int8", "--batch", 8],
    }
    figures = {"float": score(expected)}
    for name, command in commands.items():
        run(*command)
        figures[name] = score(log_softmax(np.load(out)))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--llama-cpp", "-o"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "logits.npy"
        figures = {model.stem: measure(args.nibble, args.llama_cpp, model, out) for model in args.models}
    args.o.write_text(json.dumps(figures) + "\n")


if __name__ == "__main__":
    main()
