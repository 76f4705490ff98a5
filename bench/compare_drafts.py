"""Times `nibble run` with and without drafts, on an edit of a given text and on free prose, with real weights.

python bench/compare_drafts.py --nibble build/nibble MODEL [--draft auto] -o OUT.json
"""

import argparse
import json
import re
import statistics
import subprocess
from pathlib import Path

RUNS, NEW_TOKENS = 3, 400
CODE = (Path(__file__).parent / "compare_serving.py").read_text()
PROMPTS = {
    "edit": f"```python\n{CODE}```\n\nRename `port` to `port_number` in this file. Answer with the whole new file.",
    "prose": "Write a long story about a lighthouse keeper who finds a message in a bottle.",
}


def reply(nibble: Path, model: str, prompt: str, draft: str, seed: int) -> dict[str, float]:
    """With the model's own sampling."""
    flags = ["--draft", draft, "--seed", str(seed), "-n", str(NEW_TOKENS), "--think", "off"]
    log = subprocess.run(
        [nibble, "run", model, *flags], input=prompt, capture_output=True, text=True, check=True
    ).stderr
    tokens, speed = re.findall(r"(\d+) new tokens at ([\d.]+)", log)[0]
    accepted, drafts = (re.findall(r"(\d+) of (\d+) drafts", log) or [(0, 0)])[0]
    return {"tokens": int(tokens), "tokens_per_second": float(speed), "accepted": int(accepted), "drafts": int(drafts)}


def measure(nibble: Path, model: str, prompt: str, draft: str) -> dict[str, float]:
    """Medians over several seeds. Each reply is made twice, since the first time may compile pipelines."""
    runs = [reply(nibble, model, prompt, draft, seed // 2) for seed in range(2 * RUNS)][1::2]
    return {key: statistics.median(each[key] for each in runs) for key in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--draft", default="auto")
    for name in ("--nibble", "-o"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    figures = {
        name: {draft: measure(args.nibble, args.model, prompt, draft) for draft in ("none", args.draft)}
        for name, prompt in PROMPTS.items()
    }
    args.o.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
