"""Days that stand out whenever they come round: a pay day, a month's end, Christmas, a holiday."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from lab.tables.holidays import holidays_near, is_holiday

MOST_DAYS = 64
PRIOR_LOG_ODDS = -6.0  # that a field has a special day in some channel
HOLIDAY_LOG_ODDS = -2.0  # that a holiday is one, as the user expects
_MOST_DEGREES = 9  # of freedom, of the Student's t law that ordinary days are taken to follow


def _working_days(days: pd.DatetimeIndex, to_end: bool) -> np.ndarray:
    dates, months = (days.to_numpy().astype(f"datetime64[{unit}]") for unit in "DM")
    ends = (
        (dates + np.timedelta64(1, "D"), months + np.timedelta64(1, "M"))
        if to_end
        else (months, dates)
    )
    return np.where(days.day_of_week < 5, np.busday_count(*(e.astype("<M8[D]") for e in ends)), -1)


# Ways to say which day it is. Model files hold their names.
FIELDS: dict[str, Callable[[pd.DatetimeIndex], np.ndarray]] = {
    "day of the month": lambda t: t.day,
    "days to the month's end": lambda t: t.days_in_month - t.day,
    "working day of the month": lambda t: _working_days(t, to_end=False),
    "working days to the month's end": lambda t: _working_days(t, to_end=True),
    "date": lambda t: 100 * t.month + t.day,
    "weekday of its month": lambda t: 100 * t.month + 10 * ((t.day + 6) // 7) + t.day_of_week,
    "last weekday of its month": lambda t: np.where(
        t.days_in_month - t.day < 7, 10 * t.month + t.day_of_week, -1
    ),
}
# The days that go with some holidays, given those and all the holidays.
AROUND: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "holiday": lambda own, _: own,
    "holiday from Monday to Friday": lambda own, _: own[np.is_busday(own)],
    "day before a holiday": lambda own, every: np.setdiff1d(own - 1, every),
    "day after a holiday": lambda own, every: np.setdiff1d(own + 1, every),
    "two days before a holiday": lambda own, every: np.setdiff1d(own - 2, every),
    "two days after a holiday": lambda own, every: np.setdiff1d(own + 2, every),
    "working day before a holiday": lambda own, every: np.busday_offset(
        own, 0, "backward", holidays=every
    ),
    "working day after a holiday": lambda own, every: np.busday_offset(
        own, 0, "forward", holidays=every
    ),
}
# A field and its value. A holiday's is a date on which it fell, as in 20240329, which outlasts
# any change of its name. `ANY` stands for all holidays.
Day = tuple[str, int]
ANY = 0
WEEKDAY = "weekday of a holiday"


def flags(days: pd.DatetimeIndex, wanted: tuple[Day, ...], holidays: str | None) -> np.ndarray:
    """(days, wanted): whether each day is each of those."""
    fields, plain = _fields(days, holidays), np.asarray(days, "M8[D]")
    known = {key: _date(key) for field, key in wanted if field in AROUND and key != ANY}
    if holidays:
        dates, names = holidays_near(
            holidays, np.array([plain.min(), plain.max(), *known.values()])
        )

    def flag(field: str, key: int) -> np.ndarray:
        if field in fields:
            return fields[field] == key
        own = dates if key == ANY else dates[np.isin(names, names[dates == known[key]])]
        return np.isin(plain, AROUND[field](own, dates))

    return np.transpose([flag(*day) for day in wanted])


def is_possible(day: Day, holidays: str | None) -> bool:
    field, key = day
    if holidays and field in AROUND:
        return key == ANY or pd.notna(_date(key))
    return field in FIELDS or bool(holidays and field == WEEKDAY)


def _date(key: int) -> np.datetime64:
    return pd.to_datetime(str(key), format="%Y%m%d", errors="coerce").to_numpy().astype("M8[D]")


def find(days: pd.DatetimeIndex, residuals: np.ndarray, holidays: str | None) -> tuple[Day, ...]:
    """The days on which some channel of the (days, channels) `residuals` is always unusual.

    They are picked one by one, by the likelihood ratio of a shift on those days. Its law has heavy
    tails, so one or two odd days tell little. The prior odds are shared among a field's values
    and the channels. NaN is a missing cell.
    """
    table = pd.DataFrame(residuals)
    left = (table - table.rolling(15, center=True, min_periods=1).median()).to_numpy(np.float32)
    seen, left = np.isfinite(left).astype(np.float32), np.nan_to_num(left)
    every = _candidates(days, holidays)
    marks = scipy.sparse.csr_array(flags(days, every, holidays).T, dtype=np.float32)
    counts, (candidate, day) = marks @ seen, marks.nonzero()
    by_candidate = scipy.sparse.csr_array(
        (marks.data, (candidate, range(len(day)))), shape=(len(every), len(day))
    )
    sizes = Counter(field for field, _ in every)
    rivals = [1 if field in AROUND and key == ANY else sizes[field] for field, key in every]
    prior = np.array([HOLIDAY_LOG_ODDS if f == "holiday" else PRIOR_LOG_ODDS for f, _ in every])
    prior -= np.log(rivals) + np.log(left.shape[1])

    degrees = (2 * counts).clip(4, _MOST_DEGREES)  # the fewer the days, the more may be chance
    found = []
    for _ in range(MOST_DAYS):
        means = marks @ left / counts.clip(1)
        width = degrees[candidate] * (left**2).sum(0) / seen.sum(0).clip(1) + 1e-12
        ratios = (width + left[day] ** 2) / (width + (left[day] - means[candidate]) ** 2)
        evidence = (degrees + 1) / 2 * (by_candidate @ (seen[day] * np.log(ratios)))
        log_odds = (evidence * (counts > 1)).max(1) + prior
        if log_odds[chosen := int(log_odds.argmax())] < 0:
            break
        own = day[candidate == chosen]
        left[own] -= means[chosen] * seen[own]
        found.append(chosen)
    return tuple(every[index] for index in dict.fromkeys(found))


def _fields(days: pd.DatetimeIndex, holidays: str | None) -> dict[str, np.ndarray]:
    fields = {name: np.asarray(read(days)) for name, read in FIELDS.items()}
    if holidays:  # a closure takes more from a busy weekday than from a quiet one
        fields[WEEKDAY] = np.where(is_holiday(holidays, days), days.day_of_week, -1)
    return fields


def _candidates(days: pd.DatetimeIndex, holidays: str | None) -> tuple[Day, ...]:
    fields = _fields(days, holidays).items()
    every = [(field, key) for field, keys in fields for key in np.unique(keys[keys >= 0]).tolist()]
    if holidays:
        dates, names = holidays_near(holidays, np.asarray(days, "M8[D]"))
        keys = pd.Series(pd.DatetimeIndex(dates).strftime("%Y%m%d").astype(int))
        alone = keys.drop_duplicates(keep=False)  # a date with two holidays names neither
        latest = alone.groupby(names[alone.index]).max().sort_values().tolist()
        every += [(field, key) for field in AROUND for key in (ANY, *latest)]
    return tuple(every)
