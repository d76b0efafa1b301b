"""The two ways to run a flow: to its end, or step by step."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from lab.arrays import Array
from lab.clouds.cloud import as_clouds, like_tensors, tensors_among
from lab.clouds.divergences.choice import ALPHA, LAM, Divergence
from lab.clouds.flows.result import FlowResult, collect
from lab.clouds.flows.run import Run
from lab.clouds.flows.settings import Settings
from lab.clouds.flows.snapshot import Snapshot
from lab.clouds.kernels import KernelLike
from lab.devices import Device, resolve_device


def flow(
    source: Array,
    target: Array,
    divergence: str = "kkl",
    steps: int | None = None,
    bandwidth: float | None = None,
    *,
    on_step: Callable[[Snapshot], object] | None = None,
    **options: Any,
) -> FlowResult:
    """Move `source` (n, d) onto `target` (m, d) by descending "kkl", "kale" or "mmd".

    With no settings, L-BFGS runs at bandwidths that start wide and narrow. `options` are those of
    `flow_steps`: alpha, lam, kernel, optimizer, step_size, noise, features, seed and device.
    `on_step` is called with each snapshot. A step size that is too large raises
    `FlowDivergedError`, whose `result` holds the steps taken.
    """
    tensors = tensors_among(source, target)

    def convert(array: Tensor) -> Any:
        return like_tensors(array, tensors) if tensors else array.cpu().numpy()

    snapshots = flow_steps(source, target, divergence, steps, bandwidth, **options)
    return collect(snapshots, divergence.lower(), options.get("features"), convert, on_step)


def flow_steps(
    source: Array,
    target: Array,
    divergence: str = "kkl",
    steps: int | None = None,
    bandwidth: float | None = None,
    *,
    alpha: float = ALPHA,
    lam: float = LAM,
    kernel: KernelLike = "gaussian",
    optimizer: str | None = None,
    step_size: float | None = None,
    noise: float = 0.0,
    features: int | None = None,
    seed: int = 0,
    device: Device | None = None,
) -> Iterator[Snapshot]:
    """The snapshots of a flow, from step 0 on. Settings are checked at once, before any step.

    steps: the most to take. By default, enough for each bandwidth.
    bandwidth: a fixed one, in the data's units. By default it starts wide and narrows.
    alpha, lam: the regularisation of KKL and of KALE.
    optimizer: "lbfgs", or "descent" for x <- x + step_size * velocity(x), where the velocity is
        -n times the value's gradient. A `step_size` or `noise` implies "descent".
    step_size: a fixed one. By default each step's size is searched for, so the value never rises.
    noise: the velocity is read this far, as a standard deviation, from each particle. It fades out.
    features: approximate KKL or KALE with this many random features.
    seed: for noise, random features, and the nudge that separates coincident particles.
    device: where to compute. By default, where the tensors are.
    """
    chosen = Divergence(divergence, alpha, lam, features, seed)
    settings = Settings(chosen, steps, bandwidth, kernel, optimizer, step_size, noise)
    place = None if device is None else resolve_device(device)
    p, q = as_clouds(source, target, names=("source", "target"), device=place)
    return iter(Run(p.copy(), q.copy(), settings))
