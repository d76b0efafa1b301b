"""The squared maximum mean discrepancy: over blocks of the Gram matrix, or through features."""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement, product, starmap
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from lab.clouds.cloud import Cloud
from lab.clouds.distances import blocks
from lab.clouds.divergences.base import (
    ClosedFormComparison,
    Comparison,
    Divergence,
    FeatureComparison,
    Side,
)
from lab.clouds.features import (
    MAX_STREAMED_RANK,
    STREAMED_FROM,
    ExplicitFeatures,
    Features,
    exact_features,
)
from lab.clouds.kernels import LOWEST_EXPONENT, Gaussian, Kernel, Linear, RadialKernel
from lab.errors import InputError

_BLOCK = 256
_GAUSSIAN_BLOCK = 384
_FEATURES_FROM = 30_000  # points; fewer are summed sooner than they are factored
_FARTHEST = 50  # bandwidths from the centre, within which expanded squares are right to 1e-12


class MMD(Divergence):
    name = "mmd"

    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> ClosedFormComparison:
        points = torch.cat([p.points, q.points])
        features: Features | None = ExplicitFeatures(points) if isinstance(kernel, Linear) else None
        size = len(points)
        is_definite = isinstance(kernel, RadialKernel) and kernel.positive_definite
        if is_definite and size >= _FEATURES_FROM and not kernel.is_learnt(points):
            # At about this rank the two ways cost the same.
            limit = min(2 * math.isqrt(size), MAX_STREAMED_RANK)
            features = exact_features(kernel, points, limit, streamed=size >= STREAMED_FROM)
        return MeanComparison(p, q, kernel, features) if features else MMDComparison(p, q, kernel)


class MeanComparison(FeatureComparison):
    """MMD^2 = |E_p phi - E_q phi|^2, which needs no Gram matrix."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, features: Features) -> None:
        super().__init__(p, q, kernel, features)
        self.gap = self._mean(0) - self._mean(1)

    def _mean(self, side: Side) -> Tensor:
        weights = self.clouds[side].weights
        return torch.stack([weights[part] @ phi for part, phi in self.in_blocks(side)]).sum(0)

    def value(self) -> Tensor:
        return self.gap @ self.gap

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        return phi @ self.slopes(phi, side)[0]

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        return (-2 if side else 2) * self.gap[None]


class _Sums(NamedTuple):
    value: Tensor
    gradients: Tensor


class MMDComparison(ClosedFormComparison):
    """MMD^2 = c' K c, where K is the joint Gram matrix and c the signed `masses` of p - q."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel) -> None:
        super().__init__(p, q, kernel)
        self.points = torch.cat([p.points, q.points])
        self.masses = torch.cat([p.weights, -q.weights])
        self._parts = blocks(self.points, _BLOCK)
        self._sums: _Sums | None = None  # the value comes with the gradients, if those come first

    def value(self) -> Tensor:
        sums = self._sums = self._sums or self._gaussian_sums()
        total = None if sums is None else sums.value
        if total is None:
            total = sum(starmap(self._term, self._pairs()), self.points.new_zeros(()))
        if total < -1e-6 * self.kernel(self.points[:_BLOCK], self.points[-1:]).abs().max() - 1e-12:
            raise InputError("`kernel` is not positive definite on these points.")
        return total.clamp_min(0)

    def gradient(self, side: Side = 0) -> Tensor:
        self._sums = self._sums or self._gaussian_sums() or self._kernel_sums()
        return self._sums.gradients.split([len(cloud) for cloud in self.clouds])[side]

    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        witness = points.new_zeros(len(points))
        for i, j in product(blocks(points, _BLOCK), self._parts):
            witness[i] += self.kernel(points[i], self.points[j]) @ self.masses[j]
        return (-2 if side else 2) * witness

    def velocity(self, points: Tensor) -> Tensor:
        slope = torch.zeros_like(points)
        for i, j in product(blocks(points, _BLOCK), self._parts):
            slope[i] += self.kernel.pull_back(points[i], self.points[j], self.masses[j])[1]
        return -2 * slope

    def kernel_term(self) -> Tensor:
        with torch.enable_grad():
            terms = [checkpoint(self._term, i, j, use_reentrant=False) for i, j in self._pairs()]
            return torch.stack(terms).sum()

    def _pairs(self) -> Iterator[tuple[slice, slice]]:
        """The blocks on and above the diagonal. Those above it count twice."""
        return combinations_with_replacement(self._parts, 2)

    def _term(self, i: slice, j: slice) -> Tensor:
        gram = self.kernel(self.points[i], self.points[j])
        return (1 if i == j else 2) * self.masses[i] @ gram @ self.masses[j]

    def _kernel_sums(self) -> _Sums:
        gradients, total = torch.zeros_like(self.points), self.points.new_zeros(())
        for i, j in self._pairs():
            rows, columns = (1 if i == j else 2) * self.masses[i], self.masses[j]
            weights = torch.outer(rows, columns)
            gram, in_i, in_j = self.kernel.pull_back(self.points[i], self.points[j], weights)
            gradients[i] += in_i
            gradients[j] += in_j
            total += rows @ gram @ columns
        return _Sums(total, gradients)

    def _gaussian_sums(self) -> _Sums | None:
        """The same for the Gaussian kernel, in four passes over each block, if that is accurate.

        With z in bandwidths, the exponent z_i . z_j - |z_i|^2 / 2 - |z_j|^2 / 2 is one product.
        """
        if type(self.kernel) is not Gaussian or len(self._parts) == 1:
            return None
        unit = self.kernel.precision(self.points) ** 0.5
        z = ((self.points - self.points.mean(0)) * unit).T
        halves, ones = z.square().sum(0, keepdim=True) / 2, torch.ones_like(z[:1])
        if halves.max() > _FARTHEST**2 / 2:
            return None
        # Powers of two are the quicker to compute.
        left, right = torch.cat([z, -halves, ones]) / math.log(2), torch.cat([z, ones, -halves])
        moments = torch.cat([z, ones]) * self.masses
        sums = torch.zeros_like(moments)
        for i, j in combinations_with_replacement(blocks(self.points, _GAUSSIAN_BLOCK), 2):
            gram = (left[:, i].T @ right[:, j]).clamp_min_(LOWEST_EXPONENT).exp2_()
            sums[:, j].addmm_(moments[:, i], gram)
            if i != j:
                sums[:, i].addmm_(moments[:, j], gram.T)
        pulls, witness = sums[:-1], sums[-1]
        return _Sums(self.masses @ witness, (2 * unit * self.masses * (pulls - witness * z)).T)
