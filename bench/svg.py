"""What the scripts that draw charts share."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

OURS, THEIRS = "#2563eb", "#9ca3af"


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:g}" y="{y:.1f}" width="{width:g}" height="{height:.1f}" fill="{color}"/>'


def page(width: int, height: int, title: str, names: tuple[str, str], parts: list[str]) -> str:
    """A whole chart, under its title and a legend for our bars and the peer's."""
    top = [box(0, 0, width, height, "#ffffff"), text(20, 26, title, "start", ' font-size="14"')]
    for i, (name, color) in enumerate(zip(names, (OURS, THEIRS), strict=True)):
        top += [box(20 + 130 * i, 38, 12, 12, color), text(37 + 130 * i, 48, name, "start")]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return "\n".join([head + ' font-family="sans-serif" font-size="12" fill="#111827">', *top, *parts, "</svg>\n"])


def main(draw: Callable[[Any], str], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figures", type=Path)
    parser.add_argument("-o", type=Path, dest="output", required=True)
    args = parser.parse_args()
    args.output.write_text(draw(json.loads(args.figures.read_text())))
