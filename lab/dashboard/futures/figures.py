"""A real series from end to end, and a close view of the fan of futures beside what happened."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.models.annotations.geometry import Span
from bokeh.models.annotations.legends import Legend

from lab.dashboard.charts import Chart, fill, fill_paths, source, span
from lab.dashboard.futures.forecast import Fan
from lab.gans.futures import LEVELS, PATHS_SHOWN
from lab.style import MUTED, REAL, SYNTHETIC

_MOST_POINTS = 5_000  # in the whole series' line; a longer series is thinned
_PAST = 2  # the close view looks back this many times as far as it looks ahead
# Solid tints, widest first. Translucent bands add up in the chart, but not in its legend.
_BANDS = {(0.01, 0.99): "#FBEBDD", (0.05, 0.95): "#F4CBAA", (0.25, 0.75): "#E9A06A"}
# A double click begins with a tap, which counts only if Bokeh's 300 ms pass without a second.
_ON_CLICK = """
clearTimeout(mark.pending)
if (cb_obj.event_name == "tap")
  mark.pending = setTimeout(() => { mark.tags = [cb_obj.x, Date.now()] }, 350)
"""


def positions(times: pd.Index) -> np.ndarray:
    """Times as Bokeh takes them: dates are milliseconds."""
    if isinstance(times, pd.DatetimeIndex):
        return times.to_numpy("datetime64[us]").astype(float) / 1000
    return times.to_numpy(float)


class SeriesChart(Chart):
    """A real series with a mark at the origin. `choose` is told where on it the user clicks."""

    def __init__(self, name: str, choose: Callable[[float], None]) -> None:
        super().__init__()
        self._real, self._dated = source(name, "time", "value"), False
        self.line = self.plot.line("time", "value", source=self._real, color=REAL, line_width=1.5)
        self._mark = Span(dimension="height", line_color=MUTED, line_dash="dashed", visible=False)
        self.plot.add_layout(self._mark)
        on_click = models.CustomJS(args={"mark": self._mark}, code=_ON_CLICK)
        for event in "tap", "doubletap":
            self.plot.js_on_event(event, on_click)
        self._mark.on_change("tags", lambda attr, old, new: choose(new[0]))

    def draw(self, forecast: Fan | None) -> None:
        real = forecast.real if forecast else pd.Series([], dtype=float)
        self._draw_real(real.iloc[:: len(real) // _MOST_POINTS + 1], forecast)
        if forecast:
            self._frame(real.index, real.to_numpy(), (id(forecast.table), forecast.name, real.name))

    def _draw_real(self, real: pd.Series, forecast: Fan | None) -> None:
        fill(self._real, time=positions(real.index), value=real.to_numpy())
        self._mark.visible = forecast is not None and forecast.origin is not None
        if forecast and forecast.origin is not None:
            self._mark.location = positions(forecast.real.index)[forecast.origin]

    def _frame(self, times: pd.Index, values: np.ndarray, subject: object) -> None:
        if (dated := isinstance(times, pd.DatetimeIndex)) != self._dated:
            self._dated = dated
            self.plot.xaxis[0].update(**_time_axis(dated))
        self.look_at(span(positions(times), margin=0.01), span(values, margin=0.06), subject)


class FanChart(SeriesChart):
    def __init__(self, choose: Callable[[float], None]) -> None:
        super().__init__("around the origin", choose)
        self._bands = source("bands", "time", *map(str, LEVELS))
        self._paths = source("futures", "time", "value")
        plot, below = self.plot, {"source": self._bands, "level": "underlay"}
        shown = {"Real": self.line}
        for (low, high), tint in _BANDS.items():
            shown[f"{high - low:.0%}"] = plot.varea(
                "time", str(low), str(high), color=tint, **below
            )
        shown["Median"] = plot.line("time", "0.5", color=SYNTHETIC, line_width=2, **below)
        shown["A few futures"] = plot.line(
            "time", "value", source=self._paths, color="#7A3500", alpha=0.45
        )
        self.line.glyph.line_width = 2.2
        items = [(label, [renderer]) for label, renderer in shown.items()]
        legend = Legend(items=items, orientation="horizontal", location="left")
        legend.update(border_line_color=None, padding=0, margin=0, spacing=12, glyph_height=12)
        legend.update(label_text_font="system-ui", label_text_font_size="11px")
        plot.add_layout(legend, "below")

    def draw(self, forecast: Fan | None) -> None:
        real = pd.Series([], dtype=float)
        if forecast is None:
            fill(self._bands)
            fill(self._paths)
            return self._draw_real(real, None)
        times, paths = forecast.paths.index, forecast.paths.to_numpy(float).T
        if (origin := forecast.origin) is not None:
            real = forecast.real.iloc[max(0, origin - _PAST * len(times)) :]
            real = real[real.index <= times[-1]]
            # The fan opens from the last row that the model saw.
            times = times.insert(0, forecast.real.index[origin])
            paths = np.pad(
                paths, ((0, 0), (1, 0)), constant_values=forecast.real.ffill().iloc[origin]
            )
        bands = np.quantile(paths, LEVELS, axis=0)
        self._draw_real(real, forecast)
        fill(self._bands, time=positions(times), **dict(zip(map(str, LEVELS), bands, strict=True)))
        fill_paths(self._paths, positions(times), paths[:PATHS_SHOWN])
        seen = np.concatenate([real.to_numpy(), bands.ravel(), paths[:PATHS_SHOWN].ravel()])
        self._frame(times.append(real.index) if len(real) else times, seen, id(forecast))


def _time_axis(dated: bool) -> dict[str, Any]:
    if not dated:
        return {"ticker": models.BasicTicker(), "formatter": models.BasicTickFormatter()}
    day, minute = "%d %b %Y", "%d %b %H:%M"
    formatter = models.DatetimeTickFormatter(
        days=day, months="%b %Y", hours=minute, hourmin=minute, minutes=minute, minsec="%H:%M:%S"
    )
    return {"ticker": models.DatetimeTicker(desired_num_ticks=6), "formatter": formatter}
