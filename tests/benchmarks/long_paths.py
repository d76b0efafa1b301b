"""Whether whole paths, long or short, keep the data's level and spread.

python -m tests.benchmarks.long_paths [air] [levels] [short] [--seeds 0] [--likelihood-alone]
"""

import numpy as np
import pandas as pd

from lab.tables.reading import read_table
from lab.tables.table import Table
from tests.benchmarks import fits
from tests.benchmarks.fits import print_heading, print_row
from tests.markets import autoregression

HOURS, PATHS, WINDOWS = 2 * 365 * 24, 16, 2000


def levels() -> Table:
    """Two years of hourly readings: seasonal, slow, skewed, and slow under noise."""
    rng, times = np.random.default_rng(1), pd.date_range("2020", periods=HOURS, freq="h")
    year, day = (np.sin(2 * np.pi * np.arange(HOURS) / hours) for hours in (8766, 24))
    slow = [autoregression(rng, memory, HOURS) for memory in (0.99, 0.998, 0.97, 0.995)]
    columns = {
        "seasonal": 10 + 8 * year + 3 * day + 3 * slow[0],
        "slow": 50 + 5 * slow[1],
        "skewed": np.exp(3 + 0.3 * year + 0.3 * day + 0.6 * slow[2]),
        "noisy": 20 + 2 * slow[3] + 2 * rng.normal(size=HOURS),
    }
    return read_table(pd.DataFrame(columns, times).round(2))


def short_series() -> np.ndarray:
    """(600, 30, 3): lines with noise, a level that wanders under noise, and steady growth."""
    rng, steps = np.random.default_rng(2), np.arange(30)
    own, noise = rng.normal(size=(5, 600, 1)), rng.normal(size=(4, 600, 30))
    lines = 2 * own[0] + 0.3 * own[1] * steps + noise[0]
    wandering = own[2] + 0.2 * noise[1].cumsum(1) + noise[2]
    growing = np.exp(4 + 0.5 * own[3] + (0.03 + 0.02 * own[4]) * steps + 0.15 * noise[3])
    return np.stack([lines, wandering, growing], axis=-1)


if __name__ == "__main__":
    parser = fits.parser(__doc__)
    parser.add_argument("data", nargs="*", default=["air", "levels", "short"])
    options = parser.parse_args()
    for name, seed in ((name, seed) for name in options.data for seed in options.seeds):
        made = {"levels": levels, "short": lambda: read_table(short_series())}
        table = made[name]() if name in made else fits.load(name, options)
        shape = (WINDOWS, None) if table.short else (PATHS, HOURS)
        sample = fits.fit(name, table, seed, options).model.sample_array(*shape, seed)
        mean, spread = np.nanmean(table.stack.values, 0), np.nanstd(table.stack.values, 0)
        print_heading(f"{name}, seed {seed}", *table.channels)
        print_row("mean off by, in spreads", *((sample.mean((0, 1)) - mean) / spread).round(2))
        print_row("spread over the data's", *(sample.std((0, 1)) / spread).round(2))
