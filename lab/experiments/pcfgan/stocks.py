"""The stock notebook's own parts: prices in dollars, and futures from the lab's default recipe."""

from typing import Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lab.experiments.pcfgan.training import GanParameters
from lab.style import styled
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


def outcome_lines(outcomes: pd.DataFrame) -> list[str]:
    """A line for each stock in `HeldBack.outcomes`."""
    return [
        f"{ticker:5} from ${last:.0f}: 90% of futures end between ≈ {low:.0f} and "
        f"≈ {high:.0f} dollars; it ended at ${end:.0f}"
        for ticker, last, low, _, high, end in outcomes.itertuples()
    ]
