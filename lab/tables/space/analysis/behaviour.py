"""Statistics that tell how one channel behaves over time."""

import numpy as np

from lab.tables.space.support import Support
from lab.tables.stack import Stack, finite

_SIGNIFICANT = 4.0  # standard errors
_BLOCKS = 20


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
    lag = int(np.clip(np.median(rows) // 200, 1, 5))  # a longer lag sees through bid-ask bounce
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


def trends(level: np.ndarray, stack: Stack) -> bool:
    """Whether the mean change is clearly not zero."""
    changes = stack.changes(level)
    size = effective_size(changes, stack)
    return bool(abs(np.nanmean(changes)) * np.sqrt(size) > 3 * np.nanstd(changes))


def grows_steadily(level: np.ndarray, stack: Stack) -> bool:
    """Whether, in most series, the means of eight long blocks lie on one sloping line, and that
    line holds much of the variance. Noise and weekly cycles hide such a trend from `wanders`."""
    votes = []
    for rows in sorted(map(finite, stack.split(level)), key=len)[-9:]:
        if len(rows) >= 24:
            means = np.array([block.mean() for block in np.array_split(rows, 8)])
            is_large = means.var() > 0.25 * rows.var()
            votes.append(is_large and np.corrcoef(np.arange(8), means)[0, 1] ** 2 > 0.9)
    return bool(votes) and bool(np.mean(votes) > 0.5)


def is_seasonal(level: np.ndarray, stack: Stack) -> bool:
    """Whether one sine wave, which comes round about twice or more, holds most of the variance.

    A random walk's variance lies in its slowest waves, so fewer cycles must explain more of it.
    """
    votes = []
    for rows in sorted(map(finite, stack.split(level)), key=len)[-9:]:
        if len(rows) >= 24 and rows.var():
            shares = 2 * np.abs(np.fft.rfft(rows - rows.mean(), 8 * len(rows))) ** 2
            shares /= len(rows) ** 2 * rows.var()
            cycles = shares.argmax() / 8
            votes.append(cycles >= 1.75 and shares.max() >= (0.72 if cycles < 2.75 else 0.5))
    return bool(votes) and bool(np.mean(votes) > 0.5)


def is_smooth(level: np.ndarray, stack: Stack) -> bool:
    """Whether each change is much like the last, which no traded price allows."""
    changes = stack.changes(level)
    second = finite(stack.changes(changes))
    return len(second) >= 30 and bool(np.mean(second**2) < np.nanvar(changes))


def reversion(level: np.ndarray, stack: Stack) -> float:
    """The share of its distance from the mean that a level loses in a step, by least squares."""
    change = stack.changes(level)
    known = np.isfinite(change)
    slope, _ = _slope(stack.previous(level)[known], change[known])
    return float(np.clip(-slope, 0, 1))


def is_confined(column: np.ndarray) -> bool:
    """Whether a channel has categories, or is a share or percentage that meets its limits."""
    values = finite(column)
    support = Support.of(values)
    lower, upper = support.natural_bounds()
    if support.is_discrete:
        return True
    if upper not in (1, 100):
        return False
    margin = 0.02 * (upper - lower)
    fills = values.min() <= lower + margin and values.max() >= upper - margin
    return bool(fills or np.sum(values == upper) >= max(3, len(values) // 200))


def moves_in_proportion(column: np.ndarray, stack: Stack) -> bool:
    """Whether a channel is positive, with no clear sign that its steps ignore its level."""
    if np.nanmin(column) <= 0:
        return False
    level, size = stack.previous(column), np.abs(stack.changes(column))
    level, size = level[np.isfinite(size)], finite(size)
    if not len(size):
        return True
    low, high = level <= np.quantile(level, 0.3), level >= np.quantile(level, 0.7)
    level_ratio = level[high].mean() / level[low].mean()
    return bool(level_ratio < 3 or size[high].mean() > size[low].mean() * level_ratio**0.25)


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
