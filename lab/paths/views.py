"""The views of a sample of paths that the two-sample test develops.

Small random maps mostly see where a path goes, and large ones see only noise. So each view is the
running sum of one standardised quantity, scaled to a known root quadratic variation. Views are
computed from both samples pooled and never see the labels, which keeps the test exact.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

_MAX_PAIRS = 64


def views(paths: np.ndarray, random: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Named float32 paths (B, T', d') made from `paths` (B, T, d), whatever its channels' units."""
    for name, quantity, scales in _quantities(paths, random):
        centred = quantity - quantity.mean((0, 1), np.float64).astype(np.float32)
        spread = np.sqrt(np.square(centred).mean((0, 1), np.float64)).astype(np.float32)
        varies = spread > 1e-6
        if varies.any():
            increments = centred[..., varies] / spread[varies]
            walk = increments.cumsum(axis=1) / increments[0].size ** 0.5
            for suffix, scale in zip(("", ", in detail"), scales, strict=False):
                yield name + suffix, scale * walk


def _quantities(
    paths: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, tuple[float, ...]]]:
    _, length, channels = paths.shape

    def products(first: np.ndarray, second: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        i, j = random.permutation(np.argwhere(wanted))[:_MAX_PAIRS].T
        return first[..., i] * second[..., j]

    levels = _normal_scores(paths)
    yield "levels", levels, (0.15, 0.6)
    yield "sizes of levels", abs(levels), (0.4,)
    steps = levels
    if length > 1:
        steps = _normal_scores(np.diff(paths, axis=1))
        yield "steps", steps, (0.15, 1.0)
        yield "sizes of steps", abs(steps), (0.3,)
    pairs = np.ones((channels, channels), bool)
    if channels > 1:
        yield "co-movement", products(steps, steps, np.triu(pairs, 1)), (0.15,)
    if length > 2:
        yield "consecutive steps", products(steps[:, :-1], steps[:, 1:], pairs), (0.15,)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Each channel by its ranks, so that neither units nor outliers set the scale."""
    rows = values.reshape(-1, values.shape[2])
    return ndtri(rankdata(rows, axis=0) / (len(rows) + 1)).astype(np.float32).reshape(values.shape)
