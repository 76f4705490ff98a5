"""Measures `nibble serve` beside llama-batched-bench, and one stream beside `nibble bench`, on the 8B Q4_0 shape.

python bench/compare_serving.py --nibble build/nibble --batched-bench PATH --models FOLDER -o OUT.json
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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare import Figures, run
from synth_gguf import write_model

SEQUENCES, PROMPT, NEW, RUNS = 16, 128, 128, 5


def stream(port: int, prompt_tokens: int) -> list[float]:
    """When the request was sent, and when each token came. No two prompts share a prefix."""
    body = {"prompt": random.choices(range(1000), k=prompt_tokens), "max_tokens": NEW, "stream": True}
    body |= {"temperature": 0.8, "top_k": 40, "top_p": 0.95}
    connection, times = http.client.HTTPConnection("127.0.0.1", port), [time.perf_counter()]
    connection.request("POST", "/v1/completions", json.dumps(body))
    times += [time.perf_counter() for line in connection.getresponse() if b'"finish_reason":null' in line]
    if len(times) != 1 + NEW:
        sys.exit("a reply was cut short")
    return times


def together(port: int) -> Figures:
    """Generation is timed from when the last prompt is done, and counts only the tokens that come after that."""
    with ThreadPoolExecutor(SEQUENCES) as pool:
        streams = list(pool.map(stream, [port] * SEQUENCES, [PROMPT] * SEQUENCES))
    start, prompted, end = (choose(times[i] for times in streams) for choose, i in ((min, 0), (max, 1), (max, -1)))
    later = sum(moment > prompted for times in streams for moment in times)
    return {"generation": later / (end - prompted), "overall": SEQUENCES * (PROMPT + NEW) / (end - start)}


def ours(nibble: Path, model: Path) -> Figures:
    with subprocess.Popen([nibble, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(found[1]) for line in server.stderr or [] if (found := re.search(r":(\d+)/v1", line)))
            runs = [together(port) for _ in range(3 + RUNS)][3:]
            singles = [stream(port, 1) for _ in range(1 + RUNS)][1:]
        finally:
            server.terminate()
    figures = {key: statistics.median(each[key] for each in runs) for key in runs[0]}
    return figures | {"single": statistics.median(NEW / (times[-1] - times[0]) for times in singles)}


def peer(program: Path, model: Path) -> Figures:
    sizes = ["-c", 2 * SEQUENCES * (PROMPT + NEW), "-npp", PROMPT, "-ntg", NEW, "-npl", ",".join([str(SEQUENCES)] * 4)]
    lines = run(program, "-m", model, "-ngl", 99, "-fa", "on", *sizes, "--output-format", "jsonl").splitlines()
    runs = [json.loads(line) for line in lines if line.startswith("{")][1:]
    return {
        ours: statistics.median(r[key] for r in runs)
        for ours, key in [("generation", "speed_tg"), ("overall", "speed")]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--nibble", "--batched-bench", "--models", "-o"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    model = args.models / "8b-q4_0.gguf"
    if not model.exists():
        write_model("8b", "q4_0", model)
    figures = {"nibble": ours(args.nibble, model), "peer": peer(args.batched_bench, model)}
    [bench] = json.loads(run(args.nibble, "bench", model, "--json", "-p", 0, "-n", NEW, "--warm-up", 0.5))["results"]
    args.o.write_text(json.dumps(figures | {"bench": bench["tokens_per_second"]}) + "\n")


if __name__ == "__main__":
    main()
