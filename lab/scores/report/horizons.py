"""Paths at their full length: spread against horizon, slow autocorrelation, and a price's risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from lab.scores.baselines import BOOTSTRAP, GARCH, Garch, block_rows
from lab.scores.report.calendar import Profiles
from lab.scores.report.joint import shared_series
from lab.scores.report.measures import Gaps, Measure, Panel
from lab.scores.report.rows import TableRows
from lab.scores.samples import SYNTHETIC
from lab.tables.space.analysis.levels import Channel
from lab.tables.windows import DEFAULT_WINDOW

RISKS = ("99% value at risk", "99% expected shortfall", "median drawdown")
PORTFOLIO = "equal-weight portfolio"
# The standard errors of these in n paths, in units of the ends' spread over sqrt(n).
# A normal law has 3.7, 4.6 and 0.6; heavier tails add most to the shortfall's.
_RISK_ERRORS = np.array([4.6, 9, 0.75])
_BLOCK = DEFAULT_WINDOW
_LONGEST = 5000  # steps
_MOST_CELLS = 600_000  # paths x steps, in each estimate of risk
_MOST_GARCH_FITS = 4


def longest_horizon(real: TableRows, sample: TableRows, window: int) -> int:
    """The steps over which whole paths are scored, or 0 if windows show them all.

    It is the paths' own length, if the real data holds that three times and the sample eight.
    """
    own, drawn = (int(np.quantile(np.bincount(r.run)[r.run], 0.75)) - 1 for r in (real, sample))
    horizon = min(own, drawn, real.span // 3, sample.span // 8, _LONGEST)
    return horizon if horizon > min(window, DEFAULT_WINDOW) else 0


class Spread(NamedTuple):
    """The log standard deviation of a change over each lag, and its standard error."""

    value: np.ndarray
    error: np.ndarray

    @classmethod
    def of(cls, rows: TableRows, level: np.ndarray, lags: np.ndarray, wanders: bool) -> "Spread":
        changes = rows.later(level, lags) - level[rows.picked, None]
        share = wanders * lags / rows.span
        if wanders:
            changes -= lags * np.nanmean(rows.stack.changes(level))
        variance, error = rows.mean(changes**2)
        variance = variance.clip(1e-300) / (1 - share)  # the fitted drift took that share
        # A few blocks may agree by luck, so a walk's error is at least that of a normal one.
        return cls(np.log(variance) / 2, np.maximum(error / variance / 2, np.sqrt(share / 3)))

    def as_random_walk(self, lags: np.ndarray) -> tuple[np.ndarray, bool]:
        """The spread by the square root of time, and whether this one is consistent with it."""
        base = int(np.searchsorted(lags, _BLOCK // 2))
        walk = np.where(
            lags > lags[base], self.value[base] + np.log(lags / lags[base]) / 2, self.value
        )
        return walk, bool(np.all(np.abs(walk - self.value) <= 2.75 * self.error))


def horizon_measures(profiles: Profiles, horizon: int) -> dict[str, Measure]:
    sides, channels = (profiles.real, profiles.sample), profiles.varying
    if not channels:
        return {}
    lags = np.unique(np.geomspace(1, horizon, 12).round().astype(int))
    is_long = lags >= DEFAULT_WINDOW if horizon > DEFAULT_WINDOW else lags == horizon
    levels = [[profiles.anomalies(rows, channel) for rows in sides] for channel in channels]

    def judged(compare: Callable, matters: float, fails: float) -> tuple[Gaps, tuple[Panel, ...]]:
        found = (compare(sides, *pair, lags) for pair in zip(levels, channels, strict=True))
        values, errors, panels = zip(*found, strict=True)
        names, figures = [c.name for c in channels], np.array([values, errors])[..., is_long]
        return Gaps(names, figures[0], figures[1], matters, fails), panels

    spread, spread_panels = judged(_spread_gaps, 0.18, 0.3)
    memory, memory_panels = judged(_memory_gaps, 0.1, 0.2)

    def spread_finding(row: int, at: int) -> str:
        gap = spread.values[row, at]
        return (
            f"At long horizons the spread of “{channels[row].name}” is too "
            f"{'wide' if gap > 0 else 'narrow'}: in {lags[is_long][at]} steps it grows "
            f"{np.exp(gap):.2g} times as much as the real data allows."
        )

    def memory_finding(row: int, at: int) -> str:
        title, _, real, own, _ = memory_panels[row]
        return (
            f"The slow autocorrelation of “{title}” is too "
            f"{'strong' if memory.values[row, at] > 0 else 'weak'}: {own[is_long][at]:.2f} after "
            f"{lags[is_long][at]} steps, where the real data has {real[is_long][at]:.2f}."
        )

    return {
        "spread": spread.measure(
            "Spread against horizon",
            f"Whether paths fan out over {horizon} steps as the real data does.",
            spread_finding,
            spread_panels,
        ),
        "slow_autocorrelation": memory.measure(
            "Slow autocorrelation",
            "Whether a high level, or a wild spell, lasts as long as in the real data.",
            memory_finding,
            memory_panels,
        ),
    }


def _spread_gaps(
    sides: tuple[TableRows, TableRows], levels: list[np.ndarray], channel: Channel, lags: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Panel]:
    """Gaps in how the log spread grows from that of one step, with their errors."""
    real, own = (Spread.of(r, x, lags, channel.wanders) for r, x in zip(sides, levels, strict=True))
    drawn, reference, error = own.value - own.value[0] + real.value[0], real.value, real.error
    walk, is_walk = real.as_random_walk(lags)
    if channel.is_price and is_walk:
        # One history says little about a year's spread, but a price is near a random walk.
        # Anything between the two is right.
        reference = drawn.clip(np.minimum(walk, real.value), np.maximum(walk, real.value))
        error = np.sqrt(np.minimum(lags, _BLOCK // 2) / sides[0].span / 3)
    band = np.exp(real.value + 2 * np.outer([-1, 1], real.error))
    title = f"{'log ' * channel.log}{channel.name}"
    panel = Panel(title, lags, np.exp(real.value), np.exp(own.value), band)
    return drawn - reference, np.hypot(error, own.error), panel


def _memory_gaps(
    sides: tuple[TableRows, TableRows], levels: list[np.ndarray], channel: Channel, lags: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Panel]:
    """Gaps in the autocorrelation of a level, or of the size of a walk's moves."""
    found = []
    for rows, values in zip(sides, levels, strict=True):
        values = np.abs(rows.stack.changes(values)) if channel.wanders else values
        values = values.clip(*np.nanquantile(values[rows.picked], [0.005, 0.995]))
        values = values - np.nanmean(values)
        now, later = values[rows.picked, None], rows.later(values, lags.clip(max=lags[-1] - 1))
        value, error = rows.mean(now * later, (now**2 + later**2) / 2)
        # Bartlett's formula bounds the error from below.
        memory = 1 + 2 * np.nansum(np.diff(lags, prepend=0) * (value**2 - error**2).clip(0))
        found.append((value, np.maximum(error, np.sqrt(memory / len(values)))))
    (real, error), (own, own_error) = found
    title = f"size of the moves of {channel.name}" if channel.wanders else channel.name
    panel = Panel(title, lags, real, own, real + 2 * np.outer([-1, 1], error))
    return own - real, np.hypot(error, own_error), panel


class Returns(NamedTuple):
    """An asset's log returns, which are NaN where a run begins, and each one's series and block."""

    values: np.ndarray
    series: np.ndarray
    blocks: np.ndarray

    def stretches(self, horizon: int, rng: np.random.Generator) -> np.ndarray:
        """(paths, horizon) returns, from every place where so many follow each other."""
        breaks = np.r_[0, np.cumsum(np.isnan(self.values))]
        starts = np.flatnonzero(breaks[horizon:] == breaks[:-horizon])
        starts = rng.permutation(starts)[: max(1000, 2 * _MOST_CELLS // horizon)]
        return self.values[starts[:, None] + np.arange(horizon)]


def risk_measure(
    profiles: Profiles, horizon: int, baselines: bool, seed: int
) -> tuple[Measure, pd.DataFrame] | None:
    """The losses of each price over `horizon` steps, and of a portfolio if there are several.

    The table has them as shares of the starting price.
    """
    real, sample = profiles.real, profiles.sample
    members = shared_series(real, sample)
    prices = [channel for channel in profiles.channels if channel.is_price and channel.log]
    if not prices:
        return None
    assets = {
        price.name: [Returns(r.changes(price), r.stack.series, r.blocks) for r in (real, sample)]
        for price in prices
    }
    is_named = {price.name: price.is_named_price for price in prices}
    if members or len(prices) > 1:
        assets = {PORTFOLIO: [_portfolio(r, prices, members) for r in (real, sample)], **assets}
        is_named[PORTFOLIO] = len(prices) > 2 or all(is_named.values())
    critical = -scipy.special.ndtri(0.003 / len(assets))
    names, found, tables = [], [], []
    for number, (name, (own, drawn)) in enumerate(assets.items()):
        rng = np.random.default_rng([seed, number])
        history, paths = own.stretches(horizon, rng), drawn.stretches(horizon, rng)
        if not (len(history) and len(paths)):
            continue
        known, count = np.flatnonzero(np.isfinite(own.values)), max(500, _MOST_CELLS // horizon)
        returns, series, starts = own.values[known], own.series[known], np.arange(len(known))
        resampled = returns[block_rows(starts, series, (count, horizon), _BLOCK, rng)]
        trials = real.span / horizon, sample.span / horizon
        own_gaps, table = _risk_gaps(own, history, resampled, paths, trials, is_named[name])
        if baselines and number < _MOST_GARCH_FITS and (garch := Garch.fit(returns, series)):
            rows = block_rows(starts, series, (count, horizon), 1, rng)
            table[GARCH] = _risks(returns[rows] * garch.scales(rows))
        names.append(name)
        found.append(own_gaps)
        tables.append(-np.expm1(-pd.DataFrame(table, RISKS)))
    if not names:
        return None
    values, errors, references = np.swapaxes(found, 0, 1)
    gaps = Gaps(names, values, errors, 0.22, 0.45, critical)

    def finding(row: int, _: int) -> str:
        at = gaps.grades[row].argmax()
        verb = "overstates" if values[row, at] > 0 else "understates"
        return (
            f"The sample {verb} the risk of “{names[row]}” at long horizons. Its {RISKS[at]} over "
            f"{horizon} steps is a loss of {tables[row][SYNTHETIC].iloc[at]:.0%}, where the real "
            f"history implies {-np.expm1(-references[row, at]):.0%}."
        )

    meaning = f"Whether losses over {horizon} steps are as deep as the real history implies."
    losses = pd.concat(tables, keys=names, names=["asset", "risk"])
    return gaps.measure("Risk", meaning, finding), losses


def _risk_gaps(
    own: Returns,
    history: np.ndarray,
    resampled: np.ndarray,
    paths: np.ndarray,
    trials: tuple[float, float],
    is_named_price: bool,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The log ratios of the sample's risks to the real ones, their errors, the real ones, and the
    columns of a table. `trials` counts the disjoint horizons in the real data and in the sample.

    A few years hold few one-year losses, so the history's returns are also resampled in blocks.
    That estimate is uncertain mainly through the drift, and less through the volatility.
    """
    spread, seen_spread = resampled.sum(axis=1).std(), history.sum(axis=1).std()
    seen, usual, drawn = _risks(history), _risks(resampled), _risks(paths)
    sizes = pd.Series(np.abs(own.values)).groupby(own.blocks).mean()
    horizon = paths.shape[1]
    block_error = np.sqrt(_BLOCK / 3 / trials[0] / horizon)
    scale_error = np.hypot(sizes.sem() / sizes.mean(), block_error)
    drift_error = _risks(resampled - spread / np.sqrt(trials[0]) / horizon) - usual
    shape = _risks(resampled - resampled.mean())
    error = np.hypot(drift_error, scale_error * shape)
    sample_error = _RISK_ERRORS * max(spread, paths.sum(axis=1).std()) / np.sqrt(trials[1])

    is_walk = abs(np.log(seen_spread / spread)) < 3.5 / np.sqrt(3 * trials[0]) and trials[0] < 100
    if is_walk:  # anything between the two estimates is right, but a price's crash need not rebound
        least = usual if is_named_price else np.minimum(seen, usual)
        centre, reference = usual, drawn.clip(least, np.maximum(seen, usual))
    else:
        centre = reference = seen
        error = _RISK_ERRORS * max(seen_spread, paths.sum(axis=1).std()) / np.sqrt(trials[0])
    floor = spread / 4  # under a strong drift even a bad year may be a gain
    gaps = np.log(np.maximum(drawn, floor) / np.maximum(reference, floor))
    scores = np.abs(drawn - reference) / np.hypot(error, sample_error)
    scores /= np.where(gaps > 0, 1.4, 1)  # most histories miss the worst spells of their own law
    if is_walk:  # a loss that is too small shows sooner without drift, or at equal volatility
        for scale, doubt in ((1, scale_error), (paths.std() / resampled.std(), block_error)):
            apart = (scale * shape - _risks(paths - paths.mean())) * (gaps < 0)
            scores = np.maximum(scores, apart / np.hypot(doubt * shape, sample_error))
    errors = np.where(gaps, np.abs(gaps) / scores, error / np.maximum(centre, floor))
    table = {SYNTHETIC: drawn, "history": seen, BOOTSTRAP: usual}
    table |= {"low": centre - 1.645 * error, "high": centre + 1.645 * error}
    return np.array([gaps, errors, reference]), table


def _risks(returns: np.ndarray) -> np.ndarray:
    """`RISKS` as losses in the logarithm, from (paths, steps) log returns."""
    paths = returns.cumsum(axis=1)
    ends, peaks = paths[:, -1], np.maximum.accumulate(paths, axis=1).clip(0)
    worst = np.quantile(ends, 0.01)
    return np.array([-worst, -ends[ends <= worst].mean(), np.median((peaks - paths).max(axis=1))])


def _portfolio(rows: TableRows, prices: list[Channel], members: list[str]) -> Returns:
    """Equal weights, restored at every step, on all prices and on all `members`."""
    gains = np.mean([np.exp(rows.changes(price)) for price in prices], axis=0)
    if not members:
        return Returns(np.log(gains), rows.stack.series, rows.blocks)
    held = np.isin(rows.names, members)[rows.stack.series]
    frame = pd.DataFrame({"gain": gains, "path": rows.path, "block": rows.blocks})[held]
    gain, path, block = frame.groupby(rows.moment[held]).mean().to_numpy().T
    return Returns(np.log(gain), path.astype(int), block)
