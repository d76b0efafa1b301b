"""Series that lie far beyond all others. A model does not learn from them, yet can continue them.

Every limit, mean and weight that is fitted would tell of such a series. So its values are withheld
once, before any fit, and then the model is the same whatever they were.
"""

from dataclasses import replace

import numpy as np
import scipy

from lab.tables.space.support import MIN_HOLDERS, is_small_whole
from lab.tables.stack import Stack, finite
from lab.tables.table import Table

SIGNIFICANCE = 0.02
FAR_SHARE = 0.1  # with more of its cells far out, the series itself is far out


def without_outliers(table: Table) -> Table:
    """`table`, with the cells missing whose values, or steps, lie far beyond all other series'."""
    stack, notes = table.stack, []
    values = stack.values.copy()
    for name, column in zip(table.channels, values.T, strict=True):
        known = np.isfinite(column).sum()
        column[_outlying(column, stack)] = np.nan
        column[_outlying(stack.changes(column), stack)] = np.nan
        if withheld := known - np.isfinite(column).sum():
            notes.append(
                f"{name}: not learnt from {withheld:,} of its values, which lie so far from all "
                "other series that the model would give them away. A joint model keeps them."
            )
    if not notes:
        return table
    pairs = zip(table.series, stack.split(values), strict=True)
    series = tuple(replace(one, values=own) for one, own in pairs)
    return replace(table, series=series, notes=(*table.notes, *notes))


def _outlying(column: np.ndarray, stack: Stack) -> np.ndarray:
    lows, highs = (finite(stack.per_series(column, end)) for end in ("min", "max"))
    is_far = (column > _ceiling(highs, lows)) | (-column > _ceiling(-lows, -highs))
    is_far &= ~is_small_whole(column)
    far, known = (np.bincount(stack.series, rows) for rows in (is_far, np.isfinite(column)))
    return is_far | (far > FAR_SHARE * known)[stack.series]


def _ceiling(highs: np.ndarray, lows: np.ndarray) -> float:
    """The greatest of the series' `highs` below a gap that sets the few above it apart, or inf.

    The gap must be wider than the range below it, and pass Grubbs's test. That is on a scale that
    is logarithmic but near zero, since series of very different sizes are ordinary.
    """
    highs, count = np.sort(highs)[::-1], len(highs)
    if count <= MIN_HOLDERS:
        return np.inf
    logs, floor = np.arcsinh(3 * highs / (np.median(np.abs(highs)) or 1)), np.sort(lows)[count // 5]
    for few in range(min(MIN_HOLDERS - 1, count - MIN_HOLDERS), 0, -1):
        rest = logs[few:]
        rest = rest.clip(3 * np.median(rest) - 2 * rest[0])  # a low outlier would hide a high one
        critical = -scipy.special.stdtrit(len(rest) - 1, SIGNIFICANCE / count)
        limit = rest.mean() + critical * rest.std(ddof=1) * np.sqrt(1 + 1 / len(rest))
        if logs[few - 1] > limit and highs[few - 1] - highs[few] > highs[few] - floor:
            return highs[few]
    return np.inf
