"""Draws the speedups over the fastest peer as an SVG bar chart, on a logarithmic scale."""

import math
from xml.sax.saxutils import escape

LEFT_X, RIGHT_X = 330, 700  # The bars lie between these x coordinates.
ROW_HEIGHT = 20
TITLE = "Speed over the fastest peer"


def draw(leads: dict[str, dict[str, float]]) -> str:
    parts = [f'<text x="10" y="18" font-weight="bold">{TITLE}</text>']
    doublings = [0.0, *(math.log2(x) for ratios in leads.values() for x in ratios.values())]
    pixels_per_doubling = (RIGHT_X - LEFT_X) / max(max(doublings) - min(doublings), 1)
    parity_x = LEFT_X - round(min(doublings) * pixels_per_doubling)
    y = 30
    for group, ratios in leads.items():
        y += ROW_HEIGHT
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(group)}</text>')
        for name, ratio in ratios.items():
            y += ROW_HEIGHT
            left, right = sorted(
                [parity_x, parity_x + round(pixels_per_doubling * math.log2(ratio))]
            )
            colour = "#2b7bba" if ratio >= 1 else "#d1603d"
            parts += [
                f'<text x="20" y="{y}">{escape(name)}</text>',
                f'<path d="M{left} {y - 5}H{right}" stroke="{colour}" stroke-width="14"/>',
                f'<text x="{right + 6}" y="{y}">{ratio:.2f}x</text>',
            ]
    parts.append(f'<path d="M{parity_x} 40V{y + 8}" stroke="#444"/>')
    start = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y + ROW_HEIGHT}"',
        '  font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    return "\n".join([*start, *parts, "</svg>\n"])
