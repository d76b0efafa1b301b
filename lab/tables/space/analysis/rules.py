"""Finding the rules that a table keeps.

A rule is learnt only if chance cannot explain it, so that an independent draw of the same process
keeps it too.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import scipy

from lab.tables.reading.names import words
from lab.tables.space.analysis.behaviour import effective_size
from lab.tables.space.rounding import PRECISION, decimals, float_error, half_tick, significant
from lab.tables.space.rules import Accumulates, Bound, Grid, Monotone, Order, Sum
from lab.tables.space.support import Support
from lab.tables.stack import Stack, finite

_DIRTY = 0.002  # the share of real rows that may break a rule, if all else speaks for it
_FEWEST_ROWS = 15
_LOWER, _UPPER = {"min", "minimum", "low", "tmin", "bid"}, {"max", "maximum", "high", "tmax", "ask"}


def find_grid(channels: Sequence[int], stack: Stack) -> list[Grid]:
    """The grid that these channels share, if it is whole numbers or coarser than their decimals."""
    values = finite(stack.values[:, channels])
    support, places = Support.of(values), decimals(values)
    step, distinct = support.tick(), len(support.distinct)
    # A few values share a divisor by chance, unless they are all that the channel ever takes.
    if not step or places is None or (distinct < _FEWEST_ROWS and len(values) < 20 * distinct):
        return []
    ticks = round(step * 10**places)
    is_telling = places == 0 or (ticks > 1 and (ticks % 5 == 0 or step > values.std() / 1000))
    return [Grid(channel=c, step=step) for c in channels if is_telling]


def find_bound(channel: int, stack: Stack) -> Bound | None:
    """The limits at which values pile up, or the natural ones that they approach but never pass."""
    column = stack.values[:, channel]
    support = Support.of(column, stack.series)
    distinct, counts = support.distinct, support.counts
    if counts.sum() < _FEWEST_ROWS or len(distinct) < 2:
        return None
    size = effective_size(column, stack)
    limits: list[float | None] = []
    slack = _slack(size)
    for end, inward, natural in zip((0, -1), (1, -1), support.natural_bounds(0), strict=True):
        value = distinct[end]
        visits = np.sum((column == value) & (stack.previous(column) != value))
        excess = 1 if value == natural else 3
        is_wall = visits >= 5 and counts[end] >= excess * counts[end + inward]
        is_pile = is_wall or visits >= 30
        if is_pile and (value == natural or support.shared[end]):
            limits.append(float(value))
            slack = 0.0 if is_wall else slack
        elif np.isfinite(natural) and size * _expected_below(inward * (column - natural)) >= 5:
            limits.append(natural)
        else:
            limits.append(None)
    if limits == [None, None]:
        return None
    return Bound(channel=channel, low=limits[0], high=limits[1], slack=slack)


def find_scaling(stack: Stack, short: bool) -> tuple[float, float] | None:
    """[0, 1] or [-1, 1], if the table's values are fine and were scaled to it.

    They reach exactly 1. Short series may be windows of such data, and only come near.
    """
    least, most = np.nanmin(stack.values), np.nanmax(stack.values)
    if not (0.8 if short else 1) <= most <= 1 or least < -1 or decimals(stack.values) in (0, 1, 2):
        return None
    return (0 if least >= 0 else -1), 1


def find_monotone(channel: int, stack: Stack) -> Monotone | None:
    changes = finite(stack.changes(stack.values[:, channel]))
    for sign in (1, -1):
        along, against = np.sum(sign * changes > 0), np.sum(sign * changes < 0)
        # A meter may be replaced now and then. A price that nearly always rises has small falls.
        is_reset = sign * changes < -10 * np.quantile(np.abs(changes), 0.9) if along else False
        if along >= _FEWEST_ROWS and against == np.sum(is_reset) <= 5 * _DIRTY * along:
            return Monotone(channel=channel, sign=sign, slack=_slack(along))
    return None


def find_accumulations(channels: Sequence[int], stack: Stack) -> Iterator[Accumulates]:
    rows = _some(np.flatnonzero(stack.follows), 200)
    now = stack.values[rows]
    changes, rounding = now - stack.values[rows - 1], np.array([*map(half_tick, now.T)])
    for total in channels:
        tolerances = 2 * rounding[total] + rounding
        errors = np.abs(changes[:, [total]] - now) - float_error(stack.values[:, total])[rows, None]
        telling = np.abs(now) > 2 * tolerances
        agree = np.sum(telling & (errors <= tolerances), axis=0)
        for steps in np.flatnonzero(agree >= np.maximum(_FEWEST_ROWS, 0.5 * telling.sum(axis=0))):
            rule = Accumulates(channel=total, steps=int(steps), tolerance=tolerances[steps])
            if steps != total and rule.broken(stack).mean() <= _DIRTY:
                yield rule
                break


def find_sums(channels: Sequence[int], stack: Stack) -> Iterator[Sum]:
    """Equations in which channels are added and subtracted, found by least squares."""
    rows = stack.values[_some(np.arange(len(stack.values)), 2000)]
    columns = np.array([c for c in channels if np.isnan(rows[:, c]).mean() < 0.3], int)
    rows = rows[np.isfinite(rows[:, columns]).all(axis=1)]
    if len(rows) < len(columns) + _FEWEST_ROWS or len(columns) < 2:
        return
    # From small to large, so that a total is met after its parts.
    columns = columns[np.argsort(np.abs(rows[:, columns]).mean(axis=0), kind="stable")]
    centred = rows[:, columns] - rows[:, columns].mean(axis=0)
    triangle = np.asarray(np.linalg.qr(centred, mode="r"))
    basis: list[int] = []
    found: list[Sum] = []
    for index, channel in enumerate(columns):
        unexplained = abs(triangle[index, index]) / (np.linalg.norm(triangle[:, index]) or 1)
        if basis and unexplained < 0.3:
            weights = np.linalg.lstsq(triangle[:, basis], triangle[:, index])[0]
            errors = np.abs(centred[:, index] - centred[:, basis] @ weights)
            if np.median(errors) < 0.1 * errors.max():  # a few dirty rows have bent the fit
                clean = centred[errors <= np.quantile(errors, 0.98)]
                clean -= clean.mean(axis=0)
                weights = np.linalg.lstsq(clean[:, basis], clean[:, index])[0]
            weights = weights.round()
            added = tuple(np.sort(columns[basis][weights == 1]))
            subtracted = tuple(np.sort(columns[basis][weights == -1]))
            draft = Sum(channel=channel, added=added, subtracted=subtracted)
            if rule := _verified(draft, rows, stack):
                yield _shortened(rule, found)
                found.append(rule)
                continue
        if unexplained > PRECISION:
            basis.append(index)


def _shortened(rule: Sum, earlier: list[Sum]) -> Sum:
    """The same sum, with each subtotal in place of its parts."""
    added = set(rule.added)
    for subtotal in reversed(earlier):
        if not (subtotal.subtracted or subtotal.constant) and set(subtotal.added) < added:
            added = added - set(subtotal.added) | {subtotal.channel}
    return rule.model_copy(update={"added": tuple(sorted(added))})


def _verified(draft: Sum, rows: np.ndarray, stack: Stack) -> Sum | None:
    """The sum with its constant and tolerance, if it holds and says more than "x is a copy"."""
    terms = rows[:, draft.channels]
    tolerance = sum(map(half_tick, terms.T))
    rest = terms[:, 0] - draft.total(rows)
    if len(draft.channels) < 2 or terms.std(axis=0).min() <= tolerance / len(draft.channels):
        return None
    if len(draft.channels) == 2 and abs(np.median(rest)) <= tolerance:
        return None
    precision = float_error(terms).sum(axis=1)
    constants = [0.0, *(significant(np.median(rest), digits) for digits in (1, 6, 15))]
    # Counts add up exactly, but parts that were rounded one by one do not.
    for constant, allowed in product(constants, (0.0, tolerance)):
        fits = np.mean(np.abs(rest - constant) > allowed + precision) <= 5 * _DIRTY
        if fits and terms.std(axis=0).max() > 5 * max(allowed, precision.max()):
            rule = draft.model_copy(update={"constant": constant, "tolerance": allowed})
            return rule if rule.broken(stack).mean() <= _DIRTY else None
    return None


def find_orders(pairs: np.ndarray, names: Sequence[str], stack: Stack) -> list[Order]:
    """Orderings among the (channels, channels) `pairs` that are true, less those implied by others.

    Two channels are ordered if they never cross although their ranges overlap, and the gap between
    them has often forgotten its past. Two random walks may stay apart by luck.
    """
    rows = stack.values[_some(np.arange(len(stack.values)), 300)]
    found = {}
    for lower in np.flatnonzero(pairs.any(axis=1)):
        crossings = np.sum(rows[:, [lower]] > rows, axis=0)
        for upper in np.flatnonzero(pairs[lower] & (crossings <= 3)):
            if rule := _order(int(lower), int(upper), rows, names, stack):
                found[rule.channels] = rule
    middles = {upper for _, upper in found}
    return [
        rule
        for (lower, upper), rule in found.items()
        if not any((lower, middle) in found and (middle, upper) in found for middle in middles)
    ]


def _order(
    lower: int, upper: int, rows: np.ndarray, names: Sequence[str], stack: Stack
) -> Order | None:
    overlap = np.count_nonzero(rows[:, lower, None] > rows[:, upper]) / len(rows) ** 2  # by chance
    first, second = set(words(names[lower]).split()), set(words(names[upper]).split())
    is_named = bool(first & _LOWER and second & _UPPER) and first - _LOWER == second - _UPPER
    if not (overlap or is_named):
        return None
    gap = stack.values[:, upper] - stack.values[:, lower]
    if np.sum(gap > 0) < _FEWEST_ROWS:
        return None
    size, crossed = effective_size(gap, stack), np.mean(finite(gap) < 0)
    if not (is_named or (size >= 25 and size * overlap >= 5)):
        return None
    if crossed > min(_DIRTY, _expected_below(gap) / 20):
        return None
    # Channels of very different sizes that never meet are most likely in different units.
    spreads = np.nanstd(stack.values[:, [lower, upper]], axis=0)
    is_alike = spreads.max() <= 8 * spreads.min() or np.mean(gap == 0) > 0.01
    if is_named or is_alike:
        is_certain = is_named or (not crossed and np.mean(gap == 0) > max(0.02, 10 / len(gap)))
        return Order(channel=lower, upper=upper, slack=0 if is_certain else _slack(size))
    return None


def _expected_below(column: np.ndarray) -> float:
    """The share of negative values in a normal law with the column's median and quartiles."""
    low, median, high = np.quantile(finite(column), [0.25, 0.5, 0.75])
    if high <= low:
        return 0.5 * (median == 0)
    return float(scipy.special.ndtr(-1.349 * median / (high - low)))


def _slack(size: float) -> float:
    """What never happened in n independent trials has, at 99%, a probability under 4.6 / n."""
    return significant(min(4.6 / size, 0.2), 2)


def _some(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, picked at random so as not to fall in step with a cycle."""
    return rows if len(rows) <= count else np.random.default_rng(0).choice(rows, count, False)
