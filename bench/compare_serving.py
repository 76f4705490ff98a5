"""Measures `nibble serve` on the 8B Q4_0 shape: 64 streams of mixed lengths, 16 alike, and one beside `nibble bench`.

python bench/compare_serving.py --nibble build/nibble [--batched-bench PATH] --models FOLDER -o OUT.json

With --batched-bench, llama.cpp's program of that name runs the 16 streams' work too.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from compare import Figures, peer_batches, run
from synth_gguf import write_model

SEQUENCES, PROMPT, NEW, RUNS = 16, 128, 128, 5
MIXED_STREAMS, MIXED_REQUESTS, MIXED_PROMPTS, MIXED_REPLIES, MIXED_SEED = 64, 256, (16, 512), (16, 256), 0


def stream(port: int, prompt_tokens: int, new_tokens: int = NEW) -> list[float]:
    """When the request was sent, and when each token came. No two prompts share a prefix."""
    body = {"prompt": random.choices(range(1000), k=prompt_tokens), "max_tokens": new_tokens, "stream": True}
    body |= {"temperature": 0.8, "top_k": 40, "top_p": 0.95}
    connection, times = http.client.HTTPConnection("127.0.0.1", port), [time.perf_counter()]
    connection.request("POST", "/v1/completions", json.dumps(body))
    times += [time.perf_counter() for line in connection.getresponse() if b'"finish_reason":null' in line]
    connection.close()
    if len(times) != 1 + new_tokens:
        sys.exit("a reply was cut short")
    return times


def together(port: int) -> Figures:
    """Generation is timed from when the last prompt is done, and counts only the tokens that come after that."""
    with ThreadPoolExecutor(SEQUENCES) as pool:
        streams = list(pool.map(stream, [port] * SEQUENCES, [PROMPT] * SEQUENCES))
    start, prompted, end = (choose(times[i] for times in streams) for choose, i in ((min, 0), (max, 1), (max, -1)))
    later = sum(moment > prompted for times in streams for moment in times)
    return {"generation": later / (end - prompted), "overall": SEQUENCES * (PROMPT + NEW) / (end - start)}


def mixed(port: int, requests: int = MIXED_REQUESTS) -> Figures:
    """Each client sends its next request when its last has ended. All is timed, from the server's first request on."""
    lengths = random.Random(MIXED_SEED)
    prompts, replies = ([lengths.randint(*span) for _ in range(requests)] for span in (MIXED_PROMPTS, MIXED_REPLIES))
    with ThreadPoolExecutor(MIXED_STREAMS) as pool:
        streams = list(pool.map(stream, [port] * requests, prompts, replies))
    seconds = max(times[-1] for times in streams) - min(times[0] for times in streams)
    gaps = [later - earlier for times in streams for earlier, later in pairwise(times[1:])]
    return {
        "generation": sum(replies) / seconds,
        "overall": (sum(prompts) + sum(replies)) / seconds,
        "median_first_token_seconds": statistics.median(times[1] - times[0] for times in streams),
        "median_gap_seconds": statistics.median(gaps),
        "longest_gap_seconds": max(gaps),
    }


@contextmanager
def serving(nibble: Path, model: Path, *options: str) -> Iterator[int]:
    """Gives the port. Random weights soon repeat themselves, which drafts would turn into a false speed."""
    command = [str(nibble), "serve", str(model), "--port", "0", "--draft", "none", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = []
            for line in server.stderr or []:
                if found := re.search(r":(\d+)/v1", line):
                    yield int(found[1])
                    return
                said.append(line)
            sys.exit(f"the server did not start:\n{''.join(said)}")
        finally:
            server.terminate()


def ours(nibble: Path, model: Path) -> Figures:
    with serving(nibble, model) as port:
        runs = [together(port) for _ in range(3 + RUNS)][3:]
        singles = [stream(port, 1) for _ in range(1 + RUNS)][1:]
    figures = {key: statistics.median(each[key] for each in runs) for key in runs[0]}
    return figures | {"single": statistics.median(NEW / (times[-1] - times[0]) for times in singles)}


def ours_mixed(nibble: Path, model: Path) -> Figures:
    longest = MIXED_PROMPTS[1] + MIXED_REPLIES[1]
    sizes = "--parallel", str(MIXED_STREAMS), "--ctx", str(longest), "--cache", str(MIXED_STREAMS * longest)
    with serving(nibble, model, *sizes) as port:
        return mixed(port)


def peer(program: Path, model: Path) -> Figures:
    runs = peer_batches(program, model, [SEQUENCES] * 4, PROMPT)[1:]
    return {
        ours: statistics.median(r[key] for r in runs)
        for ours, key in [("generation", "speed_tg"), ("overall", "speed")]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--models", "-o"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--batched-bench", type=Path)
    args = parser.parse_args()
    model = args.models / "8b-q4_0.gguf"
    if not model.exists():
        write_model("8b", "q4_0", model)
    figures = {"mixed": ours_mixed(args.nibble, model), "nibble": ours(args.nibble, model)}
    if args.batched_bench:
        figures["peer"] = peer(args.batched_bench, model)
    [bench] = json.loads(run(args.nibble, "bench", model, "--json", "-p", 0, "-n", NEW, "--warm-up", 0.5))["results"]
    args.o.write_text(json.dumps(figures | {"bench": bench["tokens_per_second"]}) + "\n")


if __name__ == "__main__":
    main()
