"""Grids of small panels, in which real data is drawn against synthetic."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab import style

COLOURS = {"real": style.REAL, "synthetic": style.SYNTHETIC}


def grid(
    titles: Sequence[str], width: int, row_height: int = 200
) -> tuple[go.Figure, list[dict[str, int]]]:
    """A grid with a panel for each title, and each panel's place in it."""
    width = min(width, len(titles))
    rows = -(-len(titles) // width)
    figure = make_subplots(
        rows,
        width,
        subplot_titles=titles,
        vertical_spacing=70 / row_height / rows,
        horizontal_spacing=0.07,
    )
    style.styled(figure, height=rows * row_height + 90)
    figure.update_xaxes(title_font_size=13).update_yaxes(ticklabelstandoff=4)
    figure.update_layout(
        legend={"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
        margin={"t": 65, "b": 40, "l": 40},
    )
    return figure, [{"row": i // width + 1, "col": i % width + 1} for i in range(len(titles))]


def draw(
    figure: go.Figure,
    place: dict[str, int],
    side: str,
    x: np.ndarray,
    y: np.ndarray,
    **look: object,
) -> None:
    is_first = all(trace.name != side for trace in figure.data)
    line = go.Scatter(x=x, y=y, name=side, legendgroup=side, showlegend=is_first, mode="lines")
    figure.add_trace(line.update(line_color=COLOURS[side], **look), **place)
