"""Draws ratios as bars, in SVG."""

from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

_WIDTH, _LEFT, _RIGHT, _TOP, _BAR, _GAP = 640, 130, 60, 56, 14, 12
_COLOURS = ["#1f5fa8", "#e08a1e", "#3f9c5a"]


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, series: int) -> str:
    colour = _COLOURS[series % len(_COLOURS)]
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{_BAR - 2}" fill="{colour}"/>'


def bar_chart(title: str, rows: Sequence[str], series: Mapping[str, Sequence[float]]) -> str:
    """Each series has a ratio for each row. A line marks 1."""
    unit = (_WIDTH - _LEFT - _RIGHT) / max(1.0, *(ratio for each in series.values() for ratio in each))
    pitch = len(series) * _BAR + _GAP
    bottom = _TOP + len(rows) * pitch
    parts = [_text(_LEFT, 20, title)]
    parts += [_text(_LEFT - 8, _TOP + (i + 0.5) * pitch - 3, row, "end") for i, row in enumerate(rows)]
    for index, (name, ratios) in enumerate(series.items()):
        parts += [_box(_LEFT + 110 * index, 30, _BAR, index), _text(_LEFT + 110 * index + 20, 41, name)]
        for row, ratio in enumerate(ratios):
            y = _TOP + row * pitch + index * _BAR
            parts += [
                _box(_LEFT, y, ratio * unit, index),
                _text(_LEFT + ratio * unit + 5, y + 11, f"{ratio:.2f}"),
            ]
    parts.append(f'<path d="M{_LEFT + unit:.0f} {_TOP - 6}V{bottom}" stroke="#222" stroke-dasharray="3"/>')
    parts.append(_text(_LEFT + unit, bottom + 14, "as fast", "middle"))
    size = f'width="{_WIDTH}" height="{bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>", ""])
