"""A real series from end to end, and a close view of the fan of futures beside what happened."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.models.annotations.geometry import Span

from lab.dashboard.charts import Chart, fill, fill_paths, source, span
from lab.dashboard.futures.components import Chips
from lab.dashboard.futures.forecast import Fan
from lab.dashboard.futures.paths import Futures
from lab.dashboard.futures.scenario import Known
from lab.dashboard.widgets import ASSETS
from lab.gans.futures import LEVELS, PATHS_SHOWN
from lab.style import INK, MUTED, REAL, SYNTHETIC

_MOST_POINTS = 5_000  # in the whole series' line; a longer series is thinned
_LEAST_PAST = 10  # rows; the close view looks back as far as it looks ahead
# Solid tints, widest first. Translucent bands add up in the chart, but not in its key.
_BANDS = {(0.01, 0.99): "#FBEBDD", (0.05, 0.95): "#F4CBAA", (0.25, 0.75): "#E9A06A"}
_PLAIN, _SINGLE, _PIN, _UNUSUAL = "#E4E8EC", "#7A3500", INK, "#A23B72"
_BOX = _BANDS[0.25, 0.75]
_OUTLINED = ("0.05", "0.5", "0.95")  # of the plain fan, where the scenario's hides it
# A double click begins with a tap, which counts only if Bokeh's 300 ms pass without a second.
_ON_CLICK = """
clearTimeout(mark.pending)
if (cb_obj.event_name == "tap")
  mark.pending = setTimeout(() => { mark.tags = [cb_obj.x, cb_obj.y, Date.now()] }, 350)
"""


def positions(times: pd.Index) -> np.ndarray:
    """Times as Bokeh takes them: dates are milliseconds."""
    if isinstance(times, pd.DatetimeIndex):
        return times.to_numpy("datetime64[us]").astype(float) / 1000
    return times.to_numpy(float)


class SeriesChart(Chart):
    """A real series with a mark at the origin. `click` is told the x and y that the user clicks."""

    def __init__(self, name: str, click: Callable[[float, float], None]) -> None:
        super().__init__()
        plot, self._real = self.plot, source(name, "time", "value")
        self._unusual = source(f"unusual in {name}", "time", "value", "rank")
        self._dated, self._levels = False, tuple[str, ...]()
        self.line = plot.line("time", "value", source=self._real, color=REAL, line_width=1.5)
        self._dots = plot.scatter(
            "time", "value", source=self._real, color=REAL, size=3, visible=False
        )
        marked = {"x": "time", "y": "value", "source": self._unusual}
        plot.scatter(**marked, size=10, fill_color=None, line_color=_UNUSUAL, line_width=2)
        ranks = plot.text(**marked, text="rank", x_offset=7, anchor="center_left", padding=1).glyph
        ranks.update(text_font={"value": "system-ui"}, text_font_size="11px", text_color=_UNUSUAL)
        ranks.update(text_font_style="bold", background_fill_color="white")
        self._mark = Span(dimension="height", line_color=MUTED, line_dash="dashed", visible=False)
        plot.add_layout(self._mark)
        on_click = models.CustomJS(args={"mark": self._mark}, code=_ON_CLICK)
        for event in "tap", "doubletap":
            plot.js_on_event(event, on_click)
        self._mark.on_change("tags", lambda attr, old, new: click(*new[:2]))

    def draw(self, fan: Fan | None) -> None:
        real = fan.real if fan else pd.Series([], dtype=float)
        self._draw_real(real.iloc[:: len(real) // _MOST_POINTS + 1], fan)
        if fan:
            self._frame(real.index, real.to_numpy(), (id(fan.table), fan.name, fan.column))

    def mark_unusual(self, fan: Fan | None, times: Sequence[Any]) -> None:
        """Ring and number the series at these local times."""
        index, values = pd.Index(times)[::-1], np.array([])  # so that the first is on top
        if fan and len(index):
            known = fan.real.ffill().bfill()
            values = known[~known.index.duplicated()].reindex(index).to_numpy()
        ranks = [str(rank) for rank in range(len(index), 0, -1)]
        self._unusual.data = {"time": positions(index), "value": values, "rank": ranks}

    def _draw_real(self, real: pd.Series, fan: Fan | None) -> None:
        fill(self._real, time=positions(real.index), value=real.to_numpy())
        self._mark.visible = fan is not None and fan.origin is not None
        if fan and fan.origin is not None:
            self._mark.location = positions(fan.real.index)[fan.origin]
        if fan and (levels := fan.plain.levels.get(fan.column, ())) != self._levels:
            self._levels, self._dots.visible, self.line.visible = levels, bool(levels), not levels
            self.plot.yaxis[0].update(**_value_axis(levels))

    def _frame(self, times: pd.Index, values: np.ndarray, subject: object) -> None:
        if (dated := isinstance(times, pd.DatetimeIndex)) != self._dated:
            self._dated = dated
            self.plot.xaxis[0].update(**_time_axis(dated))
        heights = (-0.6, len(self._levels) - 0.4) if self._levels else span(values, margin=0.1)
        self.look_at(span(positions(times), margin=0.02), heights, subject)


class FanChart(SeriesChart):
    """`drag` is told the step of a pin, and the x and y that it was taken to, or None for a click.

    A channel's futures are bands. A label's are boxes, whose areas are the levels' shares.
    """

    def __init__(
        self,
        click: Callable[[float, float], None],
        drag: Callable[[int, Sequence[float] | None], None],
    ) -> None:
        super().__init__("around the origin", click)
        self.key, self.line.glyph.line_width = Chips(), 2.2
        self._bands, self._plain_bands = (
            source(name, "time", *map(str, LEVELS)) for name in ("bands", "plain bands")
        )
        self._boxes, self._plain_boxes = (
            source(name, "x", "y", "width", "height") for name in ("boxes", "plain boxes")
        )
        self._paths = source("futures", "time", "value")
        self._pins, held = source("pins", "time", "value", "step"), source("held", "time", "value")
        plot, below = self.plot, {"level": "underlay"}
        plot.grid.level = "image"  # the lowest
        plot.varea("time", "0.05", "0.95", source=self._plain_bands, color=_PLAIN, **below)
        for (low, high), tint in _BANDS.items():
            plot.varea("time", str(low), str(high), source=self._bands, color=tint, **below)
        for level in _OUTLINED:
            plot.line("time", level, source=self._plain_bands, color=MUTED, line_dash=[4, 3])
        plot.line("time", "0.5", source=self._bands, color=SYNTHETIC, line_width=2, **below)
        plot.line("time", "value", source=self._paths, color=_SINGLE, alpha=0.45, **below)
        box = "x", "y", "width", "height"
        plot.rect(*box, source=self._plain_boxes, color=_PLAIN, line_width=0, **below)
        plot.rect(*box, source=self._boxes, color=_BOX, line_width=0, **below)
        plot.rect(*box, source=self._plain_boxes, color=MUTED, fill_color=None, **below)
        plot.toolbar_location = None  # it would cover the top of the fan, and take clicks there
        pin = {"marker": "diamond", "size": 17, "fill_color": _PIN, "line_color": "white"}
        plot.scatter("time", "value", source=self._pins, **pin)
        plot.scatter("time", "value", source=held, alpha=0.6, **pin)
        # The plot has a view to listen on once it has been laid out.
        code, sources = (ASSETS / "pins.js").read_text("utf-8"), {"pins": self._pins, "held": held}
        plot.js_on_change("inner_width", models.CustomJS(args=sources, code=code))
        held.on_change("tags", lambda attr, old, new: drag(int(new[0]), new[1]))

    def draw(self, fan: Fan | None) -> None:
        real = pd.Series([], dtype=float)
        for data in self._bands, self._plain_bands, self._boxes, self._plain_boxes, self._paths:
            fill(data)
        self.key.items = _key(fan) if fan else []
        if fan is None:
            return self._draw_real(real, None)
        times = fan.times
        if (origin := fan.origin) is not None:
            real = fan.real.iloc[max(0, origin - max(_LEAST_PAST, len(times))) :]
            real = real[real.index <= times[-1]]
        self._draw_real(real, fan)
        seen = [real.to_numpy(), self.show_pins(fan, fan.known)]
        if fan.has_scenario:
            seen.append(self._draw_futures(fan, fan.plain, is_behind=True))
        if fan.futures:
            seen.append(self._draw_futures(fan, fan.futures, is_behind=False))
        subject = hash((fan.question, fan.name, fan.column))  # a zoom outlasts a change of pins
        self._frame(times.append(real.index) if len(real) else times, np.hstack(seen), subject)

    def show_pins(self, fan: Fan | None, known: Known) -> np.ndarray:
        """Show those of the `known` cells that lie in this chart, and return their heights."""
        if fan is None:
            fill(self._pins)
            return np.array([])
        own = {c.time: value for c, value in known.items() if c[::2] == (fan.name, fan.column)}
        steps = np.array([fan.plain.stamps(fan.name).get_loc(time) for time in own], int)
        heights = np.array([fan.plain.shown_as(fan.column, value) for value in own.values()])
        fill(self._pins, time=positions(fan.times)[steps], value=heights, step=steps)
        return heights

    def _draw_futures(self, fan: Fan, futures: Futures, is_behind: bool) -> np.ndarray:
        """Draw them, and return the heights that must be in view."""
        times, paths = positions(fan.times), futures.paths(fan.name, fan.column)
        if self._levels:
            sides = np.sqrt([(paths == code).mean(0) for code in range(len(self._levels))]).ravel()
            x, y = np.meshgrid(times, range(len(self._levels)))
            step = np.median(np.diff(np.append(positions(fan.real.index)[fan.origin], times)))
            boxes = self._plain_boxes if is_behind else self._boxes
            fill(boxes, x=x.ravel(), y=y.ravel(), width=step * sides, height=sides)
            return np.array([])
        if fan.origin is not None and np.isfinite(last := fan.real.iloc[fan.origin]):
            # The fan opens from the last value that the model saw.
            times = np.append(positions(fan.real.index)[fan.origin], times)
            paths = np.pad(paths, ((0, 0), (1, 0)), constant_values=last)
        bands = dict(zip(map(str, LEVELS), np.quantile(paths, LEVELS, axis=0), strict=True))
        fill(self._plain_bands if is_behind else self._bands, time=times, **bands)
        if is_behind:
            return np.ravel([*bands.values()])
        fill_paths(self._paths, times, paths[:PATHS_SHOWN])
        return np.ravel([*bands.values(), *paths[:PATHS_SHOWN]])


def _key(fan: Fan) -> list[dict[str, str]]:
    def line(colour: str, pixels: int) -> str:
        return f"linear-gradient({colour}, {colour}) center / 100% {pixels}px no-repeat"

    is_label = fan.column in fan.plain.levels
    real = f"radial-gradient(circle, {REAL} 2px, transparent 3px)" if is_label else line(REAL, 2)
    swatches = {} if fan.origin is None else {"Real": real}
    if fan.futures and is_label:
        swatches["Share of the futures, by area"] = _BOX
    elif fan.futures:
        swatches |= {f"{high - low:.0%}": tint for (low, high), tint in _BANDS.items()}
        swatches |= {"Median": line(SYNTHETIC, 2), "A few futures": line(_SINGLE, 1)}
    if fan.has_scenario:
        swatches["Without the scenario" + " (90%)" * (not is_label)] = _PLAIN
    return [{"text": text, "swatch": swatch} for text, swatch in swatches.items()]


def _value_axis(levels: tuple[str, ...]) -> dict[str, Any]:
    if not levels:
        return {"ticker": models.BasicTicker(), "formatter": models.BasicTickFormatter()}
    names = models.CustomJSTickFormatter(args={"levels": levels}, code="return levels[tick]")
    ticker = models.FixedTicker(ticks=list(range(len(levels))))
    return {"ticker": ticker, "formatter": names, "major_label_policy": models.NoOverlap()}


def _time_axis(dated: bool) -> dict[str, Any]:
    if not dated:
        return {"ticker": models.BasicTicker(), "formatter": models.BasicTickFormatter()}
    day, minute = "%d %b %Y", "%d %b %H:%M"
    formatter = models.DatetimeTickFormatter(
        days=day, months="%b %Y", hours=minute, hourmin=minute, minutes=minute, minsec="%H:%M:%S"
    )
    ticker = models.DatetimeTicker(desired_num_ticks=6)
    return {"ticker": ticker, "formatter": formatter, "major_label_policy": models.NoOverlap()}
