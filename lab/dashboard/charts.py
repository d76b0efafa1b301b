"""Bokeh figures in the lab's look. Bokeh redraws several times faster than plotly."""

from typing import Any

import numpy as np
import panel as pn
from bokeh.models import BasicTicker, ColumnDataSource
from bokeh.plotting import figure
from numpy.typing import ArrayLike


def chart(**options: Any) -> figure:
    options = {"x_range": (0, 1), "y_range": (0, 1), "min_border_left": 46, **options}
    plot = figure(tools="", toolbar_location=None, outline_line_color=None, **options)
    plot.min_border_right, plot.xaxis.ticker = 14, BasicTicker(desired_num_ticks=4)
    plot.sizing_mode = "stretch_width"
    plot.grid.grid_line_color = "#ECEFF2"
    plot.axis.axis_line_color = plot.axis.major_tick_line_color = "#C5CBD3"
    plot.axis.minor_tick_line_color = None
    plot.axis.major_label_text_color = "#5A6875"
    plot.axis.major_label_text_font = "system-ui"
    return plot


def framed(plot: figure, height: str) -> pn.pane.Bokeh:
    """`plot` at the given CSS height, so that it can grow with the window."""
    # Bokeh never clears the outermost pixels of its overlay canvas, so they are cut off.
    plot.styles = {"min-height": height, "max-height": height, "clip-path": "inset(1.5px)"}
    return pn.pane.Bokeh(plot, sizing_mode="stretch_width", margin=0)


def set_view(plot: figure, x: tuple[float, float], y: tuple[float, float]) -> None:
    """Ranges are set from here, since the browser reports each automatic one back."""
    for axis_range, (start, end) in ((plot.x_range, x), (plot.y_range, y)):
        axis_range.update(start=float(start), end=float(end))


def source(name: str, *columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name)


def fill(data: ColumnDataSource, **columns: ArrayLike) -> None:
    """Replace the columns of `data`. Arrays travel in binary, and lists would not."""
    data.data = {name: np.ascontiguousarray(values, float) for name, values in columns.items()}
