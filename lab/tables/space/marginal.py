"""A monotone map between one variable and a standard normal, kept as a few knots."""

from typing import Self

import numpy as np
import scipy
from pydantic import PositiveFloat, model_validator

from lab.tables.space.rounding import decimals, significant
from lab.tables.space.stored import Ascending, Stored, require
from lab.tables.space.support import LEAST_PILE, Support, is_small_whole
from lab.tables.stack import finite

TAIL_END = 6.0  # the score at which the extended tails stop
_MAX_KNOTS = 49
_MAX_TAIL_GROWTH = 0.7


class Marginal(Stored, frozen=True):
    """The quantile function, as straight lines through (score, value) knots.

    A value that recurs in several series (an atom) has two knots, one at each end of its share of
    the scores. Other knots lie between observations, so they summarise the sample without listing
    it. With a `lattice` (step, offset), all values but the atoms are moved onto its points.
    """

    scores: Ascending
    values: Ascending
    lattice: tuple[PositiveFloat, float] | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        require(len(self.scores) == len(self.values) > 1, "its scores and values do not pair up")
        return self

    @classmethod
    def fit(cls, sample: np.ndarray, series: np.ndarray | None = None) -> Self:
        """The law of `sample`, whose rows belong to the numbered `series`, or else all to one."""
        support = Support.of(sample, series)
        distinct, counts = support.distinct, support.counts
        public = support.shared | is_small_whole(distinct)
        if len(distinct) == 1:
            return cls.constant(distinct[0] if public[0] else significant(distinct[0], 1))
        ordered = np.repeat(distinct, counts)
        scores, values = _body(support, public)
        lower, upper = support.natural_bounds()
        above = _tail(scores, values, ordered, upper)
        below = _tail(-scores[::-1], -values[::-1], -ordered[::-1], -lower)
        scores, values = np.hstack([-below[:, ::-1], [scores, values], above])
        return cls(scores=scores.round(6).tolist(), values=(values + 0.0).tolist())

    @classmethod
    def of_constants(cls, constants: np.ndarray) -> Self:
        """The law of one value for each series, which never gives back a private one.

        Rounding would hit a real salary now and then by chance, so draws lie on a lattice that no
        real value is on. Values that fill their range, such as ages, leave no room for one.
        """
        law = cls.fit(constants, np.arange(len(constants)))
        if (places := decimals(constants)) is None:
            return law
        ticks = np.unique(np.round(finite(constants) * 10**places).astype(np.int64))
        for step in (2, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000):
            free = np.setdiff1d(np.arange(step), ticks % step)
            if len(free) and 20 * step <= np.ptp(np.quantile(ticks, [0.25, 0.75])):
                lattice = (step / 10**places, float(free[0] / 10**places))
                return law.model_copy(update={"lattice": lattice})
        return law

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(scores=(-TAIL_END, TAIL_END), values=(value, value))

    @property
    def is_constant(self) -> bool:
        return self.values[0] == self.values[-1]

    @property
    def atoms(self) -> np.ndarray:
        return np.array(self.values[1:])[np.diff(self.values) == 0]

    def to_scores(self, sample: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Normal scores of `sample`. An atom gets a random one of its share, or the middle one."""
        scores, values = np.array(self.scores), np.array(self.values)
        result = np.interp(sample, values, scores)
        first = np.searchsorted(values, sample, "left")
        last = np.searchsorted(values, sample, "right") - 1
        tied = last > first
        low, high = scipy.special.ndtr(scores[first[tied]]), scipy.special.ndtr(scores[last[tied]])
        # Staying off the ends keeps a score inside its atom after rounding to float32.
        within = rng.uniform(0.002, 0.998, len(low)) if rng else 0.5
        result[tied] = scipy.special.ndtri(low + (high - low) * within)
        return result

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        values = np.interp(scores, self.scores, self.values)
        if self.lattice is None:
            return values
        step, offset = self.lattice
        return np.where(np.isin(values, self.atoms), values, values // step * step + offset)


def _body(support: Support, public: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots on the empirical distribution function: both ends of each atom, and quantiles."""
    distinct, counts = support.distinct, support.counts
    size, ends = counts.sum(), np.cumsum(counts)
    is_atom = counts >= (1 if support.is_discrete else max(LEAST_PILE, size // 3000))
    is_atom[[0, -1]] |= counts[[0, -1]] >= LEAST_PILE
    is_atom &= public
    is_atom[[0, -1]] |= distinct[[0, -1]] == support.natural_bounds()

    # A private value is one observation, however many rows of its series repeat it.
    observations = np.where(public, counts, support.holders).sum()
    reach = -scipy.special.ndtri(np.clip(5 / observations, 0.001, 0.25))
    knots = np.clip(observations // 8, 2, _MAX_KNOTS)
    levels = scipy.special.ndtr(np.linspace(-reach, reach, knots))
    below = np.unique(np.searchsorted(ends[:-2], np.round(size * levels)))
    below = below[~(is_atom[below] | is_atom[below + 1])]

    between = (distinct[below] + distinct[below + 1]) / 2
    values = np.concatenate([distinct[is_atom], distinct[is_atom], between])
    ranks = np.concatenate([(ends - counts)[is_atom], ends[is_atom], ends[below]])
    order = np.lexsort((values, ranks))
    return np.clip(scipy.special.ndtri(ranks[order] / size), -TAIL_END, TAIL_END), values[order]


def _tail(scores: np.ndarray, values: np.ndarray, ordered: np.ndarray, bound: float) -> np.ndarray:
    """(2, k) scores and values that carry the knots upward, curving as the last of them do."""
    start, edge, extreme = scores[-1], values[-1], ordered[-1]
    if start >= TAIL_END:  # the largest value is an atom, and so a ceiling
        return np.empty((2, 0))
    inner, middle = np.interp([start - 1.5, start - 0.75], scores, values)
    slope = (edge - middle) / 0.75 or significant(max(extreme - edge, ordered.std()), 1)
    steepening = (edge - middle) / (middle - inner) if middle > inner and start > 2 else 1.0
    growth = np.clip(np.log(max(steepening, 1.0)) / 0.75, 1e-6, _MAX_TAIL_GROWTH)

    beyond = np.linspace(0, TAIL_END - start, 9)[1:]
    excess = slope * np.exp(growth * 0.375) * np.expm1(growth * beyond) / growth
    # The tail flattens toward a natural bound, or toward three times the furthest excursion.
    furthest = significant(3 * (extreme - np.median(ordered)) + slope, 2)
    room = min(bound - edge, furthest)
    if room <= 0:
        return np.empty((2, 0))
    tail = np.array([start + beyond, edge + room * np.tanh(np.minimum(excess / room, 9))])
    if tail[1, -1] < extreme:  # an outlier stays invertible, at a score that no sampler reaches
        outlier = min(bound, edge + significant(1.1 * (extreme - edge), 2))
        tail = np.hstack([tail, [[TAIL_END + 1], [outlier]]])
    return tail
