"""What a divergence asks of a kernel, and the built-in kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lab.arrays import is_traced
from lab.checks import one_of, positive
from lab.clouds.distances import squared_distances
from lab.errors import InputError
from lab.paths.kernel import PathKernel

KernelLike = str | Callable[[Tensor, Tensor], Tensor]
Bandwidth = float | Tensor

# exp(-100) is nothing beside 1, and stopping there keeps slow subnormal numbers out of the algebra.
LOWEST_EXPONENT = -100.0


class Kernel(ABC):
    """A symmetric kernel on points of any shape. Only `__call__` is required."""

    positive_definite = True

    @abstractmethod
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """The Gram matrix k(a_i, b_j), from (n, ...) and (m, ...) to (n, m)."""

    def diagonal(self, a: Tensor) -> Tensor:
        """k(a_i, a_i), of shape (n,)."""
        return torch.cat([self(part, part).diagonal().clone() for part in a.split(128)])

    @torch.enable_grad()
    def is_learnt(self, a: Tensor) -> bool:
        """Whether the kernel has parameters that want gradients, as seen on the points `a`."""
        return self(a[:1].detach(), a[:1].detach()).requires_grad

    def pull_back(self, a: Tensor, b: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The Gram matrix, and the gradients in a and in b of sum_ij weights_ij k(a_i, b_j)."""
        with torch.inference_mode(False), torch.enable_grad():
            a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
            gram = self(a, b)
            if not gram.requires_grad:
                raise InputError("`kernel` has no gradient. Write it with torch operations.")
            # The graph is kept because part of it, such as a learnt bandwidth, is the caller's.
            in_a, in_b = torch.autograd.grad(
                gram, (a, b), weights.expand_as(gram), retain_graph=True
            )
        if not (in_a.isfinite().all() and in_b.isfinite().all()):
            raise InputError("`kernel` has a NaN or infinite gradient, perhaps where a equals b.")
        return gram.detach(), in_a, in_b


class FunctionKernel(Kernel):
    """A user's function or module `(a, b) -> Gram matrix`, with its answers checked."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.function = function

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        gram = self.function(a, b)
        shape = (len(a), len(b))
        if not (isinstance(gram, Tensor) and gram.shape == shape and gram.dtype == a.dtype):
            raise InputError(
                f"`kernel(a, b)` must return a float64 tensor of shape (len(a), len(b)) = {shape}."
            )
        if not (is_traced() or gram.isfinite().all()):
            raise InputError("`kernel(a, b)` returned NaN or infinite values.")
        return gram


class Linear(Kernel):
    """a . b, for points that are features already."""

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b.T

    def diagonal(self, a: Tensor) -> Tensor:
        return a.square().sum(1)

    def pull_back(self, a: Tensor, b: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights = weights.expand(len(a), len(b))
        return a @ b.T, weights @ b, weights.T @ a


class RadialKernel(Kernel):
    """A function of s = |a - b|^2 / bandwidth^2. `bandwidth` may be a learnable tensor."""

    def __init__(self, bandwidth: Bandwidth = 1.0) -> None:
        check_bandwidth(bandwidth)
        self.bandwidth = bandwidth if isinstance(bandwidth, Tensor) else float(bandwidth)

    @abstractmethod
    def profile(self, s: Tensor) -> Tensor:
        """k as a function of s."""

    @abstractmethod
    def slope(self, s: Tensor, k: Tensor) -> Tensor:
        """-2 dk/ds, given k too. At a kink it is zero."""

    def spectral_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of t with k = E exp(-t^2 s / 2), from which random features are made."""
        raise InputError(f"The kernel {type(self).__name__} has no random features.")

    def precision(self, like: Tensor) -> Bandwidth:
        """1 / bandwidth^2, ready to multiply `like`."""
        h = self.bandwidth
        return (h.to(like.device).to(like.dtype).reshape(()) if isinstance(h, Tensor) else h) ** -2

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self.profile(squared_distances(a, b).mul_(self.precision(a)))

    def diagonal(self, a: Tensor) -> Tensor:
        return self.profile(a.new_zeros(len(a)))

    def pull_back(self, a: Tensor, b: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        precision = self.precision(a)
        s = squared_distances(a, b).mul_(precision)
        gram = self.profile(s)
        pull = self.slope(s, gram) * weights
        a, b = (a - b[0]) * precision, (b - b[0]) * precision
        return gram, pull @ b - pull.sum(1)[:, None] * a, pull.T @ a - pull.sum(0)[:, None] * b


class Gaussian(RadialKernel):
    """exp(-s / 2)."""

    def profile(self, s: Tensor) -> Tensor:
        return _decay(s, 0.5)

    def slope(self, s: Tensor, k: Tensor) -> Tensor:
        return k

    def spectral_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.ones(count)


class Laplace(RadialKernel):
    """exp(-sqrt s): the Matern kernel of smoothness 1/2."""

    def profile(self, s: Tensor) -> Tensor:
        return _decay(_root(s), 1.0)

    def slope(self, s: Tensor, k: Tensor) -> Tensor:
        return torch.where(s > 0, k / _root(s), 0.0)

    def spectral_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.chisquare(1, count) ** -0.5


class Matern(RadialKernel):
    """(1 + r) exp(-r) with r = sqrt(3 s): the Matern kernel of smoothness 3/2."""

    def profile(self, s: Tensor) -> Tensor:
        r = _root(3 * s).clamp_max(-LOWEST_EXPONENT)
        return (1 + r) * _decay(r, 1.0)

    def slope(self, s: Tensor, k: Tensor) -> Tensor:
        return 3 * k / (1 + _root(3 * s))

    def spectral_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return (rng.chisquare(3, count) / 3) ** -0.5


class InverseMultiquadric(RadialKernel):
    """1 / sqrt(1 + s), whose heavy tail reaches distant points."""

    def profile(self, s: Tensor) -> Tensor:
        return (1 + s).rsqrt()

    def slope(self, s: Tensor, k: Tensor) -> Tensor:
        return k**3

    def spectral_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.chisquare(1, count) ** 0.5


class Energy(RadialKernel):
    """-|a - b|. Its squared MMD is the energy distance, in the data's units."""

    positive_definite = False

    def profile(self, s: Tensor) -> Tensor:
        return -_root(s)

    def slope(self, s: Tensor, k: Tensor) -> Tensor:
        return torch.where(s > 0, -1 / k, 0.0)


KERNELS: dict[str, type[RadialKernel]] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "matern": Matern,
    "imq": InverseMultiquadric,
    "energy": Energy,
}


def check_bandwidth(bandwidth: Bandwidth, kernel: KernelLike | None = "gaussian") -> None:
    """Refuse a bandwidth that `kernel` does not take, or whose square overflows or vanishes."""
    if kernel is not None and not takes_bandwidth(kernel):
        raise InputError("`bandwidth` does not apply to the energy kernel or to one of your own.")
    if torch.compiler.is_compiling() or (isinstance(bandwidth, Tensor) and is_traced()):
        return  # its value cannot be read
    h = positive(bandwidth.detach() if isinstance(bandwidth, Tensor) else bandwidth, "bandwidth")
    if not 1e-100 < h < 1e100:
        raise InputError(f"`bandwidth` must lie between 1e-100 and 1e100, but it is {h:g}.")


def takes_bandwidth(kernel: KernelLike) -> bool:
    if callable(kernel):
        return isinstance(kernel, PathKernel)
    return one_of(kernel, "kernel", KERNELS) != "energy"


def make_kernel(kernel: KernelLike, bandwidth: Bandwidth | None) -> Kernel:
    """The kernel that a name or a function stands for."""
    if bandwidth is not None:
        check_bandwidth(bandwidth, kernel)
    if callable(kernel):
        return kernel if isinstance(kernel, Kernel) else FunctionKernel(kernel)
    return KERNELS[one_of(kernel, "kernel", KERNELS)](1.0 if bandwidth is None else bandwidth)


def _decay(s: Tensor, rate: float) -> Tensor:
    return (s * -rate).clamp_min_(LOWEST_EXPONENT).exp_()


def _root(s: Tensor) -> Tensor:
    """The square root, with a zero derivative at zero instead of an infinite one."""
    return s.clamp_min(torch.finfo(s.dtype).tiny).sqrt()
