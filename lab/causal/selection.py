"""Choosing the bank's filters: all are tried on some of the table's series, and a few are kept.

One-step likelihood can hardly tell a level that returns from one that wanders, and users take whole
paths. So the autoregression, which returns to the table's mean, also gets a handicap, by how badly
it foretells rows that lie far ahead.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.causal import kalman
from lab.causal.autoregression import WALK_GAIN, Autoregression
from lab.causal.bank import FAVOUR, FIELDS, GAIN_STEPS, LONGEST_PERIOD, MOST_FILTERS, TEMPER
from lab.causal.filtering import Filter
from lab.causal.kalman import Structure
from lab.tables.stack import Stack

TRIAL_ROWS, TRIAL_CELLS = 700, 300_000  # filters are tried on: rows of a series, and states in all
FAR_SIGHT = 0.25  # what far forecasts count for, beside those of one step
CHEAP_PERIOD = 12
_FAR_ROWS = 8
HINDSIGHT = 0.1  # the autoregression knows the mean of a lone series, which it was fitted to
CALENDAR_HINDSIGHT = 30.0  # what a fixed season gains in log likelihood, over all of a table
CLEARLY = 0.1  # a gap in the logarithm of the errors' size
LUCK = 1.0  # what the best of many filters gains in log likelihood by chance
FEW_SERIES = 2  # so many set half of a prior, since the weights will count their rows again
MANY_ROWS = 30_000  # beyond these, the other half leans to the autoregression and its network
LEAST_PRIOR = 1e-3  # any expert can take over, when a series leaves what the table has shown
# What any series may turn into: a walk, a level that shifts or stays, a slope, a new season.
STANDBY = (
    Structure(0.999, 0, 0, 0, 0, 0, 0),
    Structure(0.15, 0, 0, 0, 0, 0, 0),
    Structure(0.001, 0, 0, 0, 0, 0, 0),
    Structure(0.15, 0, 0.001, 0.1, 0.95, 0, 0),
    Structure(0.03, 0, 0, 0, 0, 0.02, 20),
)


def select_filters(
    filter_: Filter, values: np.ndarray, bends: Tensor, seasons: int, rng: np.random.Generator
) -> None:
    """Set the bank of a fitted autoregression, given its `values` less their drivers' effects.

    The (D,) `bends` undo the channels' logarithms. The context's first terms are the `seasons`.
    """
    linear, rows, stack = filter_.linear, filter_.rows, filter_.rows.stack
    bank, adapts, is_tied = linear.bank, ~linear.sparse[:, 0], linear.tied[:, 0]
    adapts[: linear.flags] = False
    if not adapts.any():
        return
    effects = linear.profile[:, 1:].T.numpy()
    anomalies = values - rows.context[:, linear.course :] @ effects[linear.course :]
    steps = np.transpose([stack.changes(column) for column in anomalies.T])
    bank.drift.copy_(torch.from_numpy(steps).nanmean(0).nan_to_num() * ~is_tied)
    wandering = _wandering(linear, values - rows.context @ effects, stack)
    bank.handicap.copy_((FAR_SIGHT * wandering).masked_fill(is_tied, -WALK_GAIN / 2))
    bank.summed.copy_(is_tied)

    period = rows.period if rows.period <= LONGEST_PERIOD else 1
    length = int(min(TRIAL_ROWS, stack.lengths.max()))
    has_calendar = torch.from_numpy(effects[linear.course : seasons].any(axis=0))
    filters = _every_filter(
        period, bends * adapts, bool(has_calendar.any()), len(stack.lengths) > 1
    )
    prior = torch.cat([torch.ones(1, len(adapts)), adapts.expand(len(filters), -1)])
    bank.use(filters, prior, period, min(length + 1, GAIN_STEPS), memory=length)
    count = TRIAL_CELLS // (length * int(adapts.sum()) * (kalman.SEASON + period))
    beliefs = filter_.after(_trial_ends(stack, rng)[: max(count, 1)], length).beliefs
    assert beliefs is not None
    scores = bank.log_likelihoods(beliefs)
    # The autoregression was fitted on these rows, so it pays for its weights, as in Akaike's rule.
    weights = 1 + (linear.own[..., 0] != 0).sum(0) + (linear.cross != 0).sum(1)
    scores[0] -= weights[adapts, None] * beliefs.seen / len(stack.values)
    # A path without a history should resemble the table however long it is. The autoregression
    # sees to that, so it draws such paths unless its errors are clearly larger than a filter's.
    behind = ((scores[1:].amax(0) - scores[0]) / beliefs.seen.clamp(min=1)).mean(1)
    tried, untried = scores.shape[2], 1 - float(beliefs.seen[0].sum()) / len(stack.values)
    behind = (behind - bank.handicap[adapts]) * tried / (tried + FEW_SERIES * max(untried, 0))
    bank.favour[adapts] = FAVOUR * (2 - behind / CLEARLY).clamp(0, 1)

    # The calendar was fitted on these rows too, which hides how far a season drifts from it.
    drifts = (filters[..., FIELDS.index("season")] > 0) & ~is_tied & has_calendar & (period > 1)
    scores[1:] += CALENDAR_HINDSIGHT * drifts[:, adapts, None] * beliefs.seen / len(stack.values)

    usual = 1 - 0.5 * MANY_ROWS / (MANY_ROWS + len(stack.values))
    kept = torch.zeros(1 + MOST_FILTERS, len(adapts), dtype=torch.int64)
    prior = torch.eye(1 + MOST_FILTERS)[:, :1].repeat(1, len(adapts))
    for own, channel in zip(scores.double().unbind(1), bank.channels, strict=True):
        kept[:, channel], prior[:, channel] = _best(own, usual, bool(is_tied[channel]))
    count = int((prior > 0).sum(0).max())
    kept, prior = (kept * (prior > 0))[:count], prior[:count]
    filters = filters[(kept[1:] - 1).clamp(min=0), torch.arange(len(adapts))]
    # A long season makes every filter's state large, so the standby's alone does not earn it.
    is_seasonal = filters[len(STANDBY) :, :, FIELDS.index("first_season")].any()
    bank.use(filters, prior, period if is_seasonal or period <= CHEAP_PERIOD else 1)


def _every_filter(period: int, bends: Tensor, has_calendar: bool, is_panel: bool) -> Tensor:
    """(K, D, FIELDS), with the standby filters first.

    Those that depart from the table's calendar have no season of their own, or the freest.
    """
    models = [*STANDBY, *kalman.structures(period)]
    plain = torch.tensor([(*model, 0, 0, 0) for model in models])[:, None].repeat(1, len(bends), 1)
    bent = plain[len(STANDBY) :].clone()
    bent[..., FIELDS.index("bend")] = bends
    every = torch.cat([plain, bent]) if bends.any() else plain
    first_season = every[:, 0, FIELDS.index("first_season")]
    detached = every[(first_season == 0) | (first_season == first_season.max())]
    detached[..., FIELDS.index("detached")] = 1
    additive = every[(first_season == 0) & every[..., FIELDS.index("bend")].any(1)]
    additive[..., FIELDS.index("additive")] = (bends != 0).float()
    return torch.cat([every, *[additive] * has_calendar, *[detached] * (has_calendar and is_panel)])


def _trial_ends(stack: Stack, rng: np.random.Generator) -> np.ndarray:
    """The last row of each series in random order, and then earlier ones, TRIAL_ROWS apart."""
    to_end = stack.lengths[stack.series] - 1 - stack.step
    is_end = (to_end == 0) | ((to_end % TRIAL_ROWS == 0) & (stack.step > TRIAL_ROWS / 2))
    ends = rng.permutation(np.flatnonzero(is_end))
    return ends[np.argsort(to_end[ends], kind="stable")]


def _wandering(linear: Autoregression, anomalies: np.ndarray, stack: Stack) -> Tensor:
    """(D,): the logarithm of how much worse the autoregression foretells a row from the local
    level an eighth of a series earlier, than a walk with a drift does."""
    reach = int(np.clip(np.median(stack.lengths) // 8, 1, 1000))
    now = pd.DataFrame(anomalies - np.nanmean(anomalies, axis=0))
    levels = now.groupby(stack.series).ewm(alpha=0.3).mean().droplevel(0)
    before = levels.groupby(stack.series).shift(reach)
    remains = linear.response(reach)[-1].clamp(0, 1).numpy()
    ratios = ((now - remains * before) ** 2).mean() / (now - before).var()
    worse = torch.tensor(ratios.to_numpy()).log().nan_to_num().clamp(-2, 6) / 2
    return worse + HINDSIGHT * (reach >= _FAR_ROWS) / len(stack.lengths)


def _best(scores: Tensor, usual: float, is_walk: bool) -> tuple[Tensor, Tensor]:
    """The experts to keep and their prior, from their (1 + K, n) log likelihoods on n series.

    Filters are added greedily, so that every series has some that serve it. With few series, the
    autoregression stays near its `usual` share. A walk keeps no filter unless its series call for
    one, since a price must not be expected to rebound.
    """
    always = 1 + len(STANDBY)
    either = torch.stack([scores[0], scores[1:].amax(0) - LUCK])
    shared = _mixture_weights(either, 30 if scores.shape[1] > 1 else 1)[:1]
    if is_walk and shared > 1 - 10 * LEAST_PRIOR:
        return torch.arange(1 + MOST_FILTERS), torch.eye(1 + MOST_FILTERS)[0]
    trust = scores.shape[1] / (scores.shape[1] + FEW_SERIES)
    scores = trust * scores
    shared = shared if is_walk else usual + trust * (shared - usual)
    likelihoods = (TEMPER * (scores[always:] - scores[always:].amax(0))).exp()
    chosen: list[int] = []
    for _ in range(1 + MOST_FILTERS - always):
        served = (1e-3 + likelihoods[chosen].sum(0) + likelihoods).log().sum(1)
        served[chosen] = -torch.inf
        chosen.append(int(served.argmax()))
    experts = always + torch.tensor(chosen)
    weights, order = _mixture_weights(TEMPER * scores[experts], 1).sort(descending=True)
    weights = (1 - shared) * weights
    prior = torch.cat(
        [shared, shared.new_zeros(len(STANDBY)), weights * (weights > 10 * LEAST_PRIOR)]
    )
    prior[:always] += LEAST_PRIOR
    return torch.cat([torch.arange(always), experts[order]]), prior / prior.sum()


def _mixture_weights(scores: Tensor, rounds: int) -> Tensor:
    """The (k,) weights of a mixture, by EM from equal ones, given (k, n) log likelihoods."""
    weights = torch.ones(len(scores), dtype=scores.dtype)
    for _ in range(rounds):
        weights = (scores + weights.log()[:, None]).softmax(0).mean(1)
    return weights
