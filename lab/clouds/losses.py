"""MMD, KALE and KKL as functions of two arrays of points.

`x` is (n, d) and `y` is (m, d). Weights are (n,) and (m,), non-negative, and are scaled to sum to
one. Numpy in gives a float. Torch in gives a scalar of the same dtype and device, differentiable in
the points, the weights and the kernel's parameters. The work is done in float64.

`kernel` is "gaussian", exp(-|a - b|^2 / (2 bandwidth^2)), another name in `KERNELS`, or a function
from two batches of points to their Gram matrix. Without a `bandwidth`, `default_bandwidth(x, y)` is
used, as a constant.
"""

from typing import Any

from lab.arrays import Array
from lab.clouds.autograd import differentiable_value
from lab.clouds.bandwidth import typical_distance
from lab.clouds.cloud import as_clouds, like_tensors, tensors_among
from lab.clouds.divergences.choice import ALPHA, LAM, Divergence
from lab.clouds.kernels import Bandwidth, KernelLike, RadialKernel, make_kernel, takes_bandwidth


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
    return _loss(Divergence("mmd"), x, y, x_weights, y_weights, kernel, bandwidth)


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
    divergence = Divergence("kale", lam=lam, features=features, seed=seed)
    return _loss(divergence, x, y, x_weights, y_weights, kernel, bandwidth)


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
    divergence = Divergence("kkl", alpha=alpha, features=features, seed=seed)
    return _loss(divergence, x, y, x_weights, y_weights, kernel, bandwidth)


def _loss(
    divergence: Divergence,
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
    value = differentiable_value(divergence, p, q, make_kernel(kernel, bandwidth))
    tensors = tensors_among(x, y) or tensors_among(x_weights, y_weights, bandwidth)
    return like_tensors(value, tensors) if tensors else value.item()
