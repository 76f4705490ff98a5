"""Draws the sort's speed beside CUB's from the figures that sort_compare.py wrote.

python bench/sort_chart.py bench/results/sort.json -o docs/charts/sort.svg
"""

import argparse
import json
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

Row = dict[str, Any]

SERIES = [("nibble (Vulkan)", "us", "#2563eb"), ("CUB (CUDA)", "cub_us", "#9ca3af")]
MARGIN, PANEL, BAR, TOP, PLOT = 20, 270, 26, 80, 190


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:g}" y="{y:.1f}" width="{width:g}" height="{height:.1f}" fill="{color}"/>'


def billions_a_second(row: Row, field: str) -> float:
    return float(row["count"] / row[field] / 1000)


def draw_panel(left: float, rows: list[Row], fastest: float) -> list[str]:
    floor, step = TOP + PLOT, (PANEL - MARGIN) / len(rows)
    parts = [box(left, floor, PANEL - MARGIN, 1, "#6b7280")]
    for i, row in enumerate(rows):
        middle = left + (i + 0.5) * step
        for j, (_, field, color) in enumerate(SERIES):
            speed = billions_a_second(row, field)
            x, height = middle + (j - 1) * BAR, PLOT * speed / fastest
            parts.append(box(x, floor - height, BAR - 1, height, color))
            parts.append(text(x + BAR / 2, floor - height - 4, f"{speed:.1f}", style=' font-size="10"'))
        parts.append(text(middle, floor + 17, f"2^{row['count'].bit_length() - 1}"))
    return [*parts, text(left + (PANEL - MARGIN) / 2, floor + 38, rows[0]["kind"], style=' font-weight="bold"')]


def draw(figures: Row) -> str:
    rows = sorted((row for row in figures["results"] if "cub_us" in row), key=lambda row: row["count"])
    kinds = list(dict.fromkeys(row["kind"] for row in rows))
    fastest = max(billions_a_second(row, field) for row in rows for _, field, _ in SERIES)
    width, height = MARGIN + PANEL * len(kinds), TOP + PLOT + 54
    title = f"Billions of uniform keys sorted a second, by count, on an {figures['device']}"
    parts = [box(0, 0, width, height, "#ffffff"), text(MARGIN, 26, title, "start", ' font-size="14"')]
    for i, (name, _, color) in enumerate(SERIES):
        parts += [box(MARGIN + 130 * i, 38, 12, 12, color), text(MARGIN + 130 * i + 17, 48, name, "start")]
    for i, kind in enumerate(kinds):
        parts += draw_panel(MARGIN + i * PANEL, [row for row in rows if row["kind"] == kind], fastest)
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return "\n".join([head + ' font-family="sans-serif" font-size="12" fill="#111827">', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figures", type=Path)
    parser.add_argument("-o", type=Path, dest="output", required=True)
    args = parser.parse_args()
    args.output.write_text(draw(json.loads(args.figures.read_text())))


if __name__ == "__main__":
    main()
