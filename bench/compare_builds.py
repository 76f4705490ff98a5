"""Compares the bits of two builds' logits, to show that a change to the code changed no result.

    python bench/compare_builds.py OLD/nibble NEW/nibble [--models FOLDER] [--only 'gemma*'] [--backend vulkan]

Each model runs on each back end as a prompt in one piece, in batches and token by token. The models are those of
tests/formats/every_model.py, which needs the tests' libraries. They are written to FOLDER if they are not there; with a
folder that has them, this script needs only numpy. The status is 1 if any run differs or fails.
"""

import argparse
import fnmatch
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
BACKENDS = ["vulkan", "webgpu"]
SMALLEST_VOCABULARY = 101
# Batches of 5 take the decoding kernels. Those of 33 take the prompts' kernels, and end inside the KV cache's pages.
BATCHES = {"whole": None, "33": 33, "5": 5, "1": 1}


class RunFailed(Exception):
    pass


@dataclass
class Case:
    name: str
    model: Path
    tokens: int
    flags: list[str]


def read_cases(folder: Path, pattern: str) -> list[Case]:
    listing = folder / "cases.json"
    if not listing.exists():
        env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        subprocess.run([sys.executable, "-m", "formats.every_model", folder], env=env, check=True)
    entries = json.loads(listing.read_text())
    cases = [Case(name, folder / entry["model"], entry["tokens"], entry["flags"]) for name, entry in entries.items()]
    return [case for case in cases if fnmatch.fnmatch(case.name, pattern)]


def logits(nibble: Path, case: Case, flags: list[str]) -> NDArray[np.float32]:
    ids = ",".join(map(str, np.random.default_rng(0).integers(0, SMALLEST_VOCABULARY, case.tokens)))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "logits.npy"
        command = [nibble.resolve(), "logits", case.model, "--ids", ids, "-o", out, *case.flags, *flags]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RunFailed(f"{nibble} ended with status {done.returncode}: {done.stderr.strip()[-300:]}")
        values: NDArray[np.float32] = np.load(out)
    if len(values) != case.tokens or not np.isfinite(values).all() or not values.any(axis=1).all():
        raise RunFailed(f"{nibble} gave rows that are missing, zero or not finite")
    return values


def difference(old: NDArray[np.float32], new: NDArray[np.float32]) -> str | None:
    if old.shape != new.shape:
        return f"the shapes are {old.shape} and {new.shape}"
    rows = np.flatnonzero((old.view(np.uint32) != new.view(np.uint32)).any(axis=1))
    if not rows.size:
        return None
    worst = (np.linalg.norm(new - old, axis=1) / np.linalg.norm(old, axis=1)).max()
    return f"{rows.size} of {len(old)} rows differ, from row {rows[0]} on, by up to {worst:.1e} of their norm"


def compare(args: argparse.Namespace, case: Case, backend: str, batch: str) -> bool:
    flags = ["--backend", backend, "--batch", str(BATCHES[batch] or case.tokens), *shlex.split(args.flags)]
    try:
        fault = difference(logits(args.old, case, flags), logits(args.new, case, flags))
    except RunFailed as failure:
        fault = str(failure)
    if fault or args.verbose:
        print(f"{case.name}, {backend}, batch {batch}: {fault or 'the same bits'}", flush=True)
    return fault is None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--models", type=Path, default=ROOT / "build-models", metavar="FOLDER")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="of the names in FOLDER/cases.json")
    parser.add_argument("--backend", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--batch", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--flags", default="", help="more options for both builds, such as --flags=--no-matrix")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="print the runs that agree too")
    args = parser.parse_args()

    runs = list(itertools.product(read_cases(args.models, args.only), args.backend, args.batch))
    if not runs:
        sys.exit(f"no model's name matches {args.only}")
    with ThreadPoolExecutor(args.jobs) as pool:
        same = sum(pool.map(lambda run: compare(args, *run), runs))
    print(f"{same} of {len(runs)} runs gave the same bits.")
    sys.exit(same != len(runs))


if __name__ == "__main__":
    main()
