"""Recognising paths that are windows of one long history, and making them fit to be tested.

A permutation test needs independent paths. Windows that overlap are near copies of each other,
and windows of a series that wanders all sit near the level that it happened to reach.
"""

import numpy as np

_BLOCKS = 8  # the stretches of each history whose step sizes are compared
_BASE = np.uint64(0x9E3779B97F4A7C15)  # any large odd number


def disjoint_windows(paths: np.ndarray) -> np.ndarray | None:
    """The indices of windows that share no row, in order of time, or None if none overlap.

    `paths` (B, T, d) may be shuffled, come from several histories, and each be shifted or rescaled.
    """
    count, length, _ = paths.shape
    steps = np.diff(paths, axis=1)
    _, distinct, copy_of = np.unique(_hashes(paths)[:, -1], return_index=True, return_inverse=True)
    # The direction of two consecutive steps, as an angle, survives any rescaling of a window.
    for rows in (paths, np.round(10 * np.arctan2(steps[:, 1:], steps[:, :-1]))):
        if rows.shape[1] > 1 and (links := _predecessors(rows, distinct[copy_of])):
            break
    else:
        return None
    first, start = links
    for _ in range(count.bit_length()):  # follow the links back, twice as far each time
        first, start = first[first], start + start[first]
    chosen: list[int] = []
    for i in np.lexsort((start, first)):
        if not chosen or first[i] != first[chosen[-1]] or start[i] >= start[chosen[-1]] + length:
            chosen.append(i)
    return np.array(chosen)


def _predecessors(rows: np.ndarray, originals: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """For each window, the one that starts last before it (or itself), and how many steps before.

    `originals` gives the first copy of each window. Independent paths can also match, by chance.
    But then one's tail equals another's head no more often than two heads or two tails are equal.
    """
    count, length, _ = rows.shape
    # Column s - 1 has each window without its last s rows, or its first. One row is no overlap.
    sums, cut = _hashes(rows), np.arange(1, max(2, length - 1))
    heads = sums[:, -1 - cut] * _BASE ** cut.astype(np.uint64)
    tails = sums[:, -1:] - sums[:, cut - 1]
    distinct, before, shifts = np.unique(originals), originals.copy(), np.zeros(count, int)
    few_patterns = len(distinct) < min(count / 2, 4 * length)
    in_order, links = False, 0
    both = np.sort(np.concatenate([heads, tails]), axis=0)
    for column in np.flatnonzero((both[1:] == both[:-1]).any(0))[::-1]:
        head, tail = heads[:, column], tails[:, column]
        follows = head[1:] == tail[:-1]
        if np.sum(head[:-1] != tail[1:]) >= 4 * np.sum(~follows) + 8:
            later = np.flatnonzero(follows) + 1
            earlier, in_order = later - 1, True
        else:
            ranked = distinct[np.argsort(tail[distinct])]
            match = ranked[np.searchsorted(tail[ranked], head) % len(ranked)]
            found = (tail[match] == head) & (head != tail)
            repeats = 2 * len(distinct) - sum(len(np.unique(end)) for end in (head, tail))
            if few_patterns or found[distinct].sum() < 5 * repeats + 2:
                continue
            later, earlier = np.flatnonzero(found), match[found]
            links += found[distinct].sum()
        before[later], shifts[later] = earlier, column + 1
    return (before, shifts) if in_order or links >= 20 else None


def _hashes(rows: np.ndarray) -> np.ndarray:
    """(B, T) polynomial hashes of each window's first 1, 2, ..., T rows, modulo 2^64."""
    _, length, channels = rows.shape
    bits = (rows + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    weights = np.random.default_rng(0).integers(2**63, size=channels, dtype=np.uint64) * 2 + 1
    mixed = (bits ^ bits >> 29 ^ bits >> 47) @ weights
    return np.cumsum(mixed * _BASE ** np.arange(length, dtype=np.uint64), axis=1)


def wanders(windows: np.ndarray) -> np.ndarray:
    """For each channel of a history's disjoint windows (B, T, d), whether it moves as a walk does.

    Rows times the variance of a step, over the variance of the level, counts how often a series
    forgets its past. A random walk gives about 10, and passes 60 about once in a thousand times.
    """
    count, length, _ = windows.shape
    lag = max(1, length // 4)  # a longer lag sees through noise in the readings
    step_variance = (windows[:, lag:] - windows[:, :-lag]).var((0, 1)) / lag
    level_variance = (windows - windows[0, 0]).var((0, 1))  # exactly zero for a constant
    return step_variance < min(60 / (count * length), 1 / lag) * level_variance


def steps_grow_with_level(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether log returns, rather than differences, keep one size throughout two histories.

    `x` and `y` are (B, T) windows of one channel, in order of time. Each choice is scored by the
    Gaussian likelihood of the log mean step size in stretches of the histories. At a price, the
    two may have different sizes, so that a real difference is not explained away by their levels.
    """
    if not ((x > 0).all() and (y > 0).all()):
        return False

    def misfit(*histories: np.ndarray) -> float:
        sizes = []
        for windows in histories:
            stretches = np.array_split(np.abs(np.diff(windows)), min(_BLOCKS, len(windows)))
            sizes.append(np.log([stretch.mean() for stretch in stretches if stretch.any()]))
        if min(map(len, sizes)) < 2:
            return 0.0
        pooled, within = np.concatenate(sizes), np.concatenate([s - s.mean() for s in sizes])
        one_size, two_sizes = len(pooled) / 2 * np.log([pooled.var() + 1e-12, within.var() + 1e-12])
        return min(one_size, two_sizes + 6)

    return bool(misfit(np.log(x), np.log(y)) < misfit(x, y) + 1)  # a near tie goes to returns
