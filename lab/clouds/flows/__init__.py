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

    They are points, (n, d) and (m, d), or paths, (n, T, d) and (m, T, d).
    With no settings, L-BFGS runs at bandwidths that start wide and narrow. A step size that is too
    large raises `FlowDivergedError`, whose `result` holds the steps taken.

    divergence: "kkl", "kale", "mmd", a function `(p, q, kernel) -> scalar`, or a `Divergence`.
    steps: the most to take. By default, enough for each bandwidth.
    bandwidth: a fixed one, in the data's units; for paths, a multiple of the kernel's scale.
        By default it starts wide and narrows.
    alpha, lam: the regularisation of KKL and of KALE.
    kernel: as for `kkl`. By default "gaussian", or for paths a `PathKernel` that sees roughness.
    scale: (d,) units by which the columns of points are divided. By default, `column_scale`.
    optimizer: "lbfgs", or "descent" for x <- x + step_size * velocity(x), where the velocity is
        -n times the value's gradient. A `step_size` or `noise` implies "descent".
    step_size: a fixed one. By default each step's size is searched for, so the value never rises.
    noise: the velocity is read this far, as a standard deviation, from each particle. It fades out.
    features: approximate KKL or KALE with this many random features.
    mesh: approximate by the particle-mesh method, which is far quicker for many thousands of
        points on a line or in a plane.
    seed: for noise, random features, the maps of paths, and to separate coincident particles.
    device: where to compute. By default, where the tensors are. "auto" is a GPU if there is
        one, unless the two clouds have under 1,000 points in all.
    on_step: is called with each snapshot.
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
    """The snapshots of `flow`, from step 0 on. Settings are checked at once, before any step."""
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
