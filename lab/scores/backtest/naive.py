"""Seasonal naive: each step repeats the last known one at the same point of its season."""

import numpy as np
import pandas as pd

from lab.scores.backtest.rolling import Rolling
from lab.tables.calendar import DAY, WEEK, Calendar
from lab.tables.stack import log_if

LEVELS = np.arange(1, 20) / 20
MOST_ERRORS = 5000  # the latest of each series


def seasons_of(calendar: Calendar) -> list[int]:
    """The customary seasons in steps: none, and a day, a week or a year as the clock allows."""
    if not calendar.is_dated:
        return [1, 7, 12, 24]
    if calendar.unit == "month":
        return [1, max(1, round(12 / calendar.step))]
    week = sum(end - start for start, end in calendar.sessions) or WEEK / calendar.step
    days = len({start * calendar.step // DAY for start, _ in calendar.sessions})
    day = week / days if days > 1 else DAY / calendar.step
    year = 52 * week if calendar.step >= DAY and not calendar.sessions else 1
    return sorted({max(1, round(steps)) for steps in (1, day, week, year)})


def seasonal_naive(rolling: Rolling, channel: int, is_price: bool) -> tuple[int, np.ndarray]:
    """The channel's period, and the (cases, horizon, LEVELS) quantiles of its forecasts.

    The period is the customary one that erred least before the first origin, or 1 for a price.
    Quantiles add each series' own errors of that time, with both signs, and in logs for a price.
    """
    table, ticks, steps = rolling.table, rolling.ticks, np.arange(1, rolling.horizon + 1)
    column, series = log_if(is_price, table.stack.values[:, channel]), table.stack.series
    past = np.flatnonzero((table.times <= rolling.origins[0]) & np.isfinite(column))
    past = pd.Series(past).groupby(series[past]).tail(MOST_ERRORS).to_numpy()
    longest = pd.Series(ticks[past]).groupby(series[past]).agg(np.ptp).median() // 2

    def errors(lag: int) -> pd.Series:
        earlier = rolling.rows(past, np.array([-lag]))[:, 0]
        return pd.Series(column[past] - column[earlier], series[past]).where(earlier >= 0)

    def lags(period: int) -> np.ndarray:
        """The age of each step's forecast, or the most that the past can show the errors of."""
        return period * np.ceil(steps / period).clip(max=max(longest // period, 1)).astype(int)

    def mean_error(period: int) -> float:
        return np.average([errors(lag).abs().mean() for lag in np.unique(lags(period))])

    customary = [1] if is_price else seasons_of(rolling.past.calendar)
    allowed = [period for period in customary if period <= max(longest, 1)]
    period, cases = min(allowed, key=mean_error), rolling.cases.to_numpy()
    spreads = {}
    for lag in np.unique(lags(period)):
        both = pd.concat([own := errors(lag), -own]).groupby(level=0)
        spreads[lag] = both.quantile(LEVELS).unstack().reindex(series[cases]).to_numpy()

    # An empty cell goes back one season further.
    known = pd.DataFrame({"series": series, "phase": ticks % period, "tick": ticks, "y": column})
    wanted = pd.DataFrame(
        {
            "series": series[cases].repeat(len(steps)),
            "phase": ((ticks[cases, None] + steps) % period).ravel(),
            "tick": ticks[cases].repeat(len(steps)),
        }
    ).sort_values("tick")
    found = pd.merge_asof(wanted, known.dropna(), on="tick", by=["series", "phase"])
    points = found.set_axis(wanted.index).y.sort_index().to_numpy().reshape(len(cases), -1, 1)
    quantiles = points + np.stack([spreads[lag] for lag in lags(period)], axis=1)
    if is_price:
        return period, np.exp(quantiles)
    return period, quantiles.clip(0) if (column[past] >= 0).all() else quantiles
