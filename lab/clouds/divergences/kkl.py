"""The regularised kernel Kullback-Leibler divergence of Chazal, Korba and Bach (2024).

With S_p = E_p[phi phi'] and G = alpha S_p + (1 - alpha) S_q,

    KKL = tr S_p log S_p - tr S_p log G.

Its first variation is phi' W phi, with W = log S_p - log G - alpha Dlog_G[S_p] in p and
W = -(1 - alpha) Dlog_G[S_p] in q. The matrices here are held in the eigenbasis of G.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from lab.checks import positive, whole
from lab.clouds.cloud import Cloud
from lab.clouds.divergences.base import (
    Comparison,
    Divergence,
    FeatureComparison,
    Side,
    second_moment,
)
from lab.clouds.features import fit_features
from lab.clouds.kernels import Kernel
from lab.errors import InputError

ALPHA = 0.01

# Eigenvalues of S_p below this are rounding. The logarithm treats them all alike.
_FLOOR = 1e-15


class KKL(Divergence):
    name = "kkl"

    def __init__(self, alpha: float = ALPHA, features: int | None = None, seed: int = 0) -> None:
        self.alpha = positive(alpha, "alpha", below=1)
        self.features = None if features is None else whole(features, "features", 2)
        self.seed = whole(seed, "seed", 0)

    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> "KKLComparison":
        return KKLComparison(p, q, kernel, self)

    def stable_step(self, bandwidth: float) -> float:
        return 0.25 * bandwidth**2 / (1 - math.log(self.alpha))


class KKLComparison(FeatureComparison):
    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, divergence: KKL) -> None:
        points = torch.cat([p.points, q.points])
        super().__init__(
            p, q, kernel, fit_features(kernel, points, divergence.features, divergence.seed)
        )
        self.alpha = alpha = divergence.alpha
        phi = self.features.values
        if (torch.linalg.vector_norm(phi, dim=1) - 1).abs().max() > 1e-6:
            raise InputError(
                "KKL needs a `kernel` with k(a, a) = 1. Divide yours by sqrt(k(a, a) k(b, b))."
            )
        own = second_moment(self.phi[0], p.weights)
        mixture = second_moment(self.phi[1], (1 - alpha) * q.weights).add_(own, alpha=alpha)
        spectrum, self.basis = torch.linalg.eigh(mixture)
        # S_p = root' root. With fewer points than features, root root' is the smaller matrix.
        self.root = None
        if len(p) < len(own):
            rotated = self.phi[0] @ self.basis
            self.own = second_moment(rotated, p.weights)
            self.root = rotated.mul_(p.weights.sqrt()[:, None])
        else:
            self.own = self.basis.T @ own @ self.basis
        # G >= alpha S_p, which keeps ratios bounded where G's eigenvalues are lost in rounding.
        self.spectrum = spectrum.maximum(alpha * self.own.diagonal().clamp_min(_FLOOR))
        small = self.own if self.root is None else self.root @ self.root.T
        self.own_spectrum, self.own_basis = torch.linalg.eigh(small)

    def value(self) -> Tensor:
        entropy = self.own_spectrum @ self.own_spectrum.clamp_min(_FLOOR).log()
        return (entropy - self.own.diagonal() @ self.spectrum.log()).clamp_min(0)

    def gradient(self, side: Side = 0) -> Tensor:
        if side or self.root is None:
            return super().gradient(side)
        # root log S_p = log(root root') root, so W need not be formed.
        p, vectors = self.clouds[0], self.own_basis
        rows = (vectors * self._own_logarithms()) @ vectors.T @ self.root
        rows.addmm_(self.root, self._log_derivative, alpha=-self.alpha)
        rows.addcmul_(self.root, self._diagonal()).mul_(2 * p.weights.sqrt()[:, None])
        return self.features.pull_back(p.points, rows @ self.basis.T)

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        return (self.slopes(phi, side) * phi).sum(1) / 2

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        operator = (self.alpha - 1) * self._log_derivative if side else self._operator
        return torch.linalg.multi_dot([phi, self.basis, operator, self.basis.T]).mul_(2)

    @cached_property
    def _log_derivative(self) -> Tensor:
        """Dlog_G[S_p]: S_p times (log g_i - log g_j) / (g_i - g_j), entry by entry."""
        g = self.spectrum
        lower = torch.minimum(g[:, None], g)
        excess = (g[:, None] - g).abs_().div_(lower).clamp_min_(1e-300)
        return excess.log1p().div_(excess).div_(lower).mul_(self.own)

    @cached_property
    def _operator(self) -> Tensor:
        """W in p, less the value -log(alpha) - 1 that it takes far from both clouds."""
        vectors = self.own_basis
        if self.root is not None:
            vectors = self.root.T @ vectors / self.own_spectrum.clamp_min(_FLOOR).sqrt()
        scaled = vectors * self._own_logarithms()
        operator = self._log_derivative.addmm(scaled, vectors.T, beta=-self.alpha)
        operator.diagonal().add_(self._diagonal())
        return operator

    def _own_logarithms(self) -> Tensor:
        """The eigenvalues of log S_p above its floor, which are zero on its null space."""
        return (self.own_spectrum / _FLOOR).clamp_min(1).log()

    def _diagonal(self) -> Tensor:
        """The part of `_operator` that is diagonal: the floor, the constant and -log G."""
        return math.log(self.alpha * _FLOOR) + 1 - self.spectrum.log()
