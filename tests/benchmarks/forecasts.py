"""The CRPS of 24-hour forecasts of the air's held-out last year, beside classical forecasters.

python -m tests.benchmarks.forecasts [--seeds 0 1 2] [--cache FOLDER]

Each channel's CRPS is in units of its standard deviation. A baseline's predictive distribution is
its point forecast plus its own errors in the training years: at the same station and hour of the
day, and within `SEASON` days of the same date.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lab.gans import Model
from lab.scores.backtest.rolling import Rolling
from lab.tables.table import Table
from tests.benchmarks import fits
from tests.benchmarks.fits import by_seed, print_heading, print_row

DAY = 24
EVERY = 7 * DAY + 5  # hours between forecasts, which so begin at all times of the day
SEASON = 30
POLLUTANTS = ("SO2", "NO2", "CO", "O3", "PM2.5", "PM10")

# From (stations, hours, channels) values and any array of origins, to forecasts of the day that
# begins at each: (stations, *origins.shape, DAY, channels).
Forecaster = Callable[[np.ndarray, np.ndarray], np.ndarray]


def crps(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2 along the first axis, unbiased for any number of draws."""
    n = len(draws)
    weights = (2 * np.arange(n) - n + 1) / (n * (n - 1))
    return np.abs(draws - truth).mean(axis=0) - np.tensordot(weights, np.sort(draws, axis=0), 1)


def day_from(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return values[:, origins[..., None] + np.arange(DAY)]


def seasonal_naive(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return day_from(values, origins - DAY)


def autoregression(training: np.ndarray, terms: np.ndarray) -> Forecaster:
    """A VAR on the last day's rows and the (hours, k) `terms`, by least squares on all stations."""

    def inputs(last_day: np.ndarray, hours: np.ndarray) -> np.ndarray:
        lags = last_day.reshape(*last_day.shape[:-2], -1)
        known = np.broadcast_to(terms[hours], (*lags.shape[:-1], terms.shape[1]))
        return np.concatenate([lags, known], axis=-1)

    hours, gram, moments = np.arange(DAY, training.shape[1]), 0, 0
    for station in training:
        design = inputs(day_from(station[None], hours - DAY)[0], hours)
        gram, moments = gram + design.T @ design, moments + design.T @ station[hours]
    coefficients = np.linalg.solve(gram, moments)

    def forecast(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        day = day_from(values, origins - DAY)
        for hour in range(DAY):
            row = inputs(day, origins + hour) @ coefficients
            day = np.concatenate([day[..., 1:, :], row[..., None, :]], axis=-2)
        return day

    return forecast


def calendar_terms(times: pd.DatetimeIndex) -> np.ndarray:
    """A constant for each hour of the day, which varies with two harmonics of the year."""
    angles = 2 * np.pi * np.outer(times.day_of_year / 365.25, [1, 2])
    year = np.column_stack([np.ones(len(times)), np.sin(angles), np.cos(angles)])
    return (np.eye(DAY)[times.hour][:, :, None] * year[:, None]).reshape(len(times), -1)


def with_past_errors(
    forecast: Forecaster, values: np.ndarray, origins: np.ndarray, first: int, draws: int
) -> np.ndarray:
    """(draws, stations, origins, DAY, channels), from errors before the row `first`."""
    rng, analogues = np.random.default_rng(0), []
    days_back = (365 * np.arange(1, 5)[:, None] + np.arange(-SEASON, SEASON + 1)).ravel()
    for origin in origins:
        earlier = origin - DAY * days_back
        earlier = earlier[(earlier >= DAY) & (earlier + DAY <= first)]
        analogues.append(rng.choice(earlier, draws, replace=False))
    errors = [day_from(values, at) - forecast(values, at) for at in np.transpose(analogues)]
    drawn = forecast(values, origins) + np.array(errors)
    seen = values[:, :first]
    return drawn.clip(seen.min(axis=(0, 1)), seen.max(axis=(0, 1)))


def baselines(air: Table, origins: np.ndarray, first: int, draws: int) -> dict[str, np.ndarray]:
    """Each baseline's draws. They need whole rows, so a gap takes the last value before it."""
    values = np.array([pd.DataFrame(one.values).ffill().bfill() for one in air.series])
    is_logged, terms = np.isin(air.channels, POLLUTANTS), calendar_terms(air.series[0].times)
    logs = values.copy()
    logs[..., is_logged] = np.log(values[..., is_logged])
    cases = {
        "seasonal naive": (seasonal_naive, values),
        "VAR(24)": (autoregression(values[:, :first], np.ones((len(terms), 1))), values),
        "VAR(24), calendar and logs": (autoregression(logs[:, :first], terms), logs),
    }
    made = {}
    for name, (forecast, seen) in cases.items():
        made[name] = drawn = with_past_errors(forecast, seen, origins, first, draws)
        if seen is logs:
            drawn[..., is_logged] = np.exp(drawn[..., is_logged])
    return made


def futures(model: Model, air: Table, training: Table, origins: np.ndarray, n: int) -> np.ndarray:
    rolling = Rolling(air, training, air.times[origins - 1], DAY)
    drawn = np.hstack([paths for _, paths in rolling.draws(model, n, model.header.seed)])
    return drawn.reshape(n, len(origins), len(air.series), DAY, -1).swapaxes(1, 2)


if __name__ == "__main__":
    parser = fits.parser(__doc__)
    parser.add_argument("--draws", type=int, default=40)
    options = parser.parse_args()
    air = fits.load("air", options)
    training, _ = fits.split_at(air, fits.AIR_HELD_OUT_FROM)
    observed, first = np.array([one.values for one in air.series]), len(training.series[0].values)
    origins = np.arange(first, observed.shape[1] - DAY, EVERY)
    truth, units = day_from(observed, origins), np.nanstd(observed[:, :first], axis=(0, 1))

    def by_channel(draws: np.ndarray) -> np.ndarray:
        return np.nanmean(crps(draws, truth), axis=(0, 1, 2)) / units

    rivals = baselines(air, origins, first, options.draws)
    scores = {name: [by_channel(draws)] for name, draws in rivals.items()}
    models = [fits.fit("part of air", training, seed, options).model for seed in options.seeds]
    scores["the model"] = [
        by_channel(futures(m, air, training, origins, options.draws)) for m in models
    ]

    heading = f"CRPS, {len(origins)} days at {len(air.series)} stations"
    print_heading(heading, "mean", "the model's gain", *air.channels)
    for name, rows in scores.items():
        gain = f"{1 - np.mean(scores['the model']) / np.mean(rows):.1%}" * (name in rivals)
        channels = (f"{score:.3f}" for score in np.mean(rows, axis=0))
        print_row(name, by_seed(np.mean(rows, axis=1)), gain, *channels)
