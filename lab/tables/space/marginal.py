"""A monotone map between one variable and a standard normal, kept as a few knots."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtr, ndtri

from lab.tables.stack import finite

TAIL_END = 6.0  # the score at which the extended tails stop
_MAX_KNOTS = 49
_MAX_CATEGORIES = 12
_MAX_TAIL_GROWTH = 0.7


def significant(value: float, digits: int) -> float:
    """`value` rounded to so many significant digits."""
    return float(f"{value:.{digits}g}")


def decimals(column: np.ndarray) -> int | None:
    """The fewest decimal places that spell every value, if there is a clear number."""
    values = finite(column)
    for places in range(9):
        if np.abs(values).max() * 10**places > (2**53 if places == 0 else 1e11):
            return None
        if all(np.array_equal(part, part.round(places)) for part in (values[:100], values)):
            return places
    return None


def is_discrete(sample: np.ndarray) -> bool:
    """Whether `sample` takes so few values that they are categories."""
    return len(np.unique(sample)) <= min(_MAX_CATEGORIES, len(sample) // 5)


def natural_bounds(sample: np.ndarray) -> tuple[float, float]:
    """The limits that `sample` seems to respect: its sign, or those of a share or a percentage."""
    least, most = sample.min(), sample.max()
    lower = 0.0 if least >= 0 else -np.inf
    upper = 0.0 if most <= 0 else np.inf
    if least >= -1 and 0.8 <= most <= 1:
        return max(lower, -1.0), 1.0
    return (0.0, 100.0) if least >= 0 and 80 <= most <= 100 else (lower, upper)


class Marginal(BaseModel, frozen=True):
    """The quantile function, as straight lines through (score, value) knots.

    A value that recurs (an atom) has two knots, one at each end of its share of the scores.
    Other knots lie between observations, so they summarise the sample without listing it.
    """

    scores: tuple[float, ...]
    values: tuple[float, ...]

    @classmethod
    def fit(cls, sample: np.ndarray) -> Self:
        ordered = np.sort(sample[np.isfinite(sample)])
        if ordered[0] == ordered[-1]:
            return cls.constant(ordered[0])
        scores, values = _body(ordered)
        lower, upper = natural_bounds(ordered)
        above = _tail(scores, values, ordered, upper)
        below = _tail(-scores[::-1], -values[::-1], -ordered[::-1], -lower)
        scores, values = np.hstack([-below[:, ::-1], [scores, values], above])
        return cls(scores=scores.round(6).tolist(), values=(values + 0.0).tolist())

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(scores=(-TAIL_END, TAIL_END), values=(value, value))

    @property
    def is_constant(self) -> bool:
        return self.values[0] == self.values[-1]

    def to_scores(self, sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Normal scores of `sample`. An atom gets a random score from within its share."""
        scores, values = np.array(self.scores), np.array(self.values)
        result = np.interp(sample, values, scores)
        first = np.searchsorted(values, sample, "left")
        last = np.searchsorted(values, sample, "right") - 1
        tied = last > first
        low, high = ndtr(scores[first[tied]]), ndtr(scores[last[tied]])
        # Staying off the ends keeps a score inside its atom after rounding to float32.
        result[tied] = ndtri(low + (high - low) * rng.uniform(0.002, 0.998, len(low)))
        return result

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.values)


def _body(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots on the empirical distribution function: both ends of each atom, and quantiles."""
    size = len(ordered)
    distinct, counts = np.unique(ordered, return_counts=True)
    is_atom = counts >= (1 if is_discrete(ordered) else max(4, size // 3000))
    # A pile at either end, or even one value on a natural bound, is a floor or a ceiling.
    is_atom[[0, -1]] |= (counts[[0, -1]] >= 4) | (distinct[[0, -1]] == natural_bounds(ordered))
    ends = np.cumsum(counts)

    reach = -ndtri(np.clip(5 / size, 0.001, 0.25))
    levels = ndtr(np.linspace(-reach, reach, np.clip(size // 8, 2, _MAX_KNOTS)))
    ranks = np.unique(np.clip(np.round(size * levels).astype(int), 1, size - 1))
    in_atom = np.repeat(is_atom, counts)
    ranks = ranks[~(in_atom[ranks - 1] | in_atom[ranks])]

    between = (ordered[ranks - 1] + ordered[ranks]) / 2
    values = np.concatenate([distinct[is_atom], distinct[is_atom], between])
    ranks = np.concatenate([(ends - counts)[is_atom], ends[is_atom], ranks])
    order = np.lexsort((values, ranks))
    return np.clip(ndtri(ranks[order] / size), -TAIL_END, TAIL_END), values[order]


def _tail(scores: np.ndarray, values: np.ndarray, ordered: np.ndarray, bound: float) -> np.ndarray:
    """(2, k) scores and values that carry the knots upward, curving as the last of them do."""
    start, edge, extreme = scores[-1], values[-1], ordered[-1]
    if start >= TAIL_END:  # the largest value is an atom, and so a ceiling
        return np.empty((2, 0))
    inner, middle = np.interp([start - 1.5, start - 0.75], scores, values)
    slope = (edge - middle) / 0.75 or max(extreme - edge, ordered.std())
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
