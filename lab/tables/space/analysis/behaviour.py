"""Statistics that tell how one channel behaves over time."""

import numpy as np
import pandas as pd

from lab.tables.stack import Stack, finite

_SIGNIFICANT = 4.0  # standard errors
_BLOCKS, _REGIMES = 20, 8
_REGIME = 0.17  # how far calm and storm move the log size of steps, over half a history


def effective_size(column: np.ndarray, stack: Stack) -> float:
    """The number of independent values that a channel's rows are worth.

    It is the smaller of two estimates: n (1 - r) / (1 + r) for the lag-one autocorrelation r, and
    one from the means of long blocks, which sees a slow drift under noise.
    """
    values, changes = finite(column), finite(stack.changes(column))
    if len(values) < _BLOCKS or not (variance := values.var()):
        return float(len(values))
    forgetting = min(np.mean(changes**2) / (2 * variance), 1) if len(changes) else 1
    sizes = len(values) // _BLOCKS + (np.arange(_BLOCKS) < len(values) % _BLOCKS)
    between = np.var(np.add.reduceat(values, sizes.cumsum() - sizes) / sizes)
    by_blocks = _BLOCKS * variance / max(between, 1e-12 * variance)
    return float(max(1, min(len(values) * forgetting / (2 - forgetting), by_blocks)))


def wanders(level: np.ndarray, stack: Stack, short: bool, limit: float = 30) -> bool:
    """Whether `level` drifts like a random walk, rather than returning to a usual range.

    For n rows with lag-one autocorrelation r, n (1 - r) counts how often a series forgets its
    past. It wanders if that is under `limit`. For a random walk this is Dickey and Fuller's
    statistic: about 4, above 14 once in twenty times, and above 30 once in a thousand.
    """
    level = np.clip(level, *np.quantile(finite(level), [0.002, 0.998]))
    rows = stack.per_series(level, "count")
    lag = _bounce_lag(stack)
    change = np.where(stack.step >= lag, level - np.roll(level, lag), np.nan)
    forgetting = stack.per_series(change**2, "mean") / (2 * lag)
    variance = stack.per_series(level, "var")
    judged = (variance > 0) & np.isfinite(forgetting)
    if not judged.any():
        return False
    rows, forgetting, variance = rows[judged], forgetting[judged], variance[judged]
    if short:
        overall = forgetting.mean() / np.nanvar(level)
        limit = min(0.1, 3 / np.median(rows))
        return bool(overall < limit and np.median(forgetting / variance) < 0.7)
    limit = min(limit, 12 + 18 / np.sqrt(len(rows)))  # many series that agree need less
    drifting = forgetting / variance < np.minimum(limit / rows, 0.3)
    return bool(np.average(drifting, weights=rows) >= 0.5)


def is_predictable(level: np.ndarray, stack: Stack, period: int, is_traded: bool) -> bool:
    """Whether the changes in `level` foretell each other, as a random walk's do not.

    Over q steps a walk's variance is q times that of one step (Lo and MacKinlay, 1988). Noise and
    a season of `period` steps make it less, and a slope that persists makes it more. Over a
    few years, that of a traded price can be half as much by chance.
    """
    changes = stack.changes(level)
    sizes = stack.per_series(np.abs(changes), "mean")[stack.series]
    steps = (changes - np.nanmean(changes)) / np.where(sizes > 0, sizes, np.nan)
    if (count := len(finite(steps))) < 10:
        return False
    steps = np.nan_to_num(steps.clip(-4, 4))
    if period > 1 and not is_traded:
        # A season in one series is enough, since a level can be weighed as a walk in the others.
        echoes = steps * np.roll(steps, period) * (stack.step > period)
        sums, squares = (np.bincount(stack.series, x) for x in (echoes, echoes**2))
        if (sums > _SIGNIFICANT * np.sqrt(squares)).any():
            return True
    totals = np.cumsum(steps)

    def variance(lag: int) -> float:
        return np.mean((totals - np.roll(totals, lag))[stack.step >= lag] ** 2) / lag

    first, longest = _bounce_lag(stack), stack.lengths.max() // 2
    lags = {lag for lag in (2 * first, 4 * first, 8 * first, period) if first < lag <= longest}
    least = 0.9 if is_traded else 0.35
    return any(
        abs(np.log(variance(lag) / variance(first)))
        > max(least, 3 * np.sqrt(4 * lag / (3 * count)))
        for lag in lags
    )


def is_mostly_trend(level: np.ndarray, stack: Stack) -> bool:
    """Whether one straight line through time explains most of the variance within series."""
    known = np.isfinite(level)
    both = np.column_stack([np.where(known, stack.step, np.nan), level])
    step, level = (both - stack.per_series(both, "mean")[stack.series])[known].T
    return bool(2 * (step @ level) ** 2 > (step @ step) * (level @ level))


def strays_like_a_walk(level: np.ndarray, stack: Stack) -> bool:
    """Whether the variance within series nears a walk's, which is length * mean(step^2) / 6."""
    within = level - stack.per_series(level[:, None], "mean")[stack.series, 0]
    walk = np.median(stack.lengths) * np.nanmean(stack.changes(level) ** 2) / 6
    return bool(np.nanmean(within**2) > 0.6 * walk)


def _bounce_lag(stack: Stack) -> int:
    """A lag that sees through bid-ask bounce, if the series are long enough to afford one."""
    return int(np.clip(np.median(stack.lengths) // 200, 1, 5))


def reversion(level: np.ndarray, stack: Stack) -> float:
    """The share of its distance from the mean that a level loses in a step, by least squares."""
    change = stack.changes(level)
    known = np.isfinite(change)
    slope, _ = _slope(stack.previous(level)[known], change[known])
    return float(np.clip(-slope, 0, 1))


def power_of_steps(column: np.ndarray, stack: Stack) -> float:
    """The p for which the steps of x^p have one size at every level: 0 for logs, up to 1.

    The logarithm of their size is regressed on that of the level, over long blocks. A price may be
    stormy when it happens to be low, and one history has few such regimes. So logs are given up
    only if the level ranges widely enough to tell, and p is then rounded to a quarter.
    """
    least = np.nanmin(column)
    if least < 0:
        return 1.0
    blocks = stack.series * _REGIMES + stack.step * _REGIMES // stack.lengths[stack.series]
    pairs = pd.DataFrame({"level": column, "size": np.abs(stack.changes(column))})
    logs = np.log(pairs.groupby(blocks).mean().query("size > 0 and level > 0"))
    plain = float(least == 0)
    if len(logs) < _REGIMES:
        return plain
    slope, error = _slope(logs["level"].to_numpy(), logs["size"].to_numpy())
    # Series share their regimes, and a regime can pass for a slope however well the line fits.
    error = np.hypot(error * np.sqrt(len(logs) / _REGIMES), _REGIME / (logs["level"].std() + 1e-9))
    power = min(1 - slope, 1.0)
    return max(round(4 * power), 1) / 4 if power > 2 * error else plain


def pull_and_trend(level: np.ndarray, stack: Stack) -> tuple[float, float]:
    """Fit change = trend * step - pull * previous level + noise, across short series.

    Each step gives one estimate, so a shock that all series share is not mistaken for a drift.
    A term that is not clearly there is 0.
    """
    change = stack.changes(level)
    known = np.isfinite(change)
    change, before, step = change[known], stack.previous(level)[known], stack.step[known]
    counts = np.bincount(step)
    steps = np.flatnonzero(counts >= 8)
    if len(steps) < 4 or np.mean(change == 0) > 0.25:  # a drift would break the ties
        return 0.0, 0.0

    def means(array: np.ndarray) -> np.ndarray:
        return np.bincount(step, array) / np.maximum(counts, 1)

    centred = before - means(before)[step]
    weights, products = means(centred**2)[steps], -means(centred * change)[steps]
    pull = products.sum() / weights.sum() if weights.any() else 0.0
    if pull * weights.sum() <= _SIGNIFICANT * np.linalg.norm(products - pull * weights):
        pull = 0.0
    trend, error = _slope(steps, means(change + pull * before)[steps])
    return min(pull, 1.0), trend if abs(trend) > _SIGNIFICANT * error else 0.0


def _slope(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The least-squares slope of y on x, and its standard error. Both are 0 if x is constant."""
    x, y = x - x.mean(), y - y.mean()
    squares = float(x @ x) or np.inf
    slope = float(x @ y) / squares
    return slope, float(np.linalg.norm(y - slope * x)) / (squares * max(len(x) - 2, 1)) ** 0.5
