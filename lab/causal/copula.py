"""How series move together: a Student t copula on their noise, and a market that prices follow.

Prices that have lately moved together go on doing so. With C the usual correlation of k returns,
v = C 1 / sqrt(1' C 1) is each one's correlation with their sum. The next row has the correlation of
C + excess v v', where the excess is such that the mean correlation lies halfway between the usual
one and that of the last rows.
"""

from math import comb, lgamma
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import torch
from torch import Tensor, nn

from lab.draws import Draws

DEGREES = (4, 6, 8, 12, 20, 40)  # even, so that the distribution function is a short sum
_LEAST_OVERLAP = 10
_PAIRS = 40
ROWS, RATE = 16, 0.9  # the last rows, and how their weights fall
RESPONSE = 0.5
LEAST_ASSETS, LEAST_CORRELATION = 3, 0.1  # below either there is no market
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


def market_loadings(correlation: Tensor, assets: Tensor) -> Tensor:
    """The (k,) v, for the sum of the returns flagged as `assets`. Without a market it is 0."""
    count, sums = assets.sum(), correlation @ assets.to(correlation)
    total = sums[assets].sum()
    if count < LEAST_ASSETS or total - count < LEAST_CORRELATION * count * (count - 1):
        return torch.zeros_like(sums)
    return sums / total.sqrt()


def recent_excess(lags: Tensor, usual: Tensor) -> Tensor:
    """(1, n), from the (lags, assets, n) latest returns and their usual mean correlation.

    A price that is missing, halted or too new repeats one value in its lags, and is left out.
    """
    is_live = (lags[:ROWS] != lags[1 : ROWS + 1]).sum(0) > 0.75 * ROWS
    live, assets = is_live.sum(0, keepdim=True), lags.shape[1]
    weights = RATE ** torch.arange(ROWS, device=lags.device, dtype=lags.dtype)
    weighted = lags[:ROWS] * weights.sqrt()[:, None, None]
    scores = is_live * weighted / weighted.square().sum(0).sqrt().clamp(min=1e-12)
    between = (scores.sum(1).square().sum(0) - live) / (live * (live - 1)).clamp(min=1)
    recent, usual = (1 + (assets - 1) * between.clamp(min=0)) / assets, usual.clamp(0.01, 0.99)
    wanted = usual.lerp(recent, RESPONSE).where(live >= LEAST_ASSETS, usual)
    return (wanted.logit() - usual.logit()).expm1()


def followed(scores: Tensor, v: Tensor, lags: Tensor, added: float = 0.0) -> Tensor:
    """Give (paths, k) normal `scores` with the loadings `v` the correlation that follows `lags`.

    A share of what separates their correlation from 1 is still to be `added`.
    """
    if not v.any():
        return scores
    usual = added + (1 - added) * v.mean().square()
    excess = recent_excess(lags.unflatten(1, scores.shape).mT, usual).T
    move = scores.sum(1, keepdim=True) / v.sum()
    return (scores + ((1 + excess).sqrt() - 1) * move * v) * (1 + excess * v.square()).rsqrt()


class Market(nn.Module):
    """The market among the channels of one table, whose cells are drawn one after another.

    Each cell tells more of the market's move, as in a Kalman filter. `gains` is v in the
    coordinates of independent errors, and `moves @ errors` is the move that earlier cells show.
    """

    loadings: Tensor
    gains: Tensor
    moves: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(channels, 1))
        self.register_buffer("gains", torch.zeros(channels, 1))
        self.register_buffer("moves", torch.zeros(channels, channels))

    def fit(self, correlation: Tensor, whitening: Tensor, assets: Tensor) -> None:
        """`whitening` is the lower triangular matrix that makes the errors independent."""
        self.loadings[:, 0] = market_loadings(correlation, assets)
        self.gains.copy_(whitening @ self.loadings)
        self.moves[1:] = (self.gains * whitening).cumsum(0)[:-1]

    def excess(self, lags: Tensor, assets: Tensor) -> Tensor | None:
        """(1, n) from the (lags, D, n) latest rows, or None if there is no market."""
        if not self.loadings.any():
            return None
        usual = self.loadings[assets].mean().square()
        return recent_excess(lags[:, assets], usual)

    def update(self, excess: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's (D, n) factor on its size of error, and its weight on `moves @ errors`."""
        squares = self.gains.square()
        # What is left of the excess once the earlier cells are known.
        remaining = excess / (1 + excess * (squares.cumsum(0) - squares))
        return (1 + remaining * squares).sqrt(), remaining * self.gains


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
