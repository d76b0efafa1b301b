"""Bokeh charts in the lab's look. Bokeh redraws several times faster than plotly."""

from typing import Any

import numpy as np
import panel as pn
from bokeh import models
from bokeh.plotting import figure
from numpy.typing import ArrayLike

Span = tuple[float, float]

_AXIS = {
    "axis_line_color": "#C5CBD3",
    "major_tick_line_color": "#C5CBD3",
    "minor_tick_line_color": None,
    "major_label_text_color": "#5A6875",
    "major_label_text_font": "system-ui",
    "axis_label_text_color": "#5A6875",
    "axis_label_text_font": "system-ui",
    "axis_label_text_font_size": "11px",
    "axis_label_text_font_style": "normal",
    "axis_label_standoff": 2,
}


class Chart:
    """A plot that can be panned and zoomed. Until it is, it shows what `look_at` asks for."""

    def __init__(self, x_label: str | None = None, **options: Any) -> None:
        self._corners = models.ColumnDataSource({"x": [0, 1], "y": [0.1, 1]})
        # The browser would otherwise report each change of a range back to the server.
        x, y = (models.DataRange1d(range_padding=0, syncable=False) for _ in "xy")
        wheel = models.WheelZoomTool()
        tools = [models.PanTool(), wheel, models.BoxZoomTool(), models.ResetTool()]
        plot: Any = figure(x_range=x, y_range=y, tools=tools, **options)
        self.plot = plot
        x.renderers = y.renderers = [plot.scatter("x", "y", source=self._corners, color=None)]
        reset = models.CustomJS(args={"plot": plot}, code="plot.reset.emit()")
        self._corners.js_on_change("tags", reset)
        plot.js_on_event("doubletap", reset)
        plot.toolbar.update(logo=None, autohide=True, active_scroll=wheel)
        plot.update(toolbar_location="above", toolbar_inner=True, outline_line_color=None)
        plot.update(min_border_left=50, min_border_right=14, sizing_mode="stretch_width")
        plot.xaxis[0].update(ticker=models.BasicTicker(desired_num_ticks=4), axis_label=x_label)
        plot.grid.grid_line_color = "#ECEFF2"
        for axis in plot.axis:
            axis.update(**_AXIS)

    def look_at(self, x: Span, y: Span, subject: object = None) -> None:
        """Set the whole view. A zoom is kept, unless the chart has a new `subject`."""
        corners = {"x": [float(x[0]), float(x[1])], "y": [float(y[0]), float(y[1])]}
        if corners != self._corners.data:
            self._corners.data = corners
        self._corners.tags = [str(subject)]

    def framed(self, height: str) -> pn.pane.Bokeh:
        """The plot at the given CSS height, so that it can grow with the window."""
        # Bokeh never clears the outermost pixels of its overlay canvas, so they are cut off.
        self.plot.styles = {"min-height": height, "max-height": height, "clip-path": "inset(1.5px)"}
        return pn.pane.Bokeh(self.plot, sizing_mode="stretch_width", margin=0)


def source(name: str, *columns: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({column: [] for column in columns}, name=name)


def fill(data: models.ColumnDataSource, **columns: ArrayLike) -> None:
    """Replace the columns of `data`, or empty them. Arrays travel in binary, and lists do not."""
    columns = columns or {name: [] for name in data.data}
    data.data = {name: np.ascontiguousarray(values, float) for name, values in columns.items()}


def fill_paths(data: models.ColumnDataSource, times: np.ndarray, paths: np.ndarray) -> None:
    """Put (k, T) `paths` in the columns `time` and `value`, as one line with NaN between paths."""
    apart = np.pad(paths.astype(float), ((0, 0), (0, 1)), constant_values=np.nan)
    fill(data, time=np.tile(np.append(times, np.nan), len(paths)), value=apart.ravel())


def span(values: np.ndarray, tail: float = 0.0, margin: float = 0.1) -> Span:
    """A range that holds all of `values` but a share `tail` at each end, with a margin."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [tail, 1 - tail]) if finite.size else (0, 0)
    room = margin * ((high - low) or abs(high) or 1.0)
    return float(low - room), float(high + room)


def step_span(last: int) -> Span:
    """A range of steps that grows in jumps, since each new range costs the page a layout."""
    return 0, 20 * 1.25 ** np.ceil(np.log(max(last, 20) / 20) / np.log(1.25))
