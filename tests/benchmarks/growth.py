"""How much longer each call takes, in processor time, when its input is ten times as large.

python -m tests.benchmarks.growth
"""

import time
from functools import partial

import numpy as np
import pandas as pd

import lab
from tests.benchmarks.fits import print_heading, print_row
from tests.markets import autoregression


def panel(series: int, rows: int, channels: int = 1, gaps: float = 0.0) -> pd.DataFrame:
    """Daily levels with a week. A share of the cells are `gaps`."""
    rng, days = np.random.default_rng(0), pd.date_range("1900", periods=rows)
    levels = autoregression(rng, 0.8, (channels, series, rows)) + np.sin(days.day_of_week.values)
    levels[..., :-1][rng.random(levels[..., :-1].shape) < gaps] = np.nan
    keys = {"name": [f"s{s}" for s in np.arange(series).repeat(rows)], "day": np.tile(days, series)}
    return pd.DataFrame(keys | {f"x{c}": own.ravel() for c, own in enumerate(levels)})


def fitted(table: pd.DataFrame):
    return lab.fit(table, steps=20, seed=0, device="cpu", progress=False)


def calls() -> dict:
    """For each name, a function from a factor on the input's size to the call that is timed."""
    long, short, wide = (
        fitted(panel(4, 600, 3)),
        fitted(panel(200, 20, 3)),
        fitted(panel(1, 900, 30)),
    )
    backtest = partial(lab.backtest, horizon=7, origins=10, steps=20, progress=False)
    return {
        "sample: 300 paths of 100 rows": lambda k: partial(long.sample, 300 * k, 100, 0),
        "sample: a path of 2,000 rows": lambda k: partial(long.sample, 1, 2000 * k, 0),
        "sample: 200 futures of 20 series": lambda k: partial(
            long.sample, 200, 14, 0, history=panel(20 * k, 400, 3)
        ),
        "score: 5,000 rows": lambda k: partial(long.score, panel(1, 5000 * k, 3)),
        "score: 500 short series": lambda k: partial(short.score, panel(500 * k, 20, 3)),
        "select: 2,000 paths": lambda k: partial(lab.select, long.sample(2000 * k, 20, 0), 32),
        "backtest: 10 series": lambda k: partial(backtest, panel(10 * k, 400)),
        "backtest: 2,000 rows": lambda k: partial(backtest, panel(1, 2000 * k)),
        "fill: 1,000 short series": lambda k: partial(short.fill, panel(1000 * k, 20, 3, 0.03)),
        "fill: 300 rows of 30 channels": lambda k: partial(wide.fill, panel(1, 300 * k, 30, 0.03)),
    }


def seconds(call) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


if __name__ == "__main__":
    print_heading("", "seconds", "for ten times as much", "ratio")
    for name, sized in calls().items():
        sized(1)()  # imports, and the trace
        small, large = seconds(sized(1)), seconds(sized(10))
        print_row(name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}")
