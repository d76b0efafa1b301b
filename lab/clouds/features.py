"""Finite feature maps, phi(a) . phi(b) = k(a, b), that turn operators into small matrices."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from lab.clouds.cholesky import MAX_DENSE, MAX_ENTRIES, exact_factor
from lab.clouds.distances import blocks
from lab.clouds.kernel import Kernel
from lab.clouds.kernels import RadialKernel
from lab.errors import InputError


class Features(ABC):
    """A feature map fitted to `points` (n, d), whose own features are `values` (n, r)."""

    points: Tensor
    values: Tensor

    @abstractmethod
    def at(self, points: Tensor) -> Tensor:
        """phi(points), from (k, d) to (k, r)."""

    @abstractmethod
    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        """The gradient of slopes_i . phi(a) at each a = points_i. `slopes` is (k, r) or (1, r)."""

    @abstractmethod
    def kernel_term(self, slopes: Tensor) -> Tensor:
        """A scalar with the gradient of sum(slopes * values) in the kernel's own parameters."""


class CholeskyFeatures(Features):
    """phi(a) = L^-1 k(pivots, a), exact on the points that it was fitted to."""

    def __init__(self, kernel: Kernel, points: Tensor) -> None:
        self.kernel, self.points = kernel, points
        self.values, pivots = exact_factor(kernel, points)
        self.anchors, self.triangle = points[pivots], self.values[pivots]

    def at(self, points: Tensor) -> Tensor:
        gram = self.kernel(points, self.anchors)
        return torch.linalg.solve_triangular(self.triangle, gram.T, upper=False).T

    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        return self.kernel.pull_back(points, self.anchors, self._on_anchors(slopes))[1]

    def kernel_term(self, slopes: Tensor) -> Tensor:
        weights = self._on_anchors(slopes)
        through_triangle = self._on_anchors(self.values).T @ weights / 2
        direct = (weights * self.kernel(self.points, self.anchors)).sum()
        return direct - (through_triangle * self.kernel(self.anchors, self.anchors)).sum()

    def _on_anchors(self, rows: Tensor) -> Tensor:
        """Each function rows_i . phi, as coefficients of k(anchors, .)."""
        return torch.linalg.solve_triangular(self.triangle.T, rows.T, upper=True).T


class FourierFeatures(Features):
    """Cosines and sines at `count` / 2 random frequencies, so that k(a, a) = 1 holds exactly."""

    def __init__(self, kernel: Kernel, points: Tensor, count: int, seed: int) -> None:
        if not isinstance(kernel, RadialKernel):
            raise InputError("`features` needs one of the built-in kernels.")
        most = min(MAX_DENSE, MAX_ENTRIES // len(points))
        if count > most or count % 2:
            raise InputError(
                f"`features` must be even, and at most {most:,} for {len(points):,} points."
            )
        rng = np.random.default_rng(seed)
        draws = rng.standard_normal((points.shape[1], count // 2))
        self.directions = torch.from_numpy(draws * kernel.spectral_scales(count // 2, rng)).to(
            points
        )
        self.kernel, self.points = kernel, points
        self.values = points.new_empty(len(points), count)
        for part in blocks(points, 1024):
            self.values[part] = self.at(points[part])

    def at(self, points: Tensor) -> Tensor:
        angles = (points - self.points[0]) @ self._frequencies()
        return torch.cat([angles.cos(), angles.sin()], 1) / math.sqrt(angles.shape[1])

    def pull_back(self, points: Tensor, slopes: Tensor) -> Tensor:
        (cos, sin), (on_cos, on_sin) = self.at(points).chunk(2, 1), slopes.chunk(2, 1)
        return (on_sin * cos - on_cos * sin) @ self._frequencies().T

    def kernel_term(self, slopes: Tensor) -> Tensor:
        return (slopes * self.at(self.points)).sum()

    def _frequencies(self) -> Tensor:
        return self.directions * self.kernel.precision(self.points) ** 0.5
