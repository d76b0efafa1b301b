"""The three arenas, and the two charts beneath them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.models import DataRange1d
from bokeh.models.annotations.geometry import Span

from lab.clouds import DIVERGENCES
from lab.clouds.sources import CloudPair
from lab.dashboard.charts import chart, fill, set_view, source
from lab.dashboard.flows.race import Moment, corners, in_plane, strokes
from lab.style import DIVERGENCE_COLOURS, MUTED

_FLOOR = 1e-12  # a logarithmic axis has no place for an exact zero


class Arena:
    """One divergence's particles over the target, at equal scales in x and y."""

    def __init__(self, name: str) -> None:
        parts = ("corners", "target", "field", "particles")
        self._corners, self._target, self._field, self._particles = (
            source(f"{name} {part}", "x", "y") for part in parts
        )
        self._scene: CloudPair | None = None
        fill(self._corners, x=[-1, 1], y=[-1, 1])
        ranges = {axis: DataRange1d(range_padding=0) for axis in ("x_range", "y_range")}
        plot = self.plot = chart(match_aspect=True, min_border_left=14, **ranges)
        plot.axis.visible = plot.grid.visible = False
        view = plot.scatter(source=self._corners, x="x", y="y", size=0, color=None)
        for axis_range in ranges.values():
            axis_range.renderers = [view]
        dots: dict[str, Any] = {"x": "x", "y": "y", "line_color": None}
        plot.scatter(source=self._target, size=8, fill_color="#D5DAE0", **dots)
        # What moves is on a canvas of its own, so that the target is not painted again.
        plot.line("x", "y", source=self._field, color="#7D8A97", line_width=0.8, level="overlay")
        colour = DIVERGENCE_COLOURS[name]
        plot.scatter(source=self._particles, size=4.5, fill_color=colour, level="overlay", **dots)

    def draw(self, scene: corners, particles: np.ndarray, arrows: np.ndarray | None) -> None:
        layers = [(self._particles, in_plane(particles))]
        if scene is not self._scene:
            self._scene = scene
            layers += [(self._corners, corners(scene)), (self._target, in_plane(scene.target))]
        if arrows is not None or len(self._field.data["x"]):
            layers.append((self._field, np.empty((0, 2)) if arrows is None else strokes(arrows)))
        for layer, points in layers:
            fill(layer, x=points[:, 0], y=points[:, 1])


class Curves:
    """A quantity of each lane's `Position` against the step, with a mark at the step on show."""

    def __init__(self, quantity: str) -> None:
        self._quantity, self._data = quantity, source(quantity, "step", *DIVERGENCES)
        self.plot = chart(y_range=(0.1, 1), y_axis_type="log")
        for name in DIVERGENCES:
            self.plot.line(
                "step", name, source=self._data, color=DIVERGENCE_COLOURS[name], line_width=2
            )
        self._mark = Span(dimension="height", line_color=MUTED, line_dash="dashed", visible=False)
        self.plot.add_layout(self._mark)

    def draw(self, moments: Sequence[Moment], marked: int | None) -> None:
        rows = [
            [moment.step, *(getattr(moment.positions[n], self._quantity) for n in DIVERGENCES)]
            for moment in moments
        ]
        table = np.array([row for row in rows if None not in row]).T
        steps, values = table[0], np.fmax(table[1:], _FLOOR)
        fill(self._data, step=steps, **dict(zip(DIVERGENCES, values, strict=True)))
        low = min(values.min(), values.max() / 100)  # Bokeh ticks a shorter axis as if linear
        last = max(1.02 * moments[-1].step, 20)
        set_view(self.plot, (0, last), (low / 1.5, values.max() * 1.5))
        self._mark.update(visible=marked is not None, location=marked or 0)
