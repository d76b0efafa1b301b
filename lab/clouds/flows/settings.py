"""A flow's checked settings, and the stages that they come to."""

from dataclasses import dataclass

from torch import Tensor

from lab.arrays import Array
from lab.checks import one_of, positive, whole
from lab.clouds.divergences import KALE, KKL, MMD, Divergence
from lab.clouds.flows.geometry import Compare, Geometry, PathGeometry, PointGeometry, column_scale
from lab.clouds.flows.mesh import suits_mesh
from lab.clouds.kernels import KernelLike, takes_bandwidth
from lab.errors import InputError

OPTIMIZERS = ("lbfgs", "descent")

_STEPS_A_STAGE = {"lbfgs": 35, "descent": 100}


@dataclass(frozen=True)
class Stage:
    """Descent at one bandwidth, up to step `end`. `length` is the kernel's reach.

    Without a `step_size`, each step's length is searched for.
    """

    compare: Compare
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
    kernel: KernelLike | None
    scale: Array | None
    optimizer: str | None
    step_size: float | None
    noise: float
    seed: int
    mesh: bool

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

    def geometry(self, source: Tensor, target: Tensor) -> Geometry:
        kernel, scale = "gaussian" if self.kernel is None else self.kernel, self.scale
        if self.mesh and not (suits_mesh(target.shape) and takes_bandwidth(kernel)):
            raise InputError(
                "`mesh` is for points of one or two coordinates, and a kernel with a bandwidth."
            )
        if target.ndim == 3:
            if self.scale is not None:
                raise InputError("`scale` is for points. Paths take theirs from their kernel.")
            return PathGeometry(source, target, self.kernel, self.seed)
        if scale is None:
            # Whatever the user gave in the data's units, or wrote for them, keeps that meaning.
            ours = isinstance(kernel, str) and isinstance(self.divergence, KKL | KALE | MMD)
            free = ours and not (self.bandwidth or self.step_size or self.noise)
            scale = column_scale(source, target) if free else [1.0] * target.shape[1]
        return PointGeometry(target, kernel, scale, mesh=self.mesh)

    def stages(self, geometry: Geometry, coordinates: Tensor, taken: int = 0) -> list[Stage]:
        """A stage for each bandwidth, after `taken` steps. The last gets any spare steps."""
        bandwidths: list[float | None] = [self.bandwidth]
        if self.bandwidth is None and geometry.narrows:
            # A fixed step narrows the bandwidth only as far as that step stays stable.
            widest, *rest = geometry.bandwidths(coordinates)
            least = (self.step_size or 0) / 3
            bandwidths = [widest, *(h for h in rest if self.divergence.stable_step(h) >= least)]
        usual = _STEPS_A_STAGE[str(self.optimizer)]
        total = usual * max(len(bandwidths) + 1, 8) if self.steps is None else self.steps - taken
        each = min(usual, total // (len(bandwidths) + 1))
        if each == 0:
            bandwidths = bandwidths[:1]
        ends = [each * (index + 1) for index in range(len(bandwidths) - 1)] + [total]
        return [
            self._stage(geometry, coordinates, h, taken + end)
            for h, end in zip(bandwidths, ends, strict=True)
        ]

    def _stage(self, geometry: Geometry, coordinates: Tensor, h: float | None, end: int) -> Stage:
        compare, bandwidth, length = geometry.stage(self.divergence, h, coordinates)
        step_size = self.step_size
        if self.noise and step_size is None:
            if bandwidth is None or isinstance(geometry, PathGeometry):
                raise InputError("`noise` with paths, or with this `kernel`, needs a `step_size`.")
            step_size = self.divergence.stable_step(length)
        return Stage(compare, bandwidth, length, step_size, end)
