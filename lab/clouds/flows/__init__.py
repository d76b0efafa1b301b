"""Particle flows, run to their end or step by step."""

from collections.abc import Callable, Iterator

from lab.arrays import Array
from lab.clouds.cloud import as_clouds, as_points
from lab.clouds.divergences import ALPHA, LAM, DivergenceLike, make_divergence
from lab.clouds.flows.result import FlowResult, Snapshot, collect
from lab.clouds.flows.run import ParticleFlow
from lab.clouds.flows.settings import FlowSettings
from lab.clouds.kernels import KernelLike
from lab.devices import Device, resolve_device
from lab.errors import InputError

GPU_FROM = 1000  # points in both clouds, or steps of their paths; docs/gpu.md has the timings


def flow(
    source: Array,
    target: Array,
    divergence: DivergenceLike = "kkl",
    steps: int | None = None,
    bandwidth: float | None = None,
    *,
    alpha: float = ALPHA,
    lam: float = LAM,
    kernel: KernelLike | None = None,
    scale: Array | None = None,
    optimizer: str | None = None,
    step_size: float | None = None,
    noise: float = 0.0,
    features: int | None = None,
    mesh: bool = False,
    seed: int = 0,
    device: Device | None = None,
    on_step: Callable[[Snapshot], object] | None = None,
) -> FlowResult:
    """Move `source` onto `target` by descending a divergence.

    With no settings, L-BFGS runs at bandwidths that start wide and narrow.

    Parameters
    ----------
    source, target : arrays (n, d) and (m, d), or (n, T, d) and (m, T, d)
        The points or paths to move, and those to move them onto.
    divergence : str, callable or Divergence
        "kkl", "kale", "mmd", or your own, such as a function `(p, q, kernel) -> scalar`.
    steps : int, optional
        The most to take. By default, enough for each bandwidth.
    bandwidth : float, optional
        A fixed one, in the data's units. For paths it is a multiple of the kernel's scale.
    alpha, lam : float
        The regularisation of KKL and of KALE.
    kernel : str, PathKernel or callable, optional
        As for `lab.kkl`. By default "gaussian", or for paths a `PathKernel` that sees roughness.
    scale : array (d,), optional
        Units by which the columns of points are divided. By default, `lab.clouds.column_scale`,
        unless you give a `bandwidth`, a `step_size`, `noise`, or your own kernel or divergence.
    optimizer : {"lbfgs", "descent"}, optional
        Descent is `x <- x + step_size * velocity(x)`, where the velocity is -n times the value's
        gradient. The default is "lbfgs", but a `step_size` or `noise` implies "descent".
    step_size : float, optional
        A fixed one. By default each step's size is searched for, so the value never rises.
    noise : float
        The velocity is read this far, as a standard deviation, from each particle. It fades out.
    features : int, optional
        Approximate KKL or KALE with this many random features.
    mesh : bool
        Approximate by the particle-mesh method, which is far quicker for many thousands of points
        on a line or in a plane.
    seed : int
        For noise, random features, the maps of paths, and to separate coincident particles.
    device : str or torch.device, optional
        Where to compute. By default, where the tensors are. "auto" is a GPU if there is one, unless
        the two clouds have under 1,000 points in all.
    on_step : callable, optional
        Is called with each snapshot that `lab.clouds.flow_steps` would yield.

    Returns
    -------
    FlowResult
        The moved `particles`, with their `trajectory` and the divergence's `values`.

    Raises
    ------
    FlowDivergedError
        If the step size is too large. Its `result` holds the steps taken.

    Examples
    --------
    >>> from lab.clouds import shape, w2
    >>> source, target = shape("blob", 30), shape("rings", 30)
    >>> result = lab.flow(source, target, "kkl", steps=20)
    >>> result.particles.shape, w2(result.particles, target) < w2(source, target)
    ((30, 2), True)
    """
    chosen = make_divergence(divergence, alpha, lam, features, seed)
    settings = FlowSettings(
        chosen, steps, bandwidth, kernel, scale, optimizer, step_size, noise, seed, mesh
    )
    return collect(_start(source, target, settings, device), chosen, (source, target), on_step)


def flow_steps(
    source: Array,
    target: Array,
    divergence: DivergenceLike = "kkl",
    steps: int | None = None,
    bandwidth: float | None = None,
    *,
    alpha: float = ALPHA,
    lam: float = LAM,
    kernel: KernelLike | None = None,
    scale: Array | None = None,
    optimizer: str | None = None,
    step_size: float | None = None,
    noise: float = 0.0,
    features: int | None = None,
    mesh: bool = False,
    seed: int = 0,
    device: Device | None = None,
) -> Iterator[Snapshot]:
    """Run `lab.flow` a step at a time. Settings are checked at once, before any step.

    Parameters
    ----------
    source, target, divergence, steps, bandwidth, alpha, lam, kernel, scale
        As for `lab.flow`.
    optimizer, step_size, noise, features, mesh, seed, device
        As for `lab.flow`.

    Yields
    ------
    Snapshot
        The flow at step 0 and after each step: its `step`, `particles` (a float64 tensor), `value`,
        `bandwidth` and `status`, and its `velocity(points)` anywhere. A snapshot holds the
        divergence's features, so keep its particles rather than itself.

    Examples
    --------
    >>> from lab.clouds import flow_steps, shape
    >>> [now.step for now in flow_steps(shape("blob", 30), shape("rings", 30), steps=3)]
    [0, 1, 2, 3]
    """
    chosen = make_divergence(divergence, alpha, lam, features, seed)
    settings = FlowSettings(
        chosen, steps, bandwidth, kernel, scale, optimizer, step_size, noise, seed, mesh
    )
    return _start(source, target, settings, device)


def _start(
    source: Array, target: Array, settings: FlowSettings, device: Device | None
) -> Iterator[Snapshot]:
    place, names = None, ("source", "target")
    if device is not None:
        sides = zip((source, target), names, strict=True)
        size = sum(as_points(cloud, name, "any").shape[:-1].numel() for cloud, name in sides)
        place = resolve_device(device, small=size < GPU_FROM)
    p, q = as_clouds(source, target, names=names, device=place, layout="any")
    if q.points.ndim > 3:
        shape = tuple(q.points.shape)
        raise InputError(f"A flow moves (n, d) points or (n, T, d) paths, but `target` is {shape}.")
    return iter(ParticleFlow(p.copy().points, q.copy().points, settings))
