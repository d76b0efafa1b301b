"""The `stepwise` recipe: an autoencoder PCF-GAN that learns beside real paths.

The generator draws each row of a real run again, given the real rows before it. The two rows have
one past, so whatever differs is the generator's fault. One backward pass updates every part:

    generator loss       EPCFD between paths of the critic's features; the critic ascends it
    recovery loss        mean (U - F(G(Z, U)))^2, which trains the encoder F alone
    regularisation loss  the features' squared slope, which keeps the critic smooth
    conditional loss     EPCFD^2, by random maps of order 1, for the next row given each past
"""

from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize

from lab.causal.network import squashed
from lab.draws import Draws
from lab.gans.objectives.base import Objective, Shape, Step, TrainingSet
from lab.gans.objectives.features import FEATURE_SETTINGS
from lab.gans.objectives.stepwise_generator import (
    MEMORY,
    STAGES,
    Conditioned,
    Moment,
    Outlook,
    StepwiseGenerator,
    Ties,
)
from lab.gans.recipe import Recipe
from lab.paths import EPCFD
from lab.paths.epcfd import with_time_and_origin
from lab.paths.operators import develop_real
from lab.tables.sample import Request, Sample
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from lab.tables.space.normalising import Normalising
from lab.tables.space.seasons import Seasons
from lab.tables.zones import local_times

RUN = 4  # the rows of the paths that are compared
FIRST_RUNS = 0.2  # the share of runs that are made to begin a window, where there is no past
FITTED_ROWS = 2**15  # at most, in each stage's least squares

# The critic
FEATURES = 3
INCREMENT = 0.25  # the largest step of a feature's path
CLOSE_UP = 6.0  # how much it magnifies the step from the last row
BLURRED_ROWS = 10_000  # so few get unit noise on each past, or it would learn them by heart
NUDGE = 0.1  # the finite difference that measures the features' slope, in scales
SHARE = 5  # the recovery and regularisation losses see one row in so many

# The conditional loss
RANDOM_MAPS = 64
LOWEST, HIGHEST = 0.3, 3.0  # their frequencies, per scale
CONDITIONAL_WEIGHT = 12.0

# The calibration
PILOT_EVERY = 40  # steps
PILOT_PATHS, PILOT_LENGTH = 192, 60


class StepwiseGAN(Objective):
    title = "PCF-GAN on learnt features, row by row"
    losses = ("generator", "recovery", "regularisation", "conditional")
    defaults = Recipe(
        objective="stepwise",
        scaling="auto",
        steps=5_000,
        batch=96,
        width=96,
        n_maps=2,
        order=2,
        regularisation_weight=0.03,
        learning_rate=3e-3,
        betas=(0.5, 0.99),
        decay=0.86,
        average_from=None,
    )
    settings = FEATURE_SETTINGS | {"batch": "the runs of four rows in each step"}
    reconstructs = capturable = follows_seasons = True

    # The training data, in standard units. It is in no file.
    rows: Tensor
    remembered: Tensor
    season: Tensor
    starts: Tensor

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.generator = generator = StepwiseGenerator(shape, recipe.width)
        self.encoder = nn.Linear(2 * shape.channels, generator.hidden_noise)
        inputs = generator.input_width, 3 * shape.channels
        self.critic = Conditioned(*inputs, recipe.width, FEATURES, partial(nn.LeakyReLU, 0.1))
        self.distance = EPCFD(FEATURES, recipe.n_maps, recipe.order, scale=1)
        self._hold_maps()
        self.witness = nn.Parameter(self.distance.weight.detach().sum(1).flatten())
        self.run, self.seasons = min(RUN, shape.length), Seasons()
        self.space: ModelSpace | None = None
        for name in ("rows", "remembered", "season"):
            self.register_buffer(name, torch.zeros(1, shape.channels), persistent=False)
        self.register_buffer("starts", torch.zeros(1, dtype=torch.long), persistent=False)

    def use_space(self, space: ModelSpace) -> None:
        self.space = space
        if isinstance(scores := space.transform, Normalising):
            self.seasons = scores.seasons
            self.generator.ties = Ties([scores.coordinates[c].law for c in scores.order])

    def training_set(self, analysis: Analysis, space: ModelSpace, seed: int) -> TrainingSet:
        _, first, ticks = np.unique(analysis.table.times, return_index=True, return_inverse=True)
        means = self.seasons.means(analysis.table.local_times[first], self.shape.channels)[ticks]
        self.season = torch.from_numpy(means)
        covariates = means.tobytes() if self.seasons.cycles else b""
        return super().training_set(analysis, space, seed)._replace(covariates=covariates)

    def prepare(self, step: Step) -> None:
        generator, draws, length = self.generator, step.draws, self.shape.length
        rows = torch.as_tensor(step.windows.rows, dtype=torch.float32, device=draws.device)
        self.starts = torch.as_tensor(step.windows.starts, device=draws.device)
        generator.fit_units(whole := generator.ties(rows[rows.isfinite().all(1)]))
        self.rows = generator.settled(generator.standard(rows).nan_to_num())
        self.season = self.season.expand_as(rows) / generator.spread
        if self.shape.aligned:
            at = self.starts[:, None] + torch.arange(length, device=draws.device)
            generator.course.copy_((self.rows - self.season)[at].mean(0))
            self.season[at] += generator.course
        self.remembered = self.rows - self.season
        last, count = min(STAGES, length) - 1, min(8 * len(rows), FITTED_ROWS)
        for stage in range(last, -1, -1):
            choices = length - last if stage == last else 1
            steps = stage + draws.integers(choices, count)
            at = self.starts[draws.integers(len(self.starts), count)] + steps
            if stage == last:
                generator.fit_steps(self.remembered[at - 1], self.remembered[at])
            distinct = len(whole) if choices > 1 else len(self.starts)
            generator.fit_stage(stage, self._moment(at, steps), self.rows[at], distinct)

    def _moment(self, at: Tensor, steps: Tensor) -> Moment:
        """The moment before the real rows `at`, which are so many `steps` into their windows."""
        earlier = (at[:, None] + torch.arange(-MEMORY, 0, device=at.device)).clamp(min=0)
        past = self.remembered.index_select(0, earlier.flatten()).unflatten(0, earlier.shape)
        return Moment(past, self.season[at - steps.sign()], self.season[at], steps)

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        generator, draws, count = self.generator, step.draws, step.batch
        first = draws.integers(self.shape.length - self.run + 1, count)
        first[: int(FIRST_RUNS * count)].zero_()
        steps = first[:, None] + torch.arange(self.run, device=draws.device)
        at = (self.starts[draws.integers(len(self.starts), count), None] + steps).flatten()
        outlook = generator.outlook(self._moment(at, steps.flatten()))
        noise = draws.normal(2, len(at), generator.noise_channels)
        drawn = generator.settled(generator(outlook, noise))
        rows = torch.cat([self.rows[at][None], drawn])  # one real, and two drawn
        whitened, pairs = generator.whitened(outlook, rows), rows[:2]

        blur = (BLURRED_ROWS / len(self.rows)) ** 0.5 * draws.normal(*outlook.inputs.shape)
        outlook = outlook._replace(inputs=outlook.inputs + blur.clamp(-3, 3))  # for the critic
        apart = self._apart(_paths(self._features(outlook, pairs).unflatten(1, steps.shape)))
        some = slice(None, None, SHARE)
        hidden = noise[0, some, self.shape.channels :]
        recovery = mse_loss(self._hidden_noise(whitened[1, some].detach()), hidden)
        slope = self._slope(outlook.at(some), pairs[:, some].detach(), draws)
        conditional = conditional_epcfd(whitened, self._random_maps(draws))

        critic = apart / (INCREMENT * self.run) - self.recipe.regularisation_weight * slope
        total = critic + CONDITIONAL_WEIGHT * conditional + recovery
        step.descend(total, "generator", "encoder", ascend=("critic", "distance", "witness"))
        self._hold_maps()
        return apart, recovery, slope, conditional

    @torch.no_grad()
    def review(self, averaged: Self, step: Step) -> None:
        """Calibrate the averaged generator on paths of its own, where its errors compound."""
        if (step.index + 1) % PILOT_EVERY:
            return
        generator, draws = averaged.generator, step.draws
        length = self.shape.length if self.shape.aligned else PILOT_LENGTH
        first = self.starts[draws.integers(len(self.starts), PILOT_PATHS), None]
        seasons = self.season[(first + torch.arange(length).to(first)) % len(self.season)]
        noise = draws.normal(PILOT_PATHS, length, generator.noise_channels)
        rows = generator.standard(generator.paths(noise, seasons, calibrated=True))
        generator.calibrate(generator.settled(rows) - seasons, self.remembered.mean(0))
        self.generator.calibration.copy_(generator.calibration)  # the file takes its buffers here

    def _features(self, outlook: Outlook, rows: Tensor) -> Tensor:
        """The critic sees each row's level, its shock, and up close its step from the last row."""
        steps = CLOSE_UP * (rows - outlook.last) * (1 - outlook.stage[..., :1])
        views = torch.cat([2 * (rows - outlook.mean) / outlook.scale, steps / outlook.scale], -1)
        return self.critic(outlook.inputs, torch.cat([rows, squashed(views) / 2], dim=-1))

    def _slope(self, outlook: Outlook, pairs: Tensor, draws: Draws) -> Tensor:
        """The features' squared slope, at one row of each of the (2, n, d) `pairs`."""
        rows = pairs[0].where(draws.uniform(pairs.shape[1], 1) < 0.5, pairs[1])
        nudged = rows + NUDGE * outlook.scale * draws.normal(*rows.shape)
        change = self._features(outlook, torch.stack([rows, nudged])).diff(dim=0)
        return change.square().sum(-1).mean() / NUDGE**2

    def _apart(self, paths: Tensor) -> Tensor:
        """EPCFD between (2, B, T, FEATURES) paths, in its dual form.

            |Phi_generated - Phi_real| = max over unit W of <W, Phi_generated - Phi_real>

        The witness W ascends with the maps. One batch's own best W would be mostly noise.
        """
        maps = self.distance
        developed = develop_real(with_time_and_origin(paths), maps.weight, maps.backend)
        gap = developed.mean(1).diff(dim=0).flatten() / maps.n_maps**0.5
        return gap @ normalize(self.witness, dim=0)

    @torch.no_grad()
    def _hold_maps(self) -> None:
        """Give each feature's matrix the norm 1, since a larger one would undo the limit on the
        slope. Time gets none: the critic is told the step."""
        weight, matrices = self.distance.weight, torch.view_as_real(self.distance.maps)
        weight.copy_(normalize(matrices.flatten(2), dim=2).view_as(weight))
        weight[:, 0].zero_()

    def _random_maps(self, draws: Draws) -> Tensor:
        """(d, RANDOM_MAPS). The cube makes most of them about one or two channels."""
        directions = normalize(draws.normal(self.shape.channels, RANDOM_MAPS) ** 3, dim=0)
        return directions * LOWEST * (HIGHEST / LOWEST) ** draws.uniform(RANDOM_MAPS)

    def critic_paths(self, windows: Tensor, draws: Draws) -> Tensor:
        """The features of each window's last rows. Their dates are not known here."""
        outlook, rows = self.generator.along(windows)
        features = self._features(outlook, rows)[:, -self.run :]
        return _paths(features)

    def _hidden_noise(self, whitened: Tensor) -> Tensor:
        return self.encoder(torch.cat([whitened, whitened.abs()], dim=-1))

    def encode(self, real: Tensor, draws: Draws) -> Tensor:
        """The encoder guesses U. Given that, the generator can be solved for Z."""
        outlook, rows = self.generator.along(real)
        hidden = self._hidden_noise(self.generator.whitened(outlook, rows))
        return self.generator.noise_for(outlook, rows, hidden)

    def reconstruct(self, real: Tensor, draws: Draws, steps: int) -> Tensor:
        """F solves G for its noise, so there is nothing to search for."""
        return self.decode(self.encode(real, draws))

    def decode(self, codes: Tensor) -> Tensor:
        return self.generator.paths(codes, self.generator.course_of(codes.shape[1]))

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        """Paths that begin at any time of the day, week and year."""
        means = np.zeros((n, length, self.shape.channels), np.float32)
        if self.space and self.seasons.cycles:
            request = Request(self.space, n, length, None, None, {}, "any", ())
            timeline, offsets = request.timeline(np.random.default_rng(0), days=self.seasons.days)
            seasons = self.seasons.means(local_times(timeline), self.shape.channels)
            means = seasons[offsets[:, None] + np.arange(length)]
        return self._drawn(means, draws)

    def draw_sample(self, request: Request, draws: Draws, rng: np.random.Generator) -> Sample:
        if request.history is not None or request.given or request.known:
            return super().draw_sample(request, draws, rng)  # which says what it cannot do
        timeline, offsets = request.timeline(rng, days=self.seasons.days)
        places, times = offsets[:, None] + np.arange(request.length), local_times(timeline)
        means = self.seasons.means(times, self.shape.channels)
        z = self._in_batches(
            "generate", places, request.length, lambda some: self._drawn(means[some], draws)
        )
        values = request.space.transform.decode(z.astype(float), rng, request.start, times[places])
        return request.answer(values, timeline[places.ravel()], {})

    def _drawn(self, means: np.ndarray, draws: Draws) -> Tensor:
        """New paths about these (n, T, d) seasonal means."""
        generator, (count, length, _) = self.generator, means.shape
        noise = draws.normal(count, length, generator.noise_channels)
        seasons = torch.from_numpy(means).to(noise) / generator.spread + generator.course_of(length)
        return generator.paths(noise, seasons, calibrated=True)


def conditional_epcfd(rows: Tensor, maps: Tensor) -> Tensor:
    """The mean over pasts of the unbiased EPCFD^2 between one real row and two drawn ones.

    `rows` is (3, B, d), with the real ones first. A map m of order 1, which is a column of `maps`,
    develops a step x into exp(i <m, x>). So with k(x, y) = mean over m of cos <m, x - y>, it is

        1 + k(drawn, drawn') - k(drawn, real) - k(drawn', real)

    Its mean is least when the rows are drawn from the real law given each past. It is not 0 there,
    since one real row is not that law.
    """
    real, first, second = rows
    gaps = torch.stack([first - second, first - real, second - real])
    within, *between = (gaps @ maps).cos().mean((1, 2))
    return 1 + within - sum(between)


def _paths(features: Tensor) -> Tensor:
    """(n, ..., T, FEATURES) to paths, from the mean of the n. A pair's tells only of its past."""
    return INCREMENT * (features - features.mean(0)).tanh().cumsum(-2)
