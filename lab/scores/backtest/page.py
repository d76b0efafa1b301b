"""A backtest's charts, and its page, which is made of the report's parts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lab import style
from lab.scores.backtest import Backtest
from lab.scores.backtest.risk import LEVELS, MODEL
from lab.scores.backtest.verdict import scores_by
from lab.scores.report.figures import Chart, band
from lab.scores.report.page import render
from lab.tables.zones import local_times

MOST_FANS, FORECASTS_SHOWN, STEPS_SHOWN = 6, 4, 100
HAPPENED, NAIVE = "what happened", "seasonal naive"
_COLOURS = {MODEL: style.SYNTHETIC, HAPPENED: style.INK, "ideal": style.MUTED}
_SHARES = {"tickformat": ".0%"}


def page(backtest: Backtest) -> str:
    by_name = scores_by(backtest.cells, ["name"]).sort_values("loss_ratio", ascending=False)
    return render("backtest.html", backtest=backtest, figures=charts_of(backtest), by_name=by_name)


def charts_of(backtest: Backtest) -> dict[str, list[Chart]]:
    """The charts of each figure, by its title."""
    cells, found = backtest.cells, {}
    if backtest.losses is not None:
        found["Value at risk"] = list(_exceptions(backtest.losses))
    found["Futures beside what happened"] = list(_fans(cells, backtest.rolling.horizon))
    means = scores_by(cells, ["step"]).sort_index()
    found["Loss and coverage"] = [_calibration(cells["quantile"].to_numpy())]
    if len(steps := means.index) > 1:
        losses = [_line(MODEL, steps, means.scaled), _line(NAIVE, steps, means.scaled_naive)]
        held = [_line("ideal", steps[[0, -1]], [share] * 2) for share in (0.5, 0.9)]
        held += [_line(MODEL, steps, means[name]) for name in ("coverage_50", "coverage_90")]
        axis = {"title": "steps ahead"}
        found["Loss and coverage"][:0] = [
            Chart("Loss, where naive's mean is 1", losses, axis, {"rangemode": "tozero"}),
            Chart("Held by the 50% and 90% bands", held, axis, _SHARES | {"range": [0, 1.02]}),
        ]
    return found


def _line(name: str, x: Any, y: Any, **look: Any) -> go.Scatter:
    colour = _COLOURS.get(name, style.REAL)
    return go.Scatter(x=x, y=y, name=name, mode="lines", marker_color=colour).update(look)


def _calibration(quantiles: np.ndarray) -> Chart:
    shares, edges = np.histogram(quantiles, 10, (0, 1))
    bars = go.Bar(x=edges[1:] - 0.05, y=shares / shares.sum(), marker_color=style.SYNTHETIC)
    axis = _SHARES | {"title": "futures below the outcome"}
    return Chart("Where outcomes fell", [bars, _line("ideal", [0, 1], [0.1] * 2)], axis, _SHARES)


def _fans(cells: pd.DataFrame, horizon: int) -> Iterator[Chart]:
    """The last forecasts that do not overlap, for series from the worst to the best."""
    names = scores_by(cells, ["name"]).sort_values("loss_ratio", ascending=False).index
    for name in names[np.unique(np.linspace(0, len(names) - 1, MOST_FANS).round().astype(int))]:
        own = cells[cells["name"] == name]
        origins = own.groupby("period").origin.first()
        own = own[own.origin.isin(origins.tail(max(FORECASTS_SHOWN, STEPS_SHOWN // horizon)))]
        own, traces = own.assign(time=local_times(pd.Index(own.time))), []
        for _, fan in own.groupby(own.origin if horizon > 1 else own.step):
            for low, high, opacity in (("q05", "q95", 0.18), ("q25", "q75", 0.25)):
                traces.append(band(fan.time, fan[low], fan[high], style.SYNTHETIC, opacity))
            traces.append(_line(MODEL, fan.time, fan.q50, line_width=1.2))
            traces.append(_line(HAPPENED, fan.time, fan.actual, line_width=1.2))
        yield Chart(name, traces)


def _exceptions(losses: pd.DataFrame) -> Iterator[Chart]:
    losses = losses[losses.level == LEVELS[-1]]
    low, high = losses["loss"].min(), losses[["loss", "var"]].max(axis=None)
    scale = {"tickformat": "~%", "range": [low - (high - low) / 20, high + (high - low) / 20]}
    for method, own in losses.groupby("method", sort=False):
        x, beyond = local_times(pd.Index(own.origin)), (own["loss"] > own["var"]).to_numpy()
        traces = [
            _line(HAPPENED, x, own["loss"], mode="markers", marker_size=2.5, opacity=0.5),
            _line(method, x, own["var"], line_width=1.2),
            _line(HAPPENED, x[beyond], own["loss"][beyond], mode="markers", marker_size=7),
        ]
        yield Chart(f"{method.capitalize()}: {beyond.sum()} exceptions", traces, None, scale)
