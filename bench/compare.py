"""Measures nibble beside llama.cpp on one GPU, in one run, and writes the figures as JSON.

    python bench/compare.py --nibble build/nibble --llama-bench PATH --models FOLDER -o bench/results/models.json

llama.cpp needs both its CUDA and Vulkan back ends, and llama-batched-bench beside llama-bench. The models are random,
15 GB in all, and are written to FOLDER if they are not there. GPU memory is read with nvidia-smi, and the logits are
checked against transformers on CUDA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from synth_adapter import write_adapter
from synth_gguf import write_model

Figures = dict[str, Any]

MODELS = {
    "8B Q4_0": ("8b", "q4_0"),
    "8B Q4_K_M": ("8b", "q4_k_m"),
    "7B Q4_0": ("7b", "q4_0"),
    "1B Q4_0": ("1b", "q4_0"),
}
MAIN = "8B Q4_0"
DEPTH = 8192
PEER_DEVICES = ["CUDA0", "Vulkan0"]
STREAMS = [1, 2, 4, 8, 16, 32, 64, 128]
ROWS = "1,2,4,8,16,17,32,33,64,65,128,129,256,257,512"
LONG_PROMPTS = [8192, 32768]
BARE_WEBGPU = ["--no-subgroups", "--no-integer-dot", "--no-f16", "--max-binding", 128 << 20, "--max-buffer", 256 << 20]
BARE_WEBGPU += ["--max-shared", 16384, "--max-invocations", 256]


def run(*command: object, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def peer_speeds(llama_bench: Path, model: Path, device: str, depth: int = 0) -> Figures:
    """llama.cpp's best run of each test, since on Vulkan its prompts take about ten to settle."""
    flags = ["-dev", device, "-fa", "on", "-d", depth, "-p", ",".join(["512"] * 6), "-r", 2, "-o", "json"]
    *prompts, decode = (max(test["samples_ts"]) for test in json.loads(run(llama_bench, "-m", model, *flags)))
    return {"prompt": max(prompts), "decode": decode}


def peer_batches(program: Path, model: Path, counts: list[int], depth: int) -> list[Figures]:
    """llama-batched-bench on CUDA, its quicker back end for batches. Each stream makes 128 tokens after its prompt."""
    sizes = ["-c", max(counts) * (depth + 256), "-npp", depth, "-ntg", 128, "-npl", ",".join(map(str, counts))]
    said = run(program, "-m", model, "-dev", "CUDA0", "-ngl", 99, "-fa", "on", *sizes, "--output-format", "jsonl")
    return [json.loads(line) for line in said.splitlines() if line.startswith("{")]


@dataclass
class Bench:
    nibble: Path
    llama_bench: Path
    folder: Path

    def path(self, model: str) -> Path:
        return self.folder / ("-".join(MODELS[model]) + ".gguf")

    def ours(self, model: str, *flags: object, env: dict[str, str] | None = None) -> Any:
        return json.loads(run(self.nibble, "bench", self.path(model), "--json", *flags, env=env))

    def results(self, model: str, *flags: object) -> Any:
        return self.ours(model, "-r", 3, "--warm-up", 0.3, *flags)["results"]

    def peer(self, model: str, *flags: object, env: dict[str, str] | None = None) -> Any:
        return json.loads(run(self.llama_bench, "-m", self.path(model), "-fa", "on", "-o", "json", *flags, env=env))


def versions(b: Bench) -> Figures:
    peer = b.peer("1B Q4_0", "-p", 0, "-n", 1, "-r", 1)[0]
    devices = run(b.nibble, "devices", "--device", 0).splitlines()
    ours = {"device": devices[0][3:], "driver": devices[1].split(None, 1)[1]}
    return ours | {f"peer_{key}": peer[key] for key in ("build_commit", "gpu_info", "backends")}


def speeds(b: Bench) -> list[Figures]:
    rows = []
    for model, depth in (MAIN, 0), (MAIN, DEPTH), ("8B Q4_K_M", 0), ("1B Q4_0", 0):
        theirs = {device: peer_speeds(b.llama_bench, b.path(model), device, depth) for device in PEER_DEVICES}
        for own in b.results(model, "-d", depth):
            row = {"model": model, "test": own["test"], "tokens": own["tokens"], "depth": depth}
            peers = {device: figures[own["test"]] for device, figures in theirs.items()}
            rows.append(row | {"nibble": own["tokens_per_second"], "peer": max(peers.values())} | peers)
    return rows


def streams(b: Bench) -> Figures:
    flags = ["-r", 2, "--warm-up", 1e-9, "-p", 0]  # one untimed run, which is too short a warm-up for a prompt
    counts = ["-d", 128, "--sequences", ",".join(map(str, STREAMS))]
    theirs = peer_batches(b.llama_bench.with_name("llama-batched-bench"), b.path(MAIN), [1, *STREAMS], 128)[1:]
    return {
        "peer": {batch["pl"]: batch["speed_tg"] for batch in theirs},
        MAIN: b.results(MAIN, *flags, *counts),
        "8B Q4_K_M": b.results("8B Q4_K_M", *flags, "-d", 128, "--sequences", "1,4,16,64"),
        "deterministic": b.results(MAIN, "-d", 128, "--sequences", "1,16", "--deterministic"),
        "deep": b.results(MAIN, *flags, "-r", 1, "-d", 2048, "--sequences", 64),
        **{kind: b.results(MAIN, *flags, "-d", 32768, "--kv", kind) for kind in ("f16", "q8")},
    }


def rows(b: Bench) -> Any:
    return b.results(MAIN, "-p", ROWS, "-n", 0, "--warm-up", 0.05)


def other_vendors(b: Bench) -> Figures:
    variants = {"matrices": [], "no matrices": ["--no-matrix"], "webgpu": ["--backend", "webgpu"]}
    return {name: b.results(MAIN, "-n", 0, "-d", "0,4096", "--tuning", "other", *x) for name, x in variants.items()}


def adapter(b: Bench) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        write_adapter("8b", 16, Path(folder))
        return b.results(MAIN, "-d", 128, "--sequences", "1,16", "--lora", folder)


def saved_state(b: Bench) -> Any:
    return b.ours(MAIN, "--restore", "-p", 4096, "-r", 3, "--warm-up", 0.3)


def profiles(b: Bench) -> Figures:
    """The logits of a random model are flat, and a low temperature makes them peaked."""
    flags = ["-n", 32, "-r", 2, "--warm-up", 0.3, "--profile", "--top-k", 0]
    return {
        "flat": b.ours(MAIN, *flags, "-p", 512),
        "peaked": b.ours(MAIN, *flags, "-p", 0, "--temp", 0.05),
        "untuned": b.ours("7B Q4_0", *flags, "-p", 0),
    }


def start_up(b: Bench) -> Figures:
    """Seconds to start, make one token and exit: first with an empty shader cache, then with a full one."""
    figures = {}
    programs = [(device, b.peer, ["-dev", device, "--no-warmup"]) for device in PEER_DEVICES]
    for name, measure, flags in [*programs, ("nibble", b.ours, ["--warm-up", "0"])]:
        with tempfile.TemporaryDirectory() as cache:
            env = dict.fromkeys(["__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "NIBBLE_CACHE"], cache)
            seconds = []
            for _ in range(2):
                start = time.monotonic()
                measure(MAIN, "-p", 0, "-n", 1, "-r", 1, *flags, env=env)
                seconds.append(time.monotonic() - start)
        figures[name] = {"cold": seconds[0], "warm": seconds[1]}
    return figures


def long_prompts(b: Bench) -> list[Figures]:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    figures = []
    for tokens in LONG_PROMPTS:
        before = int(run(*query))
        with subprocess.Popen([*query, "--loop-ms=200"], stdout=subprocess.PIPE, text=True) as watcher:
            try:
                report = b.ours(MAIN, "-p", tokens, "-n", 0, "-r", 1, "--warm-up", 1e-9)
            finally:
                watcher.terminate()
            peak = max(map(int, watcher.communicate()[0].split()))
        seconds = tokens / report["results"][0]["tokens_per_second"]
        figures.append({"tokens": tokens, "seconds": seconds, "gpu_bytes": (peak - before) << 20})
        figures[-1] |= {key: report[key] for key in ("weight_bytes", "cache_bytes_per_token")}
    return figures


def kernels(b: Bench) -> Any:
    return json.loads(run(b.nibble, "bench", "--json", "--warm-up", 0.1))["results"]


def slices(b: Bench) -> Any:
    return b.ours(MAIN, "--slice", 2, "-p", 1024, "-n", 128)


def webgpu(b: Bench) -> Figures:
    """Through wgpu-native, with all that the device offers and with WebGPU's defaults."""
    backend = ["--backend", "webgpu"]
    sorts = run(b.nibble.with_name("sort_bench"), "webgpu", 23).splitlines()[1:]
    return {
        "speeds": {model: b.results(model, *backend) for model in (MAIN, "8B Q4_K_M", "1B Q4_0")},
        "bare": b.results(MAIN, *backend, "-r", 2, *BARE_WEBGPU),
        "kernels": json.loads(run(b.nibble, "bench", "--json", "--warm-up", 0.05, "--rows", 14336, *backend))[
            "results"
        ],
        "sorts": [row for row in map(json.loads, sorts) if row["keys"] == "uniform"],
    }


def logit_errors(b: Bench) -> Figures:
    """The timed code's distance from a float32 pass over the same weights."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    import torch
    from formats.tiny_models import reference_logits, reference_model

    ids = np.random.default_rng(0).integers(0, 1000, 512).tolist()
    expected = reference_logits(reference_model(b.path(MAIN), dtype=torch.float32, device="cuda"), ids)
    out, errors = b.folder / "logits.npy", {}
    for name, count, flags in [("prompt", 512, []), ("decode", 128, ["--step"])]:
        run(b.nibble, "logits", b.path(MAIN), "--ids", ",".join(map(str, ids[:count])), "-o", out, *flags)
        errors[name] = float(np.linalg.norm(np.load(out) - expected[:count]) / np.linalg.norm(expected[:count]))
    return errors


PARTS: list[Callable[[Bench], Any]] = [
    versions, speeds, streams, kernels, start_up, profiles, rows, other_vendors, long_prompts, adapter, saved_state,
    slices, webgpu, logit_errors,
]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--llama-bench", "--models", "-o"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in PARTS], help="keep the file's others")
    args = parser.parse_args()
    bench = Bench(args.nibble, args.llama_bench, args.models)
    args.models.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        missing = [model for model in MODELS if not bench.path(model).exists()]
        for job in [pool.submit(write_model, *MODELS[model], bench.path(model)) for model in missing]:
            job.result()

    figures = json.loads(args.o.read_text()) if args.only and args.o.exists() else {}
    for part in PARTS:
        if not args.only or part.__name__ in args.only:
            print(time.strftime("%X"), part.__name__, file=sys.stderr)
            figures[part.__name__] = part(bench)
            partial = args.o.with_suffix(".partial")
            partial.write_text(json.dumps(figures) + "\n")
            partial.replace(args.o)


if __name__ == "__main__":
    main()
