"""A flow's checked settings, and its schedule of bandwidths.

A narrow kernel sees detail but cannot pull from afar. So the default bandwidth starts near the
distance that is left to go, and narrows down to the spacing of the target's points. Particles that
have already settled therefore start at the narrow end, and stay where they are.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lab.checks import one_of, positive, whole
from lab.clouds.cloud import Cloud, typical_distance
from lab.clouds.distances import sliced_w2, squared_distances, subsample
from lab.clouds.divergences import Divergence
from lab.clouds.features import pivoted_cholesky
from lab.clouds.kernels import Kernel, KernelLike, RadialKernel, make_kernel, takes_bandwidth
from lab.errors import InputError

OPTIMIZERS = ("lbfgs", "descent")

_STEPS_A_STAGE = {"lbfgs": 35, "descent": 100}
_SAMPLE = 1024
_AFFORDABLE_RANK = 600


@dataclass(frozen=True)
class Stage:
    """Descent at one bandwidth, up to step `end`. `length` is the kernel's reach.

    Without a `step_size`, each step's length is searched for.
    """

    kernel: Kernel
    bandwidth: float | None
    length: float
    step_size: float | None
    end: int


@dataclass
class FlowSettings:
    """The arguments of `flow`, checked."""

    divergence: Divergence
    steps: int | None
    bandwidth: float | None
    kernel: KernelLike
    optimizer: str | None
    step_size: float | None
    noise: float
    seed: int

    def __post_init__(self) -> None:
        if self.steps is not None:
            self.steps = whole(self.steps, "steps", 0)
        if self.bandwidth is not None:
            self.bandwidth = positive(self.bandwidth, "bandwidth")
        if self.step_size is not None:
            self.step_size = positive(self.step_size, "step_size")
        self.noise = positive(self.noise, "noise", or_zero=True)
        self.seed = whole(self.seed, "seed", 0)
        needs_descent = self.step_size is not None or self.noise > 0
        default = "descent" if needs_descent else "lbfgs"
        self.optimizer = one_of(self.optimizer or default, "optimizer", OPTIMIZERS)
        if needs_descent and self.optimizer == "lbfgs":
            raise InputError(
                "`step_size` and `noise` are for the optimizer 'descent', not 'lbfgs'."
            )

    def stages(self, p: Cloud, q: Cloud, taken: int = 0) -> list[Stage]:
        """A stage for each bandwidth, after `taken` steps. The last gets any spare steps."""
        bandwidths: list[float | None] = [self.bandwidth]
        if self.bandwidth is None and takes_bandwidth(self.kernel):
            bandwidths = [*self._bandwidths(p, q)]
        usual = _STEPS_A_STAGE[str(self.optimizer)]
        total = usual * max(len(bandwidths) + 1, 8) if self.steps is None else self.steps - taken
        each = min(usual, total // (len(bandwidths) + 1))
        if each == 0:
            bandwidths = bandwidths[:1]
        ends = [each * (index + 1) for index in range(len(bandwidths) - 1)] + [total]
        return [self._stage(p, q, h, taken + end) for h, end in zip(bandwidths, ends, strict=True)]

    def _bandwidths(self, p: Cloud, q: Cloud) -> list[float]:
        """The default bandwidths, without those at which a fixed step would be unstable."""
        widest, *rest = _narrowing_bandwidths(p, q, self.kernel)
        least = (self.step_size or 0) / 3
        return [widest, *(h for h in rest if self.divergence.stable_step(h) >= least)]

    def _stage(self, p: Cloud, q: Cloud, bandwidth: float | None, end: int) -> Stage:
        kernel = make_kernel(self.kernel, bandwidth)
        if isinstance(kernel, RadialKernel) and kernel.positive_definite:
            length = bandwidth = float(kernel.bandwidth)
        else:
            length = typical_distance(p, q) / 2
        step_size = self.step_size
        if self.noise and step_size is None:
            if bandwidth is None:
                raise InputError("`noise` with this `kernel` needs a `step_size`.")
            step_size = self.divergence.stable_step(bandwidth)
        return Stage(kernel, bandwidth, length, step_size, end)


def _narrowing_bandwidths(p: Cloud, q: Cloud, kernel: KernelLike) -> list[float]:
    """Bandwidths for moving p onto q, widest first."""
    gap = sliced_w2(p.points, q.points)
    # Clouds that overlap without matching look close in projection, yet need a wide kernel.
    overlapping = min(8 * gap, typical_distance(q, q))
    widest = max(1.5 * gap, overlapping, abs(excess_radius(p.points, q.points)))
    bandwidths = [_narrowest(p, q, kernel)]
    # Small steps near the end leave the fewest particles stuck on the wrong part of the target.
    while (wider := bandwidths[-1] * (math.sqrt(2) if len(bandwidths) < 7 else 2)) <= widest:
        bandwidths.append(wider)
    return bandwidths[::-1]


def excess_radius(x: Tensor, y: Tensor) -> float:
    """How much further x reaches from the centre of y than y itself does."""
    centre = y.mean(0)
    return float((x - centre).norm(dim=1).max() - (y - centre).norm(dim=1).max())


def _narrowest(p: Cloud, q: Cloud, kernel: KernelLike) -> float:
    """An eighth of the target's radius, or wider if its points are sparse or their rank is high."""
    y = q.points
    if (y == y[0]).all():
        return typical_distance(p, q) / 8
    radius = typical_distance(q, q) / math.sqrt(2)
    spacing = _spacing(subsample(y, max(2, min(len(p), _SAMPLE))))
    bandwidth = min(max(radius / 8, 2 * spacing), radius)
    sample = subsample(y, _SAMPLE)
    while len(y) > _SAMPLE and bandwidth < radius:
        if pivoted_cholesky(make_kernel(kernel, bandwidth), sample, _AFFORDABLE_RANK):
            break
        bandwidth *= math.sqrt(2)
    return bandwidth


def _spacing(points: Tensor) -> float:
    """The median distance from a point to its nearest neighbour."""
    squares = squared_distances(points, points).fill_diagonal_(torch.inf)
    return float(squares.amin(1).median().sqrt())
