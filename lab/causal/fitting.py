"""Fitting the causal generator: its core in closed form, then its networks by exact likelihood.

The past is a fixed set of features, so training is on shuffled single rows. Blocks of time are
held out, and the weights that do best on them are kept.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from lab.adam import Adam
from lab.causal.autoregression import MEANS
from lab.causal.bank import LONGEST_PERIOD
from lab.causal.calibration import calibrate
from lab.causal.filtering import SEASONS, SPIN_UP, Cases, Filter
from lab.causal.generator import CALIBRATED, LEAST_BEND, Examples, Generator
from lab.causal.selection import select_filters
from lab.causal.sequel import bridge
from lab.draws import Draws
from lab.tables.space.analysis.behaviour import effective_size
from lab.tables.space.smooth import Rows, WarpTransform
from lab.tables.space.support import MIN_HOLDERS
from lab.tables.stack import Stack, finite

WARM_UP = 50  # steps; the linear core is already a good model, which large first steps would spoil
HELD_OUT = 8  # one block of time in so many
REVIEW_EVERY = 100  # steps
PATIENCE = 200  # steps without a gain on held-out rows, or a third of those taken if that is more
LEAST_GAIN = 5e-4  # in the log likelihood of a cell
FIRST_GAIN = 10.0  # in that of all held-out cells; a few odd rows can give less, and prove nothing
AMPLE_ROWS = 15_000  # with fewer, the networks would overfit before the first review
MOST_CELLS = 5_000_000  # a larger table trains on segments of it, taken at random
PROFILE_ROWS = 150_000
CELLS_AT_ONCE = 400_000
SHAPE_STEPS, SHAPE_CELLS = 40, 10_000
REVIEWED_CELLS = 60_000
AMPLE_VALUES = 100  # independent ones
LEAST_DRIFT = 2.0  # the square of the standard errors within which a walk's drift is taken for 0


class Settings(BaseModel, frozen=True):
    """All that a user can set. `Recipe` checks their ranges."""

    scaling: str = Field(default="smooth", description="the step to model space; it takes no other")
    steps: int = Field(default=6_000, description="the most to take; held-out rows stop it sooner")
    batch: int = Field(default=256, description="the rows in each step")
    width: int = Field(default=128, description="the hidden units that read the whole past")
    learning_rate: float = Field(default=4e-3, description="Adam's, lowered for a small table")
    betas: tuple[float, float] = Field(default=(0.9, 0.99), description="Adam's two memories")
    decay: float = Field(default=0.93, description="the factor on the rate, every 500 steps")
    average_from: int | None = Field(
        default=None, description="the step from which weights get a plain mean, not a running one"
    )


class Estimator(nn.Module):
    """A `generator`, with the state of its fit. Call `build`, `optimisers` and `fit_core` once.

    Each step then descends `batch_loss`, and calls `validate`, until the fit has `converged`.
    """

    _table: Tensor  # a row for each example
    _training: Tensor
    _held_out: Tensor
    best_weights: Tensor
    progress: Tensor  # the latest and the least held-out loss, the step of the last gain, and done

    def build(self, space: WarpTransform, settings: Settings) -> None:
        self.space, self._settings, self._channels = space, settings, space.width
        self.generator = Generator(space, settings.width)
        self.register_buffer("best_weights", parameters_to_vector(self.parameters()).detach())
        self.register_buffer("progress", torch.zeros(4))

    def optimisers(self) -> dict[str, Adam]:
        generator, network, settings = self.generator, self.generator.network, self._settings
        rate, betas, decay = settings.learning_rate, settings.betas, settings.decay
        groups = {
            "trunk": [*network.trunk.parameters(), *generator.labeller.parameters()],
            "heads": [*network.heads.parameters(), generator.echo],
            "offsets": [network.offsets],
        }
        self._adams = {
            name: Adam(weights, rate, betas, decay=decay, clip=1.0, warm_up=WARM_UP)
            for name, weights in groups.items()
        }
        self._adams["offsets"].rate *= 5
        return self._adams

    @torch.no_grad()
    def fit_core(self, rows: Rows, draws: Draws) -> None:
        """Fit the linear core, and turn the table into examples. This part runs on the CPU."""
        rng, device = np.random.default_rng(draws.generator.initial_seed()), draws.device
        self.cpu()
        filter_ = Filter(self.generator.linear, rows, self.generator.levels)
        begins, ends = filter_.segments()
        order = rng.permutation(len(begins))
        cells = np.cumsum((ends - begins)[order]) * self._channels
        within = cells <= max(MOST_CELLS, cells[0])
        cuts = np.flatnonzero(np.diff(cells[within] // CELLS_AT_ONCE))
        batches = np.split(order[within], cuts + 1)
        first = self._fit_linear(filter_, begins[batches[0]], ends[batches[0]], rng)
        later = (filter_.cases(begins[batch], ends[batch]) for batch in batches[1:])
        errors, index = self._tabulate(rows, chain([first], later), rng)
        if self.space.system:
            walks = self.generator.linear.tied
            self.generator.copula.fit(errors, rows.ticks[index], rows.stack.series[index], walks)
        self._fit_shape(rng)
        self._move_to(device)

        def follow_stored_core(*_: object) -> None:
            """A resumed run may have a core that an earlier release fitted. Its examples differ."""
            if not torch.equal(fitted, self.cpu().generator.linear.persistence):
                self._tabulate(rows, (filter_.cases(begins[b], ends[b]) for b in batches), rng)
            self._move_to(device)

        fitted = self.generator.linear.persistence.cpu().clone()
        self.register_load_state_dict_post_hook(follow_stored_core)

        # The fewer the rows, the sooner the trunk learns them by heart.
        scarcity = np.log10(300_000 / len(self._training))
        self._dropout = float(np.clip(0.22 * scarcity, 0, 0.5))
        self._adams["trunk"].weight_decay = min(15_000 / len(self._training), 3)
        self._adams["heads"].weight_decay = self._adams["trunk"].weight_decay / 7
        # Learning more slowly, the networks leave time for the mixture's shape to settle first.
        for name in ("trunk", "heads"):
            self._adams[name].rate *= np.clip(len(self._training) / AMPLE_ROWS, 0.03, 1).item()
        self.progress[:2] = self._held_out_loss(self.generator)

    def _fit_shape(self, rng: np.random.Generator) -> None:
        """Fit the overall law of each channel's errors, with a Gaussian prior on its offsets.

        A small table has too few held-out rows to show even this gain, so it comes first.
        """
        offsets, count = self.generator.network.offsets, max(500, SHAPE_CELLS // self._channels)
        rows = self._examples(torch.from_numpy(rng.permutation(self._training.numpy())[:count]))
        adam, first = Adam([offsets], 0.0, (0.8, 0.9), clip=None), offsets.clone()
        for rate in np.linspace(0.25, 0.02, SHAPE_STEPS):
            with torch.enable_grad():
                fit = self.generator.plain_log_likelihood(rows)
                loss = (offsets - first).square().sum() / 4 - fit
                adam.rate = float(rate)
                adam.descend(torch.autograd.grad(loss, offsets), torch.zeros(()))
        self.best_weights.copy_(parameters_to_vector(self.parameters()))

    def _move_to(self, device: torch.device) -> None:
        self.to(device)
        self._table = self._table.to(device)
        self._training, self._held_out = self._training.to(device), self._held_out.to(device)

    def _fit_linear(
        self, filter_: Filter, begins: np.ndarray, ends: np.ndarray, rng: np.random.Generator
    ) -> Cases:
        """Fit all that has a closed form, on these segments, and return their rows."""
        space, linear, stack = self.space, self.generator.linear, filter_.rows.stack
        walks = np.array(space.walks)[space.order]
        uses = np.ones((2, space.width, space.context_width), bool)  # in the mean, and the spread
        effects, uses[..., : space.seasons.width] = space.seasons.weights(space.width)
        uses[0, walks, space.seasons.width : space.seasons.width + space.attributes.width] = False
        known = np.isfinite(stack.values)
        is_sparse = (known[1:] & known[:-1]).sum(axis=0) < 0.5 * known.sum(axis=0) - 1
        linear.sparse[:, 0] = torch.from_numpy(is_sparse)
        linear.own[MEANS, :, 0] = torch.from_numpy(~walks)  # until it is fitted, a level stays put
        some = rng.permutation(len(stack.values))[:PROFILE_ROWS]
        undriven = stack.values - space.drivers.effects(space.columns(stack))
        linear.fit_profile(undriven[some], filter_.rows.context[some], effects, uses[0])
        if walks.any() and not space.short:
            steps = (undriven - [space.warps[c].warp(0.0) for c in space.order])[:, walks]
            linear.profile[torch.from_numpy(walks), 0] -= _chance_drift(steps, filter_.rows.ticks)
        length = space.seasons.course_length
        # Most series must show how the course ends, and a state counts only the rows that it read.
        count = linear.course * (length <= min(np.median(stack.lengths), SPIN_UP))
        steps = np.linspace(0, length - 1, count).round()
        holders = [known[stack.step == step].sum(axis=0) for step in steps]
        is_seen = np.reshape(holders, (count, space.width)) >= MIN_HOLDERS
        linear.sequel.fit(bridge(linear.profile, is_seen), length, walks)

        # Until the seasonal memory has forgotten its first row, it only tells the series' age.
        period, longest = filter_.rows.period, np.median(stack.lengths) / SEASONS
        linear.period.fill_(period if 2 < period <= min(longest, LONGEST_PERIOD) else 0)
        every = filter_.cases(begins, ends)
        found = every.where(stack.step[every.rows] > 0)
        anomalies = undriven - filter_.rows.context @ linear.profile[:, 1:].T.numpy()
        slowness = torch.tensor([_slowness(own, stack) for own in anomalies.T], dtype=torch.float64)
        linear.fit_dynamics(found.state, found.inputs, found.values, walks.tolist(), slowness)
        bends = self.generator.cells.bend[:, 0]
        select_filters(filter_, undriven, bends * (bends > LEAST_BEND), space.seasons.width, rng)
        if space.short:  # its spread is mostly about first rows, where the filters matter most
            linear.bank.favour.zero_()  # so a path keeps the filters that this spread is fitted to
            every = filter_.cases(begins, ends)
            found = every.where(stack.step[every.rows] > 0)
        linear.fit_spread(found.state, found.inputs, found.values, uses[1])
        bridge(linear.log_spread, is_seen)
        every = filter_.cases(begins, ends)  # again, since the state holds the new fit's errors
        found = every.where(stack.step[every.rows] > 0)
        linear.fit_errors(found.state, found.inputs, found.values, torch.tensor(space.log_units))
        if space.short:
            firsts = every.where(stack.step[every.rows] == 0)
            errors = firsts.values - linear.expect(firsts.state, firsts.inputs).location
            errors[errors.isfinite().sum(1) < MIN_HOLDERS] = torch.nan  # they would be given away
            linear.first_mean[:, 0] = errors.nanmean(1).nan_to_num()
            sizes = (errors - linear.first_mean).abs()
            linear.first_unit[:, 0] = sizes.nanmean(1).nan_to_num(1).clamp(min=0.01)
        else:
            self.generator.starts.fit(found.state, stack.series[found.rows], rng)
        self.generator.fit_limits(every if space.short else found)
        self.generator.labeller.count(found.inputs)
        return every

    def _tabulate(
        self, rows: Rows, batches: Iterator[Cases], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Store each example as one row of a table, and hold some out.

        Returns their (D, n) standardised errors, and the numbers of their rows.
        """
        parts, indexes, errors, stack = [], [], [], rows.stack
        assert stack.labels is not None
        for cases in batches:
            # Paths begin with a burn-in, unless the series are short, so first rows teach nothing.
            is_case = cases.values.isfinite().any(0).numpy()
            cases = cases.where(is_case & (self.space.short | (stack.step[cases.rows] > 0)))
            examples = self.generator.examples(
                cases, torch.from_numpy(stack.labels[cases.rows].T), rng
            )
            self._layout = [tensor.shape[:-1] for tensor in examples]
            parts.append(torch.cat([tensor.flatten(0, -2).T for tensor in examples], dim=1))
            indexes.append(cases.rows)
            errors.append(((cases.values - examples.centre) / examples.scale).numpy())
        index, self._table = np.concatenate(indexes), torch.cat(parts)

        # Series that share a clock share their shocks, so a time is held out of them all.
        groups = stack.series if self.space.short else rows.ticks
        moments = np.unique(groups[index], return_inverse=True)[1]
        blocks = moments // (1 if self.space.short else np.clip(moments.max() // 80, 1, 200))
        is_held = blocks % HELD_OUT == rng.integers(min(HELD_OUT, blocks.max() + 1))
        reviewed = max(REVIEWED_CELLS // self._channels, 500)
        self._held_out = torch.from_numpy(rng.permutation(np.flatnonzero(is_held))[:reviewed])
        self._training = torch.from_numpy(np.flatnonzero(~is_held))
        return np.hstack(errors), index

    def _examples(self, index: Tensor) -> Examples:
        chosen = self._table.index_select(0, index).T.contiguous()
        fields = zip(chosen.split([s.numel() for s in self._layout]), self._layout, strict=True)
        return Examples(*(field.view(*shape, len(index)) for field, shape in fields))

    def _loss(self, generator: Generator, index: Tensor, draws: Draws | None = None) -> Tensor:
        rows = self._examples(index)

        def dropout(hidden: Tensor) -> Tensor:
            if draws is None or not self._dropout:
                return hidden
            return hidden * (draws.uniform(*hidden.shape) > self._dropout) / (1 - self._dropout)

        return -generator.log_likelihood(rows, dropout) / (len(index) * self._channels)

    def _held_out_loss(self, generator: Generator) -> Tensor:
        parts = self._held_out.split(2 * self._settings.batch)
        total = torch.stack([len(part) * self._loss(generator, part) for part in parts]).sum()
        return total / len(self._held_out)

    def batch_loss(self, draws: Draws) -> Tensor:
        """Minus the log likelihood of a cell, over a fresh batch of training rows."""
        chosen = self._training[draws.integers(len(self._training), self._settings.batch)]
        return self._loss(self.generator, chosen, draws)

    @torch.no_grad()
    def validate(self, averaged: Self, rows: Rows, done: int, draws: Draws) -> None:
        """After `done` steps, score the `averaged` copy on held-out rows. At the end, calibrate."""
        if done % REVIEW_EVERY == 0:
            self._judge(averaged, done)
        if self.converged or done == self._settings.steps > PATIENCE:
            calibrate(averaged.generator, rows, draws)
            for name in CALIBRATED:
                self.generator.get_buffer(name).copy_(averaged.generator.get_buffer(name))

    def _judge(self, averaged: Self, done: int) -> None:
        """Remember the best weights, and go back to them when gains have stopped."""
        latest, least, gained, _ = self.progress.split(1)
        latest.copy_(self._held_out_loss(averaged.generator))
        first = max(LEAST_GAIN, FIRST_GAIN / (len(self._held_out) * self._channels))
        if latest < least - (LEAST_GAIN if gained else first):
            least.copy_(latest)
            gained.fill_(done)
            self.best_weights.copy_(parameters_to_vector(averaged.parameters()))
        elif done >= gained + max(PATIENCE, gained.item() / 3):
            self.progress[3] = 1
            for model in (self, averaged):
                weights = list(model.parameters())
                best = self.best_weights.split([weight.numel() for weight in weights])
                for weight, values in zip(weights, best, strict=True):
                    weight.copy_(values.view_as(weight))

    @property
    def converged(self) -> bool:
        return bool(self.progress[3])


def _chance_drift(steps: np.ndarray, ticks: np.ndarray) -> Tensor:
    """The part of each walk's mean that chance explains, from their (n, walks) `steps`.

    It is (LEAST_DRIFT / t^2)^2 of a mean of t standard errors. Series share their shocks, so each
    time counts once. Walks may drift together, as stocks do, so their sum's t counts if greater.
    """
    moves = pd.DataFrame(steps).groupby(ticks).mean()
    moves["sum"] = moves.sum(axis=1, min_count=1)
    *own, together = ((moves.mean() / moves.sem()) ** 2).fillna(0)
    share = (LEAST_DRIFT / np.maximum(own, max(together, LEAST_DRIFT))) ** 2
    return torch.from_numpy(share * np.nanmean(steps, axis=0)).float()


def _slowness(anomaly: np.ndarray, stack: Stack) -> float:
    """Its variance, times the rows that one independent value takes beyond the first.

    That fades once the channel has returned to its mean so often that it is plainly no trend.
    """
    if not len(values := finite(anomaly)):
        return 0.0
    size = effective_size(anomaly, stack)
    return values.var() * (len(values) / size - 1) / (1 + size / AMPLE_VALUES)
