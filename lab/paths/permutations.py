"""Squared distances between the mean features of two groups, under many relabellings at once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

_CHUNK_ENTRIES = 2**22


class Relabelling:
    """Fixed features (N, F) of pooled paths, of which the first `n` are one sample.

    For weights w of 1/n on one group and -1/(N - n) on the other, the distance is |w features|^2.
    """

    def __init__(self, features: Tensor, n: int) -> None:
        self.centred = features - features.mean(0)
        total, width = features.shape
        # The two products have one Frobenius norm, and the smaller is the cheaper to reweight.
        self.gram = self.centred @ self.centred.T if total <= width else None
        product = self.centred.T @ self.centred if self.gram is None else self.gram
        squares = self.centred.square().sum(1)
        factor = total / (n * (total - n) * (total - 1))
        self.mean = factor * squares.sum()
        # The off-diagonal part of the Gram matrix sets the spread, to first order in 1/N.
        off_diagonal = (product.square().sum() - squares.square().sum()).clamp(min=0)
        self.spread = factor * (2 * off_diagonal).sqrt()

    def distances(self, weights: Tensor) -> Tensor:
        """(P, N) weights -> (P,) squared distances."""
        if self.gram is None:
            return (weights @ self.centred).square_().sum(1)
        return (weights @ self.gram).mul_(weights).sum(1)

    def standardised(self, distances: Tensor) -> Tensor:
        """Standard deviations above the mean over all relabellings, or 0 if no path differs."""
        return torch.where(self.spread > 1e-10, (distances - self.mean) / self.spread, 0)


def labellings(
    n: int, m: int, permutations: int, random: np.random.Generator, device: torch.device
) -> Iterator[Tensor]:
    """Chunks of weights (P, n + m): the observed labelling first, then random ones."""
    observed = np.repeat([1 / n, -1 / m], [n, m])
    rows = max(1, _CHUNK_ENTRIES // (n + m))
    for start in range(0, permutations + 1, rows):
        weights = np.tile(observed, (min(rows, permutations + 1 - start), 1))
        shuffled = weights[1:] if start == 0 else weights
        random.permuted(shuffled, axis=1, out=shuffled)
        yield torch.from_numpy(weights).float().to(device)


def pvalue(observed: Tensor, statistics: Tensor) -> float:
    """The share of `statistics`, the observed one among them, that reach `observed`.

    A statistic that differs from it only by rounding is a tie, and counts.
    """
    rounding = 1e-4 * statistics.abs().max()
    return int((statistics >= observed - rounding).sum()) / len(statistics)
