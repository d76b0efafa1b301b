"""What the notebooks on the KKL paper share: claims to test, and averaged curves."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from plotly.subplots import make_subplots

from lab.scores.report.figures import band
from lab.style import PALETTE, styled


class Curve(TypedDict):
    """The mean and standard deviation of repeated runs along `x`. It is stored as JSON."""

    label: str
    x: list[float]
    mean: list[float]
    spread: list[float]


Figures = dict[str, list[Curve]]


class Claim(NamedTuple):
    """A claim that one measured number is below another."""

    text: str
    lower: float
    upper: float

    @property
    def holds(self) -> bool:
        return self.lower < self.upper


def verdicts(claims: Iterable[Claim]) -> str:
    """One line for each claim, with the two numbers that decide it."""
    return "\n".join(
        f"{'holds' if claim.holds else 'DOES NOT HOLD':13}  {claim.text}: "
        f"≈ {claim.lower:.3g} against ≈ {claim.upper:.3g}"
        for claim in claims
    )


def averaged(label: str, x: Iterable[float], samples: Iterable[Sequence[float]]) -> Curve:
    """A curve from the runs' values at each x."""
    columns = [np.asarray(sample) for sample in samples]
    return Curve(
        label=label,
        x=list(x),
        mean=rounded([column.mean() for column in columns]),
        spread=rounded([column.std(ddof=min(1, len(column) - 1)) for column in columns]),
    )


def final_means(figures: Figures) -> dict[str, float]:
    """The last mean of every curve, under a name such as "Figure 1, α = 0.1"."""
    return {
        f"{name.split(':')[0]}, {curve['label']}": curve["mean"][-1]
        for name, curves in figures.items()
        for curve in curves
    }


def rounded(values: ArrayLike) -> list[float]:
    """Four significant digits, which keeps records small."""
    return [float(f"{value:.4g}") for value in np.ravel(values)]


def cross_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The root mean square distance from a point of x to a point of y."""
    return float(np.sqrt(x.var(0).sum() + y.var(0).sum() + np.square(x.mean(0) - y.mean(0)).sum()))


def band_panels(panels: Figures, title: str, x_title: str, log_x: bool = False) -> go.Figure:
    """Draw a panel for each figure: its curves' means, with a band of one standard deviation."""
    rows = (len(panels) + 1) // 2
    figure = make_subplots(
        rows, 2, subplot_titles=list(panels), horizontal_spacing=0.2, vertical_spacing=0.16
    )
    for index, curves in enumerate(panels.values()):
        place = {"row": index // 2 + 1, "col": index % 2 + 1}
        legend = f"legend{index + 2}"
        for curve, colour in zip(curves, PALETTE, strict=False):
            x, mean, sd = np.array([curve["x"], curve["mean"], curve["spread"]], "f4")
            shade = band(x, mean + sd, (mean - sd).clip(0), colour, 0.12).update(showlegend=False)
            line = go.Scatter(x=x, y=mean, mode="lines", line_color=colour, name=curve["label"])
            for trace in (shade, line):
                trace.update(legend=legend, legendgroup=f"{index}{colour}")
                figure.add_trace(trace, **place)
        axes = figure.get_subplot(**place)
        corner = {"x": axes.xaxis.domain[1] + 0.005, "y": axes.yaxis.domain[1], "yanchor": "top"}
        figure.update_layout({legend: {**corner, "xanchor": "left", "tracegroupgap": 0}})
    figure.update_xaxes(title={"text": x_title, "standoff": 4, "font_size": 13})
    if log_x:
        figure.update_xaxes(type="log", tickvals=next(iter(panels.values()))[0]["x"])
    return styled(figure, title, height=330 * rows).update_layout(margin_r=120)
