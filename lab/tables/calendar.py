"""The rhythm of a table's time column: which gaps are holes, and which stamps come next."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import scipy
from pydantic import BaseModel

from lab.errors import InputError
from lab.tables.holidays import Code, is_holiday, market_of
from lab.tables.zones import Zone

SECOND = 10**6  # dates are handled as microseconds since a Monday
DAY = 86_400 * SECOND
WEEK, MONTH = 7 * DAY, 30.44 * DAY
_MONDAY = np.datetime64("1970-01-05", "us")
LONGEST_HOLIDAY = 7  # working days; the lunar new year closes some exchanges for that long
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Absence(BaseModel, frozen=True):
    """What a time without a row meant. The `carried` channels kept their last value instead."""

    meaning: Literal["zero", "missing"]
    carried: tuple[str, ...] = ()


class Calendar(BaseModel, frozen=True):
    """A clock that ticks every `step`: a plain number, microseconds or months, by `unit`.

    If the clock rests, as at night or on weekends, `sessions` holds the [first, last) ticks of
    the week at which it runs. Up to `tolerance` ticks may be missing between neighbouring rows.
    It also rests on the holidays of its `market`, whereas `holidays` are days that may be unusual.
    `zone` and `absence` are the table's, so that a model reads a history as it read its data.
    """

    unit: Literal["row", "number", "time", "month"] = "row"
    step: float = 1
    end: float = -1
    sessions: tuple[tuple[int, int], ...] = ()
    month_rule: str = "MS"
    day_of_month: int = 1
    tolerance: int = 0
    zone: Zone | None = None
    absence: Absence | None = None
    market: Code | None = None
    holidays: Code | None = None

    @property
    def is_dated(self) -> bool:
        return self.unit in ("time", "month")

    @property
    def on_working_days(self) -> bool:
        """Whether the clock ticks once a day, from Monday to Friday."""
        return self.step == DAY and self.sessions == ((0, 5),)

    @property
    def pace(self) -> float:
        """The mean length of a tick, as a plain number or in microseconds."""
        return self.step * (MONTH if self.unit == "month" else 1)

    @property
    def period(self) -> int:
        """The ticks in the shortest cycle that has several: a day, a week or a year. Else 1."""
        if self.sessions:
            open_ticks = self._open_ticks()
            days = len(np.unique(open_ticks * self.step // DAY))
            is_daily = self.step < DAY and len(open_ticks) % days == 0
            return len(open_ticks) // (days if is_daily else 1)
        counts = (span / self.pace for span in (DAY, WEEK, 12 * MONTH) if self.is_dated)
        return next((round(n) for n in counts if n > 1.5 and abs(n / round(n) - 1) < 0.005), 1)

    @property
    def last_instant(self) -> pd.Timestamp:
        end = _dates(np.array([int(self.end)]))
        return (self.zone.instants(end) if self.zone else end)[0]

    @classmethod
    def fit(cls, indexes: Sequence[pd.Index]) -> Self:
        """The clock of series with these times."""
        if not any(len(index) > 1 for index in indexes):
            return cls()
        stamps = np.concatenate([_numbers(index) for index in indexes])
        within = np.ones(len(stamps), bool)
        within[np.cumsum([len(index) for index in indexes]) - 1] = False
        before, after = stamps[within], stamps[np.roll(within, 1)]
        step = np.quantile(after - before, 0.5, method="lower")

        fields: dict[str, Any] = {"unit": "time", "step": step, "end": stamps.max()}
        if not isinstance(indexes[0], pd.DatetimeIndex):
            fields |= {"unit": "number", "step": float(f"{step:.10g}")}
        elif (step >= 28 * DAY and np.mean(after - before == step) < 0.9) or step == 365 * DAY:
            fields |= {"unit": "month", "step": round(step / MONTH), **_month_rule(stamps)}
        else:
            if DAY < step < 6 * DAY and np.mean(after - before == step) < 0.9:
                fields["step"] = DAY  # some days of each week, such as Monday and Thursday
            resting = cls(**fields, sessions=_sessions(stamps, int(fields["step"])))
            if resting.sessions and resting._rests(before, after, stamps[np.roll(~within, 1)]):
                fields["sessions"] = resting.sessions
        missing = cls(**fields)._missing(before, after)
        if np.mean(missing > 0) > 0.02:  # an irregular clock: only an unusual gap is a hole
            fields["tolerance"] = int(min(20, 3 * (np.quantile(missing, 0.9) + 1)))
        return cls(**fields)

    def with_market_of(self, times: np.ndarray) -> Self:
        """This clock, with the market that is shut on the days which `times` lack, or with none."""
        if not self.sessions:
            return self
        days = np.unique(np.asarray(times, "M8[D]"))
        weekmask = np.isin(range(7), self._open_ticks() * self.step // DAY)
        morrows = days[:-1] + np.timedelta64(1, "D")
        is_closure = np.busday_count(morrows, days[1:], weekmask) <= LONGEST_HOLIDAY
        span = np.arange(days[0], days[-1])[is_closure.repeat(np.diff(days).astype(int))]
        days_off = np.setdiff1d(span[np.is_busday(span, weekmask)], days)
        return self.model_copy(update={"market": market_of(days, days_off)})

    def finest(self, times: np.ndarray, follows: np.ndarray) -> "Calendar":
        """The slowest clock that ticks at all `times`, where each row `follows` the last or not."""
        gaps = np.diff(_numbers(times))[follows[1:]]
        monthly = self.model_copy(update={"step": 1})
        if self.unit == "month" and monthly.ticks_at(times):
            return self.model_copy(
                update={"step": int(np.gcd.reduce(np.rint(gaps / MONTH).astype(int)))}
            )
        is_dated = times.dtype.kind == "M"
        step = int(np.gcd.reduce(gaps.astype(np.int64))) or (DAY if is_dated else 1)
        sessions = _sessions(_numbers(times), step) if is_dated else ()
        return Calendar(
            unit="time" if is_dated else "number", step=step, end=self.end, sessions=sessions
        )

    def ticks_at(self, times: np.ndarray) -> bool:
        index = pd.Index(times)
        return bool(index.isin(self.between(index.min(), index.max())).all())

    def ticks_within(self, first: Any, last: Any) -> int:
        """At least as many as the ticks from `first` to `last`."""
        return int(np.ptp(_numbers(pd.Index([first, last]))) / self.pace) + 2

    def between(self, first: Any, last: Any) -> pd.Index:
        ticks = self.ticks(self.ticks_within(first, last), first)
        return ticks[ticks <= last]

    def skipped(self, times: np.ndarray) -> np.ndarray:
        """For each row but the first: the number of ticks between it and the row before.

        Those of a market's holidays count, since the week goes on through them.
        """
        stamps = _numbers(times)
        steps = np.diff(self._count(stamps)) if self.sessions else np.diff(stamps) / self.pace
        return np.round(steps) - 1

    def holes(self, times: pd.Index | np.ndarray) -> np.ndarray:
        """For each row but the first: whether a hole lies between it and the row before."""
        stamps = _numbers(times)
        return self._missing(stamps[:-1], stamps[1:]) > self.tolerance

    def following(self, length: int, start: Any = None, lead: int = 0) -> pd.Index:
        """`length` stamps in the data's zone, from the first tick at or after a user's `start`, or
        else after the data. The `lead` stamps before those come first."""
        try:
            zone, first = self._beginning(start)
            times = self.ticks(length, first)
            if lead:  # look far enough back, even if the market is shut for most of a week
                reach = 7 * lead * self.pace + WEEK * (bool(self.sessions) + 2 * bool(self.market))
                earlier = self.between(times[0] - pd.Timedelta(microseconds=reach), times[0])
                times = earlier[earlier < times[0]][-lead:].append(times)
            return zone.stamps(times) if zone else times
        except (ValueError, TypeError, OverflowError) as error:
            wanted = "a date, as in 2030-01-31" if self.is_dated else "a number"
            raise InputError(
                f"Cannot lay out {length} steps from {start or 'the end of the data'}: {error}. "
                f"The start must be {wanted}."
            ) from error

    def ticks(self, length: int, first: Any = None) -> pd.Index:
        """`length` times as a table keeps them, from `first` on, or else after the data."""
        if self.unit == "month":
            return self._months(length, first)
        if self.unit == "time":
            times = _dates(self._times(np.arange(length), first))
            while self.market and len(times):
                is_open = ~is_holiday(self.market, times)
                if is_open.sum() >= length:
                    return times[is_open][:length]
                times = _dates(self._times(np.arange(2 * len(times)), first))
            return times
        first = self.end + self.step if first is None else float(first)
        whole = float(first).is_integer() and float(self.step).is_integer()
        numbers = first + self.step * np.arange(length)
        return pd.Index(numbers.astype(np.int64) if whole else numbers.round(12))

    def _beginning(self, start: Any) -> tuple[Zone | None, Any]:
        """The zone of stamps that begin at `start`, and its time as a table keeps it."""
        if start is None or not self.is_dated:
            return self.zone, start
        stamp = pd.DatetimeIndex([pd.Timestamp(str(start))])
        local = stamp.tz_localize(None)
        if self.zone is None:
            return None, local[0]
        own = stamp.tz and Zone.fit(local, stamp.tz_convert(None), np.zeros(1, int))
        zone, times = self.zone.adopt(local, own, self.last_instant)
        return zone.onward(), times[0]

    def describe(self) -> str:
        if self.unit in ("row", "number"):
            return f"steps of {self.step:g}"
        if self.unit == "month":
            return "monthly" if self.step == 1 else f"every {self.step:g} months"
        units = ("week", WEEK), ("day", DAY), ("hour", DAY // 24), ("minute", 60 * SECOND)
        name, size = next((u for u in units if self.step % u[1] == 0), ("second", SECOND))
        text = f"every {name}" if self.step == size else f"every {self.step / size:g} {name}s"
        if self.sessions and self.step == DAY:
            text = "on " + ", ".join(_WEEKDAYS[day] for day in self._open_ticks())
        elif self.sessions:
            text += ", during the data's own hours"
        return f"{text}, except on the holidays of {self.market}" if self.market else text

    def _open_ticks(self) -> np.ndarray:
        return np.concatenate([np.arange(*session) for session in self.sessions])

    def _count(self, stamps: Any) -> Any:
        """How many ticks the clock has made, up to and including the one at each stamp."""
        ticks = self._open_ticks()
        weeks, rest = np.divmod(stamps, WEEK)
        return weeks * len(ticks) + np.searchsorted(ticks, rest // int(self.step), "right")

    def _rests(self, before: np.ndarray, after: np.ndarray, starts: np.ndarray) -> bool:
        """Whether the sessions are real, and not just hours that a few episodes happen to miss.

        They are if series run on across the rests, or if all start at the same time of day (for a
        daily clock, on the same weekday).
        """
        step = int(self.step)
        if len(np.unique(starts % (DAY if step < DAY else WEEK) // step)) == 1:
            return True
        elapsed = np.round((after - before) / step).sum()
        skipped = elapsed - (self._count(after) - self._count(before)).sum()
        rows_at_rest = np.count_nonzero(self._count(after) == self._count(after - step))
        share_at_rest = 1 - len(self._open_ticks()) * step / WEEK
        return bool(skipped - rows_at_rest >= 0.3 * share_at_rest * elapsed)

    def _missing(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The number of ticks that should lie between neighbouring rows. Holidays count as 0."""
        elapsed = np.round((after - before) / self.pace)
        if not self.sessions:
            return elapsed - 1
        working = self._count(after) - self._count(before)
        closure = (elapsed > working) | (after - before >= DAY)
        per_day = len(self._open_ticks()) / 5
        return np.where(closure & (working - 1 <= LONGEST_HOLIDAY * per_day), 0, working - 1)

    def _times(self, ticks: np.ndarray, start: pd.Timestamp | None) -> np.ndarray:
        step, end = int(self.step), int(self.end)
        first = end + step if start is None else int(_numbers(pd.DatetimeIndex([start]))[0])
        if not self.sessions:
            return first + step * ticks
        phase = end % step
        first += (phase - first) % step
        open_ticks = self._open_ticks()
        weeks, index = np.divmod(self._count(first - step) + ticks, len(open_ticks))
        return weeks * WEEK + open_ticks[index] * step + phase

    def _months(self, length: int, start: pd.Timestamp | None) -> pd.Index:
        end, step = _dates(np.array([int(self.end)]))[0], int(self.step)
        month = (end if start is None else start).normalize().replace(day=1)
        dates = pd.date_range(month, periods=(length + 1) * step, freq=self.month_rule)[::step]
        shift = np.minimum(self.day_of_month, dates.days_in_month) - 1
        dates = dates + pd.to_timedelta(shift, unit="D")
        return (dates[1:] if start is None else dates[dates >= start])[:length]


def _numbers(times: pd.Index | np.ndarray) -> np.ndarray:
    if times.dtype.kind == "M":
        return (np.asarray(times, "datetime64[us]") - _MONDAY).astype(np.int64)
    return np.asarray(times, np.float64)


def _dates(stamps: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(_MONDAY + stamps.astype("timedelta64[us]"))


def _month_rule(stamps: np.ndarray) -> dict[str, Any]:
    """Where in its month a row falls, as a pandas frequency and a day counted from it."""
    dates = _dates(np.unique(stamps))
    day = int(np.median(dates.day))
    if dates.is_month_end.all():
        return {"month_rule": "ME"}
    if dates.day.nunique() > 1 and (dates.day_of_week < 5).all() and not 4 < day < 26:
        return {"month_rule": "BME" if day >= 26 else "BMS"}
    return {"day_of_month": day}


def _sessions(stamps: np.ndarray, step: int) -> tuple[tuple[int, int], ...]:
    """The runs of ticks in a week at which rows usually occur; empty if the clock never rests."""
    stamps = np.sort(stamps)  # np.unique hashes, which takes far longer on a million times
    stamps = stamps[np.diff(stamps, prepend=stamps[:1] - 1) > 0]
    days = pd.unique(stamps // DAY)
    if step < SECOND or DAY % step or len(days) < 2:
        return ()
    counts = np.bincount(stamps % WEEK // step, minlength=WEEK // step).reshape(7, -1)
    if days[-1] - days[0] >= 27:
        is_open = counts >= 0.4 * counts.max()
    else:  # too few weeks to judge each weekday alone
        hours = counts.sum(axis=0) >= 0.3 * counts.sum(axis=0).max()
        skipped = np.setdiff1d(np.arange(days[0], days[-1]) % 7, days % 7)
        rests = not counts[5:].any() and (not hours.all() or 5 in skipped)
        is_open = np.outer(np.arange(7) < (5 if rests else 7), hours)
    if step < DAY:  # a few ticks that happen to be empty in a few weeks are no closure
        runs, _ = scipy.ndimage.label(~is_open.ravel())
        is_open = is_open.ravel() | (np.bincount(runs)[runs] * counts.max() < 8)
    edges = np.flatnonzero(np.diff(is_open.ravel(), prepend=False, append=False)).reshape(-1, 2)
    if is_open.all() or len(edges) > 28:  # scattered ticks are chance, not opening hours
        return ()
    return tuple((int(first), int(last)) for first, last in edges)
