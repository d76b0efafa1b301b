"""What a report may show of a table's values: only what several rows and several series share.

Each function takes `values`, and the number of the `series` that holds each.
"""

import numpy as np
import pandas as pd

from lab.tables.space.marginal import MIN_HOLDERS, is_shared


def is_aggregate(holders: np.ndarray, series: int) -> bool:
    """Whether rows with these `holders`, of so many `series` in all, may be shown as one figure."""
    return len(holders) >= MIN_HOLDERS and bool(is_shared(len(pd.unique(holders)), series))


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
    order, count = np.argsort(values), len(pd.unique(series))
    holders, ranks = series[order], np.searchsorted(values[order], grid)
    low, high = shared_range(values, series)
    kept = [max(int(np.searchsorted(grid, low, "right")) - 1, 0)]
    for edge in range(kept[0] + 1, len(grid)):
        if grid[edge - 1] <= high and is_aggregate(holders[ranks[kept[-1]] : ranks[edge]], count):
            kept.append(edge)
    return grid[kept if len(kept) > 1 else []]
