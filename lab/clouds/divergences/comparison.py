"""What every divergence offers once it has been evaluated on two clouds."""

from abc import ABC, abstractmethod
from itertools import product
from typing import Literal

import torch
from torch import Tensor

from lab.clouds.cloud import Cloud
from lab.clouds.distances import blocks
from lab.clouds.features import CholeskyFeatures, Features, FourierFeatures
from lab.clouds.kernel import Kernel
from lab.errors import InputError

Side = Literal[0, 1]  # of p, or of q


class Comparison(ABC):
    """D(p || q) with its derivatives, which are computed when asked for. Use it under no_grad."""

    rank: int | None = None

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel) -> None:
        self.clouds, self.kernel = (p, q), kernel

    @abstractmethod
    def value(self) -> Tensor:
        """The divergence, a scalar."""

    @abstractmethod
    def gradient(self, side: Side = 0) -> Tensor:
        """The gradient of the value in one cloud's points, (n, d)."""

    @abstractmethod
    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        """The value's rate of growth with one cloud's mass at `points`, up to a constant."""

    @abstractmethod
    def velocity(self, points: Tensor) -> Tensor:
        """Minus the gradient of the first variation in p, from (k, d) to (k, d)."""

    @abstractmethod
    def kernel_term(self) -> Tensor:
        """A scalar with the value's gradient in the kernel's own parameters."""


class FeatureComparison(Comparison):
    """A divergence that sees points through features: exact ones, or `features` random ones."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, features: int | None, seed: int) -> None:
        super().__init__(p, q, kernel)
        if not kernel.positive_definite:
            raise InputError("KKL and KALE need a positive definite `kernel`. This one suits MMD.")
        points = torch.cat([p.points, q.points])
        self.features: Features = (
            CholeskyFeatures(kernel, points)
            if features is None
            else FourierFeatures(kernel, points, features, seed)
        )
        self.phi = self.features.values.split([len(p), len(q)])
        self.rank = self.features.values.shape[1]

    @abstractmethod
    def potential(self, phi: Tensor, side: Side) -> Tensor:
        """The first variation as a function of features, from (k, r) to (k,)."""

    @abstractmethod
    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        """The gradient of `potential` in the features: (k, r), or (1, r) if it is constant."""

    def gradient(self, side: Side = 0) -> Tensor:
        cloud, phi = self.clouds[side], self.phi[side]
        parts = [
            self.features.pull_back(cloud.points[part], self.slopes(phi[part], side))
            for part in blocks(phi, 1024)
        ]
        return torch.einsum("n,n...->n...", cloud.weights, torch.cat(parts))

    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        parts = (points[part] for part in blocks(points, 1024))
        return torch.cat([self.potential(self.features.at(part), side) for part in parts])

    def velocity(self, points: Tensor) -> Tensor:
        parts, features = (points[part] for part in blocks(points, 1024)), self.features
        return -torch.cat([features.pull_back(a, self.slopes(features.at(a), 0)) for a in parts])

    def kernel_term(self) -> Tensor:
        sides: tuple[Side, Side] = (0, 1)
        slopes = [self.clouds[s].weights[:, None] * self.slopes(self.phi[s], s) for s in sides]
        with torch.enable_grad():
            return self.features.kernel_term(torch.cat(slopes))


def second_moment(phi: Tensor, weights: Tensor) -> Tensor:
    """sum_i weights_i phi_i phi_i', from (n, r) to (r, r), without a second copy of `phi`."""
    rank = phi.shape[1]
    lower, band = phi.new_zeros(rank, rank), max(64, rank // 8) if phi.is_cpu else rank
    # torch has no symmetric product, so bands of rows stop at the diagonal.
    for part, start in product(blocks(phi, 2048), range(0, rank, band)):
        end = start + band
        lower[start:end, :end].addmm_(phi[part, start:end].T * weights[part], phi[part, :end])
    return lower.tril_().add_(lower.tril(-1).T)
