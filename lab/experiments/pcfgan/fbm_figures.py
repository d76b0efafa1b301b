"""Figures for the two-sample test on fractional Brownian motion."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.style import MUTED, PALETTE, styled

_PANELS = {
    "power": "Power",
    "overlap": "Overlap (the paper's “type I error”)",
    "false_alarms": "False alarms",
}


def motion_paths(paths: Mapping[float, np.ndarray]) -> go.Figure:
    """One panel for each Hurst index, with the first channel of its paths (B, T, d)."""
    titles = [f"H = {hurst}" for hurst in paths]
    figure = make_subplots(1, len(paths), shared_yaxes=True, subplot_titles=titles)
    for column, sample in enumerate(paths.values(), start=1):
        times = np.linspace(0, 1, sample.shape[1], dtype=np.float32)
        for path, colour in zip(sample[..., 0].astype(np.float32), PALETTE, strict=False):
            line = {"color": colour, "width": 1.3}
            figure.add_scatter(x=times, y=path, line=line, showlegend=False, row=1, col=column)
    return styled(figure.update_xaxes(title="time"), "Fractional Brownian motion", height=320)


def power_curves(runs: pd.DataFrame, level: float, title: str) -> go.Figure:
    """Mean and standard error over runs, against the Hurst index, for each test.

    `runs` has the columns hurst, test, power, overlap and false_alarms.
    """
    figure = make_subplots(1, 3, shared_yaxes=True, subplot_titles=list(_PANELS.values()))
    for (test, rows), colour in zip(runs.groupby("test", sort=False), PALETTE, strict=False):
        for column, measure in enumerate(_PANELS, start=1):
            values = rows[measure].astype(float).groupby(rows.hurst).agg(["mean", "sem"])
            figure.add_scatter(
                x=values.index,
                y=values["mean"],
                error_y={"array": values["sem"], "thickness": 1, "width": 2},
                mode="lines+markers",
                line_color=colour,
                name=test,
                legendgroup=test,
                showlegend=column == 1,
                row=1,
                col=column,
            )
    for column in (1, 3):
        figure.add_hline(level, line={"color": MUTED, "dash": "dot"}, row=1, col=column)
    figure.update_xaxes(title="Hurst index").update_yaxes(range=[-0.04, 1.04])
    return styled(figure.update_layout(legend={"orientation": "h", "y": -0.22}), title, height=420)
