"""The stock notebook's own parameter, and its figures."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.experiments.pcfgan.training import GanParameters
from lab.paths.figures import bundle
from lab.style import MUTED, PALETTE, REAL, SYNTHETIC, styled, translucent
from lab.tables.table import Table


class StockParameters(GanParameters):
    data: Literal["sample", "stocks"] = "sample"


def closing_prices(prices: Table) -> go.Figure:
    """Draw each stock's last close of every month, on a logarithmic scale."""
    figure = go.Figure()
    for series in prices.series:
        daily = pd.Series(series.values[:, prices.channels.index("Close")], series.times)
        monthly = daily.resample("ME").last().astype(np.float32)
        months = monthly.index.strftime("%Y-%m-%d")
        figure.add_scatter(x=months, y=monthly, mode="lines", line_width=1.6, name=series.name)
    figure.update_yaxes(type="log", tickprefix="$", tickvals=[1, 3, 10, 30, 100, 300, 1000])
    return styled(figure, "Closing prices, adjusted for splits", 340)


def characteristic_figure(
    samples: Mapping[str, np.ndarray], sizes: Mapping[str, pd.DataFrame]
) -> go.Figure:
    """Some paths of two (B, T) samples, and then each table's columns, one for each sample."""
    titles = ["volume over its mean", *sizes]
    figure = make_subplots(1, len(titles), subplot_titles=titles, horizontal_spacing=0.09)
    looks = zip(samples.items(), (REAL, PALETTE[4]), ("solid", "dash"), strict=True)
    for (name, paths), colour, dash in looks:
        figure.add_trace(bundle(paths[:6], translucent(colour, 0.8), showlegend=False), 1, 1)
        for column, table in enumerate(sizes.values(), 2):
            curve = go.Scatter(x=table.index, y=table[name], name=name, showlegend=column == 2)
            line = {"color": colour, "dash": dash, "width": 2.5}
            figure.add_trace(curve.update(mode="lines", line=line), 1, column)
            figure.update_yaxes(range=[0, 1.03], title="size of Φ(λM)", col=column)
    figure.update_xaxes(title="λ").update_xaxes(title="day", col=1).update_yaxes(title_standoff=4)
    figure.update_layout(legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1.3})
    return styled(figure, "Only matrices see the order of the steps", 350)


def candlesticks(real: pd.DataFrame, generated: pd.DataFrame) -> go.Figure:
    """A window of real bars, and then each path of a sample, over their volumes."""
    windows = [real, *(rows for _, rows in generated.groupby("path"))]
    figure = make_subplots(
        2,
        len(windows),
        shared_xaxes=True,
        shared_yaxes=True,
        row_heights=[0.75, 0.25],
        column_titles=["real", *["generated"] * (len(windows) - 1)],
        horizontal_spacing=0.02,
        vertical_spacing=0.04,
    )
    for column, rows in enumerate(windows, 1):
        colour = REAL if rows is real else SYNTHETIC
        look = {"line": {"color": colour, "width": 1.2}, "fillcolor": colour}
        prices = {name.lower(): rows[name].tolist() for name in ("Open", "High", "Low", "Close")}
        bars = go.Candlestick(**prices, decreasing=look, increasing=look | {"fillcolor": "white"})
        figure.add_traces([bars, go.Bar(y=rows["Volume"], marker_color=MUTED)], [1, 2], column)
    figure.update_xaxes(rangeslider_visible=False).update_xaxes(title="day", row=2)
    figure.update_layout(showlegend=False, yaxis_tickprefix="$")
    figure.update_yaxes(title="Volume", row=2, col=1)
    return styled(figure, "Daily bars in dollars. A hollow bar closed above its open", 420)


def outcome_lines(outcomes: pd.DataFrame) -> list[str]:
    """A line for each stock in `HeldBack.outcomes`."""
    return [
        f"{ticker:5} from ${last:.0f}: 90% of futures end between ≈ {low:.0f} and "
        f"≈ {high:.0f} dollars; it ended at ${end:.0f}"
        for ticker, last, low, _, high, end in outcomes.itertuples()
    ]
