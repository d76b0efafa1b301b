"""The figures of the KKL paper's experiments, from their curves and traces."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.clouds.flows.animation import dots, spread
from lab.style import DIVERGENCE_COLOURS, MUTED, PALETTE, styled, translucent

Records = Mapping[str, Mapping[str, Any]]

_DASHES = ("solid", "dot", "dash", "dashdot")


def band_panels(
    panels: Mapping[str, Sequence[Mapping[str, Any]]], title: str, x_title: str, log_x: bool = False
) -> go.Figure:
    """A panel for each entry: its curves' means, with a band of one standard deviation."""
    rows = (len(panels) + 1) // 2
    figure = make_subplots(
        rows, 2, subplot_titles=list(panels), horizontal_spacing=0.2, vertical_spacing=0.16
    )
    for index, curves in enumerate(panels.values()):
        place = {"row": index // 2 + 1, "col": index % 2 + 1}
        legend = f"legend{index + 2}"
        for curve, colour in zip(curves, PALETTE, strict=False):
            x, mean, band_width = (np.array(curve[part], "f4") for part in ("x", "mean", "spread"))
            band = go.Scatter(
                x=np.r_[x, x[::-1]],
                y=np.r_[mean + band_width, (mean - band_width).clip(0)[::-1]],
                mode="none",
                fill="toself",
                fillcolor=translucent(colour, 0.12),
                hoverinfo="skip",
                showlegend=False,
            )
            line = go.Scatter(x=x, y=mean, mode="lines", line_color=colour, name=curve["label"])
            for trace in (band, line):
                figure.add_trace(
                    trace.update(legend=legend, legendgroup=f"{index}{colour}"), **place
                )
        axes = figure.get_subplot(**place)
        corner = {"x": axes.xaxis.domain[1] + 0.005, "y": axes.yaxis.domain[1], "yanchor": "top"}
        figure.update_layout({legend: {**corner, "xanchor": "left", "tracegroupgap": 0}})
    figure.update_xaxes(title={"text": x_title, "standoff": 4, "font_size": 13})
    if log_x:
        figure.update_xaxes(type="log", tickvals=next(iter(panels.values()))[0]["x"])
    return styled(figure, title, height=330 * rows).update_layout(margin_r=120)


def race_pictures(target: np.ndarray, pictures: Records, title: str) -> go.Figure:
    """A column for each flow: its particles at a few steps, over the target.

    A label starts with its divergence, as in "KKL, L-BFGS".
    """
    rows = max(map(len, pictures.values()))
    figure = make_subplots(
        rows,
        len(pictures),
        column_titles=[label.replace(", ", "<br>") for label in pictures],
        horizontal_spacing=0.005,
        vertical_spacing=0.05,
    )
    low, high = target.min(0) - 0.3, target.max(0) + 0.3
    for column, (label, moments) in enumerate(pictures.items(), 1):
        colour = DIVERGENCE_COLOURS[label.split(",")[0].lower()]
        for row, (step, points) in enumerate(moments.items(), 1):
            marks = [
                dots(target[spread(len(target), 240)], MUTED, "target", 3),
                dots(points, colour, "particles", 3),
            ]
            figure.add_traces(marks, rows=row, cols=column)
            axes = figure.get_subplot(row, column)
            caption = {"text": f"step {int(step):,}", "font_size": 11, "standoff": 2}
            axes.xaxis.update(range=[low[0], high[0]], title=caption)
            axes.yaxis.update(range=[low[1], high[1]], scaleanchor=axes.yaxis.anchor)
    bare = {"showgrid": False, "showticklabels": False, "showline": False, "constrain": "domain"}
    figure.update_xaxes(bare).update_yaxes(bare)
    aspect = (high - low)[1] / (high - low)[0]
    height = round(150 + rows * (30 + 920 / len(pictures) * aspect))
    margin = {"l": 10, "r": 10, "t": 110, "b": 40}
    return styled(figure, title, height).update_layout(
        showlegend=False, margin=margin, title_y=0.98
    )


def race_curves(traces: Records, title: str) -> go.Figure:
    """W2 and the energy distance of each flow, against its steps and against its seconds."""
    figure = make_subplots(
        2, 2, shared_xaxes=True, shared_yaxes=True, vertical_spacing=0.05, horizontal_spacing=0.03
    )
    seen: Counter[str] = Counter()
    for label, trace in traces.items():
        name = trace["divergence"]
        line = {"color": DIVERGENCE_COLOURS[name], "dash": _DASHES[seen[name] % len(_DASHES)]}
        seen[name] += 1
        for (row, y), (col, x) in product(
            enumerate(("w2", "energy"), 1), enumerate(("steps", "seconds"), 1)
        ):
            across, up = np.array([trace[x], trace[y]], "f4")[:, 1:]
            curve = go.Scatter(x=across, y=up, mode="lines", line=line, name=label)
            figure.add_trace(curve.update(legendgroup=label, showlegend=row == col == 1), row, col)
    logarithmic = {"type": "log", "exponentformat": "power", "dtick": 1}
    figure.update_xaxes(logarithmic).update_yaxes(logarithmic)
    figure.update_layout(
        xaxis3_title="steps",
        xaxis4_title="seconds of computing",
        yaxis={"title": "W2", "tickvals": [0.01, 0.03, 0.1, 0.3, 1], "exponentformat": "none"},
        yaxis3_title="energy distance",
    )
    return styled(figure, title, height=470)
