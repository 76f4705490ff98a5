"""Measures each family's real shape on one GPU, checks its logits against llama.cpp's, and writes the figures as JSON.

    python bench/compare_families.py --nibble build/nibble --llama-cpp PREFIX --models FOLDER -o families.json

The models are random, 80 GB in all, and are written to FOLDER if they are not there. llama.cpp needs both its CUDA and
Vulkan back ends. With --llama-bench it is timed too, on each device that --devices names.
GPU memory is read with nvidia-smi.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from compare import PEER_DEVICES, Figures, peer_speeds, run

HERE = Path(__file__).parent
FAMILIES = ["qwen35-9b", "qwen35-27b", "qwen35-35b-a3b", "gpt-oss-20b", "gemma4-e4b", "gemma4-26b-a4b", "lfm2-1.2b"]
IDS = ",".join(map(str, np.random.default_rng(0).integers(0, 60000, 18)))


def write_model(path: Path) -> None:
    if not path.exists():
        run(sys.executable, HERE / "synth_families.py", path.stem, path)


def used_bytes() -> int:
    return int(run("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits").split()[0]) << 20


def our_speed(nibble: Path, model: Path) -> Figures:
    idle, peak = used_bytes(), 0
    with subprocess.Popen([nibble, "bench", model, "--json", "--warm-up", "0.5"], stdout=subprocess.PIPE) as bench:
        while bench.poll() is None:
            peak = max(peak, used_bytes() - idle)
            time.sleep(0.5)
        results = json.loads(bench.communicate()[0])["results"]
    return {result["test"]: result["tokens_per_second"] for result in results} | {"gpu_bytes": peak}


def logit_errors(nibble: Path, llama_cpp: Path, model: Path) -> Figures:
    """The median and the worst row's distance from llama.cpp's with float activations, on Vulkan.

    Random weights amplify rounding, each shape by its own amount, so its CUDA back end, which rounds activations to
    int8, is the yardstick.
    """
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "logits.npy"
        theirs: list[object] = [sys.executable, HERE / "llama_logits.py", llama_cpp, model, out, IDS]
        ours: list[object] = [nibble, "logits", model, "--ids", IDS, "-o", out]
        run(*theirs, env={"CUDA_VISIBLE_DEVICES": "", "GGML_VK_DISABLE_INTEGER_DOT_PRODUCT": "1"})
        expected, errors = np.load(out), {}
        for test, command in ("prompt", ours), ("decode", [*ours, "--step"]), ("CUDA0", theirs):
            run(*command)
            rows = np.linalg.norm(np.load(out) - expected, axis=1) / np.linalg.norm(expected, axis=1)
            errors[test] = {"median": float(np.median(rows)), "worst": float(rows.max())}
        return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--llama-cpp", "--models", "-o"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--llama-bench", type=Path)
    parser.add_argument("--devices", nargs="+", default=PEER_DEVICES)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    args = parser.parse_args()
    paths = [args.models / f"{family}.gguf" for family in args.families]
    with ThreadPoolExecutor() as pool:
        list(pool.map(write_model, paths))
    figures: Figures = {}
    for path in paths:
        figures[path.stem] = {"file_bytes": path.stat().st_size, "nibble": our_speed(args.nibble, path)}
        for device in args.devices if args.llama_bench else []:
            figures[path.stem][device] = peer_speeds(args.llama_bench, path, device)
        args.o.write_text(json.dumps(figures, indent=1) + "\n")
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        figures[path.stem]["logit_errors"] = logit_errors(args.nibble, args.llama_cpp, path)
        args.o.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
