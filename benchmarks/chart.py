"""The leads over the fastest peer, as bars on a logarithmic scale."""

import math
from xml.sax.saxutils import escape

LEVEL = 340  # Where a ratio of 1 is.
PER_DOUBLING = 110
ROW = 20
TITLE = "Speed over the fastest peer"


def draw(leads: dict[str, dict[str, float]]) -> str:
    parts = [f'<text x="10" y="18" font-weight="bold">{TITLE}</text>']
    y = 30
    for group, ratios in leads.items():
        y += ROW
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(group)}</text>')
        for name, ratio in ratios.items():
            y += ROW
            left, right = sorted([LEVEL, LEVEL + round(PER_DOUBLING * math.log2(ratio))])
            colour = "#2b7bba" if ratio >= 1 else "#d1603d"
            parts += [
                f'<text x="20" y="{y}">{escape(name)}</text>',
                f'<path d="M{left} {y - 5}H{right}" stroke="{colour}" stroke-width="14"/>',
                f'<text x="{right + 6}" y="{y}">{ratio:.2f}x</text>',
            ]
    parts.append(f'<path d="M{LEVEL} 40V{y + 8}" stroke="#444"/>')
    start = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y + ROW}"',
        '  font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    return "\n".join([*start, *parts, "</svg>\n"])
