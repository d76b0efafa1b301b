"""The stock notebook's own parts: prices in dollars, and futures from the lab's default recipe."""

from typing import Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lab.experiments.pcfgan.training import GanParameters
from lab.gans.futures import fan_bands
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


def outcome_lines(history: pd.DataFrame, futures: pd.DataFrame, later: pd.DataFrame) -> list[str]:
    """For each stock: its last close, where 90% of the futures end, and where it really ended."""
    lines = []
    for ticker, rows in later.groupby("Ticker", observed=True):
        last = history.Close[history.Ticker == ticker].iloc[-1]
        low, high = fan_bands(futures, "Close", str(ticker)).iloc[-1][[0.05, 0.95]]
        lines.append(
            f"{ticker:5} from ${last:.0f}: 90% of futures end between ≈ {low:.0f} and "
            f"≈ {high:.0f} dollars; it ended at ${rows.Close.iloc[-1]:.0f}"
        )
    return lines


def held_back(prices: Table, days: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The bars before the last `days` trading days, and the bars of those days."""
    bars = prices.frame()
    is_late = bars.Date >= np.unique(bars.Date)[-days]
    return bars[~is_late], bars[is_late]


def on_trading_days(futures: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """The futures with the dates of `later`. Their own are weekdays, which include holidays."""
    days = dict(zip(np.unique(futures.Date), np.unique(later.Date), strict=True))
    return futures.assign(Date=futures.Date.map(days))
