"""A flow's checked settings, and the stages that they come to for two clouds."""

from dataclasses import dataclass

from lab.checks import one_of, positive, whole
from lab.clouds.bandwidth import typical_distance
from lab.clouds.cloud import Cloud
from lab.clouds.divergences.choice import Divergence
from lab.clouds.flows.schedule import bandwidth_ladder, stable_step_size
from lab.clouds.kernel import Kernel
from lab.clouds.kernels import KernelLike, RadialKernel, make_kernel, takes_bandwidth
from lab.errors import InputError

OPTIMIZERS = ("lbfgs", "descent")

_STEPS_A_STAGE = {"lbfgs": 35, "descent": 100}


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
class Settings:
    divergence: Divergence
    steps: int | None
    bandwidth: float | None
    kernel: KernelLike
    optimizer: str | None
    step_size: float | None
    noise: float

    def __post_init__(self) -> None:
        if self.steps is not None:
            self.steps = whole(self.steps, "steps", 0)
        if self.bandwidth is not None:
            self.bandwidth = positive(self.bandwidth, "bandwidth")
        if self.step_size is not None:
            self.step_size = positive(self.step_size, "step_size")
        self.noise = positive(self.noise, "noise", or_zero=True)
        needs_descent = self.step_size is not None or self.noise > 0
        default = "descent" if needs_descent else "lbfgs"
        self.optimizer = one_of(self.optimizer or default, "optimizer", OPTIMIZERS)
        if needs_descent and self.optimizer == "lbfgs":
            raise InputError(
                "`step_size` and `noise` are for the optimizer 'descent', not 'lbfgs'."
            )

    def stages(self, p: Cloud, q: Cloud, taken: int = 0) -> list[Stage]:
        """A stage for each bandwidth, after `taken` steps. The last gets what the others leave."""
        bandwidths: list[float | None] = [self.bandwidth]
        if self.bandwidth is None and takes_bandwidth(self.kernel):
            bandwidths = [*self._ladder(p, q)]
        usual = _STEPS_A_STAGE[str(self.optimizer)]
        total = usual * max(len(bandwidths) + 1, 8) if self.steps is None else self.steps - taken
        each = min(usual, total // (len(bandwidths) + 1))
        if each == 0:
            bandwidths = bandwidths[:1]
        ends = [each * (index + 1) for index in range(len(bandwidths) - 1)] + [total]
        return [self._stage(p, q, h, taken + end) for h, end in zip(bandwidths, ends, strict=True)]

    def _ladder(self, p: Cloud, q: Cloud) -> list[float]:
        """A fixed step narrows the bandwidth only as far as that step can bear."""
        widest, *rest = bandwidth_ladder(p, q, self.kernel)
        least = (self.step_size or 0) / 3
        return [widest, *(h for h in rest if stable_step_size(self.divergence, h) >= least)]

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
            step_size = stable_step_size(self.divergence, bandwidth)
        return Stage(kernel, bandwidth, length, step_size, end)
