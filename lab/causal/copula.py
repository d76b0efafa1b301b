"""How the series of a joint model move together: a Student t copula on their noise."""

from math import comb, lgamma
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import torch
from torch import Tensor, nn

from lab.causal.market import followed, market_loadings
from lab.draws import Draws

DEGREES = (4, 6, 8, 12, 20, 40)  # even, so that the distribution function is a short sum
_LEAST_OVERLAP = 10
_PAIRS = 40
_USUAL_CONTAGION, _CONTAGION_SD = 0.1, 0.05  # its prior, among prices
# By simulation, contagion adds these multiples of theta (1 - rho) to the correlation rho of two
# normal scores, and to the mean of x^2 y.
_ADDED, _COSKEWNESS = 0.73, -0.68


class Copula(nn.Module):
    """Each series keeps its own law given its past, and their surprises come together.

    The fewer the `degrees` of freedom, the more often extreme surprises coincide. The greater the
    `contagion`, the more often falls do, rather than rises.
    """

    factors: Tensor
    degrees: Tensor
    contagion: Tensor

    def __init__(self, channels: int, series: int) -> None:
        super().__init__()
        self.register_buffer("factors", torch.eye(series).repeat(channels, 1, 1))
        self.register_buffer("degrees", torch.full((channels,), DEGREES[-1]))
        self.register_buffer("contagion", torch.zeros(channels))

    def fit(self, errors: np.ndarray, ticks: np.ndarray, series: np.ndarray, walks: Tensor) -> None:
        """From (D, n) standardised errors, with the time and the series of each.

        Each pair of series is judged on the times that it shares, so some may start late.
        """
        for channel, column in enumerate(errors):
            grid = np.full((ticks.max() + 1, self.factors.shape[1]), np.nan)
            grid[ticks, series] = column
            table = pd.DataFrame(grid).dropna(how="all")
            levels = (table.rank() / (table.count() + 1)).to_numpy()
            scores = scipy.special.ndtri(levels)  # of ranks, which outliers do not move
            correlation = shrunk(torch.from_numpy(_pairwise(scores)), len(table)).numpy()
            self.degrees[channel] = _likeliest_degrees(levels, correlation)
            self.contagion[channel] = theta = _contagion(scores, correlation) * bool(walks[channel])
            rest = (correlation - _ADDED * theta) / (1 - _ADDED * theta)
            self.factors[channel] = torch.from_numpy(np.linalg.cholesky(rest))

    def among(self, members: np.ndarray, walks: Tensor) -> "Ties":
        """The copula on just these series. The channels flagged as `walks` follow a market."""
        rows = self.factors.cpu()[:, members].double()
        correlations, every = rows @ rows.mT, torch.ones(len(members), dtype=torch.bool)
        factors = torch.linalg.cholesky(correlations).to(self.factors)
        loadings = torch.stack([market_loadings(own, every) for own in correlations]).to(factors)
        return Ties(factors, loadings * walks, self.degrees.tolist(), self.contagion.tolist())


class Ties(NamedTuple):
    """A row's uniform numbers, as a continuous function of `width` independent standard normals."""

    factors: Tensor  # (D, members, members)
    loadings: Tensor  # (D, members)
    degrees: list[int]
    contagion: list[float]

    @property
    def members(self) -> int:
        return self.loadings.shape[1]

    @property
    def likeness(self) -> Tensor:
        """The standard deviation of the members' mean score, in the first channel."""
        return self.factors[0].mean(0).norm()

    @property
    def width(self) -> int:
        return self.loadings.numel() + sum(self._common)

    @property
    def _common(self) -> list[int]:
        """How many normals all members share, in each channel: for the radius, then the frailty."""
        return [v + (theta > 0) for v, theta in zip(self.degrees, self.contagion, strict=True)]

    def normals(self, paths: int, draws: Draws) -> Tensor:
        """(width, paths), where a path holds all the members."""
        own = draws.normal(len(self.factors), paths, self.members)
        return torch.cat([*own, *(draws.normal(paths, count) for count in self._common)], dim=1).T

    def uniforms(self, normals: Tensor, lags: Tensor | None = None) -> Tensor:
        """(D, paths * members), with the members of a path side by side.

        The market follows the (lags, D, paths * members) latest rows, if they are given.
        """
        own, *common = normals.T.split([self.loadings.numel(), *self._common], dim=1)
        scores, levels = own.unflatten(1, self.loadings.shape).transpose(0, 1) @ self.factors.mT, []
        for channel, (score, shared) in enumerate(zip(scores, common, strict=True)):
            degrees, theta = self.degrees[channel], self.contagion[channel]
            if lags is not None:
                score = followed(score, self.loadings[channel], lags[:, channel], _ADDED * theta)
            radius = shared[:, :degrees].square().mean(1, keepdim=True)
            level = student_cdf(score * radius.rsqrt(), degrees)
            levels.append((frail(level, shared[:, -1:], theta) if theta else level).flatten())
        return torch.stack(levels)


def frail(levels: Tensor, normal: Tensor, theta: float) -> Tensor:
    """L(-log(u) / W), for a shared W of mean 1 and variance theta, with the Laplace transform L.

    Uniform u stay uniform however they are tied, and a small W pulls them all down, as in Marshall
    and Olkin's draw from Clayton's copula. W is the square of a linear function of the `normal`.
    """
    share = 1 - (1 - theta / 2) ** 0.5
    frailty = ((1 - share) ** 0.5 + share**0.5 * normal).square() + 1e-9
    t = -levels.clamp(1e-8, 1).log() / frailty
    return ((share - 1) * t / (1 + 2 * share * t)).exp() * (1 + 2 * share * t).rsqrt()


def _pairwise(scores: np.ndarray) -> np.ndarray:
    """The correlations of (times, series) scores with gaps. A pair seldom seen gets the mean."""
    known, scores = np.isfinite(scores).astype(float), np.nan_to_num(scores)
    squares = scores.T**2 @ known + 1e-12
    correlation = scores.T @ scores / np.sqrt(squares * squares.T)
    is_told = (known.T @ known >= _LEAST_OVERLAP) & ~np.eye(len(squares), dtype=bool)
    correlation[~is_told] = correlation[is_told].sum() / max(is_told.sum(), 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _contagion(scores: np.ndarray, correlation: np.ndarray) -> float:
    """The theta that gives pairs of normal `scores` their mean x^2 y, weighed against a prior.

    It may supply no more than half of the correlation that all the series have in common.
    """
    count, known = len(correlation), np.isfinite(scores).sum(1)
    usual = (correlation.sum() - count) / (count * (count - 1))
    first, second, third = (np.nansum(scores**power, axis=1) for power in (1, 2, 3))
    thetas = (first * second - third)[known > 1] / (known * (known - 1))[known > 1]
    thetas /= _COSKEWNESS * (1 - usual)
    if len(thetas) < _LEAST_OVERLAP:
        return 0.0
    prior_rows = thetas.var() / _CONTAGION_SD**2
    theta = (thetas.sum() + prior_rows * _USUAL_CONTAGION) / (len(thetas) + prior_rows + 1e-12)
    common = min(usual, 1 / np.linalg.solve(correlation, np.ones(count)).sum())
    return float(max(0, min(theta, common / (2 * _ADDED))))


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


def shrunk(products: Tensor, rows: int) -> Tensor:
    """A positive definite correlation matrix from mean products over so many rows.

    It leans toward equal correlations, the more so with fewer rows for each channel. That keeps
    the variance of a portfolio, which leaning toward no correlation would understate.
    """
    size, identity = len(products), torch.eye(len(products), dtype=products.dtype)
    values, axes = torch.linalg.eigh(products + 1e-9 * identity)
    products = axes * values.clamp(min=1e-9) @ axes.T
    scales = products.diag().rsqrt()
    correlation = products * scales * scales[:, None]
    usual = ((correlation.sum() - size) / max(size * (size - 1), 1)).clamp(0, 0.99)
    equal = usual + (1 - usual) * identity
    return correlation.lerp(equal, size / (size + rows)).lerp(identity, 1e-4)
