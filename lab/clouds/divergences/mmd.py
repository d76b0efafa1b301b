"""The squared maximum mean discrepancy, summed over blocks of the Gram matrix."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement, product, starmap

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
from lab.clouds.features import ExplicitFeatures
from lab.clouds.kernels import Kernel, Linear
from lab.errors import InputError

_BLOCK = 256


class MMD(Divergence):
    name = "mmd"

    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> ClosedFormComparison:
        return (MeanComparison if isinstance(kernel, Linear) else MMDComparison)(p, q, kernel)


class MeanComparison(FeatureComparison):
    """MMD^2 = |E_p a - E_q b|^2 under the linear kernel, which needs no Gram matrix."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel) -> None:
        super().__init__(p, q, kernel, ExplicitFeatures(torch.cat([p.points, q.points])))
        self.gap = p.weights @ p.points - q.weights @ q.points

    def value(self) -> Tensor:
        return self.gap @ self.gap

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        return phi @ self.slopes(phi, side)[0]

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        return (-2 if side else 2) * self.gap[None]


class MMDComparison(ClosedFormComparison):
    """MMD^2 = c' K c, where K is the joint Gram matrix and c the signed `masses` of p - q."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel) -> None:
        super().__init__(p, q, kernel)
        self.points = torch.cat([p.points, q.points])
        self.masses = torch.cat([p.weights, -q.weights])
        self._parts = blocks(self.points, _BLOCK)
        self._total: Tensor | None = None  # computed with the gradient, if that comes first

    def value(self) -> Tensor:
        total = self._total
        if total is None:
            total = sum(starmap(self._term, self._pairs()), self.points.new_zeros(()))
        if total < -1e-6 * self.kernel(self.points[:_BLOCK], self.points[-1:]).abs().max() - 1e-12:
            raise InputError("`kernel` is not positive definite on these points.")
        return total.clamp_min(0)

    def gradient(self, side: Side = 0) -> Tensor:
        return self._gradients.split([len(cloud) for cloud in self.clouds])[side]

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

    @cached_property
    def _gradients(self) -> Tensor:
        gradients, total = torch.zeros_like(self.points), self.points.new_zeros(())
        for i, j in self._pairs():
            rows, columns = (1 if i == j else 2) * self.masses[i], self.masses[j]
            weights = torch.outer(rows, columns)
            gram, in_i, in_j = self.kernel.pull_back(self.points[i], self.points[j], weights)
            gradients[i] += in_i
            gradients[j] += in_j
            total += rows @ gram @ columns
        self._total = total
        return gradients
