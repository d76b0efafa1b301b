"""The charts of a training run: its losses, and real against generated windows."""

from dataclasses import dataclass

import numpy as np
from bokeh.models import NumeralTickFormatter

from lab.dashboard.charts import chart, fill, framed, set_view, source
from lab.dashboard.widgets import LOOK, Text, card
from lab.scores.view import View
from lab.style import REAL, SYNTHETIC

PATHS_SHOWN = 16
_BINS = 40


@dataclass(frozen=True)
class ChannelSample:
    """`paths` is (PATHS_SHOWN, T), and `values` is what the marginal counts."""

    paths: np.ndarray
    paths_are: str
    values: np.ndarray
    values_are: str


def channels(view: View, windows: np.ndarray) -> dict[str, ChannelSample]:
    """By name, from (B, T, channels) in the data's units. A price is compared by its returns."""
    viewed, shown = view(windows), {}
    moving = [index for index in view.where("return", "walk") if view.columns[index].position == 0]
    all_moves = np.moveaxis(view.price_returns(viewed), -1, 0)
    for index, name, moves in zip(moving, view.price_names, all_moves, strict=True):
        column = view.columns[index]
        if column.kind == "walk":
            paths = viewed[:PATHS_SHOWN, :, index]
            shown[column.name] = ChannelSample(
                paths, column.name, moves, f"changes of {column.name}"
            )
        else:
            unit = "log return" if getattr(column.part, "log", True) else "change"
            paths = np.pad(moves[:PATHS_SHOWN].cumsum(1), ((0, 0), (1, 0)))
            shown[name] = ChannelSample(
                paths, f"{name}, {unit} so far", moves, f"{unit}s of {name}"
            )
    for index in view.where("level", "volume", "wick"):
        name, values = view.columns[index].name, viewed[..., index]
        shown[name] = ChannelSample(values[:PATHS_SHOWN], name, values, name)
    return shown


def span(values: np.ndarray, tail: float = 0.0, margin: float = 0.1) -> tuple[float, float]:
    """A range that holds all of `values` but a share `tail` at each end, with a margin."""
    low, high = np.quantile(values, [tail, 1 - tail])
    room = margin * ((high - low) or abs(high) or 1.0)
    return float(low - room), float(high + room)


def bin_edges(real: np.ndarray) -> np.ndarray:
    return np.linspace(*span(real, tail=0.005), _BINS + 1)


def shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of `values` in each bin."""
    return np.histogram(values, edges)[0] / values.size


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


class ComparisonCharts:
    """One channel's real paths, its generated paths, and the two marginals."""

    def __init__(self) -> None:
        self.real, self.generated = PathChart("real", REAL), PathChart("generated", SYNTHETIC)
        self._data = source("marginals", "value", "real", "generated")
        plot = self.marginals = chart()
        plot.yaxis.formatter = NumeralTickFormatter(format="0%")
        # Plain lines trace the bins, since Bokeh's step glyph hangs the page when it is empty.
        plot.varea("value", 0, "real", source=self._data, color=REAL, alpha=0.3)
        plot.line("value", "generated", source=self._data, color=SYNTHETIC, line_width=2)

    def draw(self, real: ChannelSample, generated: ChannelSample | None) -> None:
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
