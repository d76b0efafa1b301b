"""What a report may show of a table's values: only what several rows and several series share.

Each function takes a number for each row, and the number of that row's `series`.
"""

import numpy as np
import pandas as pd

from lab.tables.space.support import MIN_HOLDERS, Support


def shared_bins(bins: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The `bins` that hold five rows, from five series or from all."""
    support = Support.of(bins, series)
    return support.distinct[support.shared & (support.counts >= MIN_HOLDERS)]


def shared_range(values: np.ndarray, series: np.ndarray, tail: float = 0.0) -> tuple[float, float]:
    """The low and the high end that five rows, five series and a share `tail` of the rows reach.

    No outlying row or series moves them. They cross if the series have too little in common.
    """
    ends, rank = [], max(MIN_HOLDERS, int(tail * np.isfinite(values).sum()) + 1)
    for signed in (pd.Series(values), -pd.Series(values)):
        by_series = signed.groupby(series).min().nsmallest(MIN_HOLDERS)
        ends.append(max(by_series.max(), signed.nsmallest(rank).max()))
    return ends[0], -ends[1]


def shared_edges(values: np.ndarray, series: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """A histogram's edges for finite `values`: the `grid`, merged until each bin is aggregate."""
    order, least = np.argsort(values), min(MIN_HOLDERS, len(pd.unique(series)))
    holders, ranks = series[order], np.searchsorted(values[order], grid)
    low, high = shared_range(values, series)
    kept = [max(int(np.searchsorted(grid, low, "right")) - 1, 0)]
    for edge in range(kept[0] + 1, len(grid)):
        inside = holders[ranks[kept[-1]] : ranks[edge]]
        if grid[edge - 1] <= high and len(inside) >= MIN_HOLDERS and len(set(inside)) >= least:
            kept.append(edge)
    return grid[kept if len(kept) > 1 else []]
