"""The `kkl` recipe, which joins both papers: KKL, with the path development as its kernel.

    loss = KKL_alpha(G(Z) || X) - KKL_alpha(G(Z) || G(Z'))

KKL between two finite samples of one law is not zero, and it falls as the first draws together.
The second term, in which G(Z') is held constant, cancels that pull. The generator descends the
loss, and the kernel's maps ascend it.
"""

import torch
from torch import Tensor

from lab.checks import positive
from lab.clouds import kkl
from lab.gans.objectives.base import COMMON_SETTINGS, MAP_SETTINGS, Shape, Step
from lab.gans.objectives.features import Stationary
from lab.gans.recipe import Recipe
from lab.paths import PathKernel

CALIBRATION_WINDOWS = 2048


class KKLGAN(Stationary):
    title = "a stationary generator that descends KKL"
    defaults = Recipe(
        objective="kkl",
        scaling="auto",
        steps=1_000,
        batch=64,
        width=64,
        n_maps=8,
        order=4,
        learning_rate=5e-3,
        betas=(0.5, 0.99),
        decay=0.8,
        average_from=None,
        extra={"alpha": 0.1, "bandwidth": 1.0},
    )
    settings = (
        COMMON_SETTINGS | MAP_SETTINGS | {"extra": "KKL's alpha, and the bandwidth of its kernel"}
    )

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        kernel = PathKernel(shape.channels, recipe.n_maps, recipe.order, step_sizes=True, seed=None)
        self.kernel = kernel.requires_grad_()

    def prepare(self, step: Step) -> None:
        self.kernel.calibrate(step.real(CALIBRATION_WINDOWS))

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        size = self.recipe.batch, self.shape.length, step.draws
        with torch.no_grad():
            reference = self.uncorrected(*size)
        loss = self.divergence(self.uncorrected(*size), step.real(), reference)
        step.descend(loss, "generator", ascend=["kernel"])
        return (loss,)

    def divergence(self, fake: Tensor, real: Tensor, reference: Tensor) -> Tensor:
        alpha, bandwidth = (positive(self.recipe.extra[key], key) for key in ("alpha", "bandwidth"))
        return kkl(fake, real, alpha, bandwidth, kernel=self.kernel, reference=reference)
