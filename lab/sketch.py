"""Lines as plain SVG, for figures that change while a notebook runs.

A plotly widget first sends the browser 5 MB of script, and stays blank for good if that is slow to
load, as it is beside a training run. A picture needs no script.
"""

import html
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lab.style import GRID, INK

WIDTH, HEIGHT = 960, 300
LEFT, RIGHT, TOP, BOTTOM = 70, 25, 35, 30  # the margins of each panel
TICKS = 4  # about as many intervals on each axis


class Line(NamedTuple):
    """(n, 2) points to join. Those that are not finite are left out."""

    points: np.ndarray
    colour: str
    width: float = 2
    marks_ends: bool = False


def sketch(panels: Mapping[str, Sequence[Line]], *, plane: bool = False) -> str:
    """Panels side by side, under their titles. A `plane` has one scale for x and y, and no axes."""
    width = WIDTH / max(len(panels), 1)
    drawn = (
        f'<g transform="translate({number * width:.0f})">{_panel(title, lines, width, plane)}</g>'
        for number, (title, lines) in enumerate(panels.items())
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" fill="{INK}" '
        f'style="max-width: {WIDTH}px; background: white; font: 13px system-ui, sans-serif">'
        f"{''.join(drawn)}</svg>"
    )


def _panel(title: str, lines: Sequence[Line], width: float, plane: bool) -> str:
    corner, size = np.array([LEFT, HEIGHT - BOTTOM]), [width - LEFT - RIGHT, HEIGHT - TOP - BOTTOM]
    parts = [_text(LEFT + size[0] / 2, TOP - 15, title, "middle")]
    finite = [line.points[np.isfinite(line.points).all(axis=1)] for line in lines]
    if not sum(map(len, finite)):
        return parts[0]
    low, high = np.vstack(finite).min(0), np.vstack(finite).max(0)
    extent = np.where(high > low, high - low, 1)
    extent = size * (extent / size).max().repeat(2) if plane else extent
    low = (low + high - extent) / 2

    def placed(points: np.ndarray) -> np.ndarray:
        return (corner + (points - low) / extent * size * [1, -1]).round(1)

    if not plane:
        for tick in _ticks(low[0], extent[0]):
            x = placed(np.array([tick, 0]))[0]
            parts.append(_text(x, corner[1] + 20, f"{tick:,g}", "middle"))
        for tick in _ticks(low[1], extent[1]):
            y = placed(np.array([0, tick]))[1]
            parts.append(_text(LEFT - 8, y + 4, f"{tick:,g}", "end"))
            parts.append(f'<path d="M{LEFT} {y}h{size[0]:.0f}" stroke="{GRID}"/>')
    for line, points in zip(lines, map(placed, finite), strict=True):
        parts.append(
            f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" '
            f'stroke="{line.colour}" stroke-width="{line.width}" stroke-linejoin="round"/>'
        )
        for x, y in points[[0, -1]] if line.marks_ends else ():
            parts.append(f'<circle cx="{x}" cy="{y}" r="4.5" fill="{line.colour}"/>')
    return "".join(parts)


def _ticks(low: float, extent: float) -> np.ndarray:
    """The multiples of a round step that lie on an axis."""
    steps = 10 ** np.floor(np.log10(extent / TICKS)) * np.array([1, 2, 5, 10])
    step = steps[np.abs(np.log(steps * TICKS / extent)).argmin()]
    return step * np.arange(np.ceil(low / step), np.floor((low + extent) / step) + 1) + 0.0


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{html.escape(words)}</text>'
