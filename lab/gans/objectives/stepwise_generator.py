"""The generator of the `stepwise` recipe, which draws a path row by row:

    x_t = mean(past) + scale(past) (shift + gain C (I + B) z_t),    shift, gain, B = net(past, u_t)

The noise (z, u) is standard normal, and B is strictly lower triangular. The mean, the scale and the
root C of the correlation are least squares fits, made once: the coordinates that the net learns in.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from lab.causal.network import squashed
from lab.gans.objectives.base import Shape
from lab.tables.space.marginal import Marginal

MEMORY = 19  # the rows of the past that a row depends on
SIZE_RATES = (1.0, 0.3, 0.07)  # of the running means of a channel's size of step
STAGES = 3  # the first row, the second and the rest each have their own least squares
SHARED_NOISE = 4  # entries of u, beyond one for each channel
BAND = 9  # the channels before it that a channel's noise may lean on
MIXING = 0.3  # the first spread of log_gain, both within a channel and shared by all
RIDGE = 0.3  # the penalty on each coefficient, in rows for each term
LEAST_SIZE = 0.2  # added to a size before its logarithm is taken, as a share of the usual size
LEAST_STEP = 1e-3  # added to the usual size of step, in standard units
CALIBRATION_RATE = 0.15
LARGEST_LOG = 3.0  # of a scale or a gain


class Moment(NamedTuple):
    """What is known before a row is drawn.

    `past` is the (..., MEMORY, d) rows before it, less their seasonal means, and only the last
    `step` of them count. `before` and `now` are the seasonal means of the last row and of this one.
    """

    past: Tensor
    before: Tensor
    now: Tensor
    step: Tensor


class Outlook(NamedTuple):
    """What a moment says of its row: the networks' `inputs`, the `last` row, the least squares
    `mean` and `scale`, and the one-hot `stage`."""

    inputs: Tensor
    last: Tensor
    mean: Tensor
    scale: Tensor
    stage: Tensor

    def at(self, index: slice) -> "Outlook":
        return Outlook(*(part[index] for part in self))


class StepwiseGenerator(nn.Module):
    """Paths are in model space, and single rows in `standard` units.

    Samples get each channel's `calibration`, an offset and a log gain, and stay within `limits`.
    Windows that all start together have a mean `course`, which counts as a season.
    """

    centre: Tensor
    spread: Tensor
    limits: Tensor
    calibration: Tensor
    course: Tensor
    persistence: Tensor
    usual_step: Tensor
    regression: Tensor
    root: Tensor
    whitening: Tensor
    filters: Tensor

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.shape, d = shape, shape.channels
        self.input_width, self.hidden_noise = 9 * d + 3, d + SHARED_NOISE
        self.noise_channels, self.band = d + self.hidden_noise, min(d - 1, BAND)
        self.ties = Ties([])
        outputs = (2 + self.band) * d
        self.network = Conditioned(self.input_width, self.hidden_noise, width, outputs, nn.SiLU)
        self.skip = nn.Linear(self.hidden_noise, 2 * d)
        with torch.no_grad():  # it starts as the least squares model, with heavy tails
            self.network.own.weight.normal_(std=0.12)
            for weight in self.network.rest[-1].parameters():
                weight.mul_(0.1)
            self.skip.weight.zero_()[d:, :d] = MIXING * torch.eye(d)
            self.skip.weight[d:, -1] = MIXING
            self.skip.bias.zero_()[d:] = -(MIXING**2)
        for name, value in {
            "centre": torch.zeros(d),
            "spread": torch.ones(d),
            "limits": torch.zeros(2, d),
            "calibration": torch.zeros(2, d),
            "course": torch.zeros(shape.length if shape.aligned else 1, d),
            "persistence": torch.zeros(d),
            "usual_step": torch.ones(d),
            "regression": torch.zeros(self.input_width, STAGES, 2 * d),
            "root": torch.zeros(d, STAGES, d),
            "whitening": torch.zeros(d, STAGES, d),
        }.items():
            self.register_buffer(name, value)
        self.register_buffer("filters", _filters(), persistent=False)

    def standard(self, rows: Tensor) -> Tensor:
        """From model space to standard units."""
        return (rows - self.centre) / self.spread

    def settled(self, rows: Tensor) -> Tensor:
        """Rows with their `Ties` restored. The gradient passes as if they had not moved."""
        plain = rows.detach()
        return rows + (self.standard(self.ties(plain * self.spread + self.centre)) - plain)

    def outlook(self, moment: Moment) -> Outlook:
        past, before, now, step = moment
        step = step.clamp(max=self.shape.length - 1)
        age = step.clamp(max=MEMORY)
        of_rows, of_sizes = self.filters[age].split([4, len(SIZE_RATES)], dim=-2)
        latest, change, earlier, usual = (of_rows @ past).unbind(-2)
        sizes = of_sizes[..., 1:] @ self._sizes(past) / self.usual_step + of_sizes[..., :1]
        last = latest + before
        changes = (own.expand_as(last) / self.usual_step for own in (change, earlier, now - before))
        course = step * (self.shape.aligned / self.shape.length)
        clock = torch.stack([1 / (1 + age), course, torch.ones_like(course)], dim=-1)
        levels = [last, usual, now.expand_as(last), (sizes + LEAST_SIZE).log().flatten(-2)]
        terms = torch.cat([*levels, *changes, clock.expand(*last.shape[:-1], -1)], dim=-1)
        stage = one_hot(age.clamp(max=STAGES - 1), STAGES).to(terms).expand(*last.shape[:-1], -1)
        mean, log_scale = by_stage(terms, self.regression, stage).chunk(2, dim=-1)
        return Outlook(terms, last, mean, log_scale.clamp(max=LARGEST_LOG).exp(), stage)

    def forward(self, outlook: Outlook, noise: Tensor) -> Tensor:
        """(..., d) rows from (..., noise_channels) noise, which is z and then u."""
        z, u = noise.split([self.shape.channels, self.hidden_noise], dim=-1)
        shift, gain, slopes = self._shaped(outlook, u)
        shocks = by_stage(z + self._leaning(slopes, z), self.root, outlook.stage)
        return outlook.mean + outlook.scale * (shift + gain * shocks)

    def whitened(self, outlook: Outlook, rows: Tensor) -> Tensor:
        """The errors of least squares, uncorrelated and with their tails drawn in."""
        shocks = (rows - outlook.mean) / outlook.scale
        return squashed(by_stage(shocks, self.whitening, outlook.stage))

    def noise_for(self, outlook: Outlook, rows: Tensor, u: Tensor) -> Tensor:
        """The noise, with this u, that makes `rows`."""
        shift, gain, slopes = self._shaped(outlook, u)
        shocks = ((rows - outlook.mean) / outlook.scale - shift) / gain
        z = white = by_stage(shocks, self.whitening, outlook.stage)
        for _ in range(self.shape.channels - 1):  # each round settles one more channel
            z = white - self._leaning(slopes, z)
        return torch.cat([z, u], dim=-1)

    def _shaped(self, outlook: Outlook, u: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d = self.shape.channels
        plain, slopes = self.network(outlook.inputs, u).split([2 * d, self.band * d], dim=-1)
        shift, log_gain = (plain + self.skip(u)).chunk(2, dim=-1)
        gain = log_gain.clamp(-2 * LARGEST_LOG, LARGEST_LOG).exp()
        return shift, gain, slopes.unflatten(-1, (self.band, d))

    def _leaning(self, slopes: Tensor, z: Tensor) -> Tensor:
        """B z, for the (..., band, d) diagonals of a strictly lower triangular B."""
        earlier = pad(z, (self.band, 0)).unfold(-1, self.shape.channels, 1)[..., :-1, :]
        return (slopes * earlier).sum(-2)

    def paths(self, noise: Tensor, seasons: Tensor, *, calibrated: bool = False) -> Tensor:
        """(n, T, d) paths from (n, T, noise_channels) noise, about (..., T, d) standard seasons."""
        means, (offset, log_gain) = seasons.unbind(-2), self.calibration
        blank, rows = noise.new_zeros(len(noise), MEMORY, self.shape.channels), []
        moment = Moment(blank, means[0], means[0], blank.new_zeros((), dtype=torch.long))
        for own, following in zip(noise.unbind(1), (*means[1:], means[-1]), strict=True):
            row = self(outlook := self.outlook(moment), own)
            if calibrated:
                row = (outlook.mean.lerp(row, log_gain.exp()) + offset).clamp(*self.limits)
            rows.append(row)
            past = torch.cat([moment.past[:, 1:], (self.settled(row) - moment.now)[:, None]], dim=1)
            moment = Moment(past, moment.now, following, moment.step + 1)
        return torch.stack(rows, dim=1) * self.spread + self.centre

    def calibrate(self, pilot: Tensor, mean: Tensor) -> None:
        """Take one Robbins-Monro step toward the real `mean` and size of step, from (n, T, d)
        drawn rows less their seasons. Quiet rows make quieter ones, so a small error grows."""
        size = self._sizes(pilot).mean((0, 1)) + LEAST_STEP
        drift = (1 - self.persistence) * (pilot.mean((0, 1)) - mean)
        errors = torch.stack([drift, (size / self.usual_step).log()])
        self.calibration.sub_(CALIBRATION_RATE * errors).clamp_(-0.5, 0.5)

    def _sizes(self, rows: Tensor) -> Tensor:
        return (rows[..., 1:, :] - self.persistence * rows[..., :-1, :]).abs()

    def along(self, paths: Tensor) -> tuple[Outlook, Tensor]:
        """The outlook before each row of (n, T, d) paths without dates, and those rows."""
        rows, course = self.standard(paths), self.course_of(paths.shape[1])
        pasts = pad(self.settled(rows) - course, (0, 0, MEMORY, -1)).unfold(1, MEMORY, 1).mT
        steps = torch.arange(len(course), device=paths.device)
        return self.outlook(Moment(pasts, course[steps - steps.sign()], course, steps)), rows

    def course_of(self, length: int) -> Tensor:
        """(length, d). It stays where it is at the window's end."""
        steps = torch.arange(length, device=self.course.device)
        return self.course[steps.clamp(max=len(self.course) - 1)]

    def fit_units(self, rows: Tensor) -> None:
        """From the (rows, d) training data. Its range is widened to whole standard deviations."""
        spread = rows.std(0)
        self.centre.copy_(rows.mean(0))
        self.spread.copy_(spread.where(spread > 0, 1))
        least, most = self.standard(rows).aminmax(dim=0)
        self.limits.copy_(torch.stack([least.floor() - 1, most.ceil() + 1]))

    def fit_steps(self, before: Tensor, after: Tensor) -> None:
        """From (n, d) pairs of remembered rows."""
        self.persistence.copy_((before * after).mean(0) / (before.square().mean(0) + 1e-6))
        self.usual_step.copy_((after - self.persistence * before).abs().mean(0) + LEAST_STEP)

    def fit_stage(self, stage: int, moment: Moment, rows: Tensor, distinct: int) -> None:
        """Least squares for the mean of (n, d) `rows` and the logarithm of its absolute error.

        The rows were drawn from so many `distinct` ones, and fewer are shrunk more.
        """
        terms, rows = self.outlook(moment).inputs.cpu().double(), rows.cpu().double()
        penalty = RIDGE * self.input_width / distinct * torch.eye(self.input_width)
        penalty[-1, -1] = 0  # the intercept's
        solver = torch.linalg.solve(terms.T @ terms / len(terms) + penalty, terms.T / len(terms))
        errors = rows - terms @ (mean := solver @ rows)
        log_scale = solver @ (errors.abs() + LEAST_SIZE * errors.abs().mean(0) + 1e-4).log()
        shocks = errors / (terms @ log_scale).exp()
        size = (shocks.abs().mean(0) * (torch.pi / 2) ** 0.5).clamp(min=0.1)  # a normal law's scale
        log_scale[-1] += size.log()
        unit = nn.functional.normalize((shocks / size).clamp(-5, 5), dim=0)
        values, axes = torch.linalg.eigh(unit.T @ unit)
        roots = (values + 1e-3).sqrt()
        self.regression[:, stage] = torch.cat([mean, log_scale], dim=1)
        self.root[:, stage], self.whitening[:, stage] = axes * roots @ axes.T, axes / roots @ axes.T


class Conditioned(nn.Module):
    """A network of two hidden layers, with (..., known) inputs that broadcast against its own."""

    def __init__(
        self, known: int, own: int, width: int, outputs: int, bend: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.known, self.own = nn.Linear(known, width), nn.Linear(own, width, bias=False)
        self.rest = nn.Sequential(
            bend(), nn.Linear(width, width), bend(), nn.Linear(width, outputs)
        )

    def forward(self, known: Tensor, own: Tensor) -> Tensor:
        return self.rest(self.known(squashed(known)) + self.own(own))


class Ties(nn.Module):
    """Moves normal scores that stand for one recurring value to the middle of its share.

    Model space breaks such ties at random. A past should not remember that noise.
    """

    knots: Tensor
    middles: Tensor

    def __init__(self, laws: list[Marginal]) -> None:
        super().__init__()
        size = max((len(law.scores) for law in laws), default=0)
        knots, middles = np.full((len(laws), size), np.inf), np.full((len(laws), size + 1), np.nan)
        for law, own_knots, own_middles in zip(laws, knots, middles, strict=True):
            own_knots[: len(law.scores)] = law.scores
            shares = 1 + np.flatnonzero(np.diff(law.values) == 0)
            own_middles[shares] = law.to_scores(law.atoms, None)
        self.register_buffer("knots", torch.tensor(knots).float(), persistent=False)
        self.register_buffer("middles", torch.tensor(middles).float(), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        if not len(self.knots):
            return scores
        columns = scores.flatten(0, -2).T.contiguous()
        middles = self.middles.gather(1, torch.searchsorted(self.knots, columns))
        return columns.where(middles.isnan(), middles).T.reshape(scores.shape)


def by_stage(x: Tensor, matrices: Tensor, stage: Tensor) -> Tensor:
    """(..., a) vectors, each times its own stage's part of the (a, STAGES, b) `matrices`."""
    return ((x @ matrices.flatten(1)).unflatten(-1, (STAGES, -1)) * stage[..., None]).sum(-2)


def _filters() -> Tensor:
    """(MEMORY + 1, 7, MEMORY) weights on a past, for each number of its rows that count.

    Four give the last row, its two last changes, and its running mean. The rest give running
    means of the sizes of its steps, and their first column is the weight of the usual size.
    """
    lags = torch.arange(MEMORY - 1, -1, -1)
    counts = (lags < torch.arange(MEMORY + 1)[:, None]).float()
    weights = counts[:, None] * (1 - torch.tensor(SIZE_RATES)[:, None]) ** lags
    picks = torch.eye(MEMORY).flip(0)
    changes = [(picks[lag] - picks[lag + 1]) * counts[:, -2 - lag, None] for lag in (0, 1)]
    mean = weights[:, -1] / weights[:, -1].sum(-1, keepdim=True).clamp(min=1)
    sizes = pad(weights.roll(1, 0)[..., 1:] * counts[:, None, -1:], (1, 0))
    sizes[..., 0] = (1 - sizes.sum(-1)).clamp(min=0)
    of_rows = torch.stack([weights[:, 0], *changes, mean], dim=1)
    return torch.cat([of_rows, sizes / sizes.sum(-1, keepdim=True)], dim=1)
