"""MMD, KALE and KKL as functions of two arrays of points.

`x` is (n, d) and `y` is (m, d). Weights are (n,) and (m,), non-negative, and are scaled to sum to
one. Numpy in gives a float. Torch in gives a scalar of the same dtype and device, differentiable in
the points, the weights and the kernel's parameters. The work is done in float64.

`kernel` is "gaussian", exp(-|a - b|^2 / (2 bandwidth^2)), another name in `KERNELS`, or a function
from two batches of points to their Gram matrix. Without a `bandwidth`, `default_bandwidth(x, y)` is
used, as a constant.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lab.arrays import Array
from lab.clouds.cloud import Cloud, as_clouds, like_arrays, typical_distance
from lab.clouds.divergences import ALPHA, KALE, KKL, LAM, MMD
from lab.clouds.kernels import (
    Bandwidth,
    Kernel,
    KernelLike,
    RadialKernel,
    make_kernel,
    takes_bandwidth,
)
from lab.errors import LabError


def mmd(
    x: Array,
    y: Array,
    bandwidth: Bandwidth | None = None,
    *,
    kernel: KernelLike = "gaussian",
    x_weights: Array | None = None,
    y_weights: Array | None = None,
) -> Any:
    """MMD^2 = E k(x, x') + E k(y, y') - 2 E k(x, y), between (n, d) and (m, d) points.

    Memory grows with n + m. With kernel="energy" this is the energy distance.
    """
    return _loss(MMD(), x, y, x_weights, y_weights, kernel, bandwidth)


def kale(
    x: Array,
    y: Array,
    lam: float = LAM,
    bandwidth: Bandwidth | None = None,
    *,
    kernel: KernelLike = "gaussian",
    x_weights: Array | None = None,
    y_weights: Array | None = None,
    features: int | None = None,
    seed: int = 0,
) -> Any:
    """KALE(x || y) = (1 + lam) max_f {1 + E_x f - E_y exp f - lam |f|^2 / 2}, over the RKHS.

    `x` is (n, d) and `y` is (m, d). It nears KL as `lam` shrinks, and MMD^2 / 2 as it grows.
    It is exact, unless `features` asks for that many random Fourier features, drawn from `seed`.
    """
    return _loss(KALE(lam, features, seed), x, y, x_weights, y_weights, kernel, bandwidth)


def kkl(
    x: Array,
    y: Array,
    alpha: float = ALPHA,
    bandwidth: Bandwidth | None = None,
    *,
    kernel: KernelLike = "gaussian",
    x_weights: Array | None = None,
    y_weights: Array | None = None,
    features: int | None = None,
    seed: int = 0,
) -> Any:
    """KKL_alpha(x || y) = tr S_x (log S_x - log(alpha S_x + (1 - alpha) S_y)), for 0 < alpha < 1.

    S_x is the kernel covariance operator of `x` (n, d), and S_y that of `y` (m, d).
    It is exact, unless `features` asks for that many random Fourier features, drawn from `seed`.
    """
    return _loss(KKL(alpha, features, seed), x, y, x_weights, y_weights, kernel, bandwidth)


def _loss(
    divergence: MMD | KALE | KKL,
    x: Array,
    y: Array,
    x_weights: Array | None,
    y_weights: Array | None,
    kernel: KernelLike,
    bandwidth: Bandwidth | None,
) -> Any:
    is_own = not isinstance(kernel, str | RadialKernel)
    p, q = as_clouds(x, y, x_weights, y_weights, any_shape=is_own)
    if bandwidth is None and takes_bandwidth(kernel):
        bandwidth = typical_distance(p, q) / 2
    value = _differentiable_value(divergence, p, q, make_kernel(kernel, bandwidth))
    has_tensors = isinstance(x, Tensor) or isinstance(y, Tensor)
    return like_arrays(value, *((x, y) if has_tensors else (x_weights, y_weights, bandwidth)))


def _differentiable_value(
    divergence: MMD | KALE | KKL, p: Cloud, q: Cloud, kernel: Kernel
) -> Tensor:
    """D(p || q), differentiable once in both clouds' points and weights, and in the kernel."""
    x, y = p.support(), q.support()
    term = kernel(x.points[:1].detach(), y.points[:1].detach())
    learnt, recording = term.requires_grad, torch.is_grad_enabled()
    with torch.no_grad():
        comparison = divergence.compare(x.copy(), y.copy(), kernel)
        term = comparison.kernel_term() if learnt else term
        rules: list[tuple[Tensor, Callable[[], Tensor]]] = [
            (x.points, lambda: comparison.gradient(0)),
            (y.points, lambda: comparison.gradient(1)),
            (p.weights, lambda: comparison.first_variation(p.points, 0)),
            (q.weights, lambda: comparison.first_variation(q.points, 1)),
            (term, lambda: torch.ones_like(term)),
        ]
        # Gradients are taken now, so that the graph does not keep the features alive.
        gradients = [rule() if recording and arg.requires_grad else None for arg, rule in rules]
        value = comparison.value()
    return _WithGradients.apply(value, gradients, *(argument for argument, _ in rules))


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: list[Tensor | None], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # once_differentiable would let a second derivative through, with this term missing.
        if torch.is_grad_enabled():
            raise LabError(
                "mmd, kale and kkl have first derivatives only, so create_graph=True is refused."
            )
        return None, None, *(None if g is None else upstream * g for g in ctx.gradients)
