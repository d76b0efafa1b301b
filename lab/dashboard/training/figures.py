"""The charts of a training run: its losses, and real against generated windows."""

import numpy as np
from bokeh.models import NumeralTickFormatter

from lab.dashboard.charts import chart, fill, framed, set_view, source
from lab.dashboard.training.channels import Channel, bin_edges, shares, span
from lab.dashboard.widgets import LOOK, Text, card
from lab.style import REAL, SYNTHETIC


class LossChart:
    """One loss against the step. The axis is linear, since an unbiased loss can be negative."""

    def __init__(self, slot: int, height: str) -> None:
        self._data = source(f"loss {slot}", "step", "loss")
        self.plot = chart(x_range=(0, 20), min_border_left=56)
        self.plot.line("step", "loss", source=self._data, color="#22303C", line_width=1.5)
        self.caption = Text(role="heading", **LOOK)
        self.view = card(self.caption, framed(self.plot, height))

    def draw(self, name: str, steps: np.ndarray, losses: np.ndarray) -> None:
        fill(self._data, step=steps, loss=losses)
        self.caption.text = f"{name.capitalize()} loss" + "".join(f": {v:.3g}" for v in losses[-1:])
        if len(losses):
            # The first few losses would flatten all the rest.
            set_view(self.plot, (0, max(1.02 * steps[-1], 20)), span(losses[len(losses) // 25 :]))


class PathChart:
    def __init__(self, name: str, colour: str) -> None:
        self._data = source(f"{name} paths", "time", "value")
        self.plot = chart()
        self.plot.line("time", "value", source=self._data, color=colour, alpha=0.7, line_width=1.2)

    def draw(self, paths: np.ndarray, real: np.ndarray) -> None:
        """Show (k, T) `paths` on the scale of the `real` ones."""
        apart = np.pad(paths, ((0, 0), (0, 1)), constant_values=np.nan)
        fill(self._data, time=np.indices(apart.shape)[1].ravel(), value=apart.ravel())
        set_view(self.plot, (0, max(real.shape[1] - 1, 1)), span(real, margin=0.25))


class Comparison:
    """One channel's real paths, its generated paths, and the two marginals."""

    def __init__(self) -> None:
        self.real, self.generated = PathChart("real", REAL), PathChart("generated", SYNTHETIC)
        self._data = source("marginals", "value", "real", "generated")
        plot = self.marginals = chart()
        plot.yaxis.formatter = NumeralTickFormatter(format="0%")
        # Plain lines trace the bins, since Bokeh's step glyph hangs the page when it is empty.
        plot.varea("value", 0, "real", source=self._data, color=REAL, alpha=0.3)
        plot.line("value", "generated", source=self._data, color=SYNTHETIC, line_width=2)

    def draw(self, real: Channel, generated: Channel | None) -> None:
        self.real.draw(real.paths, real.paths)
        self.generated.draw(generated.paths if generated else real.paths[:0], real.paths)
        edges = bin_edges(real.values)
        truth = shares(real.values, edges).repeat(2)
        learnt = shares(generated.values, edges).repeat(2) if generated else np.nan * truth
        fill(self._data, value=edges.repeat(2)[1:-1], real=truth, generated=learnt)
        set_view(self.marginals, (edges[0], edges[-1]), (0, 1.4 * truth.max()))

    def clear(self) -> None:
        fill(self._data, value=[], real=[], generated=[])
        for paths in (self.real, self.generated):
            paths.draw(np.empty((0, 2)), np.zeros((1, 2)))
