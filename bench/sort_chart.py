"""Draws the sort's speed beside CUB's from the figures that sort_compare.py wrote.

python bench/sort_chart.py bench/results/sort.json -o docs/charts/sort.svg
"""

from typing import Any

from svg import OURS, THEIRS, box, main, page, text

Row = dict[str, Any]

SERIES = [("us", OURS), ("cub_us", THEIRS)]
MARGIN, PANEL, BAR, TOP, PLOT = 20, 270, 26, 80, 190


def billions_a_second(row: Row, field: str) -> float:
    return float(row["count"] / row[field] / 1000)


def draw_panel(left: float, rows: list[Row], fastest: float) -> list[str]:
    floor, step = TOP + PLOT, (PANEL - MARGIN) / len(rows)
    parts = [box(left, floor, PANEL - MARGIN, 1, "#6b7280")]
    for i, row in enumerate(rows):
        middle = left + (i + 0.5) * step
        for j, (field, color) in enumerate(SERIES):
            speed = billions_a_second(row, field)
            x, height = middle + (j - 1) * BAR, PLOT * speed / fastest
            parts.append(box(x, floor - height, BAR - 1, height, color))
            parts.append(text(x + BAR / 2, floor - height - 4, f"{speed:.1f}", style=' font-size="10"'))
        parts.append(text(middle, floor + 17, f"2^{row['count'].bit_length() - 1}"))
    return [*parts, text(left + (PANEL - MARGIN) / 2, floor + 38, rows[0]["kind"], style=' font-weight="bold"')]


def draw(figures: Row) -> str:
    rows = sorted((row for row in figures["results"] if "cub_us" in row), key=lambda row: row["count"])
    kinds = list(dict.fromkeys(row["kind"] for row in rows))
    fastest = max(billions_a_second(row, field) for row in rows for field, _ in SERIES)
    width, height = MARGIN + PANEL * len(kinds), TOP + PLOT + 54
    title = f"Billions of uniform keys sorted a second, by count, on an {figures['device']}"
    parts = []
    for i, kind in enumerate(kinds):
        parts += draw_panel(MARGIN + i * PANEL, [row for row in rows if row["kind"] == kind], fastest)
    return page(width, height, title, ("nibble (Vulkan)", "CUB (CUDA)"), parts)


if __name__ == "__main__":
    main(draw, __doc__)
