"""Draws the ratios of the first table of docs/performance.md as docs/speed.svg."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
# In pixels.
LABELS, UNIT, ROW, TOP = 170, 130, 20, 30


def main() -> None:
    table = (DOCS / "performance.md").read_text().split("| **geometric mean**")[0]
    rows = re.findall(r"^\| ([^|]+) \|(?: [\d.]+ \|){3} ([\d.]+)x", table, re.MULTILINE)
    ratios = sorted(((float(ratio), escape(name)) for name, ratio in rows), reverse=True)
    width, height = round(LABELS + ratios[0][0] * UNIT + 50), TOP + ROW * len(ratios) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{LABELS + UNIT}" y="18" text-anchor="middle">the faster of ONNX Runtime and OpenVINO</text>',
    ]
    for row, (ratio, name) in enumerate(ratios):
        top = TOP + row * ROW
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 12}" text-anchor="end">{name}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{ratio * UNIT:.0f}" height="{ROW - 5}" fill="#4c78a8"/>',
            f'<text x="{LABELS + ratio * UNIT + 5:.0f}" y="{top + 12}">{ratio:.2f}x</text>',
        ]
    parts += [f'<path d="M{LABELS + UNIT} {TOP - 6}V{height - 8}" stroke="black"/>', "</svg>\n"]
    (DOCS / "speed.svg").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
