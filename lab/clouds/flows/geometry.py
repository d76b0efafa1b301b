"""What a flow does differently for points and for paths: its coordinates, kernel and bandwidths.

The optimisers always move an (n, D) array of coordinates, which are a linear function of the
particles. A narrow kernel sees detail but cannot pull from afar, so the default bandwidth starts
wide and narrows in stages. Particles that have already settled start at the narrow end.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import scipy
import torch
from torch import Tensor

from lab.arrays import Array, as_tensor
from lab.clouds.cloud import SMALLEST, Cloud, as_clouds, check_range, typical_distance
from lab.clouds.distances import sliced_w2, squared_distances, subsample
from lab.clouds.divergences import KALE, KKL, MMD
from lab.clouds.divergences.base import Comparison, Divergence
from lab.clouds.features import pivoted_cholesky
from lab.clouds.flows.mesh import AFFORDABLE_NODES, Mesh
from lab.clouds.kernels import (
    FunctionKernel,
    KernelLike,
    Linear,
    RadialKernel,
    check_bandwidth,
    make_kernel,
    takes_bandwidth,
)
from lab.errors import InputError
from lab.paths.development import as_paths
from lab.paths.kernel import PathKernel

UNLIKE_UNITS = 10  # columns whose spreads differ by this factor are taken to have different units

_SAMPLE = 1024
_AFFORDABLE_RANK = 600
_PATH_MAPS = 8, 6  # how many, and their order: small maps keep a step cheap
_NARROWEST = 0.5  # below this bandwidth, even neighbouring paths have unrelated developments
_NEAR = 0.8  # the kernel between two paths that can pull on each other
_LEAST_BEND = 1e-3  # of the source's roughness: the unit of roughness if the target is straight
_WIDE = 8.0  # the bandwidth that suits a channel whose paths are already in the target's range
_MAX_LENGTH = 5000  # the cosine transform is a square matrix of this size

Compare = Callable[[Tensor, Comparison | None], Comparison]


class Geometry(ABC):
    """The space in which particles move onto `target`, a float64 tensor in the user's units."""

    target: Tensor
    scale: Tensor  # what each column of the particles is divided by
    narrows: bool  # whether the kernel has a bandwidth to narrow

    @abstractmethod
    def encode(self, particles: Tensor) -> Tensor:
        """The (n, D) coordinates of particles."""

    @abstractmethod
    def decode(self, coordinates: Tensor) -> Tensor:
        """The inverse of `encode`. It is linear, so it converts velocities too."""

    @abstractmethod
    def bandwidths(self, coordinates: Tensor) -> list[float]:
        """The default bandwidths for moving from here onto the target, widest first."""

    @abstractmethod
    def stage(
        self, divergence: Divergence, bandwidth: float | None, coordinates: Tensor
    ) -> tuple[Compare, float | None, float]:
        """A function that compares coordinates with the target, its bandwidth and its reach."""

    def stray_distance(self, coordinates: Tensor) -> float:
        """How far the outermost particle lies beyond the target."""
        return 0.0

    def units(self, coordinates: Tensor) -> Tensor:
        """The (D,) units in which L-BFGS should measure the coordinates from here on."""
        return torch.ones_like(coordinates[0])

    @cached_property
    def goal(self) -> Cloud:
        """The target, in coordinates."""
        return Cloud.uniform(self.encode(self.target))


class PointGeometry(Geometry):
    """Points in space. The coordinates are the points, with each column divided by its `scale`."""

    def __init__(
        self, target: Tensor, kernel: KernelLike, scale: Array, *, mesh: bool = False
    ) -> None:
        self.mesh = mesh
        self.target, self.kernel, self.narrows = target, kernel, takes_bandwidth(kernel)
        self.scale = as_tensor(scale, "scale", ("columns",)).detach().to(target.device).double()
        if len(self.scale) != target.shape[1] or self.scale.min() <= 0:
            raise InputError(f"`scale` must be {target.shape[1]} positive numbers, one a column.")

    def encode(self, particles: Tensor) -> Tensor:
        return particles / self.scale

    def decode(self, coordinates: Tensor) -> Tensor:
        return coordinates * self.scale

    def bandwidths(self, coordinates: Tensor) -> list[float]:
        """From the distance that is left to go, down to the spacing of the target's points."""
        gap = sliced_w2(coordinates, self.goal.points)
        # Clouds that overlap without matching look close in projection, yet need a wide kernel.
        overlapping = min(8 * gap, float(typical_distance(self.goal, self.goal)))
        widest = max(1.5 * gap, overlapping, abs(self.stray_distance(coordinates)))
        bandwidths = [max(self._narrowest(coordinates), SMALLEST)]
        # Small steps near the end leave the fewest particles stuck on the wrong part of the target.
        while (wider := bandwidths[-1] * (math.sqrt(2) if len(bandwidths) < 7 else 2)) <= widest:
            bandwidths.append(wider)
        return bandwidths[::-1]

    def stage(
        self, divergence: Divergence, bandwidth: float | None, coordinates: Tensor
    ) -> tuple[Compare, float | None, float]:
        kernel = make_kernel(self.kernel, bandwidth)

        def compare(coordinates: Tensor, last: Comparison | None) -> Comparison:
            return divergence.compare(Cloud.uniform(coordinates), self.goal, kernel, last)

        if isinstance(kernel, RadialKernel) and kernel.positive_definite:
            h = float(kernel.bandwidth)
            if self.mesh:
                mesh = Mesh(coordinates, self.goal.points, h)
                return partial(mesh.compare, divergence, kernel), h, h
            return compare, h, h
        return compare, None, float(typical_distance(Cloud.uniform(coordinates), self.goal)) / 2

    def stray_distance(self, coordinates: Tensor) -> float:
        y = self.goal.points
        centre = y.mean(0)
        return float((coordinates - centre).norm(dim=1).max() - (y - centre).norm(dim=1).max())

    def _narrowest(self, x: Tensor) -> float:
        """An eighth of the target's radius, or wider if its points are sparse or of high rank."""
        y = self.goal.points
        if (y == y[0]).all():
            return float(typical_distance(Cloud.uniform(x), self.goal)) / 8
        radius = float(typical_distance(self.goal, self.goal)) / math.sqrt(2)
        spacing = _spacing(subsample(y, max(2, min(len(x), _SAMPLE))))
        bandwidth = min(max(radius / 8, 2 * spacing), radius)
        sample = subsample(y, _SAMPLE)
        while len(y) > _SAMPLE and bandwidth < radius:
            nodes = len(Mesh(y, y, bandwidth).target) if self.mesh else 0
            kernel = make_kernel(self.kernel, bandwidth)
            if nodes <= AFFORDABLE_NODES and pivoted_cholesky(kernel, sample, _AFFORDABLE_RANK):
                break
            bandwidth *= math.sqrt(2)
        return bandwidth


def column_scale(source: Array, target: Array) -> list[float]:
    """The `scale` that a flow of points chooses, for (n, d) and (m, d) points.

    It is all ones, unless one column spreads over ten times as widely as another, in which case one
    kernel could not serve both. Then it is each column's spread as a share of the widest.
    """
    clouds = as_clouds(source, target, names=("source", "target"))
    spreads = torch.maximum(*(_spreads(cloud.points.detach()) for cloud in clouds))
    shares = (spreads / spreads.max()).where(spreads > 0, 1.0)
    return shares.tolist() if shares.min() < 1 / UNLIKE_UNITS else [1.0] * len(shares)


class PathGeometry(Geometry):
    """Paths (n, T, d). The coordinates are each channel's cosine transform over time.

    Each frequency is divided by the distance that it has to travel, so that descent is well
    conditioned for levels, walks and noise alike. A development is nearly blind to small wiggles,
    so the default kernel is given each channel's roughness as a further channel.
    """

    def __init__(self, source: Tensor, target: Tensor, kernel: KernelLike | None, seed: int):
        _, length, channels = target.shape
        if isinstance(kernel, str | RadialKernel):
            raise InputError(
                f"This `kernel` is for (n, d) points, but the target is {tuple(target.shape)}. "
                "Leave it out to move paths."
            )
        if length > _MAX_LENGTH:
            raise InputError(f"A flow takes paths of up to {_MAX_LENGTH:,} steps, not {length:,}.")
        check_range("The paths of `target`", target)  # they alone set the kernel's scale
        self.target, self.is_default = target, kernel is None
        if kernel is None:
            kernel = PathKernel(2 * channels, *_PATH_MAPS, seed=seed).to(target.device)
        self.kernel = kernel
        self.narrows = isinstance(self.kernel, PathKernel)

        cosines = scipy.fft.dct(np.eye(length), axis=0, norm="ortho")
        self.cosines = torch.from_numpy(cosines).to(target)
        travel = _travel(self.cosines @ source, self.cosines @ target)
        size = travel.square().mean(0).sqrt().where(travel.any(0), 1.0)
        self.travel, self.scale = travel.maximum(1e-6 * size), torch.ones_like(size)
        self.least_units = _spreads(self.encode(source)).clamp_min(1e-6)
        start, end = (_bends(paths).square().mean((0, 1)).sqrt() for paths in (source, target))
        self.bend = end.maximum(_LEAST_BEND * start).maximum(1e-9 * size)
        if isinstance(self.kernel, PathKernel):
            self.kernel.calibrate(as_paths(self._seen(target), "target", self.kernel.channels))

    def encode(self, particles: Tensor) -> Tensor:
        return (self.cosines @ particles / self.travel).flatten(1)

    def decode(self, coordinates: Tensor) -> Tensor:
        return self.cosines.T @ (coordinates.unflatten(1, self.travel.shape) * self.travel)

    def bandwidths(self, coordinates: Tensor) -> list[float]:
        """Halvings, from one at which nearly every path has a neighbour on the other side."""
        x, y = (subsample(paths, 128) for paths in (self.decode(coordinates), self.target))
        bandwidths = [_NARROWEST]
        while bandwidths[-1] < 1e6:
            features = self._features(bandwidths[-1], x)
            gram = features(x) @ features(y).T
            if min(gram.amax(0).quantile(0.05), gram.amax(1).quantile(0.05)) > _NEAR:
                break
            bandwidths.append(2 * bandwidths[-1])
        return bandwidths[::-1]

    def stage(
        self, divergence: Divergence, bandwidth: float | None, coordinates: Tensor
    ) -> tuple[Compare, float | None, float]:
        view: Callable[[Tensor], Tensor] = torch.clone
        if not self.narrows or bandwidth is None:
            kernel = make_kernel(self.kernel, bandwidth)
        else:
            check_bandwidth(bandwidth)
            features = self._features(bandwidth, self.decode(coordinates))
            # Ours need only features, so each path is developed once. Others are given the paths.
            if isinstance(divergence, KKL | KALE | MMD):
                view, kernel = features, Linear()
            else:
                kernel = FunctionKernel(lambda a, b: features(a) @ features(b).T)
        q = Cloud.uniform(view(self.target).detach())

        def compare(coordinates: Tensor, last: Comparison | None) -> Comparison:
            previous = last.inner if isinstance(last, _MappedComparison) else None
            return _MappedComparison(
                lambda z: view(self.decode(z)),
                coordinates,
                lambda p: divergence.compare(p, q, kernel, previous),
            )

        return compare, bandwidth, min(bandwidth or 1.0, _WIDE)

    def units(self, coordinates: Tensor) -> Tensor:
        """The distances left to travel, which fall steeply as a distant source arrives."""
        return _travel(coordinates, self.goal.points).maximum(self.least_units)

    def _features(self, bandwidth: float, start: Tensor) -> Callable[[Tensor], Tensor]:
        """The kernel's feature map, for a stage of a flow that began at the paths `start`."""
        kernel = self.kernel
        assert isinstance(kernel, PathKernel)
        if not self.is_default:
            return partial(kernel.features, bandwidth=bandwidth)
        # A channel is blurred only as far as it needs, so that one far away does not hide the rest.
        assert kernel.centre is not None and kernel.scale is not None
        gaps = (self._seen(start) - kernel.centre) / kernel.scale
        widths = (16 * gaps.square().mean((0, 1)).sqrt()).clamp_min(_WIDE).clamp_max(bandwidth)
        softness = (widths[start.shape[2] :] / _WIDE).clamp_min(1)
        return lambda paths: kernel.features(self._seen(paths, softness), widths)

    def _seen(self, paths: Tensor, softness: Tensor | float = 1.0) -> Tensor:
        """For the default kernel, add each channel's running sum of absolute second differences."""
        if not self.is_default:
            return paths
        # The absolute value is rounded near zero, where its kink would stall L-BFGS.
        sizes = ((_bends(paths) / self.bend).square() + 0.1 * softness**2).sqrt()
        return torch.cat([paths, sizes.cumsum(1)], 2)


class _MappedComparison(Comparison):
    """A comparison of `view(coordinates)` with the target, differentiated through `view`."""

    def __init__(
        self,
        view: Callable[[Tensor], Tensor],
        coordinates: Tensor,
        compare: Callable[[Cloud], Comparison],
    ) -> None:
        self.view = view
        seen, pull_back = self._traced(coordinates)
        self.inner = compare(Cloud.uniform(seen))
        self._gradient = pull_back(self.inner.gradient())

    def value(self) -> Tensor:
        return self.inner.value()

    def gradient(self) -> Tensor:
        return self._gradient

    def first_variation(self, points: Tensor) -> Tensor:
        return self.inner.first_variation(self.view(points))

    def velocity(self, points: Tensor) -> Tensor:
        seen, pull_back = self._traced(points)
        return pull_back(self.inner.velocity(seen))

    @torch.inference_mode(False)  # which turns gradients on too
    def _traced(self, coordinates: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        coordinates = coordinates.detach().clone().requires_grad_()
        seen = self.view(coordinates)
        return seen.detach(), lambda slopes: torch.autograd.grad(seen, coordinates, slopes)[0]


def _spacing(points: Tensor) -> float:
    """The median distance from a point to its nearest neighbour."""
    squares = squared_distances(points, points).fill_diagonal_(torch.inf)
    return float(squares.amin(1).median().sqrt())


def _spreads(points: Tensor) -> Tensor:
    """Each column's standard deviation, which is exactly zero for a constant."""
    return (points - points[0]).std(0, correction=0)


def _travel(x: Tensor, y: Tensor) -> Tensor:
    """For each coordinate, the root mean square distance from a row of x to a row of y."""
    return (_spreads(x) ** 2 + _spreads(y) ** 2 + (x.mean(0) - y.mean(0)) ** 2).sqrt()


def _bends(paths: Tensor) -> Tensor:
    """Second differences over time, (n, T, d), with zeros for the first two steps."""
    bends = paths.diff(n=2, dim=1)
    return torch.nn.functional.pad(bends, (0, 0, paths.shape[1] - bends.shape[1], 0))
