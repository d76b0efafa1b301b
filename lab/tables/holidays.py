"""The holidays of a country or a market, from the `holidays` package, which is loaded on demand."""

import re
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from lab.errors import InputError, some

_FEWEST_CLOSURES = 3  # that tell of a market
_ESTIMATED = re.compile(r" \(estimated\)|, estimated")  # marks a lunar holiday of a year to come


def checked_code(code: str) -> str:
    """A code such as DE, DE-BY or NYSE, as the package spells it."""
    from holidays import country_holidays, registry

    place, _, part = str(code).strip().upper().partition("-")
    entries = (*registry.COUNTRIES.values(), *registry.FINANCIAL.values())
    if not any(place in codes for _, *codes in entries):
        raise InputError(
            f"No holidays are known for {code!r}. Give a country's ISO code, as in 'DE' or "
            "'DE-BY', or a market's, as in 'NYSE' or 'XLON'."
        )
    parts = {name.upper(): name for name in country_holidays(place).subdivisions}
    if part and part not in parts:
        raise InputError(
            f"No holidays are known for {code!r}. "
            f"The subdivisions of {place} are: {some(parts.values(), 60) or 'none'}."
        )
    return f"{place}-{parts[part]}" if part else place


Code = Annotated[str, AfterValidator(checked_code)]


def holidays_near(code: str, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dates and English names of the holidays in the years that are within a month of `days`.

    A date with two holidays comes twice.
    """
    month = np.timedelta64(31, "D")
    ends = np.array([days.min() - month, days.max() + month], "M8[Y]")
    first, last = (ends.astype(int) + 1970).tolist()
    found = [pair for year in range(first, last + 1) for pair in _of_year(code, year)]
    return np.array([day for day, _ in found], "M8[D]"), np.array([name for _, name in found], str)


def is_holiday(code: str, times: np.ndarray) -> np.ndarray:
    days = np.asarray(times, "M8[D]")
    return np.isin(days, holidays_near(code, days)[0])


def market_of(days: np.ndarray, days_off: np.ndarray) -> str | None:
    """The market that is open on all of `days`, and whose holidays are the most of `days_off`.

    They must be over half of those. Of markets that fit equally well, New York's comes first.
    """
    best, most = None, max(_FEWEST_CLOSURES - 1, len(days_off) // 2)
    if len(days_off) <= most:
        return None
    from holidays.registry import FINANCIAL

    for code in ("XNYS", *sorted(entry[1] for entry in FINANCIAL.values())):
        # The last year alone rules out most markets.
        if is_holiday(code, days[-250:]).any() or is_holiday(code, days).any():
            continue
        if (closures := is_holiday(code, days_off).sum()) > most:
            best, most = code, closures
        if most == len(days_off):
            break
    return best


@lru_cache(maxsize=4096)
def _of_year(code: str, year: int) -> list[tuple[np.datetime64, str]]:
    from holidays import country_holidays  # it takes the codes of markets too

    place, _, part = code.partition("-")
    found = country_holidays(place, part or None, year, expand=False, language="en_US")
    return [
        (np.datetime64(day), _ESTIMATED.sub("", name))
        for day in sorted(found)
        for name in found.get_list(day)
    ]
