"""Real beside generated series. Samples are (B, T, channels) arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.paths.characteristic import CharacteristicCurves
from lab.style import PALETTE, REAL, SYNTHETIC, plain, styled, translucent


def bundle(paths: np.ndarray, colour: str, **style: object) -> go.Scatter:
    """(B, T) paths as one trace, which is far lighter than B of them."""
    gapped = np.pad(paths.astype(np.float32), ((0, 0), (0, 1)), constant_values=np.nan)
    steps = np.tile(np.arange(gapped.shape[1], dtype=np.int16), len(gapped))
    line = {"color": colour, "width": 1.2}
    return go.Scatter(x=steps, y=gapped.ravel(), mode="lines", line=line, **style)


def sample_grid(
    samples: Mapping[str, np.ndarray],
    channels: Sequence[str],
    shown: Sequence[str] | None = None,
    *,
    count: int = 30,
    title: str | None = None,
    colours: Sequence[str] = PALETTE,
    opacity: float = 0.55,
) -> go.Figure:
    """A column for each sample, and a row for each channel in `shown`, on a common scale."""
    shown = shown or channels
    figure = make_subplots(
        len(shown),
        len(samples),
        shared_xaxes=True,
        shared_yaxes=True,
        column_titles=[plain(name) for name in samples],
        horizontal_spacing=0.035,
        vertical_spacing=0.12 / len(shown),
    )
    for column, paths in enumerate(samples.values(), 1):
        some = paths[np.linspace(0, len(paths) - 1, min(count, len(paths))).astype(int)]
        colour = translucent(colours[(column - 1) % len(colours)], opacity)
        for row, name in enumerate(shown, 1):
            trace = bundle(some[..., list(channels).index(name)], colour, hoverinfo="y")
            figure.add_trace(trace, row, column)
            figure.update_yaxes(title=plain(name), row=row, col=1)
    figure.update_xaxes(title="step", row=len(shown))
    return styled(figure, title, 150 + 180 * len(shown)).update_layout(showlegend=False)


def marginals(real: np.ndarray, generated: np.ndarray, steps: Sequence[int]) -> go.Figure:
    """Histograms of (B, T) samples at each of `steps`."""
    figure = make_subplots(
        1, len(steps), shared_yaxes=True, column_titles=[f"t = {t}" for t in steps]
    )
    edges = np.histogram_bin_edges(np.quantile(real[:, steps], [0.0005, 0.9995]), 40)
    for column, step in enumerate(steps, 1):
        for name, paths, colour in (("real", real, REAL), ("generated", generated, SYNTHETIC)):
            density = np.histogram(paths[:, step], edges)[0] / len(paths) / np.diff(edges)
            figure.add_scatter(
                x=((edges[1:] + edges[:-1]) / 2).astype(np.float32),
                y=density.astype(np.float32),
                line={"color": colour, "shape": "hvh", "width": 1.5},
                fill="tozeroy",
                fillcolor=translucent(colour, 0.2),
                name=name,
                showlegend=column == 1,
                row=1,
                col=column,
            )
    return styled(figure.update_yaxes(title="density", col=1), "Marginal distributions", 320)


def reconstructions(
    real: np.ndarray,
    rebuilt: Mapping[str, np.ndarray],
    channels: Sequence[str],
    shown: Sequence[str],
    *,
    count: int = 4,
    title: str = "Unseen windows and their reconstructions",
    colours: Sequence[str] = PALETTE,
) -> go.Figure:
    """A column for each of the first `count` windows, and a row for each channel in `shown`."""
    figure = make_subplots(
        len(shown), count, shared_xaxes=True, vertical_spacing=0.06, horizontal_spacing=0.075
    )
    lines = {"real": real, **rebuilt}
    for row, channel in enumerate(shown, 1):
        figure.update_yaxes(title=plain(channel), row=row, col=1)
        for index in range(count):
            for (name, paths), colour in zip(lines.items(), colours, strict=False):
                path = paths[index : index + 1, :, list(channels).index(channel)]
                trace = bundle(path, colour, name=name, showlegend=(row, index) == (1, 0))
                figure.add_trace(trace, row, index + 1)
    # A wide, pale real line still shows under a close match.
    figure.update_traces(selector={"name": "real"}, line_width=5, opacity=0.35)
    figure.update_xaxes(title="step", row=len(shown))
    return styled(figure, title, 140 + 160 * len(shown))


def characteristic_functions(stages: Mapping[str, CharacteristicCurves]) -> go.Figure:
    """A panel for each named stage. The band is two standard errors of the curves' difference."""
    titles = [plain(name) for name in stages]
    figure = make_subplots(1, len(stages), shared_yaxes=True, column_titles=titles)
    for column, curves in enumerate(stages.values(), 1):
        scales, real, margin = curves.scales, curves.real, 2 * curves.error
        band = {"fill": "toself", "fillcolor": translucent(REAL, 0.2), "line_width": 0}
        outline = np.r_[scales, scales[::-1]], np.r_[real + margin, (real - margin)[::-1]]
        for name, (x, y), style in (
            ("sampling noise", outline, band),
            ("real", (scales, real), {"line_color": REAL}),
            ("generated", (scales, curves.generated), {"line_color": SYNTHETIC}),
        ):
            trace = go.Scatter(x=x, y=y, mode="lines", name=name, showlegend=column == 1, **style)
            figure.add_trace(trace, 1, column)
    figure.update_xaxes(title="scale of the map").update_yaxes(title="real part", col=1)
    return styled(figure, "The characteristic function along the most telling map", 340)
