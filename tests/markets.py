"""Simulated tables whose laws are known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from lab.tables.table import Series, Table


def autoregression(rng, memory, shape):
    """Stationary, with unit variance, along the last axis."""
    noise = rng.normal(size=shape) * np.sqrt(1 - memory**2)
    noise[..., 0] /= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise)


def stock(seed, rows=1500, price=100.0, volume=1e7):
    """Daily bars with clustered volatility, some zero wicks, and a dividend every 63 days."""
    rng = np.random.default_rng(seed)
    mood = 0.6 * autoregression(rng, 0.93, rows)
    gap, body, up, down = 0.01 * np.exp(mood) * rng.normal(size=(4, rows))
    close = price * np.exp(np.cumsum(0.4 * gap + body + 3e-4))
    open_ = close * np.exp(-body)
    return pd.DataFrame(
        {
            "Open": open_,
            "High": np.maximum(open_, close) * np.exp(np.maximum(np.abs(up) - 0.001, 0)),
            "Low": np.minimum(open_, close) * np.exp(-np.abs(down)),
            "Close": close,
            "Adj Close": close * 0.995 ** (np.arange(rows)[::-1] // 63),
            "Volume": np.round(volume * np.exp(mood + 0.2 * rng.normal(size=rows))),
        },
        index=pd.bdate_range("2010-01-04", periods=rows, name="Date"),
    )


def weather(seed, rows=3000):
    """Hourly and stationary: signed, mostly zero, a percentage that saturates, and counts."""
    rng = np.random.default_rng(seed)
    warmth, damp, crowd = autoregression(rng, 0.9, (3, rows))
    return pd.DataFrame(
        {
            "temperature": (4 + 8 * warmth).round(1),
            "rain": np.maximum(damp - 1, 0).round(2),
            "humidity": np.clip(70 + 15 * damp - 10 * warmth, 0, 100),
            "visitors": rng.poisson(np.exp(1 + 0.7 * crowd)),
        },
        index=pd.date_range("2020-01-01", periods=rows, freq="h", name="time"),
    )


def table(*frames):
    """One series for each frame, timed by its index unless that is a plain range."""
    timed = not isinstance(frames[0].index, pd.RangeIndex)
    series = (
        Series(f"s{number}", frame.to_numpy(float), frame.index if timed else None)
        for number, frame in enumerate(frames)
    )
    return Table(tuple(series), tuple(frames[0].columns), frames[0].index.name)
