"""Draw the `peers` figures: `python -m bench.chart .bench/results.json > peers.svg`."""

import argparse
import json
from html import escape
from pathlib import Path

from bench.report import rounded

PANELS = {
    "turns_per_s": "Turns a second, 50 chats (more is better)",
    "median_ms": "Message to answer, ms (less is better)",
    "start_s": "Start to connected, s (less is better)",
    "memory_mib": "Memory, MiB (less is better)",
}
PANEL_WIDTH, NAME_WIDTH, LONGEST_BAR, ROW = 420, 130, 220, 24
OURS, OTHERS = "#2563eb", "#a8b1bd"


def panel(title, values):
    yield f'<text y="16" font-weight="600">{title}</text>'
    for row, (name, value) in enumerate(values.items()):
        top, length = 28 + row * ROW, max(1, value / max(values.values()) * LONGEST_BAR)
        fill = OURS if name == "laneway" else OTHERS
        yield f'<text x="{NAME_WIDTH - 8}" y="{top + 13}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{NAME_WIDTH}" y="{top}" width="{length:.1f}" height="17" fill="{fill}"/>'
        yield f'<text x="{NAME_WIDTH + length + 6:.1f}" y="{top + 13}">{rounded(value)}</text>'


def chart(cases):
    # The larger of laneway's two figures for memory is the one to compare.
    cases = {
        name: case | {"memory_mib": case.get("memory_with_tools_mib", case["memory_mib"])}
        for name, case in cases.items()
        if PANELS.keys() <= case.keys()
    }
    panel_height = 48 + len(cases) * ROW
    size = f'width="{2 * PANEL_WIDTH + 20}" height="{2 * panel_height + 16}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    yield "<title>laneway beside other gateways</title>"
    yield f'<rect {size} fill="white"/>'
    for number, (figure, title) in enumerate(PANELS.items()):
        row, column = divmod(number, 2)
        yield f'<g transform="translate({16 + column * PANEL_WIDTH} {16 + row * panel_height})">'
        yield from panel(title, {name: case[figure] for name, case in cases.items()})
        yield "</g>"
    yield "</svg>"


def main():
    parser = argparse.ArgumentParser("python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    path = parser.parse_args().results
    try:
        cases = json.loads(path.read_bytes())["scenarios"]["peers"]["cases"]
    except (OSError, ValueError, KeyError):
        parser.error(f"{path} holds no results of `python -m bench peers`")
    print("\n".join(chart(cases)))


if __name__ == "__main__":
    main()
