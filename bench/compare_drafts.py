"""Times `nibble run` with and without drafts, on edits of given texts and on free prose, with real weights.

python bench/compare_drafts.py --nibble build/nibble MODEL [--draft auto] [--temp T] -o OUT.json
"""

import argparse
import json
import re
import statistics
import subprocess
from pathlib import Path

RUNS, NEW_TOKENS = 3, 400
CODE = (Path(__file__).parent / "compare_serving.py").read_text()
MISSPELT = (
    "The town library opens at nine on weekdays and at ten on Saturdays. Members may borow up to twelve books at a "
    "time, and keep each of them for three weeks. A book that nobody else has reserved can be renewed twice, at the "
    "desk or by telephone. The reading room on the first floor has forty seats, and is kept quiet at all times. "
    "Newspapers from the last six months are on the shelves by the window, and older ones can be orderd from the "
    "archive in the cellar. On Wednesday afternoons a volunteer reads stories to children in the garden room, and "
    "parents are welcome to stay. The library also lends maps, sheet music and board games, but those have to be "
    "returned within one week. Anyone who lives or works in the town can become a member, free of charge, by bringing"
    " a letter that shows their adress. Lost cards are replaced for a small fee. The building has a lift at the side "
    "entrance, and the staff will gladly bring books to the homes of members who cannot come in person. In August the"
    " library closes for two weeks, while the shelves are cleaned and the catalogue is checked."
)
PROMPTS = {
    "proofreading": f"Correct the spelling in this text, and change nothing else:\n\n{MISSPELT}",
    "code edit": f"```python\n{CODE}```\n\nRename `port` to `port_number` in this file. Answer with the whole file.",
    "prose": "Write a long story about a lighthouse keeper who finds a message in a bottle.",
}


def reply(command: list[str], prompt: str, draft: str, seed: int) -> dict[str, float]:
    flags = ["--draft", draft, "--seed", str(seed), "-n", str(NEW_TOKENS), "--think", "off"]
    log = subprocess.run([*command, *flags], input=prompt, capture_output=True, text=True, check=True).stderr
    tokens, speed = re.findall(r"(\d+) new tokens at ([\d.]+)", log)[0]
    accepted, drafts = (re.findall(r"(\d+) of (\d+) drafts", log) or [(0, 0)])[0]
    return {"tokens": int(tokens), "tokens_per_second": float(speed), "accepted": int(accepted), "drafts": int(drafts)}


def measure(command: list[str], prompt: str, draft: str) -> dict[str, float]:
    """Medians over several seeds. Each reply is made twice, since the first time may compile pipelines."""
    runs = [reply(command, prompt, draft, seed // 2) for seed in range(2 * RUNS)][1::2]
    return {key: statistics.median(each[key] for each in runs) for key in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--draft", default="auto")
    parser.add_argument("--temp", help="in place of the model's own temperature")
    for name in ("--nibble", "-o"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    command = [str(args.nibble), "run", args.model, *(["--temp", args.temp] if args.temp else [])]
    figures = {
        name: {draft: measure(command, prompt, draft) for draft in ("none", args.draft)}
        for name, prompt in PROMPTS.items()
    }
    args.o.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
