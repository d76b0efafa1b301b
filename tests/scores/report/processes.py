"""Processes whose laws are known, and faults to plant in their samples.

A simulator takes a generator, a shape (paths, rows) and the rows' dates, and returns its columns.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lab
from tests.markets import autoregression


@dataclass(frozen=True)
class Process:
    """Its history has `rows` dates. With `series`, a draw is so many series side by side."""

    simulate: Callable[..., dict[str, np.ndarray]]
    rows: int = 2520
    step: str = "B"
    series: int = 0
    path_rows: int = 252

    def history(self, seed, **changes):
        return self._frame(seed, 1, self._dates(self.rows), changes).drop(columns="path")

    def paths(self, seed, count=200, **changes):
        """Independent draws at the dates that follow the history."""
        dates = self._dates(self.rows + self.path_rows)[self.rows :]
        return self._frame(seed, count // max(self.series // 2, 1), dates, changes)

    def _dates(self, rows):
        return pd.date_range("2012-01-02", periods=rows, freq=self.step)

    def _frame(self, seed, count, dates, changes):
        shape = (count, *[self.series] * bool(self.series), len(dates))
        rng = np.random.default_rng([seed, *self.simulate.__name__.encode()])
        columns = self.simulate(rng, shape, dates, **changes)
        keys = {
            "path": range(count),
            "Ticker": [f"S{n}" for n in range(self.series)],
            "Date": dates,
        }
        keys = {name: key for name, key in keys.items() if len(key)}
        index = pd.MultiIndex.from_product(keys.values(), names=keys)
        values = {name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()}
        return pd.DataFrame(values, index).reset_index()


def price(returns, start=100.0):
    return start * np.exp(returns.cumsum(axis=-1))


def garch(rng, shape, dates, *, clustered=True, scale=1.0, pull=0.0, drift=3e-4, freedom=6):
    """With `pull`, a fall rebounds: the log price returns to its trend at that rate."""
    shocks = rng.standard_t(freedom, (shape[-1] + 200, *shape[:-1])) / np.sqrt(
        freedom / (freedom - 2)
    )
    variance = np.ones(shape[:-1])
    for shock in shocks:
        shock *= np.sqrt(variance)
        variance = 0.03 + 0.09 * shock**2 + 0.88 * variance
    returns = 0.012 * scale * np.moveaxis(shocks[200:], 0, -1)
    returns = returns if clustered else rng.permuted(returns.ravel()).reshape(shape)
    return {"Close": price(drift + lfilter([1, -1], [1, pull - 1], returns))}


def bars(rng, shape, dates):
    mood = 0.5 * autoregression(rng, 0.95, shape)
    gap, body, up, down = 0.01 * np.exp(mood) * rng.normal(size=(4, *shape))
    close = price(0.4 * gap + body + 3e-4)
    open_ = close * np.exp(-body)
    return {
        "Open": open_,
        "High": np.maximum(open_, close) * np.exp(np.abs(up)),
        "Low": np.minimum(open_, close) * np.exp(-np.abs(down)),
        "Close": close,
        "Volume": np.round(1e7 * np.exp(mood + 0.2 * rng.normal(size=shape))),
    }


def hourly_weather(rng, shape, dates, *, dew_noise=0.0, top=100):
    season = -np.cos(2 * np.pi * (dates.day_of_year.values - 15) / 365.25)
    day = np.cos(2 * np.pi * (dates.hour.values - 15) / 24)
    warmth, damp = autoregression(rng, 0.98, shape), autoregression(rng, 0.95, shape)
    temperature = 12 + 11 * season + (4 + season) * day + 3 * warmth
    dew_point = temperature - 3 * np.exp(-0.7 * damp) + dew_noise * autoregression(rng, 0.95, shape)
    return {
        "temperature": temperature.round(1),
        "dew point": dew_point.round(1),
        "humidity": np.clip(72 + 15 * damp - 8 * day, 0, top).round(),
    }


def sensor(rng, shape, dates, *, level=-21.5):
    return {"sensor": level + autoregression(rng, 0.997, shape)}


def odometer(rng, shape, dates, *, growth=0.0):
    """With `growth`, it compounds as a price would."""
    start = 50_000 + 30 * (dates[0] - pd.Timestamp("2012-01-02")).days
    trips = rng.gamma(2, 15, shape) * (1 + growth) ** np.arange(shape[-1])
    return {"odometer": (start + trips.cumsum(axis=-1)).round(1)}


def volatility_index(rng, shape, dates, *, reverts=True):
    walk = 0.07 * rng.normal(size=shape).cumsum(axis=-1)
    return {"index": 18 * np.exp(0.35 * autoregression(rng, 0.98, shape) if reverts else walk)}


def market(rng, shape, dates, *, loading=0.7, crashes_together=True):
    """One factor, and one volatility that all series share."""
    common = (shape[0], 1, shape[2])
    mood = np.exp(0.5 * autoregression(rng, 0.9, common if crashes_together else shape))
    shocks = loading * rng.normal(size=common) + np.sqrt(1 - loading**2) * rng.normal(size=shape)
    sizes = np.linspace(0.008, 0.016, shape[1])[:, None]
    return {"Close": price(2e-4 + sizes * mood * shocks)}


def short_paths(rng, shape, dates, *, freedom=4):
    steps = rng.standard_t(freedom, shape) / np.sqrt(freedom / (freedom - 2))
    return {"x": lfilter([1], [1, -0.97], steps)}


def regimes(rng, shape, dates):
    flips = np.cumsum(rng.random(shape) < 0.02, axis=-1) + rng.integers(2, size=(*shape[:-1], 1))
    return {"load": 10 + 4 * (flips % 2) + (1 + flips % 2) * autoregression(rng, 0.6, shape)}


def jumps(rng, shape, dates):
    leaps = (rng.random(shape) < 0.01) * rng.normal(-0.02, 0.05, shape)
    return {"price": price(4e-4 + 0.01 * rng.normal(size=shape) + leaps).round(2)}


def shop(rng, shape, dates, *, extra=0):
    week = np.array([0.8, 0.8, 0.9, 1.0, 1.2, 1.6, 0.7])[dates.day_of_week]
    members, casual = rng.poisson(week * 20 * np.exp(0.3 * autoregression(rng, 0.8, (2, *shape))))
    total = members + casual + extra * (rng.random(shape) < 0.05)
    return {"members": members, "casual": casual, "total": total}


def vector_autoregression(rng, shape, dates, *, link=0.7):
    first = autoregression(rng, 0.8, shape)
    second = link * first + np.sqrt(1 - link**2) * autoregression(rng, 0.8, shape)
    swings = lfilter([1], [1, -1.6, 0.8], rng.normal(size=(*shape[:-1], shape[-1] + 50)))[..., 50:]
    return {"a": first, "b": second, "c": swings}


def random_walk(rng, shape, dates):
    return {"balance": rng.normal(size=shape).cumsum(axis=-1)}


def wind(rng, shape, dates, *, turn=0.0):
    speed, east, north = autoregression(rng, 0.9, (3, *shape))
    quarter = np.array(["SW", "SE", "NW", "NE"])[(east + 0.5 > turn) + 2 * (north > 0)]
    return {
        "speed": np.exp(1 + 0.5 * speed).round(1),
        "rain": (east - 1).clip(0).round(2),
        "from": quarter,
    }


def patients(rng, shape, dates):
    own = (*shape[:-1], 1)
    pulse = 70 + 6 * rng.normal(size=own) + 5 * autoregression(rng, 0.7, shape)
    return {"postcode": rng.integers(10_000, 99_999, own), "pulse": pulse.round()}


PROCESSES = {
    "GARCH price": Process(garch),
    "price bars": Process(bars),
    "hourly weather": Process(hourly_weather, 2 * 8760, "h"),
    "slow sensor": Process(sensor, 3000, "h"),
    "odometer": Process(odometer, 1500, "D"),
    "volatility index": Process(volatility_index),
    "market of five stocks": Process(market, 2000, series=5),
    "short paths": Process(short_paths, 24, "D", 300, 24),
    "two regimes": Process(regimes, 3000, "h"),
    "price with jumps": Process(jumps),
    "daily counts": Process(shop, 1500, "D"),
    "vector autoregression": Process(vector_autoregression, 2000, "D"),
    "random walk": Process(random_walk, 2000, "D"),
    "wind, with a label": Process(wind, 4000, "h"),
    "patients": Process(patients, 80, "D", 30, 80),
}


@dataclass(frozen=True)
class Fault:
    """`plant(process, real, seed)` gives the sample, and a finding must hold the words `named`."""

    process: str
    plant: Callable[..., pd.DataFrame]
    named: str
    verdict: str = "poor"

    def is_caught(self, real_seed, sample_seed):
        process = PROCESSES[self.process]
        real = process.history(real_seed)
        report = lab.evaluate(real, self.plant(process, real, sample_seed), baselines=False)
        return report.verdict == self.verdict and self.named in " ".join(report.findings)


def drawn(how="history", edit=lambda frame: frame, **changes):
    return lambda process, real, seed: edit(getattr(process, how)(seed, **changes))


def shifted(**delay):
    return drawn(edit=lambda frame: frame.assign(Date=frame["Date"] + pd.Timedelta(**delay)))


def in_channels(change):
    """Changes the numeric columns of a second history."""

    def edit(frame):
        numbers = frame.select_dtypes("number")
        return frame.assign(**change(numbers).reset_index(drop=True)).dropna()

    return drawn(edit=edit)


def copy_of_real(process, real, seed):
    jitter = np.random.default_rng(seed).normal(1, 3e-4, len(real))
    return real.assign(Close=3 * real["Close"] * jitter)[7:]


def rebounding_fit(process, real, seed):
    """The history's own drift and volatility, as a fitted model has, but its crashes rebound."""
    returns = np.diff(np.log(real["Close"]))
    return process.paths(seed, 1000, pull=0.007, drift=returns.mean(), scale=returns.std() / 0.012)


def real_postcodes(process, real, seed):
    return process.history(seed).assign(postcode=real["postcode"][::-1].to_numpy())


def noise(frame):
    return frame.mean() + frame.std() * (
        0 * frame + np.random.default_rng(0).normal(size=frame.shape)
    )


FAULTS = {
    "dates shifted by 182 days and 12 hours": Fault(
        "hourly weather", shifted(days=182, hours=12), "does not follow the calendar"
    ),
    "dates shifted by 182 days": Fault("hourly weather", shifted(days=182), "by season"),
    "dates shifted by 12 hours": Fault("hourly weather", shifted(hours=12), "by hour"),
    "dates shifted by 3 days": Fault("daily counts", shifted(days=3), "by weekday"),
    "a sensor near +20, not −21": Fault(
        "slow sensor", drawn(level=20), "level of “sensor” is too high"
    ),
    "percentages over 100": Fault(
        "hourly weather", drawn(top=None), "“humidity” never exceeds 100"
    ),
    "an odometer that doubles in a year": Fault(
        "odometer", drawn("paths", growth=0.017), "“odometer” moves too much"
    ),
    "an odometer at twice its reading": Fault(
        "odometer",
        drawn(edit=lambda f: f.assign(odometer=f["odometer"] + f["odometer"].max())),
        "level of “odometer”",
    ),
    "an odometer that falls": Fault(
        "odometer", in_channels(lambda f: f - 99 * (f.index % 50 == 9)[:, None]), "never falls"
    ),
    "a volatility index that roams": Fault(
        "volatility index", drawn("paths", reverts=False), "range"
    ),
    "dew point above temperature in 8% of rows": Fault(
        "hourly weather", drawn(dew_noise=1.85), "“dew point” never exceeds “temperature”"
    ),
    "parts that miss their total": Fault(
        "daily counts", drawn(extra=3), "“total” = “members” + “casual”"
    ),
    "counts that are not whole": Fault(
        "daily counts", in_channels(lambda f: 1.01 * f), "whole number"
    ),
    "a fit to the history whose crashes rebound": Fault(
        "GARCH price", rebounding_fit, "understates the risk"
    ),
    "half the one-year 99% loss": Fault(
        "GARCH price", drawn("paths", count=1000, pull=0.007), "understates the risk"
    ),
    "series that ignore each other": Fault(
        "market of five stocks", drawn("paths", loading=0), "correlation between series"
    ),
    "series that never crash together": Fault(
        "market of five stocks",
        drawn("paths", loading=0.78, crashes_together=False),
        "Joint extremes",
    ),
    "a label of the wrong frequency": Fault(
        "wind, with a label", drawn(turn=1.5), "The label “from”"
    ),
    "noise": Fault("vector autoregression", in_channels(noise), "noise"),
    "rows in random order": Fault(
        "two regimes", in_channels(lambda f: f.sample(frac=1, random_state=0)), "shuffled"
    ),
    "oversmoothed paths": Fault(
        "vector autoregression", in_channels(lambda f: f.rolling(4).mean()), "oversmoothed"
    ),
    "a channel with two humps": Fault(
        "vector autoregression",
        in_channels(lambda f: f.assign(a=0.8 * np.sign(f["a"]) + f["a"] / 4)),
        "distributed differently",
    ),
    "unrelated channels": Fault("vector autoregression", drawn(link=0), "with the other channels"),
    "twice the volatility": Fault("GARCH price", drawn("paths", scale=2), "moves too much"),
    "thin tails": Fault("short paths", drawn(freedom=1000), "understates tail risk"),
    "no volatility clustering": Fault("GARCH price", drawn("paths", clustered=False), "spells"),
    "impossible bars": Fault(
        "price bars",
        in_channels(lambda f: f.assign(High=f["High"].mask(f.index % 50 == 0, f["Low"]))),
        "impossible price bars",
    ),
    "negative volumes": Fault(
        "price bars", in_channels(lambda f: f.assign(Volume=f["Volume"] - 4e6)), "negative"
    ),
    "a postcode that changes": Fault(
        "patients",
        in_channels(lambda f: f.assign(postcode=f["postcode"] + f.index % 2)),
        "constant “postcode”",
    ),
    "missing values": Fault(
        "price bars",
        drawn(edit=lambda f: f.assign(Open=f["Open"].mask(f.index % 99 == 5))),
        "missing values",
    ),
    "a rescaled, jittered copy": Fault(
        "GARCH price", copy_of_real, "copies of real data", "copied"
    ),
    "real patients' postcodes": Fault(
        "patients", real_postcodes, "leaks values of “postcode”", "copied"
    ),
}
