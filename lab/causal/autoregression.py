"""The linear core of the causal generator, and the memory of the past that it keeps.

With a profile p(t) for the calendar, a channel's anomaly a = y - p(t) is predicted from recent
anomalies and their running means, as in a vector autoregression, and from those about a day, a
week or a year before, as in a seasonal one. The size of its error is predicted
from running means of earlier sizes, and of falls in prices, as in GJR-GARCH. All of this is fitted
in closed form, so the network has only to learn what is not linear.

Tensors are (..., channels, paths) throughout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from lab.causal.bank import FAVOUR, Bank, Beliefs
from lab.causal.copula import shrunk
from lab.causal.effects import Effects
from lab.causal.market import Market
from lab.causal.scan.tracing import may_hold
from lab.causal.sequel import Sequel

RATES = (0.6, 0.85, 0.95, 0.99)  # of the running means
MEANS, LAGS = len(RATES), 24
SEASONAL_LAGS, SEASONAL_RATE = 5, 0.7  # from one row short of a period to three rows beyond it
_SEASONAL_GAIN = 0.02  # the share of the errors' variance that makes so long a memory worth keeping
FALLS = slice(1, 3)  # the rates at which falls in prices are remembered too
SIZES = MEANS + 2
LARGEST_ERROR = 15.0  # a larger one counts as this in the running sizes, in usual sizes
WALK_GAIN = 0.1  # the share of a walk's variance that its past must explain, to move its mean
_CONVINCING = 4.0  # the gain in log likelihood at which recent errors overrule the fitted size
_FOLLOWING = 0.96  # under 1, so that a long path finds its way back to the fitted size
_RECENT_ROWS = 22  # what the running means behind that ratio are worth
# A few years seldom show how far a price's usual volatility can move. So this share of the fitted
# constant follows the slowest running mean.
_UNSETTLED = 0.5
_SQUARE_GAIN = 0.07  # of the running mean square, whose root is followed then
_SURPRISE = 6.0  # in a storm, the largest error that counts, in current sizes
_GAUSSIAN_SD, _PLAIN_SD = 1.25, 1.35  # in sizes of error; the second is the network's plain law's
_CROSS_SUM = 25.0  # the independent values that speak for weights on another channel that sum to 0
_SHARED_WEIGHTS = 400  # about the most weights that a channel gives to other channels


class State(NamedTuple):
    """All that the generator remembers of a path's past."""

    memory: Tensor  # (MEANS + LAGS, D, n): running means of the anomaly, then its latest values
    seasonal: Tensor  # (period + 3, D, n): its latest running means over rows a period apart
    sizes: Tensor  # (SIZES, D, n): running means of the errors' sizes, then of the walks' falls
    square: Tensor  # (D, n): the running mean of the errors' squares
    errors: Tensor  # (2, D, n): the latest errors
    repeats: Tensor  # (2, D, n): whether the last value repeated, and how often it lately has
    last: Tensor  # (D, n): the last value
    stale: Tensor  # (D, n): 1 where that was not observed
    age: Tensor  # (1, n): the number of rows seen
    blend: Tensor  # (4, D, n): what `Bank.blend` makes of the beliefs, for the next row
    beliefs: Beliefs | None  # they are large, and without them the blend stays as it is

    def map(self, function: Callable[..., Tensor], *others: "State") -> "State":
        """The state in which each tensor is `function` of this state's and the others'."""
        *tensors, beliefs = zip(self, *others, strict=True)
        mapped = self.beliefs and Beliefs(*map(function, *beliefs))
        return State._make([*(function(*same) for same in tensors), mapped])

    def take(self, paths: Tensor) -> "State":
        return self.map(lambda tensor: tensor.index_select(-1, paths))


class Forecast(NamedTuple):
    """The next row's (D, n) `profile`, expected `anomaly`, and size of error.

    The size is `spread` as far as the context tells. The conditional `scale` heeds past errors too.
    `excess` is the market's, if the channels have one. `shared` is the autoregression's own
    forecast of the anomaly. `novelty` rises from 0 to 1 as errors leave the sizes seen in training.
    The profile includes the usual `course` of short series, the rest of the context's share as
    `calendar`, and the `effects` of the row's one-hot `labels` and of its drivers. `held` flags the
    cells that a gate holds.
    """

    profile: Tensor
    anomaly: Tensor
    spread: Tensor
    scale: Tensor
    shared: Tensor
    course: Tensor
    calendar: Tensor
    novelty: Tensor
    labels: Tensor
    effects: Tensor
    held: Tensor
    excess: Tensor | None = None

    @property
    def location(self) -> Tensor:
        return self.profile + self.anomaly


class Autoregression(nn.Module):
    """Its inputs are (context + labels, n): a row's context, then one-hot labels, now and before.

    Within a row, `same[j] @ errors` is what the errors of earlier channels, over their scales, tell
    of the error of channel j. The share `left[j]` of its size remains.

    The `effects` of drivers, such as a price, are part of the later channels' profile. A forecast
    has those of their expected values, until it is `given` the real ones. The first channels are
    `flags`, which jump between a few values.
    """

    profile: Tensor
    log_spread: Tensor
    own: Tensor
    by_season: Tensor
    period: Tensor  # of the seasonal memory, or 0 if there is none
    cross: Tensor
    by_label: Tensor
    persistence: Tensor
    most_unit: Tensor  # the greatest conditional scale, over the spread
    first_mean: Tensor  # the anomaly of a short series' first row
    first_unit: Tensor  # and its scale
    alertness: Tensor  # the rows of evidence that recent errors are worth, against the fitted size
    drag: Tensor  # what a log return's mean gives up as its variance grows, so that exp of it stays
    same: Tensor
    left: Tensor
    tied: Tensor
    sparse: Tensor
    rates: Tensor

    def __init__(
        self, channels: int, context: int, labels: int, course: int, flags: int, effects: Effects
    ) -> None:
        super().__init__()
        self.context, self.course, self.flags, self.effects = context, course, flags, effects
        self.shared = min(MEANS + 8, _SHARED_WEIGHTS // channels)  # slots that other channels see
        self.market, self.bank, self.sequel = Market(channels), Bank(channels), Sequel(channels)
        self.register_buffer("rates", torch.tensor(RATES)[:, None, None], persistent=False)
        buffers: tuple[tuple[str, tuple[int, ...], float], ...] = (
            ("profile", (channels, 1 + context), 0.0),
            ("log_spread", (channels, 1 + context), 0.0),
            ("own", (MEANS + LAGS, channels, 1), 0.0),
            ("by_season", (SEASONAL_LAGS, channels, 1), 0.0),
            ("period", (), 0),
            ("cross", (channels, self.shared * channels), 0.0),
            ("by_label", (channels, labels), 0.0),
            ("persistence", (1 + SIZES, channels, 1), 1 / (1 + SIZES)),
            ("most_unit", (channels, 1), LARGEST_ERROR),
            ("first_mean", (channels, 1), 0.0),
            ("first_unit", (channels, 1), 1.0),
            ("alertness", (channels, 1), 0.0),
            ("drag", (channels, 1), 0.0),
            ("same", (channels, channels), 0.0),
            ("left", (channels, 1), 1.0),
            ("tied", (channels, 1), False),  # a walk whose mean no regression or network moves
            ("sparse", (channels, 1), False),  # a channel that is measured only now and then
        )
        for name, shape, value in buffers:
            self.register_buffer(name, torch.full(shape, value))

    def blank(self, paths: int) -> State:
        """The state before a series' first row."""
        like = self.left.new_zeros(len(self.left), paths)
        slots = MEANS + LAGS, int(self.period) and int(self.period) + 3, SIZES, 2
        memory, seasonal, sizes, pair = (like.expand(k, -1, -1) for k in slots)
        beliefs = self.bank.blank(paths)
        blend = self.bank.blend(beliefs)
        square = like + _GAUSSIAN_SD**2
        rest = square, pair, pair, like, like, like[:1], blend, beliefs
        return State(memory, seasonal, sizes + 1, *rest)

    def afresh(self, paths: int) -> State:
        """The `blank` state of short series that are drawn without a history."""
        state = self.blank(paths)
        assert state.beliefs is not None
        return state._replace(beliefs=state.beliefs._replace(afresh=state.beliefs.afresh + 1))

    def settled(self, state: State) -> State:
        """`state`, with the beliefs of filters that have long followed it."""
        beliefs = self.bank.settled(state.memory[0], state.sizes[MEANS - 1])
        square = (_GAUSSIAN_SD * state.sizes[2]).square()
        seasonal, blend = state.memory[2].expand_as(state.seasonal), self.bank.blend(beliefs)
        return state._replace(seasonal=seasonal, square=square, beliefs=beliefs, blend=blend)

    def unadapted(self, state: State) -> State:
        """A `settled` state without its filters, if the autoregression has most of its favour."""
        if (self.bank.favour[self.bank.channels] < FAVOUR / 2).any():
            return state
        blend = self.bank.blend(self.bank.blank(state.age.shape[1]))
        return state._replace(beliefs=None, blend=blend)

    def expect(self, state: State, inputs: Tensor) -> Forecast:
        context, labels = inputs[: self.context], inputs[self.context :]
        profile = torch.addmm(self.profile[:, :1], self.profile[:, 1:], context)
        spread = torch.addmm(self.log_spread[:, :1], self.log_spread[:, 1:], context).exp()
        shared = self._anomaly(state.memory, state.seasonal).addmm(self.by_label, labels)
        weight, adapted, doubt, left_out = state.blend
        # A series that goes its own way has left the usual course of short series too.
        course = self.profile[:, 1 : 1 + self.course] @ context[: self.course]
        calendar = profile - self.profile[:, :1] - course
        if self.course:
            onward, shocks = self.sequel(state.age)
            profile, course = profile + onward, course + onward
            # The filters ignore the course, so their errors have its shocks already.
            spread = spread * (1 + weight * (shocks / spread).square()).sqrt()
        anomaly = adapted.addcmul(weight, shared + course) - course - left_out * calendar
        spread = spread * doubt
        size, divergence = self._sizes(state)
        novelty = -(-((self.alertness * divergence / _CONVINCING) ** 3)).expm1()
        ratio = (state.square.sqrt() / (_PLAIN_SD * size)).clamp(min=1e-3)
        scale = spread * size * ratio ** (_FOLLOWING * novelty)
        scale = self.first_unit.where(state.age == 0, scale)
        anomaly = anomaly - self.drag * (scale.square() - spread.square())
        anomaly = anomaly.addcmul(self.first_mean, state.age == 0)
        labels, effects = labels[: len(labels) // 2], torch.zeros_like(profile)
        if self.effects.exist:
            effects = self.effects(labels, profile + anomaly)
            profile = profile + effects
        rest = labels, effects, torch.zeros_like(self.left, dtype=torch.bool)
        forecast = Forecast(
            profile, anomaly, spread, scale, shared, course, calendar, novelty, *rest
        )
        excess = self.market.excess(state.memory[MEANS:], self.tied[:, 0])
        if excess is None:
            return forecast
        scale = scale * (1 + excess * self.market.loadings.square()).rsqrt()  # variances stay
        return forecast._replace(scale=scale, excess=excess)

    def given(self, forecast: Forecast, row: Tensor) -> Forecast:
        """The forecast once the drivers and switches in the (D, n) `row` are known."""
        if not self.effects.exist:
            return forecast
        held = self.effects.held(forecast.labels, row)
        effects = self.effects(
            forecast.labels, row.where(row.isfinite() & ~held, forecast.location)
        )
        profile = forecast.profile + (effects - forecast.effects)
        return forecast._replace(profile=profile, effects=effects, held=held)

    def _sizes(self, state: State) -> tuple[Tensor, Tensor]:
        """The fitted size of the next error, and r - 1 - log r, if recent ones are r times it.

        That is what a row's log likelihood gains, under Laplace's law, if r is believed.
        """
        size = self.persistence[0] + (self.persistence[1:] * state.sizes).sum(0)
        size = size.minimum(self.most_unit)
        ratio = (state.sizes[1:3].mean(0) / size).clamp(min=1e-3)
        return size, ratio - 1 - ratio.log()

    def _anomaly(self, memory: Tensor, seasonal: Tensor) -> Tensor:
        own = (self.own * memory).sum(0)
        if len(seasonal):
            own = own + (self.by_season * seasonal[-SEASONAL_LAGS:]).sum(0)
        return own.addmm(self.cross, memory[: self.shared].flatten(0, 1))

    def within_row(self, forecast: Forecast, errors: Tensor, cells: slice) -> tuple[Tensor, Tensor]:
        """The centres and scales of these cells, given the earlier ones of the row's (D, n) errors
        over their scales."""
        expected, left, scale = self.same[cells] @ errors, self.left[cells], forecast.scale[cells]
        if forecast.excess is not None:
            mean, wider = self.market.given(forecast.excess, errors / _PLAIN_SD, cells)
            expected, left = expected.addcmul(_PLAIN_SD * left, mean), left * wider
        location = forecast.profile[cells] + forecast.anomaly[cells]
        return location.addcmul(scale, expected), scale * left

    def advance(self, state: State, row: Tensor, forecast: Forecast) -> State:
        """The state after a (D, n) row. A missing or held cell counts as was expected."""
        forecast = self.given(forecast, row)
        row = row.masked_fill(forecast.held, torch.nan)
        known, first, lags = row.isfinite(), state.age == 0, state.memory[MEANS:]
        expected = lags[0].where(self.sparse, forecast.anomaly)
        anomaly = (row - forecast.profile).where(known, expected)
        has_error = known & ~first & (state.stale == 0)
        error = (anomaly - forecast.anomaly) / forecast.spread * has_error
        # Until a running mean has enough rows, it is their plain mean.
        means = state.memory[:MEANS].lerp(anomaly, (1 - self.rates).maximum(1 / (state.age + 1)))
        gain = (1 - self.rates).maximum(1 / (state.age + 8)) * has_error
        # Tied walks fall together, as the stocks of a market or the gap and body of a bar do.
        common = (error * self.tied).sum(0) * self.tied.sum().clamp(min=1).rsqrt()
        fall = (-2 * common).clamp(min=0).where(self.tied.any(), 1).expand(2, len(row), -1)
        size = torch.cat([error.abs().expand(MEANS, -1, -1), fall])
        surprise = _SURPRISE * (self.alertness > 0) * forecast.scale / forecast.spread
        size = size.minimum(surprise.clamp(min=LARGEST_ERROR))
        seen, shared = row - forecast.profile + forecast.course, forecast.shared + forecast.course
        spread = forecast.spread / state.blend[2]
        # A repeat where the calendar expects calm, as in a shut hour, does not speak for a walk.
        is_repeat = row == state.last
        is_judged = has_error & ~(is_repeat & (2 * spread < self.log_spread[:, :1].exp()))
        if beliefs := state.beliefs:
            miss = anomaly - forecast.anomaly
            beliefs = self.bank.missed(beliefs, state.blend, miss, forecast.scale, is_judged)
            beliefs = self.bank.advance(beliefs, seen, forecast.calendar, shared, spread, is_judged)
        repeated = is_repeat.to(row.dtype)
        return State(
            memory=torch.cat([means, anomaly[None], anomaly.where(first, lags[:-1])]),
            seasonal=_with_latest(state.seasonal, anomaly, first),
            sizes=state.sizes.lerp(size, torch.cat([gain, gain[FALLS]])),
            square=state.square.lerp(size[0].square(), gain[2].maximum(_SQUARE_GAIN * has_error)),
            errors=torch.stack([error, state.errors[0]]),
            repeats=torch.stack([repeated, state.repeats[1].lerp(repeated, 0.15)]),
            last=row.where(known, anomaly + forecast.profile),
            stale=(~(known | self.sparse)).to(row.dtype),
            age=state.age + 1,
            blend=self.bank.blend(beliefs) if beliefs else state.blend,
            beliefs=beliefs,
        )

    def turns(self, ticks: np.ndarray) -> Tensor:
        """The places by which so many ticks turn a season."""
        return torch.from_numpy(ticks % int(self.bank.period)).to(self.left.device)

    def turned(self, state: State, turns: Tensor) -> State:
        """The state once each path has passed ticks without a row, which made its (n,) `turns`."""
        if not (state.beliefs and may_hold(turns)):
            return state
        beliefs = self.bank.skipped(state.beliefs, turns)
        return state._replace(beliefs=beliefs, blend=self.bank.blend(beliefs))

    def moved(self, state: State, anomaly: Tensor) -> State:
        """`state`, had the last LAGS rows all been higher by the (D, n) `anomaly`."""
        weights = torch.cat([1 - self.rates**LAGS, self.rates.new_ones(LAGS, 1, 1)])
        memory = state.memory + weights * anomaly
        return self.settled(state._replace(memory=memory, last=state.last + anomaly))

    def completed(self, errors: Tensor, rng: np.random.Generator) -> Tensor:
        """(D, n) errors over their scales, with each NaN drawn given the rest of its row.

        A zero in its place would make the later cells of the row look noisier than they are.
        """
        device, errors = errors.device, errors.cpu()
        same, left = self.same.cpu().numpy(), self.left.cpu().numpy()
        whitening = (np.eye(len(errors)) - same) / (_GAUSSIAN_SD * left)
        precision, filled = whitening.T @ whitening, errors.nan_to_num().numpy()
        gaps = errors.isnan().numpy().T
        rows = np.flatnonzero(gaps.any(axis=1))
        patterns, which, counts = np.unique(
            gaps[rows], axis=0, return_inverse=True, return_counts=True
        )
        groups = np.split(rows[np.argsort(which.ravel(), kind="stable")], np.cumsum(counts))
        for gap, group in zip(patterns, groups, strict=False):
            noise = whitening.T[gap] @ rng.standard_normal((len(gap), len(group)))
            pull = noise - precision[gap] @ filled[:, group]
            filled[np.ix_(gap, group)] = np.linalg.solve(precision[gap][:, gap], pull)
        return torch.from_numpy(filled).to(device)

    def fit_profile(
        self, rows: np.ndarray, context: np.ndarray, effects: np.ndarray, uses: np.ndarray
    ) -> None:
        """Regress each channel of (N, D) `rows` on the (N, C) terms that (D, C) `uses` allows.

        The first terms have these (D, terms) `effects` already.
        """
        self.profile[:, 1 : 1 + effects.shape[1]] = torch.from_numpy(effects)
        rows = rows - context[:, : effects.shape[1]] @ effects.T
        for channel, (column, used) in enumerate(zip(rows.T, uses, strict=True)):
            if (known := np.isfinite(column)).any():
                weights = _ridge(context[known][:, used], column[known])
                self.profile[channel, np.append(True, used)] = torch.from_numpy(weights).float()

    def fit_dynamics(
        self, state: State, inputs: Tensor, rows: Tensor, walks: list[bool], slowness: Tensor
    ) -> None:
        """Regress each anomaly of (D, n) `rows` on as much of the past as the BIC supports.

        Trends fit each other by chance. So imagined rows say that a lasting shift of one channel
        moves no other, as in the sum-of-coefficients prior of Doan, Litterman and Sims (1984).
        They count by that channel's (D,) `slowness`.

        A short trend can give a fit that explodes. Such channels keep only their last value.
        """
        anomalies = rows - self.given(self.expect(state, inputs), rows).profile
        memory = state.memory.double()
        labels, count = inputs[self.context :].double(), len(rows)
        # A glitch among the lags would drag all their weights toward zero.
        jumps = memory[MEANS:].diff(dim=0).square().mean(0)
        jumps = (jumps / jumps.mean(1, keepdim=True).clamp(min=1e-12)).mean(0) + 1e-3
        calm = (3 * jumps.median().maximum(jumps.mean() / 3) / jumps).clamp(max=1).square()

        def regress(channel: int, most_choices: int | None) -> None:
            anomaly, is_walk = anomalies[channel], walks[channel]
            others = torch.arange(count) != channel
            shared = memory[: self.shared, others].flatten(0, 1)
            known = anomaly.isfinite() & (state.stale[channel] == 0)
            terms = [memory[:, channel], shared, labels, state.seasonal[:, channel]]
            design = torch.cat([*terms, anomaly[None]])[:, known]
            choices = _subsets(count, self.shared, len(labels), bool(self.sparse[channel]))
            seasonal = len(terms[-1]) * (most_choices is None and not self.sparse[channel])
            # Each imagined row has another channel at 1 throughout, and all else at 0.
            imagined = design.new_zeros(len(design), count - 1)
            imagined[len(memory) :][: len(shared)] = torch.eye(count - 1).repeat(self.shared, 1)
            prior = imagined * (_CROSS_SUM * slowness[others] * known.double().mean()) @ imagined.T
            weights, explained = _best_subset(
                design, calm[known], prior, choices[:most_choices], seasonal
            )
            self.tied[channel] = is_walk and explained < WALK_GAIN
            weights = weights.float() * ~self.tied[channel]
            own, cross, by_label, by_season = weights.split([len(term) for term in terms])
            self.by_season[: len(by_season), channel, 0] = by_season
            self.own[:, channel, 0], self.by_label[channel] = own, by_label
            by_slot = self.cross[channel].view(self.shared, count)
            by_slot[:, others] = cross.view(self.shared, count - 1)

        for channel in range(count):
            regress(channel, None)
        for channel in self._exploding():
            regress(channel, 2)
            self.own[MEANS, channel].clamp_(-1, 1)
        self.period *= self.by_season.any()

    def response(self, steps: int) -> Tensor:
        """(steps, D): the share that is expected to remain of a lasting anomaly everywhere."""
        first = torch.linspace(1, 2, len(self.left))  # unequal, so that no mode is missed
        memory, anomalies = first.expand(MEANS + LAGS, -1)[..., None], []
        seasonal = memory[0].expand_as(self.blank(1).seasonal)
        for _ in range(steps):
            anomaly = self._anomaly(memory, seasonal).clamp(-1e9, 1e9)
            seasonal = _with_latest(seasonal, anomaly, torch.tensor(False))
            means = memory[:MEANS].lerp(anomaly, 1 - self.rates)
            memory = torch.cat([means, anomaly[None], memory[MEANS:-1]])
            anomalies.append(anomaly[:, 0])
        return torch.stack(anomalies) / first

    def _exploding(self) -> list[int]:
        """The channels whose expected anomaly, left to itself, grows by over 1% a step."""
        early, late = self.response(200).abs().unflatten(0, (2, -1)).amax(1)
        return torch.nonzero((late > 2.7 * early) | (late > 1e6))[:, 0].tolist()

    def fit_spread(self, state: State, inputs: Tensor, rows: Tensor, uses: np.ndarray) -> None:
        """Fit the logarithm of each channel's mean size of error to its terms, as a gamma GLM."""
        location = self.given(self.expect(state, inputs), rows).location
        sizes = ((rows - location).abs() / state.blend[2]).numpy()
        context = inputs[: self.context].T.numpy()
        for channel, (size, used) in enumerate(zip(sizes, uses, strict=True)):
            known = np.isfinite(size)
            if not known.any():
                continue
            size, terms = np.maximum(size[known], 1e-3), context[known][:, used]
            usual = np.log(np.minimum(size, LARGEST_ERROR * size.mean()).mean())
            fitted = np.full(len(size), usual)
            for _ in range(6):
                ratio = np.minimum(size / np.exp(fitted), LARGEST_ERROR)
                weights = _ridge(terms, np.maximum(fitted + ratio - 1, usual - 4))
                fitted = weights[0] + terms @ weights[1:]
            self.log_spread[channel, np.append(True, used)] = torch.from_numpy(weights).float()

    def fit_errors(self, state: State, inputs: Tensor, rows: Tensor, units: Tensor) -> None:
        """Fit how the errors' sizes persist, and how the errors of one row go together.

        A flag has no scale to follow: a quiet spell would only make its next change a storm.
        """
        forecast = self.given(self.expect(state, inputs), rows)
        sizes = ((rows - forecast.location) / forecast.spread).abs().clamp(max=LARGEST_ERROR)
        for channel, size in enumerate(sizes):
            known = size.isfinite() & (state.stale[channel] == 0)
            design = torch.cat([state.age * 0 + 1, state.sizes[:, channel]]).T[known].numpy()
            weights = np.eye(1 + SIZES)[0]
            for _ in range(3 if len(design) > 100 and channel >= self.flags else 0):
                fitted = design @ weights
                ratios = size[known].numpy() / fitted
                weights, _ = scipy.optimize.nnls(design / fitted[:, None], ratios)
                weights[0] = max(weights[0], 0.03)
            if self.tied[channel]:
                moved = _UNSETTLED * weights[0]
                weights[[0, MEANS]] += -moved, moved
            self.persistence[:, channel, 0] = torch.from_numpy(weights)
            self.most_unit[channel] = 1.25 * np.max(design @ weights, initial=1)
        unusual = self._sizes(state)[1].quantile(0.99, dim=1, keepdim=True)
        self.alertness.copy_((0.6 * _CONVINCING / unusual).clamp(max=_RECENT_ROWS))
        self.alertness[: self.flags] = 0
        forecast = self.given(self.expect(state, inputs), rows)
        errors = ((rows - forecast.location) / forecast.scale).clamp(-6, 6).double()
        known, filled = errors.isfinite().double(), errors.nan_to_num()
        covariance = filled @ filled.T / (known @ known.T + 1)  # over the rows that have both
        self.drag.copy_(units[:, None] * _PLAIN_SD**2 / 2 * self.tied)
        excess = forecast.scale.square() - forecast.spread.square()
        self.profile[:, :1] += self.drag * excess.mean(1, keepdim=True)  # the mean drift stays
        correlation = shrunk(covariance, errors.shape[1])
        # Flags act through the profile. A rare one's error is far too large to pass on.
        correlation[: self.flags] = correlation[:, : self.flags] = 0
        factor = torch.linalg.cholesky(correlation.fill_diagonal_(1) if self.flags else correlation)
        norms = covariance.diag().sqrt().clamp(min=1e-6)
        explained = torch.eye(len(factor)) - factor.diag()[:, None] * factor.inverse()
        self.same.copy_(explained.tril(-1) * norms[:, None] / norms)
        self.left.copy_(factor.diag()[:, None])
        self.market.fit(correlation, factor.inverse().float(), self.tied[:, 0], errors)


def _with_latest(seasonal: Tensor, anomaly: Tensor, is_first: Tensor) -> Tensor:
    """The seasonal memory after a row. A series' first row stands for all that came before it."""
    if not len(seasonal):
        return seasonal
    latest = anomaly.lerp(seasonal[1 - SEASONAL_LAGS], SEASONAL_RATE)
    return anomaly.where(is_first, torch.cat([latest[None], seasonal[:-1]]))


def _ridge(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """An intercept, then a weight for each term, held to zero with the force of one row."""
    centres = terms.mean(axis=0, dtype=np.float64)
    centred = terms - centres
    weights = np.linalg.solve(centred.T @ centred + np.eye(len(centres)), centred.T @ target)
    return np.append(target.mean() - centres @ weights, weights)


def _subsets(channels: int, shared: int, labels: int, is_sparse: bool) -> list[list[int]]:
    """The sets of regressors to choose from: own memory, the others' shared slots, then labels."""
    if is_sparse:  # its lags only repeat its last measurement
        return [[], [MEANS]]
    slots, others = MEANS + LAGS, channels - 1
    own = [[], [MEANS], [MEANS, MEANS + 1], [MEANS, 1, 3]]
    own += [list(range(count)) for count in (MEANS + 3, MEANS + 8, slots)]
    across = [[0], [MEANS], [MEANS, MEANS + 1, 0, 2], range(MEANS + 3), range(MEANS + 8)]
    crossed = [
        first + [slots + slot * others + other for slot in used for other in range(others)]
        for first in own[1:2] + own[4:]
        for used in across
        if others and max(used) < shared
    ]
    by_label = list(range(slots + shared * others, slots + shared * others + labels))
    extras = [[], by_label] if labels else [[]]
    return [subset + extra for subset in own + crossed for extra in extras]


def _best_subset(
    design: Tensor, weights: Tensor, prior: Tensor, choices: list[list[int]], seasonal: int
) -> tuple[Tensor, float]:
    """Regress the last row of `design` on the best of the `choices` of its other rows.

    So many `seasonal` rows, just before the last, may join any choice. The `prior` is the Gram
    matrix of some imagined rows. A second pass discounts outliers. Returns the weights, and the
    share of variance explained.
    """
    rows, row_weights = design.shape[1], weights
    best, explained = design.new_zeros(len(design) - 1), 0.0
    extra = list(range(len(best) - seasonal, len(best)))
    fees = [(subset, 0.0) for subset in choices]
    fees += [(subset + extra, _SEASONAL_GAIN * rows) for subset in choices if extra]
    for _ in range(2 if rows >= 10 and design[-1].abs().max() > 1e-6 else 0):
        gram, least = design * row_weights @ design.T + prior, np.inf
        total = gram[-1, -1] + 1e-12
        for subset, fee in (pair for pair in fees if len(pair[0]) <= rows / 5):
            ridge = 1e-6 * total * torch.eye(len(subset))
            solved = torch.linalg.solve(gram[subset][:, subset] + ridge, gram[subset, -1])
            left = float(1 - solved @ gram[subset, -1] / total)
            if (cost := rows * np.log(max(left, 1e-7)) + len(subset) * np.log(rows) + fee) < least:
                least, explained = cost, 1 - left
                best.zero_()[subset] = solved
        errors = design[-1] - best @ design[:-1]
        row_weights = weights / (1 + (errors / (8 * errors.abs().mean() + 1e-12)) ** 2)
    return best, explained
