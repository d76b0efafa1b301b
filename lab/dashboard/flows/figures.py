"""The three arenas, and the two charts beneath them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import param
from bokeh.models.annotations.geometry import Span
from panel.custom import JSComponent

from lab.clouds import DIVERGENCES
from lab.dashboard.charts import Chart, fill, source, step_span
from lab.dashboard.flows.race import Moment, RaceFrame
from lab.dashboard.flows.scene import in_plane
from lab.dashboard.widgets import ASSETS, LOOK
from lab.style import DIVERGENCE_COLOURS, MUTED

_FLOOR = 1e-12  # a logarithmic axis has no place for an exact zero


class Arena(JSComponent):
    """One divergence's particles over the target, in a view that follows them.

    It paints its own canvas, since three Bokeh plots cost the browser 40 ms a frame.
    """

    lane, colour, extent = param.String(), param.String(), param.String(doc="a CSS height")
    scene = param.Dict({})
    target, particles, arrows = param.Bytes(), param.Bytes(), param.Bytes()

    _esm = ASSETS / "arena.js"

    def __init__(self, lane: str, height: str) -> None:
        super().__init__(lane=lane, colour=DIVERGENCE_COLOURS[lane], extent=height, **LOOK)
        self._backdrop: object = None

    def draw(self, frame: RaceFrame | None) -> None:
        if frame is None:
            self._backdrop = None
            self.param.update(target=b"", particles=b"", arrows=b"")
            return
        scene, axes = frame.moment.scene, frame.axes
        particles = scene.decode(frame.moment.positions[self.lane].particles)
        changes: dict[str, Any] = {
            "particles": in_plane(particles, axes).tobytes(),
            "arrows": frame.arrows.get(self.lane, np.empty(0)).tobytes(),
        }
        if self._backdrop != (scene, axes):
            self._backdrop, (x, y) = (scene, axes), scene.axis_names(axes)
            changes["target"] = in_plane(scene.backdrop, axes).tobytes()
            changes["scene"] = {
                "x": x,
                "y": "" if x == y else y,
                "length": scene.length,
                "equal_axes": scene.has_equal_axes(axes),
            }
        self.param.update(**changes)


class Curves(Chart):
    """A quantity of each lane's `Position` against the step, with a mark at the step on show."""

    def __init__(self, quantity: str) -> None:
        super().__init__("step", y_axis_type="log")
        self._quantity, self._data = quantity, source(quantity, "step", *DIVERGENCES)
        for name in DIVERGENCES:
            # On the overlay's own canvas, a longer curve does not repaint the axes.
            look: dict[str, Any] = {"color": DIVERGENCE_COLOURS[name], "level": "overlay"}
            self.plot.line("step", name, source=self._data, line_width=2, **look)
        self._mark = Span(dimension="height", line_color=MUTED, line_dash="dashed", visible=False)
        self.plot.add_layout(self._mark)

    def draw(self, moments: Sequence[Moment], marked: int | None) -> None:
        self._mark.update(visible=marked is not None, location=marked or 0)
        if not moments:
            return fill(self._data)
        rows = [
            [moment.step, *(getattr(moment.positions[n], self._quantity) for n in DIVERGENCES)]
            for moment in moments
        ]
        table = np.array([row for row in rows if None not in row]).T
        steps, values = table[0], np.fmax(table[1:], _FLOOR)
        fill(self._data, step=steps, **dict(zip(DIVERGENCES, values, strict=True)))
        high = np.ceil(np.log10(values.max()))
        low = min(np.floor(np.log10(values.min())), high - 2)  # Bokeh ticks less as if linear
        self.look_at(
            step_span(moments[-1].step), (10**low / 1.2, 10**high * 1.2), id(moments[0].scene)
        )
