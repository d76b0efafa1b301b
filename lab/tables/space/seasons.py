"""The cycles that a table's channels follow, and the terms that describe a moment in each."""

from collections.abc import Callable, Iterator
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy
from pydantic import BaseModel

from lab.tables.calendar import DAY
from lab.tables.table import Table

YEAR = 365.2425  # days
SIGNIFICANCE = 1e-4  # a cycle counts if its p-value is below this
_MOST_KNOTS = 32
_MOST_ROWS = 50_000
Name = Literal["day", "week", "year", "position"]
_WORDS = {
    "day": "the time of day",
    "week": "the day of the week",
    "year": "the time of year",
    "position": "the step within its series",
}


class Cycle(BaseModel, frozen=True):
    """A cycle, described by `size` harmonics, or for the position in a short series of `length`
    rows by `size` knots. If `daily`, the shape of the day changes along it.

    `means` and `spreads` list the model channels whose mean, or whose size of step, follows it.
    """

    name: Name
    size: int
    length: int = 0
    daily: bool = False
    means: tuple[int, ...] = ()
    spreads: tuple[int, ...] = ()

    def terms(self, times: np.ndarray) -> np.ndarray:
        """(len(times), terms), from days since a Monday, or from steps for the position."""
        if self.name == "position":
            knot = np.minimum(times / (self.length - 1), 1) * (self.size - 1)
            return np.maximum(1 - np.abs(knot[:, None] - np.arange(self.size)), 0)
        detail = (4 if self.name == "week" else 2) * self.daily
        return np.hstack(calendar_terms(self.name, times, self.size, detail))

    @property
    def width(self) -> int:
        return self.terms(np.zeros(1)).shape[1]


class Seasons(BaseModel, frozen=True):
    """The cycles for which the data gives strong evidence. No other pattern reaches the model."""

    cycles: tuple[Cycle, ...] = ()

    @classmethod
    def fit(cls, table: Table, rows: np.ndarray) -> Self:
        """Test each cycle on each channel of the (rows, channels) table in model space."""
        stack, found = table.stack, list[Cycle]()
        steps = np.abs(rows - np.where(stack.follows[:, None], np.roll(rows, 1, axis=0), np.nan))
        for cycle, period in _candidates(table):
            means, spreads = (_following(cycle, period, table, x) for x in (rows, np.sqrt(steps)))
            if means or spreads:
                daily = cycle.name in ("week", "year") and any(c.name == "day" for c in found)
                update = {"means": means, "spreads": spreads, "daily": daily}
                found.append(cycle.model_copy(update=update))
        return cls(cycles=tuple(found))

    @property
    def width(self) -> int:
        return sum(cycle.width for cycle in self.cycles)

    @property
    def days(self) -> float:
        """The length of the longest cycle of the calendar, or 0."""
        lengths = {"day": 1, "week": 7, "year": YEAR, "position": 0}
        return max((lengths[cycle.name] for cycle in self.cycles), default=0)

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

    def used_by(self, channel: int) -> np.ndarray:
        """(2, width): whether each term bears on the channel's mean, and on its spread."""
        flags = [(channel in cycle.means, channel in cycle.spreads) for cycle in self.cycles]
        widths = np.array([cycle.width for cycle in self.cycles], int)
        return np.repeat(np.reshape(flags, (-1, 2)), widths, axis=0).T.astype(bool)

    def describe(self, names: list[str]) -> Iterator[str]:
        """A line for each cycle, given the name of each model channel."""
        for cycle in self.cycles:
            following = dict.fromkeys(names[c] for c in sorted({*cycle.means, *cycle.spreads}))
            yield f"Drawn for {_WORDS[cycle.name]}: {', '.join(following)}."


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


def _candidates(table: Table) -> Iterator[tuple[Cycle, float]]:
    """Each cycle that the table could show, with the period in days over which to average it."""
    calendar, longest = table.calendar, int(table.stack.lengths.max())
    if table.short:
        yield Cycle(name="position", size=min(longest, _MOST_KNOTS), length=longest), 0
    if not calendar.is_dated:
        return
    step = calendar.step / DAY if calendar.unit == "time" else calendar.step * YEAR / 12
    span = np.ptp(days_since_monday(table.times)) + step
    if step <= 1 / 2 and span >= 3:
        yield Cycle(name="day", size=min(8, round(0.5 / step))), max(step, 1 / 24)
    if step <= 1 and span >= 21:
        yield Cycle(name="week", size=7), 1
    if step <= YEAR / 2 and span >= 0.95 * YEAR:
        # Fine detail in a few years is weather, and not season.
        size = int(min(6 if step > 20 else 4, span // YEAR + 1, round(YEAR / step / 2)))
        yield Cycle(name="year", size=size), max(step, YEAR / 24)


def _following(cycle: Cycle, period: float, table: Table, rows: np.ndarray) -> tuple[int, ...]:
    """The channels for which the cycle's terms improve on an autoregression, by an F test.

    A cycle of the calendar is tested on means over each period and over all series, since
    neither the rows of one period nor the series at one time are independent.
    """
    stack = table.stack
    if cycle.name == "position":
        some = np.flatnonzero(stack.follows)[:_MOST_ROWS]
        moments, now, before = stack.step[some], rows[some], rows[some - 1, :, None]
    else:
        days, centred = (
            days_since_monday(table.local_times),
            rows - stack.per_series(rows, "mean")[stack.series],
        )
        periods = np.floor(days / period + (0.5 if period > 27 else 1e-6))
        means = pd.DataFrame(np.column_stack([days, centred])).groupby(periods).mean().to_numpy()
        # A second lag allows for the smoothing that means bring. In one cycle, it would fit a wave.
        lags = 1 if len(means) < 36 else 2
        moments, now = means[lags:, 0], means[lags:, 1:]
        before = np.stack([means[lag : lag - lags, 1:] for lag in range(lags)], axis=-1)
    terms, level = cycle.terms(moments), SIGNIFICANCE
    if cycle.name == "year" and len(terms) * period < 1.5 * YEAR:
        terms, level = terms[:, :2], 10 * SIGNIFICANCE  # one year can show no more than one wave
    p_values = [_p_value(*pair, terms) for pair in zip(now.T, before.swapaxes(0, 1), strict=True)]
    return tuple(np.flatnonzero(np.array(p_values) < level).tolist())


def _p_value(now: np.ndarray, before: np.ndarray, terms: np.ndarray) -> float:
    """The F test of adding `terms` to a regression of `now` on its lags, `before`."""
    known = np.isfinite(now + before.sum(axis=1))
    if known.sum() < 8:
        return 1.0
    now, design = now[known], np.column_stack([np.ones(len(now)), before, terms])[known]
    errors, ranks = [], []
    for columns in (design[:, : 1 + before.shape[1]], design):
        weights, _, rank, _ = np.linalg.lstsq(columns, now, rcond=1e-6)
        errors.append(np.sum((now - columns @ weights) ** 2) + 1e-9)
        ranks.append(rank)
    added, left = ranks[1] - ranks[0], len(now) - ranks[1]
    if added < 1 or left < 4:
        return 1.0
    return float(scipy.special.fdtrc(added, left, max(errors[0] / errors[1] - 1, 0) * left / added))
