"""MMD, KALE and KKL as functions of two samples of points or of paths.

`x` and `y` are points, (n, d) and (m, d), or paths, (n, T, d) and (m, T', d). Weights are (n,) and
(m,), non-negative, and are scaled to sum to one. Numpy in gives a float. Torch in gives a scalar of
the same dtype and device, differentiable in the points, the weights and the kernel's parameters.
The work is done in float64.

`kernel` is "gaussian", exp(-|a - b|^2 / (2 bandwidth^2)), another name in `KERNELS`, a
`PathKernel`, or a function from two batches of points to their Gram matrix. Without a `bandwidth`,
`default_bandwidth(x, y)` is used, as a constant. With neither a kernel nor a bandwidth, arrays of
three axes are paths. Axes in front of a sample's own are batch axes, and broadcast.

`reference` is a second sample of x's law, of the size of `y`, and is held constant. The divergence
from `x` to it is subtracted, which removes the bias of training on minibatches.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lab.arrays import Array, is_traced
from lab.clouds.autograd import DivergenceArguments, differentiable_value
from lab.clouds.cloud import (
    Cloud,
    Layout,
    as_clouds,
    as_points,
    count_axes,
    like_arrays,
    typical_distance,
)
from lab.clouds.divergences import ALPHA, LAM, make_divergence
from lab.clouds.kernels import (
    Bandwidth,
    Kernel,
    KernelLike,
    RadialKernel,
    check_bandwidth,
    make_kernel,
    takes_bandwidth,
)
from lab.errors import InputError
from lab.paths.development import as_paths
from lab.paths.kernel import PathKernel, path_features

_JITTER = 1e-11  # lets a singular Gram matrix be factored without pivoting


def mmd(
    x: Array,
    y: Array,
    bandwidth: Bandwidth | None = None,
    *,
    kernel: KernelLike | None = None,
    reference: Array | None = None,
    x_weights: Array | None = None,
    y_weights: Array | None = None,
) -> Any:
    """The squared maximum mean discrepancy between two samples, of points or of paths.

        MMD^2 = E k(x, x') + E k(y, y') - 2 E k(x, y)

    Memory grows only with n + m. With `kernel="energy"` this is the energy distance.

    Parameters
    ----------
    x, y : arrays (n, d) and (m, d), or (n, T, d) and (m, T', d)
        Points or paths. For a batch of clouds (..., n, d), name a `kernel` or a `bandwidth`.
    bandwidth, kernel, reference, x_weights, y_weights
        As for `lab.kkl`.

    Returns
    -------
    float or Tensor
        A float for numpy inputs, and a differentiable tensor for torch ones.

    Examples
    --------
    >>> x, y = np.zeros((1, 1)), np.ones((1, 1))
    >>> round(lab.mmd(x, y, bandwidth=1.0), 4)  # 2 - 2 exp(-1/2)
    0.7869
    """
    divergence = "mmd", ALPHA, LAM, None, 0
    return _loss(divergence, kernel, bandwidth, x, y, reference, x_weights, y_weights)


def kale(
    x: Array,
    y: Array,
    lam: float = LAM,
    bandwidth: Bandwidth | None = None,
    *,
    kernel: KernelLike | None = None,
    reference: Array | None = None,
    x_weights: Array | None = None,
    y_weights: Array | None = None,
    features: int | None = None,
    seed: int = 0,
) -> Any:
    """The KL approximate lower-bound estimator between two samples, of points or of paths.

        KALE(x || y) = (1 + lam) max_f {1 + E_x f - E_y exp f - lam |f|^2 / 2}

    The maximum is over the kernel's reproducing kernel Hilbert space.

    Parameters
    ----------
    x, y : arrays (n, d) and (m, d), or (n, T, d) and (m, T', d)
        Points or paths. For a batch of clouds (..., n, d), name a `kernel` or a `bandwidth`.
    lam : float
        The positive regularisation. KALE nears KL as it shrinks, and MMD^2 / 2 as it grows.
    bandwidth, kernel, reference, x_weights, y_weights, features, seed
        As for `lab.kkl`.

    Returns
    -------
    float or Tensor
        A float for numpy inputs, and a differentiable tensor for torch ones.

    Raises
    ------
    DivergedError
        If Newton's method does not find the maximum.

    Examples
    --------
    >>> x, y = np.zeros((1, 1)), np.ones((1, 1))
    >>> round(lab.kale(x, y, lam=1e4, bandwidth=1.0), 2)  # near MMD^2 / 2 = 1 - exp(-1/2)
    0.39
    """
    divergence = "kale", ALPHA, lam, features, seed
    return _loss(divergence, kernel, bandwidth, x, y, reference, x_weights, y_weights)


def kkl(
    x: Array,
    y: Array,
    alpha: float = ALPHA,
    bandwidth: Bandwidth | None = None,
    *,
    kernel: KernelLike | None = None,
    reference: Array | None = None,
    x_weights: Array | None = None,
    y_weights: Array | None = None,
    features: int | None = None,
    seed: int = 0,
) -> Any:
    """The regularised kernel Kullback-Leibler divergence between samples of points or of paths.

        KKL(x || y) = tr S_x (log S_x - log(alpha S_x + (1 - alpha) S_y))

    S_x and S_y are the samples' kernel covariance operators. The value lies between 0 and
    log(1 / alpha). The work is done in float64.

    Parameters
    ----------
    x, y : arrays (n, d) and (m, d), or (n, T, d) and (m, T', d)
        Points or paths. For a batch of clouds (..., n, d), name a `kernel` or a `bandwidth`.
    alpha : float
        The regularisation, strictly between 0 and 1.
    bandwidth : float or Tensor, optional
        The kernel's length, in the data's units. By default it is
        `lab.clouds.default_bandwidth(x, y)`, held constant. For a `PathKernel` it multiplies the
        scale.
    kernel : str, PathKernel or callable, optional
        "gaussian", "laplace", "matern", "imq", or a function from two batches of points to their
        Gram matrix, with k(a, a) = 1. By default paths get a `PathKernel`, and points get the
        Gaussian, `exp(-|a - b|^2 / (2 bandwidth^2))`.
    reference : array, optional
        A second sample of the law of `x`, of the size of `y`, which is held constant. The
        divergence from `x` to it is subtracted. Without that term, a generator that is trained on
        minibatches shrinks.
    x_weights, y_weights : arrays (n,) and (m,), optional
        Non-negative weights, which are scaled to sum to one.
    features : int, optional
        Approximate the kernel by this many random Fourier features. By default it is exact.
    seed : int
        Draws those features.

    Returns
    -------
    float or Tensor
        A float for numpy inputs. For torch ones, a tensor of their dtype and device, differentiable
        in the points, the weights and the kernel's parameters. A batch has a value for each cloud.

    Examples
    --------
    >>> x, y = np.zeros((1, 2)), np.full((1, 2), 100.0)
    >>> round(lab.kkl(x, y, alpha=0.01, bandwidth=1.0), 4)  # far apart, so log(1 / alpha)
    4.6052
    """
    divergence = "kkl", alpha, LAM, features, seed
    return _loss(divergence, kernel, bandwidth, x, y, reference, x_weights, y_weights)


def _loss(
    divergence: DivergenceArguments,
    kernel: KernelLike | None,
    bandwidth: Bandwidth | None,
    x: Array,
    y: Array,
    reference: Array | None,
    x_weights: Array | None,
    y_weights: Array | None,
) -> Any:
    if not torch.compiler.is_compiling():  # there numbers may be symbols, which are checked later
        make_divergence(*divergence)
    layout = _layout(kernel, bandwidth, x, y)
    kernel = "gaussian" if kernel is None and layout == "points" else kernel
    axes = {"points": 2, "paths": 3, "any": count_axes(x)}[layout]
    value = _over_batches(
        partial(_scalar, divergence, kernel, bandwidth, layout),
        {"x": x, "y": y, "reference": reference, "x_weights": x_weights, "y_weights": y_weights},
        [axes, axes, axes, 1, 1],
    )
    if isinstance(x, Tensor) or isinstance(y, Tensor):
        return like_arrays(value, x, y)
    return like_arrays(value, x_weights, y_weights, bandwidth)


def _layout(kernel: KernelLike | None, bandwidth: Bandwidth | None, x: Array, y: Array) -> Layout:
    """What one sample holds. The kernel decides that, and without one the number of axes does."""
    if kernel is None and bandwidth is None:
        deep = count_axes(x) > 2, count_axes(y) > 2
        if deep[0] != deep[1]:
            raise InputError(
                f"`x` must be of the same kind as `y`, but they have {count_axes(x)} and "
                f"{count_axes(y)} axes. Give (n, d) points or (n, T, d) paths for both, or name a "
                "kernel, such as kernel='gaussian', for a batch of clouds."
            )
        return "paths" if deep[0] else "points"
    if isinstance(kernel, PathKernel):
        return "paths"
    return "any" if callable(kernel) and not isinstance(kernel, RadialKernel) else "points"


def _over_batches(function: Any, arrays: dict[str, Any], axes: list[int]) -> Tensor:
    """Apply `function` over the broadcast axes that stand in front of each array's last `axes`."""
    batched = {
        name: (as_points(array, name, "any"), own)
        for (name, array), own in zip(arrays.items(), axes, strict=True)
        if array is not None and count_axes(array) > own
    }
    if not batched:
        return function(**arrays)
    leading = {name: tuple(tensor.shape[:-own]) for name, (tensor, own) in batched.items()}
    try:
        shape = torch.broadcast_shapes(*leading.values())
    except RuntimeError:
        raise InputError(f"The batch axes must broadcast, but they are {leading}.") from None
    members = [
        tensor.expand(*shape, *tensor.shape[-own:]).flatten(0, len(shape) - 1).unbind()
        for tensor, own in batched.values()
    ]
    values = [
        function(**{**arrays, **dict(zip(batched, member, strict=True))})
        for member in zip(*members, strict=True)
    ]
    return torch.stack(values).reshape(shape)


def _scalar(
    divergence: DivergenceArguments,
    kernel: KernelLike | None,
    bandwidth: Bandwidth | None,
    layout: Layout,
    x: Array,
    y: Array,
    reference: Array | None,
    x_weights: Array | None,
    y_weights: Array | None,
) -> Tensor:
    clouds = list(as_clouds(x, y, x_weights, y_weights, layout=layout))
    p, q = clouds
    if reference is not None:
        names = "x", "reference"
        other = as_clouds(x, reference, names=names, device=p.points.device, layout=layout)[1]
        if len(other) != len(q):
            raise InputError(
                f"`reference` must be as large as `y` to cancel its bias, but they hold "
                f"{len(other)} and {len(q)} points."
            )
        clouds.append(Cloud(other.points.detach(), q.weights))
    embedded, inner = _embedded(clouds, kernel, bandwidth)
    p, *targets = (
        Cloud(points, cloud.weights) for points, cloud in zip(embedded, clouds, strict=True)
    )
    weighted = x_weights is not None or y_weights is not None
    values = [differentiable_value(divergence, inner, p, q, weighted) for q in targets]
    return values[0] if reference is None else values[0] - values[1]


def _embedded(
    clouds: list[Cloud], kernel: KernelLike | None, bandwidth: Bandwidth | None
) -> tuple[list[Tensor], str | Kernel]:
    """New points for each cloud, and a kernel that is on those what `kernel` is on the old ones.

    Paths become their features, and points are divided by the bandwidth. Autograd then supplies
    the gradients in the paths, in their maps and in the bandwidth.
    """
    points, (p, q, *_) = [cloud.points for cloud in clouds], clouds
    if bandwidth is not None:
        check_bandwidth(bandwidth, kernel)
        if isinstance(bandwidth, Tensor):
            bandwidth = bandwidth.to(p.points.device).double().reshape(())
    if kernel is None:
        return [path_features(paths, q.points) for paths in points], "linear"
    if isinstance(kernel, PathKernel):
        kernel.calibrate(as_paths(q.points, "y", kernel.channels))
        size = 1.0 if bandwidth is None else bandwidth
        return [kernel.features(paths, size) for paths in points], "linear"
    if callable(kernel):
        own = make_kernel(kernel, None)
        return (_factored(own, points), "linear") if is_traced() else (points, own)
    if takes_bandwidth(kernel):
        size = typical_distance(p, q) / 2 if bandwidth is None else bandwidth
        origin = p.heaviest().detach()  # a large offset would cost digits in the division
        points = [(one - origin) / size for one in points]
    return points, kernel.lower()


def _factored(kernel: Kernel, points: list[Tensor]) -> list[Tensor]:
    """Features from the whole Gram matrix, since a user's function cannot enter an operator."""
    joint = torch.cat(points)
    gram = kernel(joint, joint)
    factor = torch.linalg.cholesky(gram + _JITTER * gram.diagonal().diag_embed())
    return list(factor.split([len(one) for one in points]))
