"""The regularised kernel Kullback-Leibler divergence of Chazal, Korba and Bach (2024).

With S_p = E_p[phi phi'] and G = alpha S_p + (1 - alpha) S_q,

    KKL = tr S_p log S_p - tr S_p log G.

Its first variation is phi' W phi, with W = log S_p - log G - alpha Dlog_G[S_p] in p and
W = -(1 - alpha) Dlog_G[S_p] in q. With r features these are r x r matrices. Where r nears the
number of points, the paper's closed form on their Gram matrix is the cheaper.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from lab.checks import positive, whole
from lab.clouds.cloud import SMALLEST, Cloud
from lab.clouds.divergences.base import (
    ClosedFormComparison,
    Comparison,
    Divergence,
    FeatureComparison,
    Side,
    second_moment,
)
from lab.clouds.features import fit_features, suits_gram
from lab.clouds.kernels import Kernel
from lab.errors import InputError

ALPHA = 0.01

# Eigenvalues of S_p below this are rounding. The logarithm treats them all alike.
_FLOOR = 1e-15
_LEAST_GRAM_ALPHA = 1e-4  # the Gram form divides rounding errors by alpha
_FEW_POINTS = 200  # the Gram matrix of so many is decomposed sooner than it is factored


class KKL(Divergence):
    name = "kkl"

    def __init__(self, alpha: float = ALPHA, features: int | None = None, seed: int = 0) -> None:
        self.alpha = positive(alpha, "alpha", below=1)
        if self.alpha < SMALLEST:
            raise InputError(f"`alpha` must be at least {SMALLEST:g}, but it is {alpha!r}.")
        self.features = None if features is None else whole(features, "features", 2)
        self.seed = whole(seed, "seed", 0)

    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> ClosedFormComparison:
        points = torch.cat([p.points, q.points])
        if kernel.positive_definite and (kernel.diagonal(points) - 1).abs().max() > 2e-6:
            raise InputError(
                "KKL needs a `kernel` with k(a, a) = 1. Divide yours by sqrt(k(a, a) k(b, b))."
            )
        may_be_gram = self.features is None and self.alpha >= _LEAST_GRAM_ALPHA
        by_gram = may_be_gram and suits_gram(kernel, points, _FEW_POINTS, len(points) // 3)
        return (KKLByGram if by_gram else KKLByFeatures)(p, q, kernel, self)

    def stable_step(self, bandwidth: float) -> float:
        return 0.25 * bandwidth**2 / (1 - math.log(self.alpha))


class KKLByFeatures(FeatureComparison):
    """`own` is S_p in the `basis` of G's eigenvectors."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, divergence: KKL) -> None:
        points, self.alpha = torch.cat([p.points, q.points]), divergence.alpha
        features = fit_features(
            kernel, points, divergence.features, divergence.seed, may_stream=True
        )
        super().__init__(p, q, kernel, features)
        own = self._covariance(0)
        spectrum, self.basis = torch.linalg.eigh(self._covariance(1).lerp_(own, self.alpha))
        self.own = self.basis.T @ own @ self.basis
        # G >= alpha S_p, which keeps ratios bounded where G's eigenvalues are lost in rounding.
        self.spectrum = spectrum.maximum(self.alpha * self.own.diagonal().clamp_min(_FLOOR))
        self.own_spectrum, self.own_basis = torch.linalg.eigh(self.own)
        self._operators: dict[Side, Tensor] = {}

    def value(self) -> Tensor:
        cross_entropy = -self.own.diagonal() @ self.spectrum.log()
        return (cross_entropy - _entropy(self.own_spectrum)).clamp_min(0)

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        return (self.slopes(phi, side) * phi).sum(1) / 2

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        if side not in self._operators:
            self._operators[side] = 2 * self.basis @ self._operator(side) @ self.basis.T
        return phi @ self._operators[side]

    def _covariance(self, side: Side) -> Tensor:
        weights = self.clouds[side].weights
        return second_moment((phi, weights[part]) for part, phi in self.in_blocks(side))

    def _operator(self, side: Side) -> Tensor:
        """W in G's basis. In p, less the value -log(alpha) - 1 that it has far from both clouds."""
        log_derivative = _log_slopes(self.spectrum).mul_(self.own)
        if side:
            return (self.alpha - 1) * log_derivative
        # Above its floor, log S_p is zero on the null space. The floor itself is diagonal.
        scaled = self.own_basis * (self.own_spectrum / _FLOOR).clamp_min(1).log()
        operator = log_derivative.addmm_(scaled, self.own_basis.T, beta=-self.alpha)
        operator.diagonal().add_(math.log(self.alpha * _FLOOR) + 1 - self.spectrum.log())
        return operator


class KKLByGram(ClosedFormComparison):
    """KKL = tr K_p log K_p - tr P K log K, the paper's Proposition 6.

    K is the Gram matrix of all the points, with rows and columns scaled by the roots of their
    masses in the mixture. K_p is its block for p, divided by alpha, and P is 1 / alpha on that
    block's diagonal and zero elsewhere.
    """

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, divergence: KKL) -> None:
        super().__init__(p, q, kernel)
        self.divergence, alpha, count = divergence, divergence.alpha, len(p)
        self.points = torch.cat([p.points, q.points])
        self.roots = torch.cat([alpha * p.weights, (1 - alpha) * q.weights]).sqrt()
        joint = kernel(self.points, self.points).mul_(self.roots).mul_(self.roots[:, None])
        self.own_spectrum, self.own_basis = torch.linalg.eigh(joint[:count, :count] / alpha)
        spectrum, self.basis = torch.linalg.eigh(joint)
        self.spectrum = spectrum.where(spectrum > _FLOOR * spectrum[-1], 0)
        self.floored = spectrum.clamp_min(alpha * _FLOOR)

    def value(self) -> Tensor:
        shares = self.basis[: len(self.clouds[0])].square().sum(0) / self.divergence.alpha
        cross_entropy = -shares @ (self.spectrum * self.floored.log())
        return (cross_entropy - _entropy(self.own_spectrum)).clamp_min(0)

    def gradient(self, side: Side = 0) -> Tensor:
        points = self.clouds[side].points
        return 2 * self.kernel.pull_back(points, self.points, self._slopes(side))[1]

    def kernel_term(self) -> Tensor:
        slopes = torch.cat([self._slopes(0), self._slopes(1)])
        with torch.enable_grad():
            return (slopes * self.kernel(self.points, self.points)).sum()

    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        return self._by_features.first_variation(points, side)

    def velocity(self, points: Tensor) -> Tensor:
        return self._by_features.velocity(points)

    @cached_property
    def _by_features(self) -> KKLByFeatures:
        """The Gram matrix tells nothing of other points than its own."""
        return KKLByFeatures(*self.clouds, self.kernel, self.divergence)

    def _slopes(self, side: Side) -> Tensor:
        """The derivative of the value in k(a, b), for a in one cloud and b in both."""
        alpha, g, count = self.divergence.alpha, self.floored, len(self.clouds[0])
        rows = slice(count, None) if side else slice(count)
        overlap = second_moment([(self.basis[:count], g.new_full((count,), -1 / alpha))])
        # The divided differences of t log t, by the product rule.
        overlap *= _log_slopes(g).mul_(g).add_(g.log()[:, None])
        slopes = self.basis[rows] @ overlap @ self.basis.T
        if not side:
            scaled = self.own_basis * (self.own_spectrum.clamp_min(_FLOOR).log() + 1)
            slopes[:, :count].addmm_(scaled, self.own_basis.T, alpha=1 / alpha)
        return slopes.mul_(self.roots).mul_(self.roots[rows, None])


def _entropy(spectrum: Tensor) -> Tensor:
    return -spectrum @ spectrum.clamp_min(_FLOOR).log()


def _log_slopes(g: Tensor) -> Tensor:
    """(log g_i - log g_j) / (g_i - g_j), which is 1 / g_i where the two coincide."""
    lower = torch.minimum(g[:, None], g)
    excess = (g[:, None] - g).abs_().div_(lower).clamp_min_(1e-300)
    return excess.log1p().div_(excess).div_(lower)
