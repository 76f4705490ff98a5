"""Times nibble's sort beside CUB's in one run, prints the tables, and writes the figures as JSON.

nvcc -O3 -arch=native bench/sort_cub.cu -o build/sort_cub
python bench/sort_compare.py build/sort_bench build/sort_cub -o bench/results/sort.json
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def run(program: Path, log2_counts: list[int]) -> list[Row]:
    output = subprocess.run([program.resolve(), *map(str, log2_counts)], stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def summarize(ours: list[Row], cub: list[Row]) -> list[Row]:
    """A row for each kind and count: the time on uniform keys, the slowest pattern, and CUB's time if it has one."""
    theirs = {(row["kind"], row["count"]): row["us"] for row in cub}
    reads = {row["bytes"]: row["us"] for row in ours if row["kind"] == "read"}
    rows = []
    for kind, count in dict.fromkeys((row["kind"], row["count"]) for row in ours if row["kind"] != "read"):
        runs = {row["keys"]: row for row in ours if (row["kind"], row["count"]) == (kind, count)}
        uniform, slowest = runs["uniform"], max(runs.values(), key=lambda row: row["us"])
        row = {"kind": kind, "count": count, "us": uniform["us"]}
        if (kind, count) in theirs:
            row |= {"cub_us": theirs[kind, count], "speedup": round(theirs[kind, count] / uniform["us"], 2)}
        row |= {"slowest_keys": slowest["keys"], "slowest_ratio": round(slowest["us"] / uniform["us"], 2)}
        if "histogram" in kind:
            row["read_us"] = reads[uniform["bytes"]]
        rows.append(row)
    return rows


def print_table(rows: list[Row]) -> None:
    print("| Work | Count | nibble, us | CUB, us | Speed beside CUB | Slowest keys |\n|---|---|---|---|---|---|")
    for row in sorted(rows, key=lambda row: ("cub_us" not in row, row["kind"])):
        peer = f"{row['cub_us']:,.1f} | {row['speedup']:.2f}x" if "cub_us" in row else " | "
        slowest = f"{row['slowest_keys']}, {row['slowest_ratio']:.2f}x"
        print(f"| {row['kind']} | 2^{row['count'].bit_length() - 1} | {row['us']:,.1f} | {peer} | {slowest} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sort_bench", type=Path)
    parser.add_argument("sort_cub", type=Path)
    parser.add_argument("--log2", type=int, nargs="+", default=[17, 20, 23, 26], help="the counts, as powers of two")
    parser.add_argument("-o", type=Path, dest="output")
    args = parser.parse_args()
    cub = run(args.sort_cub, args.log2)
    device, *ours = run(args.sort_bench, args.log2)
    rows = summarize(ours, cub)
    print_table(rows)
    if args.output:
        version = cub[0]["cub"]
        head = device | {"cub": f"{version // 100000}.{version // 100 % 1000}.{version % 100}"}
        lists = {"results": rows, "cub_runs": cub}
        parts = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
        parts += [f'"{key}": [\n  ' + ",\n  ".join(map(json.dumps, value)) + "\n ]" for key, value in lists.items()]
        args.output.write_text("{\n " + ",\n ".join(parts) + "\n}\n")


if __name__ == "__main__":
    main()
