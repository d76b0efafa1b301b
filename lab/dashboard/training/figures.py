"""The charts of a training run: its losses, its critic's view, and real and generated windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh.models import NumeralTickFormatter

from lab.dashboard.charts import Chart, fill, fill_paths, source, span, step_span
from lab.dashboard.widgets import Text, card, words
from lab.paths import CharacteristicCurves
from lab.paths.characteristic import SCALES
from lab.scores.view import View
from lab.style import INK, PALETTE, REAL, SYNTHETIC

PATHS_SHOWN = 16
_RECONSTRUCTED: dict[str, Any] = {"color": PALETTE[2], "line_dash": [4, 3], "line_width": 2.2}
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
    all_moves = np.moveaxis(view.price_returns(viewed), -1, 0)
    for index, name, moves in zip(view.prices, view.price_names, all_moves, strict=True):
        column = view.columns[index]
        if column.kind == "walk":
            name, paths = column.name, viewed[:PATHS_SHOWN, :, index]
            paths_are, moves_are = name, f"changes of {name}"
        else:
            unit = "log return" if getattr(column.part, "log", True) else "change"
            paths = np.pad(moves[:PATHS_SHOWN].cumsum(1), ((0, 0), (1, 0)))
            paths_are, moves_are = f"{name}, {unit} so far", f"{unit}s of {name}"
        shown[name] = ChannelSample(paths, paths_are, moves, moves_are)
    for index in view.where("level", "volume", "wick"):
        name, values = view.columns[index].name, viewed[..., index]
        shown[name] = ChannelSample(values[:PATHS_SHOWN], name, values, name)
    return shown


class LossChart(Chart):
    """One loss against the step. The axis is linear, since an unbiased loss can be negative."""

    def __init__(self, slot: int, height: str) -> None:
        super().__init__("step")
        self._data = source(f"loss {slot}", "step", "loss")
        self.plot.line("step", "loss", source=self._data, color=INK, line_width=1.5)
        self.caption = Text("heading")
        self.view = card(self.caption, self.framed(height), width=250)

    def draw(self, name: str, steps: np.ndarray, losses: np.ndarray) -> None:
        fill(self._data, step=steps, loss=losses)
        self.caption.text = f"{name.capitalize()} loss" + "".join(f": {v:.4g}" for v in losses[-1:])
        settled = losses[len(losses) // 25 :]  # the first few would flatten all the rest
        self.look_at(step_span(steps.max(initial=0)), span(settled), (name, len(steps) > 0))


class CriticChart(Chart):
    """The real and the generated characteristic function, with the gap between them shaded."""

    def __init__(self, name: str, about: str, height: str) -> None:
        super().__init__("scale of the map")
        self._data = source(name, "scale", "real", "generated", "low", "high")
        for colour, curve, (low, high) in (
            (SYNTHETIC, "generated", ("real", "generated")),
            (REAL, "real", ("low", "high")),
        ):
            self.plot.varea("scale", low, high, source=self._data, color=colour, alpha=0.18)
            self.plot.line("scale", curve, source=self._data, color=colour, line_width=2)
        self.look_at((0, SCALES[-1]), (-1.05, 1.05))
        self.title, self.caption = Text("heading"), Text("reading")
        parts = self.title, self.caption, self.framed(height), words(about, size=11)
        self.view = card(*parts, width=250)

    def draw(self, title: str, curves: CharacteristicCurves | None, remark: str = "") -> None:
        self.title.text = title
        self.caption.text = f"Largest gap {curves.gap:.2f}{remark}" if curves else remark
        if curves is None:
            return fill(self._data)
        real, margin = curves.real, 2 * curves.error
        band = {"low": real - margin, "high": real + margin}
        fill(self._data, scale=curves.scales, real=real, generated=curves.generated, **band)


class ComparisonCharts:
    """One channel's real paths and their reconstructions, generated paths, and both marginals."""

    def __init__(self) -> None:
        self.real, self.generated = Chart("step"), Chart("step")
        self.marginals = Chart()
        self.captions = [Text("reading") for _ in range(3)]
        self.key = Text("key")
        self._shown: ChannelSample | None = None
        self._paths = {}
        for chart, name, style in (
            (self.real, "real", {"color": REAL, "alpha": 0.6}),
            (self.generated, "generated", {"color": SYNTHETIC, "alpha": 0.7}),
            (self.real, "reconstructed", _RECONSTRUCTED),
        ):
            self._paths[name] = source(f"{name} paths", "time", "value")
            chart.plot.line("time", "value", source=self._paths[name], **style)
        self._shares = source("marginals", "value", "real", "generated")
        plot = self.marginals.plot
        plot.yaxis.formatter = NumeralTickFormatter(format="0%")
        # Plain lines trace the bins, since Bokeh's step glyph hangs the page when it is empty.
        plot.varea("value", 0, "real", source=self._shares, color=REAL, alpha=0.3)
        plot.line("value", "generated", source=self._shares, color=SYNTHETIC, line_width=2)

    def draw(
        self,
        real: ChannelSample | None,
        generated: ChannelSample | None,
        reconstructed: ChannelSample | None,
    ) -> None:
        if real is not self._shown:
            self._draw_paths("real", real)
        self._draw_paths("generated", generated)
        self._draw_paths("reconstructed", reconstructed)
        self._shown = real
        texts = [real.paths_are, real.paths_are, real.values_are] if real else ["", "", ""]
        self.key.text = "dashed: reconstructed" if reconstructed else ""
        for caption, text in zip(self.captions, texts, strict=True):
            caption.text = text
        if real is None:
            return fill(self._shares)
        for chart in (self.real, self.generated):
            steps = max(real.paths.shape[1] - 1, 1)
            chart.look_at((0, steps), span(real.paths, margin=0.25), id(real))
        edges = np.linspace(*span(real.values, tail=0.005), _BINS + 1)
        truth = _shares(real.values, edges)
        learnt = _shares(generated.values, edges) if generated else np.nan * truth
        fill(self._shares, value=edges.repeat(2)[1:-1], real=truth, generated=learnt)
        self.marginals.look_at((edges[0], edges[-1]), (0, 1.4 * truth.max()), id(real))

    def _draw_paths(self, name: str, sample: ChannelSample | None) -> None:
        paths = sample.paths if sample else np.empty((0, 0))
        fill_paths(self._paths[name], np.arange(paths.shape[1]), paths)


def _shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of `values` in each bin, at both of its edges."""
    return np.histogram(values, edges)[0].repeat(2) / values.size
