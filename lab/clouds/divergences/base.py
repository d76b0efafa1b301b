"""The protocol of a divergence, and what KKL and KALE share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import torch
from torch import Tensor

from lab.clouds.cloud import Cloud
from lab.clouds.distances import blocks
from lab.clouds.features import Features
from lab.clouds.kernels import Kernel
from lab.errors import InputError

Side = Literal[0, 1]  # 0 is p, and 1 is q
DivergenceFunction = Callable[[Cloud, Cloud, Kernel], Tensor]


class Comparison(ABC):
    """D(p || q) for two given clouds, with the derivatives in p that a flow needs."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel) -> None:
        self.clouds, self.kernel = (p, q), kernel

    @abstractmethod
    def value(self) -> Tensor:
        """The divergence, a scalar."""

    @abstractmethod
    def gradient(self) -> Tensor:
        """The gradient of the value in the points of p, (n, d)."""

    def first_variation(self, points: Tensor) -> Tensor:
        """The value's rate of growth with the mass of p at (k, d) `points`, up to a constant."""
        raise InputError("This `divergence` does not define its first variation.")

    def velocity(self, points: Tensor) -> Tensor:
        """Minus the gradient of the first variation, from (k, d) to (k, d)."""
        raise InputError("This `divergence` does not define its velocity field.")


class Divergence(ABC):
    """What a flow descends. `name` labels the result, and `features` counts any random features."""

    name = "divergence"
    features: int | None = None

    @abstractmethod
    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> Comparison:
        """Compare p with q, under no_grad. `last` is the previous answer, for warm starts."""

    def stable_step(self, bandwidth: float) -> float:
        """A fixed step size that is safe at this bandwidth: about one over the curvature."""
        return bandwidth**2 / 2


class FunctionDivergence(Divergence):
    """A user's function `(p, q, kernel) -> scalar`, differentiated by autograd."""

    def __init__(self, function: DivergenceFunction) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> Comparison:
        return _AutogradComparison(p, q, kernel, self.function)


class _AutogradComparison(Comparison):
    @torch.inference_mode(False)  # which turns gradients on too
    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, function: DivergenceFunction) -> None:
        super().__init__(p, q, kernel)
        self.function, points = function, p.points.clone().requires_grad_()
        value = self._at(Cloud(points, p.weights.clone()))
        self._value, self._gradient = value.detach(), _derivative(value, points, "p.points")

    def value(self) -> Tensor:
        return self._value

    def gradient(self) -> Tensor:
        return self._gradient

    @torch.inference_mode(False)
    def first_variation(self, points: Tensor) -> Tensor:
        return self._rate(points).detach()

    @torch.inference_mode(False)
    def velocity(self, points: Tensor) -> Tensor:
        points = points.detach().clone().requires_grad_()
        return -_derivative(self._rate(points).sum(), points, "p.points")

    def _rate(self, points: Tensor) -> Tensor:
        """The derivative in the weights of `points`, which join p with a weight of zero."""
        p, masses = self.clouds[0], points.new_zeros(len(points), requires_grad=True)
        value = self._at(Cloud(torch.cat([p.points, points]), torch.cat([p.weights, masses])))
        return _derivative(value, masses, "p.weights", create_graph=points.requires_grad)

    def _at(self, p: Cloud) -> Tensor:
        value = self.function(p, self.clouds[1].copy(), self.kernel)
        if not (isinstance(value, Tensor) and value.ndim == 0 and value.isfinite()):
            raise InputError("`divergence(p, q, kernel)` must return a finite scalar tensor.")
        return value


def _derivative(value: Tensor, argument: Tensor, name: str, create_graph: bool = False) -> Tensor:
    found = None
    if value.requires_grad:
        (found,) = torch.autograd.grad(
            value, argument, create_graph=create_graph, allow_unused=True
        )
    if found is None or not found.isfinite().all():
        raise InputError(
            f"`divergence` has no finite gradient in {name}. Compute it from {name} with torch "
            "operations."
        )
    return found


class ClosedFormComparison(Comparison):
    """A comparison with derivatives in q and in the kernel too, as a torch loss needs."""

    @abstractmethod
    def gradient(self, side: Side = 0) -> Tensor:
        """The gradient of the value in one cloud's points."""

    @abstractmethod
    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        """The value's rate of growth with one cloud's mass at `points`, up to a constant."""

    @abstractmethod
    def kernel_term(self) -> Tensor:
        """A scalar with the value's gradient in the kernel's own parameters."""


class FeatureComparison(ClosedFormComparison):
    """A comparison through `features` that were fitted to the points of p and then of q."""

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, features: Features) -> None:
        super().__init__(p, q, kernel)
        self.features = features

    def phi(self, side: Side) -> Tensor:
        """The features of one cloud's points, (n, r)."""
        count = len(self.clouds[0])
        return self.features.own(slice(count, None) if side else slice(count))

    def in_blocks(self, side: Side) -> Iterator[tuple[slice, Tensor]]:
        """The same a block at a time, with each block's rows of that cloud."""
        cloud, first = self.clouds[side], side * len(self.clouds[0])
        for part in blocks(cloud.points, 1024):
            rows = slice(first + part.start, first + min(part.stop, len(cloud)))
            yield part, self.features.own(rows)

    @abstractmethod
    def potential(self, phi: Tensor, side: Side) -> Tensor:
        """The first variation as a function of features, from (k, r) to (k,)."""

    @abstractmethod
    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        """The gradient of `potential` in the features: (k, r), or (1, r) if it is constant."""

    def gradient(self, side: Side = 0) -> Tensor:
        cloud = self.clouds[side]
        slopes = torch.empty_like(cloud.points)
        for part, phi in self.in_blocks(side):
            slopes[part] = self.features.pull_back(cloud.points[part], self.slopes(phi, side))
        return torch.einsum("n,n...->n...", cloud.weights, slopes)

    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        parts = (points[part] for part in blocks(points, 1024))
        return torch.cat([self.potential(self.features.at(part), side) for part in parts])

    def velocity(self, points: Tensor) -> Tensor:
        parts, features = (points[part] for part in blocks(points, 1024)), self.features
        return -torch.cat([features.pull_back(a, self.slopes(features.at(a), 0)) for a in parts])

    def kernel_term(self) -> Tensor:
        sides: tuple[Side, Side] = (0, 1)
        slopes = [self.clouds[s].weights[:, None] * self.slopes(self.phi(s), s) for s in sides]
        with torch.enable_grad():
            return self.features.kernel_term(torch.cat(slopes))


def second_moment(parts: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """sum_i weights_i phi_i phi_i', (r, r), over blocks of `phi` (n, r) and `weights` (n,)."""
    lower = None
    for phi, weights in parts:
        rank, weighted = phi.shape[1], phi.T * weights
        lower = phi.new_zeros(rank, rank) if lower is None else lower
        # torch has no symmetric product, so bands of rows stop at the diagonal.
        band = max(64, rank // 8) if phi.is_cpu else rank
        for start in range(0, rank, band):
            end = start + band
            lower[start:end, :end].addmm_(weighted[start:end], phi[:, :end])
    assert lower is not None
    return lower.tril_().add_(lower.tril(-1).T)
