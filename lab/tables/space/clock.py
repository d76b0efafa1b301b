"""Columns that only restate the time, such as a month, a weekday's name or days elapsed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from pydantic import BaseModel, model_validator

from lab.tables.reading.names import words
from lab.tables.space.rounding import half_tick, significant

# How to read each field from dates, and the values that it takes.
FIELDS: dict[str, tuple[Callable[[pd.DatetimeIndex], pd.Index], range]] = {
    "weekday": (lambda t: t.day_of_week, range(7)),
    "hour": (lambda t: t.hour, range(24)),
    "month": (lambda t: t.month, range(1, 13)),
    "quarter": (lambda t: t.quarter, range(1, 5)),
    "minute": (lambda t: t.minute, range(60)),
    "day of the month": (lambda t: t.day, range(1, 32)),
    "day of the year": (lambda t: t.day_of_year, range(1, 367)),
    "week of the year": (lambda t: t.isocalendar().week, range(1, 54)),
    "hour of the week": (lambda t: 24 * t.day_of_week + t.hour, range(168)),
    "month and day": (lambda t: 31 * (t.month - 1) + t.day - 1, range(372)),
}
_MONTHS = "January February March April May June July August September October November December"
_NAMES = {"month": _MONTHS, "weekday": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"}
_FIELD_WORDS = ("day", "doy", "hour", "hr", "min", "month", "week", "quarter", "year", "yr")
_FEWEST_CHANGES = 6


class TimeFunction(BaseModel, frozen=True):
    """A function of the time: a `table` with an entry for each value of one of `FIELDS`, or the
    line slope * x + offset, where x is the year, or the time itself (dates in days since 1970).

    With a `zone`, the times are in UTC and the column is in that local time.
    """

    field: str
    table: tuple[float, ...] | tuple[str, ...] = ()
    slope: float = 1.0
    offset: float = 0.0
    zone: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.field not in ("year", "time") and (
            self.field not in FIELDS or len(self.table) != len(FIELDS[self.field][1])
        ):
            raise ValueError(f"{self.field!r} is not a field of the time with a full table")
        if self.zone and self.zone not in available_timezones():
            raise ValueError(f"{self.zone!r} is not a time zone")
        return self

    def __call__(self, times: np.ndarray) -> np.ndarray:
        """The column at these times, which are datetime64 or numbers of any shape."""
        field = _read(self.field, _local(np.ravel(times), self.zone)).reshape(np.shape(times))
        return np.array(self.table)[field] if self.table else self.slope * field + self.offset

    def describe(self) -> str:
        return f"computed from the {self.field}{' in local time' if self.zone else ''}"


class Clock:
    """Tests whether a column is a function of the rows' `times`, read in a `zone` if given."""

    def __init__(self, times: np.ndarray, zone: str | None = None) -> None:
        self.zone = zone
        self.times, self.moment = np.unique(_local(times, zone), return_inverse=True)
        self.fields = {"time": _read("time", self.times)}
        if times.dtype.kind == "M":
            self.fields |= {field: _read(field, self.times) for field in ("year", *FIELDS)}

    def of_numbers(self, column: np.ndarray, name: str) -> TimeFunction | None:
        if (found := self._by_moment(column)) is None:
            return None
        values, fields = found
        line, numberings = _line(values, fields["time"]), list(_numberings(values, fields, name))
        # Within one January, a counter of days is also the day of the month: the name decides.
        is_field = any(word in name.lower() for word in _FIELD_WORDS)
        formulas = [*numberings, *line] if is_field else [*line, *numberings]
        return self._best(formulas, values, fields)

    def of_labels(self, codes: np.ndarray, levels: Sequence[str]) -> TimeFunction | None:
        if (found := self._by_moment(np.where(codes < 0, np.nan, codes))) is None:
            return None
        labels, fields = np.array(levels)[found[0].astype(int)], found[1]
        spellings = (
            TimeFunction(field=field, table=tuple(case(name[:length]) for name in names.split()))
            for field, names in _NAMES.items()
            for length in (None, 3)
            for case in (str.title, str.lower, str.upper)
        )
        return self._best(list(spellings), labels, fields)

    def _best(
        self, formulas: Sequence[TimeFunction], values: np.ndarray, fields: dict[str, np.ndarray]
    ) -> TimeFunction | None:
        """The first formula that gives the values, or else a table. Lines are checked already."""
        matches = (
            formula
            for formula in formulas
            if not formula.table
            or np.array_equal(np.array(formula.table)[fields.get(formula.field, 0)], values)
        )
        best = next(matches, None) or _lookup(values, fields)
        return best.model_copy(update={"zone": self.zone}) if best else None

    def _by_moment(self, column: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]] | None:
        """The column and the fields at each distinct time, if all series agree on the column."""
        values, known = np.full(len(self.times), np.nan), np.isfinite(column)
        values[self.moment[known]] = column[known]
        seen = np.isfinite(values)
        if seen.sum() < 8 or np.any(values[self.moment[known]] != column[known]):
            return None
        return values[seen], {name: field[seen] for name, field in self.fields.items()}


def zone_of(times: np.ndarray, columns: np.ndarray) -> str | None:
    """A time zone in which one of the (rows, channels) `columns` is the hour, if `times` is UTC."""
    rows = np.linspace(0, len(times) - 1, 500).astype(int)
    if times.dtype.kind != "M" or len(np.unique(hours := _read("hour", times[rows]))) < 4:
        return None
    for column in columns[rows].T:
        shifts = np.unique((column - hours) % 24)
        if len(shifts) <= 2 and shifts.any() and np.isin(column, range(24)).all():
            for zone in sorted(available_timezones()):
                if np.array_equal(_read("hour", _local(times[rows], zone)), column):
                    return zone
    return None


def _local(times: np.ndarray, zone: str | None) -> np.ndarray:
    if zone is None:
        return times
    return pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _read(field: str, times: np.ndarray) -> np.ndarray:
    """The time or the year as a number, or the position of another field's value in its range."""
    if field == "time":
        is_date = times.dtype.kind == "M"
        return (times - np.datetime64("1970")) / np.timedelta64(1, "D") if is_date else times
    if field == "year":
        return pd.DatetimeIndex(times).year.to_numpy()
    read, values = FIELDS[field]
    return read(pd.DatetimeIndex(times)).to_numpy(int) - values.start


def _line(values: np.ndarray, time: np.ndarray) -> list[TimeFunction]:
    slope = significant((values[-1] - values[0]) / (time[-1] - time[0]), 12)
    offsets = values - slope * time
    # A coarse staircase also stays within rounding of a line, so every row must move.
    is_line = np.ptp(offsets) <= 1e-3 * np.abs(np.diff(values)).min() + half_tick(values) / 2
    if not (is_line and np.all(np.diff(values))):
        return []
    return [TimeFunction(field="time", slope=slope, offset=offsets.mean())]


def _numberings(
    values: np.ndarray, fields: dict[str, np.ndarray], name: str
) -> Iterator[TimeFunction]:
    """The usual ways to number a field: from 0 or 1, and from any weekday or from 01:00."""
    if "year" not in fields or np.any(values % 1):
        return
    offsets = values - fields["year"]
    if not np.ptp(offsets) and (np.ptp(values) or not offsets[0]):
        yield TimeFunction(field="year", offset=offsets[0])
    for field, (_, own) in FIELDS.items():
        if np.ptp(values) or field in words(name).split():  # the data may all lie in one month
            for shift in {"weekday": range(7), "hour": (0, 1)}.get(field, (0,)):
                for first in (own.start, 1 - own.start):
                    table = np.roll(np.arange(len(own)), shift) + first
                    if table[fields[field][0]] == values[0]:
                        yield TimeFunction(field=field, table=tuple(table.tolist()))


def _lookup(values: np.ndarray, fields: dict[str, np.ndarray]) -> TimeFunction | None:
    """A table of the values seen, if they come round again with a field, as a season's name does.

    A value of the field that the data never took gets the entry before it.
    """
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    for field in [field for field in FIELDS if field in fields]:
        keys, size = fields[field], len(FIELDS[field][1])
        seen, first = np.unique(keys, return_index=True)
        table = values[first][np.searchsorted(seen, np.arange(size), "right") - 1]
        foreseen = np.sum(changes > first[np.searchsorted(seen, keys[changes])])
        is_repeated = 2 * foreseen >= max(len(changes) - 2, _FEWEST_CHANGES)
        if is_repeated and np.array_equal(table[keys], values):
            return TimeFunction(field=field, table=table.tolist())
    return None
