"""Draws nibble's speed beside llama.cpp's from the figures that compare.py writes.

python bench/chart.py bench/results/models.json -o docs/charts/models.svg
"""

from typing import Any

from svg import OURS, THEIRS, box, main, page, text

WIDTH, LEFT, PLOT, TOP, ROW, BAR = 760, 250, 370, 66, 36, 14


def draw(figures: Any) -> str:
    rows = sorted(figures["speeds"], key=lambda row: row["test"])
    longest = max(1, *(row["nibble"] / row["peer"] for row in rows))
    parts = []
    for i, row in enumerate(rows):
        y, ratio = TOP + i * ROW, row["nibble"] / row["peer"]
        name = f"{row['model']}, {row['test']} {row['tokens']}" + f" at depth {row['depth']:,}" * (row["depth"] > 0)
        parts.append(text(LEFT - 10, y + BAR + 4, name, "end"))
        bars = [(ratio, OURS, f"{row['nibble']:,.0f} ({ratio:.2f}x)"), (1, THEIRS, f"{row['peer']:,.0f}")]
        for j, (share, color, label) in enumerate(bars):
            length = round(PLOT * share / longest)
            parts.append(box(LEFT, y + j * BAR, length, BAR - 1, color))
            parts.append(text(LEFT + length + 6, y + j * BAR + 11, label, "start"))
    title = f"Tokens a second on an {figures['versions']['device']}; bars are scaled to llama.cpp's"
    peer = "llama.cpp (the faster of CUDA and Vulkan)"
    return page(WIDTH, TOP + len(rows) * ROW + 8, title, ("nibble", peer), parts)


if __name__ == "__main__":
    main(draw, __doc__)
