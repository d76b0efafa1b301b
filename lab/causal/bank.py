"""A weighted bank of Kalman filters, by which level, slope and season adapt to each series.

The table's own autoregression is expert 0, and the filters of kalman.py are the others. Each
foretells a channel's anomaly. Their weights follow how well each has lately done on this series:

    w_k is proportional to prior_k * (likelihood of expert k, its scale profiled out)^TEMPER

A filter with a `bend` runs on exp(bend * anomaly), which undoes a logarithmic warp. One that is
`detached` ignores the table's calendar, and under an `additive` one the calendar's swing does not
grow with the level. Where a channel is the step of a walk, the filters follow the sum of the steps.
So a walk or a level, logs or not, and a season or none are all weights.

Users take whole paths, and the next row hardly tells a level that drifts from one that stays. So
among the filters, forecasts of many rows count too: a copy of each one's trend coasts on without
updates, and starts afresh about once a season. The autoregression has no such copy, so only a clear
lead sets it apart from the filters. Else the forecast is a blend of both.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lab.causal import kalman
from lab.causal.kalman import SEASON, Structure
from lab.causal.scan.tracing import may_hold
from lab.tables.space.warp import CELL

MOST_FILTERS = 16  # that a channel keeps
MEMORY = 300  # rows that the weights look back over
TEMPER = 0.33  # no expert is the truth, and a blend of the good ones forecasts better than the best
COASTING = 0.4  # the share of a filter's evidence that is about its coasting copy
DECISIVE = 0.7  # the autoregression's lead or lag, in a row's log likelihood, that counts by half
FAVOUR = 20.0  # the log odds that leave a path without a history to the autoregression
GAIN_STEPS = 400  # after so many rows, a filter's gains stay as they are
OUTLIER = 4.0  # usual errors; a larger one counts as this much against an expert
LONGEST_PERIOD = 96
_SETTLED = 10  # rows, after which an expert has a usual error
_COAST_ROWS = 7, 25
_RESIDUAL_GAIN = 0.01  # of the running means behind the errors' autocorrelation
_RESIDUAL_PRIOR = 0.3  # added to their mean square, so that a young series shows little of it
_LEAST_CORRELATION = 0.14  # the one that counts by half
_STORED = ("filters", "prior", "period")
FIELDS = (*Structure._fields, "bend", "detached", "additive")


class Beliefs(NamedTuple):
    """What K filters hold about the B channels that adapt."""

    states: Tensor  # (states, K, B, n), for the next row
    coasting: Tensor  # (SEASON, K, B, n): their level, slope and rest, as foretold some rows ago
    evidence: Tensor  # (3, 1 + K, B, n): running means of error^2, its log sd, and |coasting error|
    shifts: Tensor  # (2, K, B, n): the last error in usual sizes, and the gain left from a shift
    residuals: Tensor  # (3, B, n): the blend's last error, and its mean lag product and square
    afresh: Tensor  # (B, n): 1 in a path that has no history
    seen: Tensor  # (B, n): the number of rows since the first value


class Bank(nn.Module):
    """`filters` is (K, D, FIELDS), and `prior` is (1 + K, D).

    In each row, the autoregression loses its `handicap` in log likelihood; selection.py says why.
    A channel adapts if its filters have any weight. `drift` is its mean step, with which slopes
    begin. The filters follow the running sum of a channel that is `summed`, and hold their level as
    its distance from that sum. With no filters, the autoregression stands alone.
    """

    filters: Tensor
    prior: Tensor
    drift: Tensor
    handicap: Tensor
    favour: Tensor
    summed: Tensor
    period: Tensor
    channels: Tensor
    _gains: Tensor
    _deviations: Tensor
    _offsets: Tensor
    _in_use: Tensor  # (states, K, B, 1): 0 for a filter without weight, or a season that it lacks

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name in ("drift", "handicap", "favour", "summed"):
            self.register_buffer(name, torch.zeros(channels))
        none, alone = torch.zeros(0, channels, len(FIELDS)), torch.ones(1, channels)
        self.use(none, alone, 1)

    def use(
        self,
        filters: Tensor,
        prior: Tensor,
        period: int,
        steps: int = GAIN_STEPS,
        memory: int = MEMORY,
    ) -> None:
        """Take these filters, and work out their gains for so many `steps`."""
        channels = prior[1:].any(0).nonzero()[:, 0]
        fields = filters[:, channels, : len(Structure._fields)]
        models = [Structure(*row) for row in fields.flatten(0, 1).tolist()]
        distinct = {model: index for index, model in enumerate(dict.fromkeys(models))}
        gains, deviations = kalman.gains(tuple(distinct), period, steps if models else 1)
        offsets = steps * torch.tensor([distinct[model] for model in models], dtype=torch.int64)
        is_seasonal = gains[SEASON:].any(0).any(1)[offsets // steps]
        has_state = (torch.arange(len(gains)) < SEASON)[:, None] | is_seasonal
        in_use = has_state & (prior[1:, channels] > 0).flatten().cpu()
        self._steps, self._period, self.memory, device = steps, period, memory, self.drift.device
        for name, tensor in zip(_STORED, (filters, prior, period), strict=True):
            self.register_buffer(name, torch.as_tensor(tensor).to(device, copy=True))
        for name, tensor in {
            "channels": channels,
            "_gains": gains.flatten(1),
            "_deviations": torch.stack([deviations, deviations / deviations[:, -1:]]).flatten(1),
            "_offsets": offsets.view(len(filters), len(channels), 1),
            "_in_use": in_use.view(len(gains), len(filters), len(channels), 1).float(),
        }.items():
            self.register_buffer(name, tensor.to(device), persistent=False)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """The stored tensors set the bank's size."""
        if all(prefix + name in state for name in _STORED):
            filters, prior, period = (state[prefix + name] for name in _STORED)
            if not (
                filters.shape[1:] == self.filters.shape[1:]
                and prior.shape == (1 + len(filters), len(self.drift))
                and len(filters) <= MOST_FILTERS
                and 1 <= period <= LONGEST_PERIOD
            ):
                raise RuntimeError("the bank's tensors do not agree")
            self.use(filters, prior, int(period))
        super()._load_from_state_dict(state, prefix, *rest)

    def is_sound(self) -> bool:
        """Whether the prior is a law, and the filters' variances and rates are possible."""
        is_law = (self.prior >= 0).all() and ((self.prior.sum(0) - 1).abs() < 1e-3).all()
        is_law &= (self.summed == (self.summed > 0)).all()
        return bool(is_law and (self.filters >= 0).all() and self._gains.isfinite().all())

    def blank(self, paths: int) -> Beliefs:
        """The beliefs before a series' first row."""
        seen, count = self.drift.new_zeros(len(self.channels), paths), len(self.filters)
        states = seen.expand(SEASON + self._period, count, -1, -1)
        evidence = seen.expand(3, 1 + count, -1, -1)
        return Beliefs(
            states, states[:SEASON], evidence, evidence[:2, 1:], evidence[:, 0], seen, seen
        )

    def settled(self, anomaly: Tensor, size: Tensor) -> Beliefs:
        """The beliefs of a long series that stands at the (D, n) `anomaly`, with errors of this
        `size`. It has no real past, so the autoregression has its `favour`, and nothing speaks for
        a detached filter."""
        blank, size = self.blank(anomaly.shape[1]), size[self.channels]
        sizes = torch.cat([size[None], size * (1 + self._field("detached"))])
        evidence = torch.stack([1.5 * sizes.square(), 0 * sizes, 2 * sizes])
        states = self._standing_at((anomaly * (1 - self.summed[:, None]))[self.channels])
        rest = blank.shifts, blank.residuals, blank.afresh + 1, blank.seen + GAIN_STEPS
        return Beliefs(states, states[:SEASON], evidence, *rest)

    def blend(self, beliefs: Beliefs) -> Tensor:
        """(4, D, n): the autoregression's weight, the filters' weighted forecast, the factor by
        which errors are larger because the filters have seen too little, and the share of the
        calendar that they leave out."""
        blend = beliefs.seen.new_zeros(4, len(self.drift), beliefs.seen.shape[1])
        blend[0] = blend[2] = 1
        if len(self.channels):
            weights = self._log_odds(beliefs).softmax(0)
            weights[1:] *= (beliefs.seen > 0) * self._in_use[0]
            shared = 1 - weights[1:].sum(0)
            forecast = (weights[1:] * self._unbent(kalman.observed(beliefs.states))).sum(0)
            forecast = forecast + (1 - shared) * _recurring(beliefs.residuals)
            doubt = shared + (weights[1:] * self._deviations[1, self._place(beliefs)]).sum(0)
            left_out = (weights[1:] * self._left_out(beliefs.states)).sum(0)
            blend[:, self.channels] = torch.stack([shared, forecast, doubt, left_out])
        return blend

    def _log_odds(self, beliefs: Beliefs) -> Tensor:
        prior = self.prior[:, self.channels, None]
        evidence = self.log_likelihoods(beliefs) * (TEMPER * (prior > 0))
        log_odds = prior.log() + evidence
        lead = evidence[0] - log_odds[1:].logsumexp(0) + prior[1:].sum(0).log()
        decisive = DECISIVE * TEMPER * beliefs.seen.clamp(1, self.memory)
        log_odds[0] -= lead * decisive / (decisive + lead.abs())
        log_odds[0] += self.favour[self.channels, None] * beliefs.afresh
        return log_odds

    def log_likelihoods(self, beliefs: Beliefs) -> Tensor:
        """(1 + K, B, n), over the rows that are remembered, and up to a constant."""
        squares, log_deviations, coasting = beliefs.evidence
        rows = (beliefs.seen - 1).clamp(0, self.memory)
        costs = (squares + 1e-10).log() / 2 + log_deviations
        # The autoregression has no coasting copy, so the best filter keeps its lead over it.
        near, unused = costs[1:], 1e3 * (1 - self._in_use[0])
        both = near.lerp((coasting[1:] + 1e-5).log() + log_deviations[1:], COASTING)
        costs[1:] = both + ((near + unused).amin(0) - (both + unused).amin(0))
        costs[0] += self.handicap[self.channels, None]
        return -rows * costs

    def advance(
        self,
        beliefs: Beliefs,
        anomaly: Tensor,
        calendar: Tensor,
        expected: Tensor,
        spread: Tensor,
        judged: Tensor,
    ) -> Beliefs:
        """The beliefs after a (D, n) `anomaly` from the `calendar`, with NaN for a missing cell.

        The autoregression `expected` it. Only the cells that are `judged` count as evidence.
        """
        if not len(self.channels):
            return beliefs
        anomaly, calendar, expected, spread, judged = (
            tensor[self.channels] for tensor in (anomaly, calendar, expected, spread, judged)
        )
        states, place, known = beliefs.states, self._place(beliefs), anomaly.isfinite()
        anomaly, is_new = anomaly.nan_to_num(), beliefs.seen == 0
        left_out = self._left_out(states).where(~is_new, self._field("detached"))
        shared, anomaly = anomaly - expected, anomaly + left_out * calendar
        if may_hold(is_new):
            states = self._standing_at(anomaly).where(is_new, states)
        foretold, deviations = kalman.observed(states), self._deviations[0, place]
        own = self._unbent(foretold)
        misses = torch.cat([shared[None], anomaly - own]) / spread
        deviations = torch.cat([torch.ones_like(deviations[:1]), deviations]).expand_as(misses)
        judged, misses = judged & ~is_new, misses / deviations
        usual = beliefs.evidence[0].sqrt().where(beliefs.seen > _SETTLED, torch.inf) + CELL
        # A filter that fits a run of zeros exactly must still pay for the sale that ends it.
        most = OUTLIER * usual.maximum(usual[:1])
        coasting = states[:SEASON].where(self._is_due(beliefs.seen), beliefs.coasting)
        far = anomaly - self._unbent(kalman.observed(torch.cat([coasting, states[SEASON, None]])))
        far = torch.cat([0 * shared[None], far.abs() / spread]) / deviations
        near, far = misses.abs().minimum(most), far.minimum(OUTLIER * most)
        evidence = torch.stack([near.square(), deviations.log(), far])

        # Two outliers running, on one side, are a shift. The level is then the mean of rows since.
        surprise, (before, fresh) = (misses / usual)[1:] * judged, beliefs.shifts
        is_shift = (surprise * before.sign()).minimum(before.abs()) > OUTLIER
        fresh = (fresh / (1 + fresh)).masked_fill(is_shift, 1)
        gains = self._gains[:, place]
        # The lasting state moves by its share of the error in the anomaly. Its share of the bent
        # error would drift upward, since the mean of an exponential lies above its median.
        share = (1 - (1 - fresh) * (1 - self._field("persistence")) * gains[2]).clamp(min=1e-3)
        miss = (self._bent(own.lerp(anomaly, share)) - foretold) / share * known
        states = states.addcmul(gains, (1 - fresh) * miss)
        states[0] += fresh * miss
        if self.summed.any():
            step = anomaly.where(known, own) * self.summed[self.channels, None]
            states[0] -= step
            coasting[0] -= step
        rates = self._field("damping"), self._field("persistence")
        states, coasting = kalman.moved_on(states, *rates), kalman.trend_on(coasting, *rates)
        evidence = beliefs.evidence.lerp(evidence, judged / beliefs.seen.clamp(1, self.memory))
        # What is not in use is set to 0, so that a scan leaves out the work behind it.
        evidence[:, 1:] *= self._in_use[0]
        return Beliefs(
            states.mul_(self._in_use),
            coasting.mul_(self._in_use[0]),
            evidence,
            torch.stack([surprise, fresh]).mul_(self._in_use[0]),
            beliefs.residuals,
            beliefs.afresh,
            beliefs.seen + (known | ~is_new),
        )

    def missed(
        self, beliefs: Beliefs, blend: Tensor, error: Tensor, scale: Tensor, judged: Tensor
    ) -> Beliefs:
        """The beliefs with the (D, n) `error` of their `blend`, whose law had this `scale`."""
        if not len(self.channels):
            return beliefs
        shared, error, scale, judged = (x[self.channels] for x in (blend[0], error, scale, judged))
        before, means = beliefs.residuals[0], beliefs.residuals[1:]
        error = (error + (1 - shared) * _recurring(beliefs.residuals)) * judged
        now, last = (torch.stack([error, before]) / scale).clamp(-OUTLIER, OUTLIER)
        moments = torch.stack([now * last, (now.square() + last.square()) / 2])
        means = means + _RESIDUAL_GAIN * (moments - means) * judged
        return beliefs._replace(residuals=torch.cat([error[None], means]))

    def skipped(self, beliefs: Beliefs, steps: Tensor) -> Beliefs:
        """The beliefs with each path's season turned on by its (n,) `steps`, under a period."""
        trend, season = beliefs.states[:SEASON], beliefs.states[SEASON:]
        for bit in reversed(range((len(season) - 1).bit_length())):
            if may_hold(is_due := steps >= 2**bit):
                season, steps = (
                    season.roll(-(2**bit), 0).where(is_due, season),
                    steps - 2**bit * is_due,
                )
        return beliefs._replace(states=torch.cat([trend, season]))

    def _left_out(self, states: Tensor) -> Tensor:
        """(K, B, n) shares of the calendar. In logarithms, a fixed swing shrinks as 1 / level."""
        fading = 1 - (states[0] + states[2]).clamp(min=0.5).reciprocal()
        return self._field("detached") + self._field("additive") * fading

    def _is_due(self, seen: Tensor) -> Tensor:
        """Whether the coasting copies start afresh. Until a slope shows, they do so in each row."""
        least, most = _COAST_ROWS
        rows = min(max(self._period + 1, least), most)  # so that they start at many phases
        return (seen == rows * (seen / rows).round()) | (seen < 3)

    def _standing_at(self, anomaly: Tensor) -> Tensor:
        """States with the (B, n) `anomaly` as their level, the table's slope, and no season."""
        level, drift = self._bent(anomaly), self.drift[self.channels, None]
        slope = (self._bent(anomaly + drift) - level) * (self._field("first_slope") > 0)
        return torch.cat(
            [level[None], slope[None], (0 * level).expand(1 + self._period, -1, -1, -1)]
        )

    def _place(self, beliefs: Beliefs) -> Tensor:
        """(K, B, n) places in the tables of gains, or (K, B, 1) if all paths are equally old."""
        ages = beliefs.seen.clamp(max=self._steps - 1).long()
        return self._offsets + (ages if may_hold(ages != ages[:, :1]) else ages[:, :1])

    def _field(self, name: str) -> Tensor:
        return self.filters[:, self.channels, FIELDS.index(name), None]

    def _bent(self, anomaly: Tensor) -> Tensor:
        bend = self._field("bend")
        return (bend * anomaly).exp().where(bend != 0, anomaly)

    def _unbent(self, value: Tensor) -> Tensor:
        bend = self._field("bend")
        return (value.clamp(min=1e-6).log() / bend).where(bend != 0, value)


def _recurring(residuals: Tensor) -> Tensor:
    """What is expected to recur of the last error, by the errors' shrunk autocorrelation.

    It is about 0 if some filter suits the series. Otherwise it makes up for what they all miss.
    """
    last, product, square = residuals
    correlation = product / (square + _RESIDUAL_PRIOR)
    return last * correlation**3 / (correlation.square() + _LEAST_CORRELATION**2)
