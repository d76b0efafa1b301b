"""Hands the default generator, which is `lab.causal`, to the trainer and to `Model`."""

from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from lab.causal import filling, sampling, scoring
from lab.causal.fitting import Estimator, Settings
from lab.draws import Draws
from lab.errors import InputError
from lab.gans.objectives.base import Objective, Step, TrainingSet
from lab.gans.recipe import Recipe
from lab.tables.reading import Expected
from lab.tables.sample import Request, Sample
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from lab.tables.space.smooth import WarpTransform
from lab.tables.table import Table
from lab.tables.windows import Windows


class Causal(Estimator, Objective):
    """The default: a causal, invertible generator, trained by its exact likelihood."""

    title = "the causal generator"
    losses = ("training", "held out")  # minus the log likelihood of a cell
    defaults = Recipe(objective="causal", **Settings().model_dump())
    settings: ClassVar = {name: field.description for name, field in Settings.model_fields.items()}
    scalings = ("smooth",)
    reconstructs = continues = joins_series = stops_early = True

    def use_space(self, space: ModelSpace) -> None:
        if not isinstance(space.transform, WarpTransform):
            raise InputError("Its model space does not match its objective.")
        self.build(space.transform, Settings(**self.recipe.model_dump()))

    def training_set(self, analysis: Analysis, space: ModelSpace, seed: int) -> TrainingSet:
        """It learns from single rows, with their gaps, their context and their labels."""
        self._rows = rows = self.space.training_rows(analysis.table)
        told = space.describe()
        return TrainingSet(
            Windows.with_gaps(rows.stack, self.shape.length),
            f"{analysis.table.rows:,} rows, until those held out stop improving",
            [line for line in analysis.describe_labels() if line not in told],
            rows.context.tobytes() + np.asarray(rows.stack.labels).tobytes(),
        )

    def prepare(self, step: Step) -> None:
        self.fit_core(self._rows, step.draws)

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        loss = self.batch_loss(step.draws)
        step.descend(loss, *step.optimisers)
        return loss, self.progress[0]

    def review(self, averaged: Self, step: Step) -> None:
        self.validate(averaged, self._rows, step.index + 1, step.draws)

    def finished(self) -> bool:
        return self.converged

    def added_since(self, version: int) -> dict[str, Tensor]:
        """Format 2 had a core that never adapts, which is how a new generator begins."""
        state = self.state_dict() if version < 3 else {}
        core = ("alertness", "by_season", "drag", "first_mean", "linear.period", "regimes")
        added = (*core, "contagion", "generator.bias", "reversion", "knees", "storm", "widest")
        return {
            name: tensor
            for name, tensor in state.items()
            if ".bank." in name or ".sequel." in name or name.endswith(added)
        }

    def is_sound(self) -> bool:
        return self.generator.is_sound()

    def expected_columns(self) -> Expected:
        space = self.space
        labels = (*space.labels, *space.attributes.names)
        return Expected(space.names, labels, space.series_column, space.sentinels)

    def joint_series(self) -> tuple[str, ...]:
        return self.space.system.names if self.space.system else ()

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        """Paths for a blank context. `draw_sample` works out their real one."""
        blank = np.zeros((n, self.space.context_width), np.float32)
        conditions = sampling.Conditions(n, lambda _, paths: blank[paths])
        return torch.from_numpy(sampling.draw_paths(self.generator, conditions, length, draws)[0])

    def draw_sample(self, request: Request, draws: Draws, rng: np.random.Generator) -> Sample:
        return sampling.draw_sample(self.generator, request, draws, rng)

    def fill_gaps(
        self, table: Table, draws: Draws, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return filling.drawn_columns(self.generator, table, rng)

    def score_cells(self, table: Table, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return scoring.cell_scores(self.generator, table, rng)

    def test_noise(self, table: Table, quantiles: np.ndarray, draws: Draws) -> scoring.FitTest:
        return scoring.fit_test(self.generator, table, quantiles, draws)

    def reconstruct(self, real: Tensor, draws: Draws, steps: int) -> Tensor:
        return sampling.reconstruct(self.generator, real)
