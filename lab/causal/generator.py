"""The causal generator: each cell is drawn given the past and the cells before it in its row.

    y[t, j] = Q_j(u[t, j] | y[t, :j], y[:t], context[t]),    u uniform

Q is a quantile function, so this map G has an exact inverse F, the distribution function.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lab.causal.autoregression import MEANS, Autoregression, Forecast, State
from lab.causal.bank import LONGEST_PERIOD
from lab.causal.copula import DEGREES, Copula
from lab.causal.effects import Effects
from lab.causal.filtering import Cases, one_hot
from lab.causal.mixture import POINT, Mixture, Tail
from lab.causal.network import (
    COMPONENTS,
    POINTS,
    SUMMARIES,
    Dropout,
    Labeller,
    Network,
    squashed,
)
from lab.causal.starts import Starts
from lab.tables.space.smooth import WarpTransform
from lab.tables.space.warp import CELL

FEATURES = 25  # of each channel's past
ERRORS = slice(3, 5)  # the features that are the latest errors
LABEL_FREE = [8, 12, 13, 15]  # the last value and running means, which the row's labels cannot move
VOLATILITY = [9, *range(16, 22)]  # the current size of error, and the running ones
LEAST_BEND = 0.05
CALIBRATED = ("log_gain", "bias", "reversion")
ALL = slice(None)
_STEADY = 0.25  # the size of a small error, in the logarithm
_LEVER = 2.0  # in scales
_FAR = 1000.0  # the outer edge of a cell on a channel's floor or ceiling

PickCell = Callable[[int, Mixture], Tensor]  # from a channel's number and law, its (1, n) values
PickLabel = Callable[[int, Tensor], Tensor]  # from a label's number and log odds, its (n,) codes


class Position(NamedTuple):
    """Where paths stand: their `state`, and the one-hot `labels` of their last row."""

    state: State
    labels: Tensor


class Examples(NamedTuple):
    """Real rows, as all that their likelihood needs. Tensors end in (D, n) or in n."""

    features: Tensor
    inputs: Tensor
    summaries: Tensor
    centre: Tensor
    scale: Tensor
    points: Tensor
    lower: Tensor
    upper: Tensor
    known: Tensor
    labelled: Tensor
    guards: Tensor


class Outlook(NamedTuple):
    """All that the past tells of the next row. `past` is (D, HEAD, n); the rest end in (D, n)."""

    forecast: Forecast
    past: Tensor
    mean: Tensor
    guards: Tensor
    shifts: Tensor
    last: Tensor


class Cells(nn.Module):
    """Each channel's grid and bounds in model space. The likelihood of a value is its cell's.

    A channel in logarithms is about exp(`bend` * y) in the data's units. Others hardly bend.
    """

    shift: Tensor
    spread: Tensor
    bend: Tensor
    tick: Tensor
    low: Tensor
    high: Tensor
    atom: Tensor
    partner: Tensor
    partner_factor: Tensor
    partner_offset: Tensor
    barred: Tensor
    narrowest: Tensor

    def __init__(self, space: WarpTransform) -> None:
        super().__init__()
        warps = [space.warps[coordinate] for coordinate in space.order]
        self.on_grid = [warp.step > 0 for warp in warps]
        pairs = [space.partners.get(channel, (channel, 0)) for channel in range(len(warps))]
        paired = [
            (warp, warps[partner], sign) for warp, (partner, sign) in zip(warps, pairs, strict=True)
        ]
        self.register_buffer("partner", torch.tensor([pair[0] for pair in pairs]), persistent=False)
        for name, values in {
            "partner_factor": [sign * other.scale / own.scale for own, other, sign in paired],
            "partner_offset": [
                (sign * other.centre - own.centre) / own.scale for own, other, sign in paired
            ],
            "shift": [warp.shift for warp in warps],
            "spread": [warp.spread for warp in warps],
            "bend": [warp.spread * np.tanh(warp.shift) for warp in warps],
            "tick": [warp.step / warp.scale for warp in warps],
            "low": [warp.warp(warp.bounds[0]) for warp in warps],
            "high": [warp.warp(warp.bounds[1]) for warp in warps],
            "atom": [0 if warp.atom is None else warp.warp(warp.atom) for warp in warps],
        }.items():
            self.register_buffer(name, torch.tensor(values).float()[:, None], persistent=False)
        # Added to the mixture's log weights, to rule out a point mass that a channel lacks.
        barred = torch.zeros(COMPONENTS + POINTS, len(warps), 1)
        barred[-2, [warp.atom is None for warp in warps]] = -40
        barred[-2, [gate.channel for gate in space.drivers.gates if gate.exclusive]] = -40
        barred[-1, [not sign for _, sign in pairs]] = -40
        self.partners = set(space.partners)
        self.register_buffer("barred", barred, persistent=False)
        # A flag's errors are all but 0 until it jumps, so one logistic always reaches its values.
        narrowest, flags = torch.full((COMPONENTS, len(warps), 1), 2 * POINT), len(space.flags)
        narrowest[-1, :flags] = (self.tick / self.spread / 2)[:flags].clamp(min=1)
        self.register_buffer("narrowest", narrowest, persistent=False)

    def points(self, row: Tensor, last: Tensor, cells: slice = ALL) -> Tensor:
        """(POINTS, cells, n): where the point masses of these cells lie, given their (D, n) row."""
        last = twin = last[cells]
        if not self.partners.isdisjoint(range(len(row))[cells]):
            plain = self._plain(row[self.partner[cells]], self.partner[cells])
            matching = self.partner_offset[cells].addcmul(plain, self.partner_factor[cells])
            twin = self._warped(matching, cells)
        return torch.stack([last, self.atom[cells].expand_as(last), twin])

    def edges(self, y: Tensor, cells: slice = ALL) -> tuple[Tensor, Tensor]:
        """The ends of the cell around each value. A floor's cell takes in all that is below it."""
        plain, half = self._plain(y, cells), self.tick[cells] / 2
        lower = self._warped(plain - half, cells).minimum(y - CELL / 2)
        upper = self._warped(plain + half, cells).maximum(y + CELL / 2)
        lower = lower.masked_fill((y - self.low[cells]).abs() < CELL / 2, -_FAR)
        return lower, upper.masked_fill((y - self.high[cells]).abs() < CELL / 2, _FAR)

    def width(self, lower: Tensor, upper: Tensor) -> Tensor:
        """That of cells with these edges, over their warps' scales. A floor's is infinite."""
        width = self._plain(upper, ALL) - self._plain(lower, ALL)
        return width.masked_fill((lower == -_FAR) | (upper == _FAR), torch.inf)

    def settle(self, y: Tensor, last: Tensor, channel: int) -> Tensor:
        """Move (1, n) draws onto the grid, and within the limits or no further out than `last`."""
        y = y.clamp(last.minimum(self.low[channel]), last.maximum(self.high[channel]))
        return self.snap(y, last, channel)

    def snap(self, y: Tensor, last: Tensor, channel: int) -> Tensor:
        """Move (1, n) values onto the grid. One in the same cell as `last` equals it exactly."""
        cells = slice(channel, channel + 1)
        if self.on_grid[channel]:
            ticks = (self._plain(y, cells) / self.tick[cells]).round()
            y = self._warped(ticks * self.tick[cells], cells)
        return last.where((y - last).abs() < CELL / 2, y)

    def _plain(self, y: Tensor, cells: slice | Tensor) -> Tensor:
        return self.shift[cells].addcmul(y, self.spread[cells]).sinh()

    def _warped(self, plain: Tensor, cells: slice) -> Tensor:
        return (plain.asinh() - self.shift[cells]) / self.spread[cells]


class Generator(nn.Module):
    """The linear core, and the networks that shape its errors.

    `limits` holds the least, mean, standard deviation and greatest of each feature in training.
    Features are kept within that range, so the network never has to extrapolate. Few real values
    lay beyond the `knees`, and few conditional scales passed `storm` times the spread. A logistic
    that is wider than `widest` would give errors far beyond all real ones. `log_gain` widens the
    law that each channel is drawn from, `bias` shifts it, and `reversion` draws a young series
    toward its own mean. calibration.py sets those three. `echo` is the name in model files of the
    moving-average coefficients.
    """

    limits: Tensor
    log_gain: Tensor
    bias: Tensor
    reversion: Tensor
    knees: Tensor
    storm: Tensor
    widest: Tensor

    def __init__(self, space: WarpTransform, width: int) -> None:
        super().__init__()
        channels, context = space.width, space.context_width
        self.space = space
        self.levels = [len(levels) for levels in space.labels.values()]
        self.cells = Cells(space)
        effects = Effects(space.drivers, channels, sum(self.levels))
        self.linear = Autoregression(
            channels, context, 2 * sum(self.levels), space.seasons.course, len(space.flags), effects
        )
        self.network = Network(channels, FEATURES, context + 2 * sum(self.levels), width)
        self.labeller = Labeller(self.levels, len(LABEL_FREE) * channels, context)
        self.starts, self.copula = Starts(channels), Copula(channels, space.joint_series)
        self.echo = nn.Parameter(torch.zeros(channels, 2 * channels))
        for name in CALIBRATED:
            self.register_buffer(name, torch.zeros(channels, 1))
        self.register_buffer(
            "knees", torch.tensor([-_FAR, _FAR])[:, None, None].repeat(1, channels, 1)
        )
        for name in ("storm", "widest"):
            self.register_buffer(name, torch.full((channels, 1), _FAR))
        self.register_buffer("limits", torch.zeros(4, FEATURES, channels, 1))

    def is_sound(self) -> bool:
        """Whether scales are positive and weights are a law, as every fit leaves them."""
        linear, starts, copula = self.linear, self.starts, self.copula
        sizes = [linear.left, linear.first_unit, linear.most_unit, linear.persistence[0]]
        sizes += [
            starts.radii,
            self.limits[2],
            copula.factors.diagonal(0, 1, 2),
            self.storm,
            self.widest,
        ]
        return bool(
            all((size > 0).all() for size in sizes)
            and (linear.persistence >= 0).all()
            and (self.knees[0] <= self.knees[1]).all()
            and (linear.alertness >= 0).all()
            and linear.bank.is_sound()
            and linear.market.is_sound()
            and int(linear.period) in (0, *range(3, LONGEST_PERIOD + 1))
            and (self.limits[0] <= self.limits[3]).all()
            and (starts.weights >= 0).all()
            and (starts.weights.sum() - 1).abs() < 1e-3
            and set(copula.degrees.tolist()) <= set(DEGREES)
            and ((copula.contagion >= 0) & (copula.contagion < 1)).all()
        )

    def raw_features(self, state: State, forecast: Forecast) -> Tensor:
        """(FEATURES, D, n). The first seven are in units of the current size of error."""
        lags, size = state.memory[MEANS:], forecast.scale / forecast.spread
        moves = torch.cat([(state.last - forecast.location)[None], lags[:2] - lags[1:3]])
        relative = squashed(torch.cat([moves / forecast.scale, state.errors / size]))
        levels = [forecast.location, state.last, size.log(), state.stale, 1 / (state.age + 1)]
        was_twin = (self.cells.points(state.last, state.last)[-1:] - state.last).abs() < CELL
        slow = state.memory[:MEANS], (state.sizes + 0.05).log(), state.repeats, was_twin
        current = torch.stack(torch.broadcast_tensors(*levels))
        return torch.cat([relative, relative[ERRORS].abs(), current, *slow])

    def fit_limits(self, cases: Cases) -> None:
        forecast = self.linear.expect(cases.state, cases.inputs)
        sizes = (forecast.scale / forecast.spread).where(cases.state.age > 0, torch.nan)
        self.storm.copy_(sizes.nanquantile(0.98, dim=1, keepdim=True).nan_to_num(_FAR))
        location = self.linear.given(forecast, cases.values).location
        errors = (cases.values - location).abs().nanquantile(0.999, dim=1, keepdim=True)
        self.widest.copy_(errors.nan_to_num(_FAR).clamp(min=CELL).log2().round().exp2() / 2)
        raw = self.raw_features(cases.state, forecast)
        spread = raw.std(-1, correction=0).clamp(min=0.2)
        least, mean, most = raw.amin(-1), raw.mean(-1), raw.amax(-1)
        # Rounded outward, since an exact extreme is one series' own value.
        least = mean + spread * ((least - mean) / spread).floor()
        most = mean + spread * ((most - mean) / spread).ceil()
        # Shown a walk's volatility, the network pulls it back to that of the years that it knows.
        hidden = torch.zeros_like(mean, dtype=torch.bool)
        hidden[VOLATILITY] = self.linear.tied.T
        least, most = mean.where(hidden, least), mean.where(hidden, most)
        self.limits[..., 0] = torch.stack([least, mean, spread, most])
        knees = cases.values.nanquantile(torch.tensor([0.02, 0.98]), dim=1, keepdim=True)
        # A warp is steep only away from its centre, so a logarithm has no lower knee.
        outward = self.knees.sign() * (self.cells.shift + self.cells.spread * knees)
        self.knees.copy_(knees.round(decimals=1).where(outward > LEAST_BEND, self.knees))

    def features(self, state: State, forecast: Forecast) -> Tensor:
        least, mean, spread, most = self.limits
        return (self.raw_features(state, forecast).clamp(least, most) - mean) / spread

    def examples(self, cases: Cases, codes: Tensor, rng: np.random.Generator) -> Examples:
        """`codes` is (labels, n), with -1 where a label is missing."""
        forecast, last = self.linear.expect(cases.state, cases.inputs), cases.state.last
        features, guards = self.features(cases.state, forecast), self._guards(cases.state, forecast)
        forecast = self.linear.given(forecast, cases.values)
        free = cases.values.masked_fill(forecast.held, torch.nan)
        errors = self.linear.completed((free - forecast.location) / forecast.scale, rng)
        known = cases.values.isfinite()
        centre, scale = self.linear.within_row(forecast, errors, ALL)
        free = free.where(free.isfinite(), forecast.location + forecast.scale * errors)
        y = cases.values.where(known, free)
        return Examples(
            features,
            cases.inputs,
            _summaries(free, centre, scale, last),
            centre,
            scale,
            self.cells.points(y, last),
            *self.cells.edges(y),
            known.float(),
            one_hot(codes, self.levels).float(),
            self._driven(guards, forecast),
        )

    def law(self, rows: Examples, dropout: Dropout = None) -> Mixture:
        """The law of every cell of real rows, given all that precedes it."""
        network, weights = self.network, self.network.weights()
        past = network.read(weights, rows.features, rows.inputs, dropout)
        outputs = network.outputs(weights, past, network.padded(rows.summaries), ALL)
        mean = self._moving_average(rows.features)
        return self._law(outputs, rows.centre, rows.scale, rows.points, mean, rows.guards, ALL)

    def log_likelihood(self, rows: Examples, dropout: Dropout = None) -> Tensor:
        """The sum over all known cells and labels."""
        total = (self.law(rows, dropout).log_mass(rows.lower, rows.upper) * rows.known).sum()
        for index, flags in enumerate(rows.labelled.split(self.levels)):
            odds = self.labeller(index, rows.features[LABEL_FREE].flatten(0, 1), rows.inputs)
            total = total + (odds * flags).sum()
        return total

    def plain_log_likelihood(self, rows: Examples) -> Tensor:
        """That of the cells while the network is silent, and only its offsets shape their law."""
        mean = torch.zeros_like(rows.centre)
        outputs = self.network.offsets.transpose(0, 1).expand(-1, *mean.shape)
        law = self._law(outputs, rows.centre, rows.scale, rows.points, mean, rows.guards, ALL)
        return (law.log_mass(rows.lower, rows.upper) * rows.known).sum()

    def pick_labels(self, state: State, context: Tensor, before: Tensor, pick: PickLabel) -> Tensor:
        """The next row's (inputs, n): its context, the labels picked for it, and those `before`."""
        inputs = torch.cat([context, torch.zeros_like(before), before])
        if self.levels:
            forecast = self.linear.expect(state, inputs)
            features = self.features(state, forecast)[LABEL_FREE].flatten(0, 1)
            for index, block in enumerate(inputs[len(context) :][: len(before)].split(self.levels)):
                code = pick(index, self.labeller(index, features, inputs))
                block[:] = one_hot(code[None], [len(block)])
        return inputs

    def pick_row(
        self, state: State, inputs: Tensor, weights: list[Tensor], pick: PickCell
    ) -> tuple[Tensor, Forecast]:
        """The next (D, n) row, cell by cell, and the linear forecast of it."""
        return self.pick_cells(self.outlook(state, inputs, weights), weights, pick)

    def outlook(self, state: State, inputs: Tensor, weights: list[Tensor]) -> Outlook:
        forecast = self.linear.expect(state, inputs)
        features = self.features(state, forecast)
        past, mean = self.network.read(weights, features, inputs), self._moving_average(features)
        guards = self._guards(state, forecast)
        return Outlook(forecast, past, mean, guards, self._shifts(state, forecast), state.last)

    def pick_cells(
        self, outlook: Outlook, weights: list[Tensor], pick: PickCell
    ) -> tuple[Tensor, Forecast]:
        """The second half of `pick_row`. Paths with one past can share the first."""
        forecast, past, mean, guards, shifts, last = outlook
        network, location, guards = self.network, forecast.location, self._driven(guards, forecast)
        row, errors = torch.zeros_like(location), torch.zeros_like(location)
        summaries = network.padded(row.new_zeros(len(row), SUMMARIES, row.shape[1]))
        gains = self.log_gain.exp()
        for channel in range(len(row)):
            cell = slice(channel, channel + 1)
            if channel in self.linear.effects.followers:
                forecast = self.linear.given(forecast, row)
                location, guards = forecast.location, self._driven(outlook.guards, forecast)
            centre, scale = self.linear.within_row(forecast, errors, cell)
            outputs = network.outputs(weights, past, summaries, cell)
            points = self.cells.points(row, last, cell)
            shifted, widened = centre + shifts[cell], scale * gains[cell]
            law = self._law(outputs, shifted, widened, points, mean[cell], guards, cell)
            row[cell] = y = pick(channel, law)
            y = centre.where(forecast.held[cell], y)  # a held cell is no surprise
            errors[cell] = (y - location[cell]) / forecast.scale[cell]
            summaries[network.neighbours + channel] = _summaries(y, centre, scale, last[cell])[0]
        return row, forecast

    def _shifts(self, state: State, forecast: Forecast) -> Tensor:
        """(D, n) moves of the mean, in paths that have no history. They would spoil a forecast."""
        away = (forecast.anomaly - state.memory[MEANS - 1]) / (state.age + 2)
        shifts = self.bias * forecast.scale * self.linear.left - self.reversion * away
        if not state.beliefs:  # only such paths are drawn without their filters
            return shifts
        afresh, channels = torch.zeros_like(shifts), self.linear.bank.channels
        afresh[channels] = state.beliefs.afresh
        return shifts * afresh * (state.age > 0)

    def _moving_average(self, features: Tensor) -> Tensor:
        """The mean of a return beyond its drift: an MA(2) term, linear in the latest errors.

        Left free, a network learns that crashes rebound, and long horizons then look far too safe.
        """
        return 0.2 * self.network.freedom * self.echo @ features[ERRORS].flatten(0, 1)

    def _guards(self, state: State, forecast: Forecast) -> Tensor:
        """(4, D, n): what keeps a long path from feeding on its own errors, without any limit.

        First, how far the network may shape a cell's law, and how far it may move its mean. It
        learnt from the table's usual rows, so it gives way where a series has left them.

        Then the knees of the tail. They move out with the forecast if its errors are small, as
        those of steady growth are, and else with the series' recent mean, if the filters lead.
        """
        calm = (3 - 2 * forecast.scale / (forecast.spread * self.storm)).clamp(0, 1)
        calm = calm.masked_fill(state.age == 0, 1)  # a first row is wide, but no storm
        trust = torch.stack([calm * (1 - forecast.novelty), state.blend[0] * ~self.linear.tied])
        steady = (-((forecast.scale * self.cells.spread / _STEADY) ** 2)).exp()
        middle = (forecast.profile + state.memory[2]).lerp(forecast.location, steady)
        room = 2 * forecast.spread.lerp(forecast.scale, steady)
        low, high = self.knees[0].minimum(middle - room), self.knees[1].maximum(middle + room)
        follows = steady.maximum(1 - state.blend[0])
        return torch.cat([trust, self.knees.lerp(torch.stack([low, high]), follows)])

    def _driven(self, guards: Tensor, forecast: Forecast) -> Tensor:
        """`guards`, with knees beyond what drivers bring about, and then 1 where a gate holds."""
        shapes, moves, low, high = guards.unbind(0)
        if self.linear.effects.exist:
            low = low.minimum(forecast.profile - 2 * forecast.spread)
            high = high.maximum(forecast.profile + 2 * forecast.spread)
        held = torch.zeros_like(low).masked_fill(forecast.held, 1)
        return torch.stack([shapes, moves, low, high, held])

    def _law(
        self,
        outputs: Tensor,
        centre: Tensor,
        scale: Tensor,
        points: Tensor,
        mean: Tensor,
        guards: Tensor,
        cells: slice,
    ) -> Mixture:
        shapes, moves, low, high, held = guards[:, cells]
        logits, masses, offsets, log_scales = outputs.split(
            [COMPONENTS, POINTS, COMPONENTS, COMPONENTS]
        )
        plain = self.network.plain
        logits = torch.cat([(plain[0] + logits.logsumexp(0)).lerp(logits, shapes), masses])
        offsets, log_scales = plain[1].lerp(offsets, shapes), plain[2].lerp(log_scales, shapes)
        logits[-2] += 100 * held  # the atom's
        log_weights = (logits + self.cells.barred[:, cells]).log_softmax(0)
        # The components move together, to where the whole mixture has the mean that is allowed.
        weights = log_weights.exp()
        places = torch.cat([offsets, (points - centre) / scale])
        free = (weights * places).sum(0)
        if free.requires_grad:
            # The gradient is not the likelihood's here, or training would find that a rare, far
            # component levers all the others aside. Its draws would then wreck whole paths.
            near = (weights * (places - free.detach()).clamp(-_LEVER, _LEVER)).sum(0)
            free = free.detach() + near - near.detach()
        tied = self.linear.tied[cells]
        move = (1 - moves) * (mean * tied - free) / weights[:COMPONENTS].sum(0).clamp(min=0.05)
        # A level's rare draws must not go far out, to make up for a likely point mass.
        offsets = offsets + move.where(tied, move.clamp(-1.5, 1.5))
        widest = self.widest[cells].maximum(2 * scale)
        scales = (scale * log_scales.clamp(-5, 4).exp()).minimum(widest)
        # A fall to a small fraction, as on a shut day, is no sign of a rise to as large a multiple.
        rate = self.cells.spread[cells]
        tail = Tail(low, high, rate * (rate * scale / _STEADY).clamp(min=1))
        return Mixture(
            log_weights,
            torch.cat([centre.addcmul(scale, offsets), tail.restored(points)]),
            torch.cat(
                [scales.maximum(self.cells.narrowest[:, cells]), torch.full_like(points, POINT)]
            ),
            tail,
        )


def _summaries(y: Tensor, centre: Tensor, scale: Tensor, last: Tensor) -> Tensor:
    """(cells, SUMMARIES, n): a cell's surprise and its size, its value, and if it repeats."""
    surprise = ((y - centre) / scale).asinh()
    return torch.stack([surprise, surprise.abs() - 0.8, y.clamp(-8, 8), (y == last).to(y.dtype)], 1)
