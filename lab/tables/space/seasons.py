"""The cycles that a table's channels follow, and the terms that describe a moment in each."""

from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import compress
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy
from pydantic import Field, NonNegativeInt, model_validator

from lab.tables.calendar import DAY
from lab.tables.holidays import Code
from lab.tables.space import special_days
from lab.tables.space.spectral import shrunk_effects
from lab.tables.space.stored import Stored, require
from lab.tables.space.support import MIN_HOLDERS
from lab.tables.stack import Stack
from lab.tables.table import Table

YEAR = 365.2425  # days
SIGNIFICANCE = 1e-4  # the p-value below which short series have a course of their own
_MOST_KNOTS = 32
_MOST_TIMES = 20_000
_DAILY_HARMONICS = {"week": 4, "year": 2}  # by which the shape of the day changes along these
Name = Literal["day", "week", "hours", "year", "month", "dates", "date hours", "position"]
_WORDS = {
    "day": "the time of day",
    "week": "the day of the week",
    "hours": "each weekday's own hours",
    "year": "the time of year",
    "month": "the weekdays that a month has five of",
    "dates": "special days, such as holidays, fixed dates or month ends",
    "date hours": "the hours of special days",
    "position": "the step within its series",
}


class Cycle(Stored, frozen=True):
    """A cycle, described by `size` harmonics. If `daily`, the shape of the day changes along it.

    "hours" has harmonics of the week, and "dates" a flag for each of its `days`.
    "date hours" has harmonics of the day, on one kind of special day only. "month" has a term for
    each weekday that comes five times, which is the trading-day effect in monthly totals.
    The position in a short series of `length` rows has `size` knots.

    `means` and `spreads` list the model channels whose mean, or whose size of step, follows it.
    `effects` has the weights of its terms in each of those means.
    """

    name: Name
    size: int = Field(ge=1, le=special_days.MOST_DAYS)
    length: NonNegativeInt = 0
    daily: bool = False
    days: tuple[special_days.Day, ...] = ()
    holidays: Code | None = None
    means: tuple[NonNegativeInt, ...] = ()
    spreads: tuple[NonNegativeInt, ...] = ()
    effects: tuple[tuple[float, ...], ...] = ()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        count = {"dates": self.size, "date hours": 1}.get(self.name, 0)
        require(len(self.days) == count, "its days are miscounted")
        require(not self.by_weekday or self.size == 7, "a week has seven days")
        require(
            self.length > 1 if self.name == "position" else not self.length, "its length is wrong"
        )
        are_possible = (special_days.is_possible(day, self.holidays) for day in self.days)
        require(all(are_possible), "it names a day that there is not")
        widths = [len(own) for own in self.effects]
        require(
            widths in ([], [self.width] * len(self.means)), "its effects do not match its terms"
        )
        return self

    def terms(self, times: np.ndarray) -> np.ndarray:
        """(len(times), terms), from days since a Monday, or from steps for the position."""
        if self.name == "position":
            knot = np.minimum(times / (self.length - 1), 1) * (self.size - 1)
            return np.maximum(1 - np.abs(knot[:, None] - np.arange(self.size)), 0)
        if self.days:
            days, which = np.unique(np.floor(times), return_inverse=True)
            flags = special_days.flags(_dates(days), self.days, self.holidays)[which]
            return flags if self.name == "dates" else flags * _harmonics(times, self.size)
        if self.name == "month":
            dates = _dates(np.floor(times))
            first = (dates.day_of_week - dates.day + 1).to_numpy()[:, None]
            is_fifth = (np.arange(7) - first) % 7 < dates.days_in_month.to_numpy()[:, None] - 28
            return is_fifth - is_fifth.mean(axis=1, keepdims=True)
        if self.name == "hours":
            return _harmonics(times / 7, self.size)
        detail = _DAILY_HARMONICS.get(self.name, 0) * self.daily
        return np.hstack(calendar_terms(self.name, times, self.size, detail))

    @property
    def by_weekday(self) -> bool:
        return self.name in ("week", "month")

    @property
    def width(self) -> int:
        return len(self.orders)

    @property
    def orders(self) -> np.ndarray:
        """For each term, the least `size` that has it, or 0 if it is one of the `daily` ones."""
        each = {"day": 2, "year": 2, "hours": 2, "date hours": 2}.get(self.name, 1)
        daily = self.daily * 2 * _DAILY_HARMONICS.get(self.name, 0) * each
        return np.append(np.arange(1, self.size + 1).repeat(each), np.zeros(daily, int))

    @property
    def groups(self) -> np.ndarray:
        """Terms are shrunk together by octaves of harmonics, and each special day by itself."""
        if self.by_weekday or self.name == "dates":
            return self.orders.clip(max=1) if self.by_weekday else self.orders
        return np.ceil(np.log2(2 * self.orders.clip(0.5))).astype(int)

    def fitted(self, effects: np.ndarray, spreads: np.ndarray) -> Self:
        """This cycle, cut down to the terms that have (channels, terms) `effects`.

        `spreads` flags the channels whose size of step follows it.
        """
        orders, is_used = self.orders, np.abs(effects).sum(axis=0) > 0
        size = self.size if self.by_weekday else orders[is_used].max(initial=1)
        size = max(int(size), min(self.size, 4 if spreads.any() else 0))
        daily = bool(is_used[orders == 0].any())
        is_kept = (orders <= size) & (daily | (orders > 0))
        days = self.days[:1]
        if self.name == "dates" and is_used.any():
            days, size, is_kept = tuple(compress(self.days, is_used)), is_used.sum(), is_used
        means = np.flatnonzero(effects.any(axis=1))
        kept = effects[means][:, is_kept].round(5)
        found = {"means": means.tolist(), "spreads": np.flatnonzero(spreads).tolist()}
        changes = {"size": int(size), "daily": daily, "days": days, "effects": kept.tolist()}
        return self.model_validate(dict(self) | found | changes)


class Seasons(Stored, frozen=True):
    """The cycles that the data shows, each shrunk as far as the evidence for it is weak."""

    cycles: tuple[Cycle, ...] = ()

    @classmethod
    def fit(cls, table: Table, rows: np.ndarray) -> Self:
        """From the (rows, channels) table in model space."""
        found = [_course(table, rows)] if table.short else []
        if table.calendar.is_dated:
            found += _calendar_cycles(table, rows)
        return cls(cycles=tuple(cycle for cycle in found if cycle.means or cycle.spreads))

    @property
    def width(self) -> int:
        return sum(cycle.width for cycle in self.cycles)

    @property
    def course(self) -> int:
        """The number of terms that are about the position in a short series. They come first."""
        return sum(cycle.width for cycle in self.cycles if cycle.length)

    @property
    def course_length(self) -> int:
        """The rows that those terms span. Later rows have the terms of the last."""
        return sum(cycle.length for cycle in self.cycles)

    @property
    def days(self) -> float:
        """The length of the longest cycle of the calendar, or 0."""
        lengths = {"day": 1, "week": 7, "hours": 7, "position": 0}
        return max((lengths.get(cycle.name, YEAR) for cycle in self.cycles), default=0)

    def along(self, times: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """A function from rows' places in `times`, and steps in their series, to (rows, width)."""
        moments = (
            np.arange(c.length) if c.length else days_since_monday(times) for c in self.cycles
        )
        tables = [c.terms(m).astype(np.float32) for c, m in zip(self.cycles, moments, strict=True)]

        def terms(places: np.ndarray, steps: np.ndarray) -> np.ndarray:
            blocks = (
                table.take(steps if cycle.length else places, axis=0, mode="clip")
                for cycle, table in zip(self.cycles, tables, strict=True)
            )
            return np.hstack([np.empty((len(steps), 0), np.float32), *blocks])

        return terms

    def means(self, times: np.ndarray, channels: int) -> np.ndarray:
        """The (len(times), channels) effects of the calendar on each channel's mean."""
        places = np.arange(len(times))
        effects = self.weights(channels)[0].astype(np.float32)
        return self.along(times)(places, 0 * places) @ effects.T

    def weights(self, channels: int) -> tuple[np.ndarray, np.ndarray]:
        """Each term's (channels, width) known effect on the mean, and (2, channels, width) flags:
        whether its effect on the mean, and on the spread, is still to be fitted."""
        effects, free = np.zeros((channels, self.width)), np.zeros((2, channels, self.width), bool)
        ends = np.cumsum([0, *(cycle.width for cycle in self.cycles)])
        for cycle, own in zip(self.cycles, map(slice, ends, ends[1:]), strict=False):
            effects[cycle.means, own] = cycle.effects or 0
            free[0, cycle.means, own], free[1, cycle.spreads, own] = not cycle.effects, True
        return effects, free

    def describe(self, names: list[str]) -> Iterator[str]:
        """A line for each cycle, given the name of each model channel."""
        for cycle in self.cycles:
            following = dict.fromkeys(names[c] for c in sorted({*cycle.means, *cycle.spreads}))
            yield f"Drawn for {_WORDS[cycle.name]}: {', '.join(following)}."


def _dates(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.datetime64("1970-01-05") + days.astype("timedelta64[D]"))


def days_since_monday(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64("1970-01-05")) / np.timedelta64(1, "D")


def calendar_terms(
    name: Name, days: np.ndarray, size: int, detail: int
) -> tuple[np.ndarray, np.ndarray]:
    """A cycle's columns of a design matrix, each (len(days), terms), at `days` since a Monday.

    The first are its own: a column for each weekday, or the sines and cosines of `size` harmonics.
    The second let the shape of the day change along it: they are `detail` harmonics of the day,
    times the weekend or times the first harmonic of the year.
    """
    if name == "week":
        weekday = np.floor(days[:, None]) % 7
        own, changing = weekday == np.arange(7), weekday >= 5
    else:
        own = _harmonics(days / YEAR if name == "year" else days, size)
        changing = own[:, : 2 if name == "year" else 0]
    shapes = changing[:, :, None] * _harmonics(days, detail)[:, None]
    return own, shapes.reshape(len(days), -1)


def _harmonics(turns: np.ndarray, count: int) -> np.ndarray:
    angles = 2 * np.pi * (turns % 1)[:, None] * np.arange(1, count + 1)
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(turns), -1)


def _candidates(step: float, span: float) -> Iterator[Cycle]:
    """Each cycle that rows `step` days apart could show in `span` days, at its most detailed."""
    has_days = step <= 1 / 2 and span >= 3
    if has_days:
        yield Cycle(name="day", size=min(24, round(0.5 / step)))
    if step <= 1 and span >= 21:
        yield Cycle(name="week", size=7, daily=has_days)
        if has_days:
            yield Cycle(name="hours", size=min(64, round(3.5 / step)))
    if step <= YEAR / 2 and span >= 0.95 * YEAR:
        size = min(26 if span > 1.9 * YEAR else 1, round(YEAR / step / 2))
        yield Cycle(name="year", size=size, daily=has_days)
    if round(YEAR / step) == 12 and span >= 3 * YEAR:
        yield Cycle(name="month", size=7)


def _calendar_cycles(table: Table, rows: np.ndarray) -> list[Cycle]:
    """Series at one time share their weather, so the evidence is their mean at each time."""
    stack, calendar = table.stack, table.calendar
    days, step = days_since_monday(table.local_times), calendar.pace / DAY
    cycles = list(_candidates(step, np.ptp(days) + step))
    if not cycles:
        return []
    centred = rows - stack.per_series(rows, "mean")[stack.series]
    times, means = _means_by(days, centred)
    effects = _regression(cycles, times, means)

    distinct, which = np.unique(days, return_inverse=True)
    none = np.zeros(rows.shape[1], bool)

    def without(names: Container[str]) -> np.ndarray:
        explained = np.zeros((len(distinct), rows.shape[1]))
        for cycle, own in zip(cycles, effects, strict=True):
            if cycle.name in names and own.any():
                used = cycle.fitted(own, none)
                explained[:, used.means] += used.terms(distinct) @ np.transpose(used.effects)
        return centred - explained[which]

    if step <= 1 and np.ptp(days) > 60:
        # The year's harmonics would ring around a special day, so they stay in.
        daily = pd.DataFrame(without(("day", "week", "hours"))).groupby(np.floor(days)).mean()
        dates = _dates(daily.index.to_numpy())
        if special := special_days.find(dates, daily.to_numpy(), calendar.holidays):
            cycle = partial(Cycle, holidays=calendar.holidays)
            cycles.append(cycle(name="dates", size=len(special), days=special))
            if cycles[0].name == "day":  # the kind of day that stands out most has its own hours
                cycles.append(cycle(name="date hours", size=cycles[0].size, days=special[:1]))
            effects = _regression(cycles, times, means)

    plain = [
        c.model_copy(update={"size": 7 if c.name == "week" else min(c.size, 4)})
        for c in cycles
        if c.name in ("day", "week", "year")
    ]
    sizes = _regression(plain, *_means_by(days, _step_sizes(without(_WORDS), stack)))
    spreads = {
        cycle.name: np.abs(own).sum(axis=1) > 0 for cycle, own in zip(plain, sizes, strict=True)
    }
    pairs = zip(cycles, effects, strict=True)
    return [cycle.fitted(own, spreads.get(cycle.name, none)) for cycle, own in pairs]


def _means_by(times: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, or very many of them, and the mean row at each. Gaps are bridged."""
    means = pd.DataFrame(rows, dtype=float).groupby(times).mean()
    means = means.sample(min(len(means), _MOST_TIMES), random_state=0).sort_index()
    return means.index.to_numpy(), means.interpolate(limit_direction="both").fillna(0).to_numpy()


def _regression(cycles: list[Cycle], times: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """The (channels, terms) effects of each cycle on (times, channels) `columns`."""
    labels = np.concatenate([1000 * index + cycle.groups for index, cycle in enumerate(cycles)])
    terms = np.hstack([cycle.terms(times) for cycle in cycles], dtype=float)
    effects = shrunk_effects(terms, np.unique(labels, return_inverse=True)[1], columns)
    return np.split(effects, np.cumsum([cycle.width for cycle in cycles])[:-1], axis=1)


def _step_sizes(rows: np.ndarray, stack: Stack) -> np.ndarray:
    return np.sqrt(np.abs(np.transpose([stack.changes(column) for column in rows.T])))


def _course(table: Table, rows: np.ndarray) -> Cycle:
    """The position in a short series, for the channels that it tells more of than the last row."""
    stack = table.stack
    # It ends before any last rows that are empty, or that a few series have beyond the usual end.
    holders = np.bincount(stack.step, np.isfinite(rows).any(axis=1))
    longest = int(np.flatnonzero(holders >= MIN_HOLDERS).max(initial=1)) + 1
    longest = longest if longest <= np.median(stack.lengths) else len(holders)
    cycle = Cycle(name="position", size=min(longest, _MOST_KNOTS), length=longest)
    some = np.flatnonzero(stack.follows)[:50_000]
    terms = cycle.terms(stack.step[some])

    def following(columns: np.ndarray) -> tuple[int, ...]:
        p_values = [_p_value(column[some], column[some - 1], terms) for column in columns.T]
        return tuple(np.flatnonzero(np.array(p_values) < SIGNIFICANCE).tolist())

    found = {"means": following(rows), "spreads": following(_step_sizes(rows, stack))}
    return cycle.model_copy(update=found)


def _p_value(now: np.ndarray, before: np.ndarray, terms: np.ndarray) -> float:
    """The F test of adding `terms` to a regression of `now` on its last value, `before`."""
    known = np.isfinite(now + before)
    if known.sum() < 8:
        return 1.0
    now, design = now[known], np.column_stack([np.ones(len(now)), before, terms])[known]
    errors, ranks = [], []
    for columns in (design[:, :2], design):
        weights, _, rank, _ = np.linalg.lstsq(columns, now, rcond=1e-6)
        errors.append(np.sum((now - columns @ weights) ** 2) + 1e-9)
        ranks.append(rank)
    added, left = ranks[1] - ranks[0], len(now) - ranks[1]
    if added < 1 or left < 4:
        return 1.0
    return float(scipy.special.fdtrc(added, left, max(errors[0] / errors[1] - 1, 0) * left / added))
