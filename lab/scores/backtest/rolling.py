"""Rolling origins: where forecasts begin, what a model draws from each, and what then happened.

A case is one series at one origin. It goes by the row of the table that was the last one known.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lab.checks import whole
from lab.errors import InputError
from lab.gans import Model
from lab.tables.space.rounding import decimals
from lab.tables.table import Table

HELD_OUT = 0.25  # the share of the table's times
FEWEST_ORIGINS = 10  # by default; they overlap if they must
FEWEST_ROWS = 24  # before the first origin
HISTORY, PRICE_HISTORY = 1500, 320  # rows; the generator reads 300, or 15 seasons if that is more
VALUES_AT_ONCE = 4_000_000


def choose_origins(table: Table, horizon: int, asked: Any, most: int, unseen: Any) -> np.ndarray:
    """The last known time of each forecast. `unseen` is the first time that a given model lacks."""
    clock = np.unique(table.times)
    last, earliest = len(clock) - 1 - horizon, FEWEST_ROWS - 1
    if unseen is not None:
        earliest = max(clock.searchsorted(unseen) - 1, 0)
    room = (
        f"The data has {len(clock):,} times, and the first {earliest + 1:,} go to the "
        f"{'fit' if unseen is None else 'rows that the model has seen'}. That leaves room for "
        f"{max(last - earliest + 1, 0):,} origins with a horizon of {horizon:,}"
    )
    if asked is not None and not isinstance(asked, Integral):
        places = _places(table, asked)
        if places[0] < earliest or places[-1] > last:
            end = "last" if places[-1] > last else "first"
            raise InputError(f"{room}, and the {end} of `origins` lies outside it.")
        return clock[places]
    count = 1 if asked is None else whole(asked, "origins")
    if last - earliest + 1 < count:
        raise InputError(f"{room}. Use more data, a shorter horizon or fewer origins.")
    first = earliest
    if unseen is None:
        first = max(earliest, min(int((1 - HELD_OUT) * len(clock)) - 1, last + 1 - count))
    if asked is None:
        count = np.clip((last - first) // horizon + 1, FEWEST_ORIGINS, most)
    return clock[np.unique(np.linspace(first, last, count).round().astype(int))]


def _places(table: Table, origins: Any) -> np.ndarray:
    """Where each of a user's times lies among the table's distinct ones."""
    stamps = table.stamps[np.unique(table.times, return_index=True)[1]]
    try:
        places = [stamps.slice_locs(origin, origin) for origin in pd.Index(np.atleast_1d(origins))]
    except (TypeError, ValueError, KeyError):
        places = []
    if not places or any(start == stop for start, stop in places):
        raise InputError(
            f"`origins` must be a number of forecasts, or a list of times at which the data has "
            f"rows, such as [{str(stamps[len(stamps) // 2])!r}]. It is {origins!r:.80}."
        )
    return np.unique([stop - 1 for _, stop in places])


def _stretches(table: Table, starts: np.ndarray, lasts: np.ndarray) -> Table:
    """A table with a series for the rows from each of `starts` up to and with each of `lasts`."""
    stack = table.stack
    ends = zip(stack.series[lasts], stack.step[lasts] + 1, stack.step[starts], strict=True)
    return replace(table, series=tuple(table.series[at].head(*rows) for at, *rows in ends))


@dataclass(frozen=True)
class Rolling:
    """A table, seen from each of the `origins` in turn. `past` ends at the first of them."""

    table: Table
    past: Table
    origins: np.ndarray
    horizon: int
    has_prices: bool = False

    @cached_property
    def ticks(self) -> np.ndarray:
        """Each row's place on the clock. Among prices, a holiday takes no step."""
        table, calendar = self.table, self.past.calendar
        if not table.has_times:
            return np.arange(table.rows)
        counts = calendar.holes(table.times) | (not (self.has_prices or calendar.tolerance))
        skipped = calendar.skipped(table.times).clip(0) * counts * (table.stack.step[1:] > 0)
        return np.append(0, np.cumsum(1 + skipped)).astype(int)

    def rows(self, cases: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(cases, steps): the row that lies so many steps after each case, or -1."""
        wanted, series = self.ticks[cases, None] + steps, self.table.stack.series
        rows = self.ticks.searchsorted(wanted).clip(max=len(series) - 1)
        is_there = (self.ticks[rows] == wanted) & (series[rows] == series[cases, None])
        return np.where(is_there, rows, -1)

    def values(self, cases: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(cases, steps, channels), with NaN where nothing was recorded."""
        rows = self.rows(cases, steps)
        return np.where(rows[..., None] < 0, np.nan, self.table.stack.values[rows])

    @cached_property
    def cases(self) -> pd.Series:
        """The rows at the origins, by their times."""
        rows = np.flatnonzero(np.isin(self.table.times, self.origins))
        return pd.Series(rows, self.table.times[rows]).sort_index(kind="stable")

    @cached_property
    def periods(self) -> pd.Series:
        """For each origin, the number of its period. The first forecasts of two never overlap."""
        places, firsts = np.unique(self.table.times).searchsorted(self.origins), [-self.horizon]
        for place in places:
            if place >= firsts[-1] + self.horizon:
                firsts.append(place)
        return pd.Series(np.searchsorted(firsts, places, "right"), self.origins)

    def _written_as_before(self) -> Table:
        """The table with the decimals of `past`, which a sample takes from all its histories."""
        values = self.table.stack.values.copy()
        for column, earlier in zip(values.T, self.past.stack.values.T, strict=True):
            if (places := decimals(earlier)) is not None:
                np.copyto(column, column.round(places), where=column.round(places) != 0)
        pairs = zip(self.table.series, self.table.stack.split(values), strict=True)
        return replace(self.table, series=tuple(replace(one, values=own) for one, own in pairs))

    def draws(self, model: Model, n: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield cases, with (n, cases, horizon, channels) futures that know only the rows to them.

        A joint model takes the cases of each origin as a system.
        """
        table, stack, rng = self._written_as_before(), self.table.stack, np.random.default_rng(seed)
        reach = PRICE_HISTORY if self.has_prices else HISTORY
        size = len(table.channels) * (n * self.horizon + reach)
        systems: dict[bytes, list[np.ndarray]] = {}
        for _, rows in self.cases.groupby(level=0):
            if model.joint:
                systems.setdefault(stack.series[rows].tobytes(), []).append(rows.to_numpy())
            else:
                systems.setdefault(b"", []).extend(rows.to_numpy()[:, None])
        for alike in systems.values():
            most = max(1, VALUES_AT_ONCE // (size * len(alike[0])))
            for first in range(0, len(alike), most):
                cases = np.concatenate(alike[first : first + most])
                history = _stretches(table, cases - stack.step[cases].clip(max=reach - 1), cases)
                own_seed = int(rng.integers(2**32))
                drawn = model.sample_array(n, self.horizon, own_seed, history=history)
                yield cases, drawn.reshape(n, len(cases), self.horizon, -1)
