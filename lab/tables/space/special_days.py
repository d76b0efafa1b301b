"""Days that stand out whenever they come round: a pay day, a month's end, Christmas, a holiday."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lab.tables.calendar import holiday_names

MOST_DAYS = 64
_LARGE, _CONSISTENT = 5.3, 3.0  # standard errors; there are about a thousand days to choose from


def _working_days(days: pd.DatetimeIndex, to_end: bool) -> np.ndarray:
    dates, months = (days.to_numpy().astype(f"datetime64[{unit}]") for unit in "DM")
    ends = (dates + 1, months + 1) if to_end else (months, dates)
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
Day = tuple[str, int | str]  # a field and its value, or "holiday" and a name


def flags(days: pd.DatetimeIndex, wanted: tuple[Day, ...], holidays: str | None) -> np.ndarray:
    """(days, wanted): whether each day is each of those. The holiday "any" stands for them all."""
    fields = _fields(days, holidays)
    is_holiday = fields["holiday"] != ""
    return np.transpose([is_holiday if key == "any" else fields[f] == key for f, key in wanted])


def find(days: pd.DatetimeIndex, residuals: np.ndarray, holidays: str | None) -> tuple[Day, ...]:
    """The days on which some channel of the (days, channels) `residuals` is always unusual.

    They are picked one by one. A day must stand out from the usual scatter, and also from the
    scatter of its own occurrences, which one odd day cannot do.
    """
    table = pd.DataFrame(residuals)
    left = (table - table.rolling(15, center=True, min_periods=1).median()).to_numpy(copy=True)
    fields = _fields(days, holidays)
    every = [(f, key) for f, keys in fields.items() for key in np.unique(keys).tolist()]
    every = [day for day in every if day[1] not in (-1, "")]
    found: list[Day] = [("holiday", "any")] if (fields["holiday"] != "").any() else []
    marks = flags(days, (*every, *found), holidays).T.astype(np.float32)
    counts, chosen = marks.sum(1, keepdims=True), len(every) if found else None
    while len(found) < MOST_DAYS:
        if chosen is not None:
            left -= np.outer(marks[chosen], marks[chosen] @ left / counts[chosen])
        means, usual = marks @ left / counts, left.var(axis=0) + 1e-12
        own = ((marks @ left**2 - counts * means**2).clip(0) + 2 * usual) / (counts + 1)
        explained = counts * means**2
        tells = (explained > _LARGE**2 * usual) & (explained > _CONSISTENT**2 * own) & (counts > 1)
        gains = (tells * explained / usual).max(1)
        if not gains[chosen := int(gains[: len(every)].argmax())]:
            break
        found.append(every[chosen])
    return tuple(dict.fromkeys(found))


def _fields(days: pd.DatetimeIndex, holidays: str | None) -> dict[str, np.ndarray]:
    fields = {name: np.asarray(read(days)) for name, read in FIELDS.items()}
    return fields | {"holiday": holiday_names(holidays, days)}
