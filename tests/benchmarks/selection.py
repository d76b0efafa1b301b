"""The error of 32 chosen paths, beside random paths and k-medoids, and the memory for 100,000.

python -m tests.benchmarks.selection

The error is the root mean square, over functionals, of the weighted mean's error in units of the
functional's spread. The settings of `lab.select` were chosen on other GARCH paths and on
autoregressions, by their end values, calls, puts, maxima, drawdowns and realised variances.
"""

import resource
import time
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

import lab
from lab.datasets import load_table, rough_volatility, stock_sample_path
from tests.benchmarks import fits
from tests.benchmarks.fits import print_heading, print_row

CHOSEN, PATHS, SEEDS = 32, 2000, range(5)


def garch(rng: np.random.Generator, count: int, length: int = 20) -> np.ndarray:
    variance, moves = np.ones(count), []
    for _ in range(length):
        moves.append(np.sqrt(0.75 * variance) * rng.standard_t(8, count))
        variance = 0.05 + 0.1 * moves[-1] ** 2 + 0.85 * variance
    return np.cumsum(moves, axis=0).T[..., None]


def functionals(paths: np.ndarray) -> np.ndarray:
    """(B, k), standardised: eight of each channel and of the mean of all channels."""
    paths = np.dstack([paths, paths.mean(-1)]) if paths.shape[-1] > 1 else paths
    moves, middle = np.diff(paths, axis=1), paths[:, paths.shape[1] // 2]
    found = np.hstack(
        [
            middle,
            paths.min(1),
            np.ptp(paths, axis=1),
            paths.std(1),
            np.abs(moves).mean(1),
            np.abs(paths[:, -1] - middle),
            (paths > np.median(paths, axis=0)).mean(1),
            (paths - np.quantile(paths, 0.75, axis=0)).clip(0).sum(1),
        ]
    )
    return (found - found.mean(0)) / found.std(0)


def error(values: np.ndarray, index: np.ndarray, weights: np.ndarray) -> float:
    return np.sqrt(np.mean((weights @ values[index]) ** 2))


def medoids(paths: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Alternating k-medoids from the best of five starts, weighted by the clusters' sizes."""
    points = (paths / paths.std(0).mean(0)).reshape(len(paths), -1)
    distances, runs = cdist(points, points), []
    for _ in range(5):
        index = rng.choice(len(paths), CHOSEN, replace=False)
        for _ in range(20):
            members = distances[index].argmin(0) == np.arange(CHOSEN)[:, None]
            index = np.where(members, members @ distances, np.inf).argmin(1)
        runs.append((distances[index].min(0).sum(), index, members.mean(1)))
    return min(runs, key=lambda run: run[0])[1:]


def sources() -> dict:
    stocks = lab.fit(stock_sample_path(), joint=True, columns=["Close"], progress=False)
    air = load_table("air")
    station = replace(air, series=(fits.rows_of(air.series[0], slice(4000)),))
    weather = lab.fit(station, columns=["TEMP", "PM2.5", "O3"], progress=False)

    def five_stocks(seed: int) -> np.ndarray:
        closes = stocks.sample_array(PATHS, 20, seed).reshape(PATHS, 5, 20).swapaxes(1, 2)
        return closes / closes[:, 0].mean(0)

    return {
        "GARCH, 20 steps": lambda seed: garch(np.random.default_rng(100 + seed), PATHS),
        "rough volatility, 2 channels": lambda seed: rough_volatility(PATHS, seed=seed),
        "the air's next 24 hours, 3 channels": lambda seed: weather.sample_array(
            PATHS, 24, seed, history=station
        ),
        "five stocks' next 20 days": five_stocks,
    }


if __name__ == "__main__":
    many, began = garch(np.random.default_rng(0), 100_000, 63), time.process_time()
    lab.select(many, CHOSEN)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"100,000 paths of 63 steps: {time.process_time() - began:.1f} s, {peak:.2f} GB in all")
    print_heading("paths", "`lab.select`", "at random", "k-medoids")
    for name, source in sources().items():
        errors, even = [], np.full(CHOSEN, 1 / CHOSEN)
        for seed in SEEDS:
            paths, rng = np.asarray(source(seed), float), np.random.default_rng(seed)
            values, chosen = functionals(paths), lab.select(paths, CHOSEN, seed)
            random = [error(values, rng.choice(PATHS, CHOSEN, False), even) for _ in range(200)]
            own = error(values, chosen.index, chosen.weights)
            errors.append((own, np.mean(random), error(values, *medoids(paths, rng))))
        print_row(name, *(f"{mean:.3f}" for mean in np.mean(errors, axis=0)))
