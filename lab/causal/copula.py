"""What makes several series one system: a Student t copula on the noise of each channel."""

from collections.abc import Mapping
from math import comb, lgamma

import numpy as np
import pandas as pd
import scipy
import torch
from torch import Tensor, nn

from lab.causal import market
from lab.causal.autoregression import shrunk
from lab.draws import Draws

DEGREES = (4, 6, 8, 12, 20, 40)  # even, so that the distribution function is a short sum
_LEAST_OVERLAP = 10
_PAIRS = 40


class Copula(nn.Module):
    """Each series keeps its own law given its past, and their surprises come together.

    The fewer the `degrees` of freedom, the more often extreme surprises coincide.
    """

    factors: Tensor
    degrees: Tensor

    def __init__(self, channels: int, series: int) -> None:
        super().__init__()
        self.register_buffer("factors", torch.eye(series).repeat(channels, 1, 1))
        self.register_buffer("degrees", torch.full((channels,), DEGREES[-1]))

    def fit(self, errors: np.ndarray, ticks: np.ndarray, series: np.ndarray) -> None:
        """From (D, n) standardised errors, with the time and the series of each.

        Each pair of series is judged on the times that it shares, so some may start late.
        """
        count = self.factors.shape[1]
        for channel, column in enumerate(errors):
            grid = np.full((ticks.max() + 1, count), np.nan)
            grid[ticks, series] = column
            table = pd.DataFrame(grid).dropna(how="all")
            levels = table.rank() / (table.count() + 1)
            # The correlation of an elliptical law, from Spearman's, which outliers do not move.
            spearman = levels.corr(min_periods=_LEAST_OVERLAP).to_numpy()
            correlation = 2 * np.sin(np.pi / 6 * spearman)
            pairs = correlation[np.triu_indices(count, 1)]
            usual = np.nanmean(pairs) if np.isfinite(pairs).any() else 0.0
            correlation = np.nan_to_num(correlation, nan=usual)
            np.fill_diagonal(correlation, 1)
            correlation = shrunk(torch.from_numpy(correlation), len(table)).numpy()
            self.factors[channel] = torch.from_numpy(np.linalg.cholesky(correlation))
            self.degrees[channel] = _likeliest_degrees(levels.to_numpy(), correlation)

    def among(self, members: np.ndarray) -> Tensor:
        """The (D, members, members) factors of the copula on just these series."""
        rows = self.factors.cpu()[:, members].double()
        return torch.linalg.cholesky(rows @ rows.mT).to(self.factors)

    def draw(
        self, factors: Tensor, paths: int, draws: Draws, returns: Mapping[int, Tensor] | None = None
    ) -> Tensor:
        """(D, paths * members) uniform numbers, with the members of a path side by side.

        A channel that has its (lags, paths * members) latest `returns` follows the market.
        """
        normal = draws.normal(len(factors), paths, factors.shape[1]) @ factors.mT
        for channel, lags in (returns or {}).items():
            normal[channel] = market.followed(normal[channel], factors[channel], lags)
        levels = []
        for scores, degrees in zip(normal, self.degrees.tolist(), strict=True):
            radius = draws.normal(paths, degrees).square().mean(1, keepdim=True)
            levels.append(student_cdf(scores * radius.rsqrt(), degrees).flatten())
        return torch.stack(levels)


def student_cdf(x: Tensor, degrees: int) -> Tensor:
    """1/2 + x / (2 sqrt(s)) * sum over k < v/2 of C(2k, k) (v / 4s)^k, where s = v + x^2."""
    inverse, total = (degrees + x.square()).reciprocal(), torch.zeros_like(x)
    for k in reversed(range(degrees // 2)):
        total = total * (degrees * inverse) + comb(2 * k, k) / 4**k
    return 0.5 + 0.5 * x * inverse.sqrt() * total


def _likeliest_degrees(levels: np.ndarray, correlation: np.ndarray) -> int:
    """By the likelihood of (times, series) uniform `levels`, over pairs of neighbouring series."""
    left = np.arange(min(len(correlation) - 1, _PAIRS))
    levels, rho = levels[-5000:, : len(left) + 1], correlation[left, left + 1]

    def likelihood(v: int) -> float:
        scores = scipy.special.stdtrit(v, levels)
        a, b = scores[:, :-1], scores[:, 1:]
        both = -(v + 2) / 2 * np.log1p((a**2 - 2 * rho * a * b + b**2) / (v * (1 - rho**2)))
        alone = -(v + 1) / 2 * (np.log1p(a**2 / v) + np.log1p(b**2 / v))
        return np.nansum(both - alone + lgamma(v / 2 + 1) + lgamma(v / 2) - 2 * lgamma(v / 2 + 0.5))

    return max(reversed(DEGREES), key=likelihood)
