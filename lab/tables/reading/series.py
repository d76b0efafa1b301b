"""Finds the columns that say which series each row belongs to.

A column names the series if it tells apart rows of the same time, or if the rows that share one
of its values hang together, in time or in their readings, better than the table does as a whole.
"""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import Times, stamp_kind
from lab.tables.reading.names import (
    CALENDAR,
    IDENTIFIER,
    PARAMETER,
    SERIES,
    SURELY_SERIES,
    clean_label,
    is_called,
)
from lab.tables.reading.numbers import is_numeric, rough_numbers
from lab.tables.reading.sheet import TEXT, Sheet, as_text, spread


@dataclass
class Candidate:
    """A column whose values recur. `codes` number them in the order of their first rows."""

    name: str
    codes: np.ndarray
    numeric: bool

    @property
    def named(self) -> bool:
        """Whether its name says that it names series, as "ticker" does."""
        return is_called(self.name, SERIES)

    @property
    def id_like(self) -> bool:
        """Whether its name at least hints at that, as "store" or "code" does."""
        of_measure = not self.numeric and is_called(self.name, "unit")
        return is_called(self.name, f"{SERIES}|{IDENTIFIER}|{PARAMETER}") and not of_measure


@dataclass
class SheetRows:
    """What is known of a sheet's rows before its series are: their readings, and their times."""

    sheet: Sheet
    numeric: list[str]
    times: Times | None

    @cached_property
    def moments(self) -> np.ndarray:
        """Each row's time as a number; without times, its position."""
        if self.times is None:
            return np.arange(len(self.sheet.cells))
        values = self.times.instants
        return values.view(np.int64) if values.dtype.kind == "M" else values

    @cached_property
    def ranks(self) -> np.ndarray:
        return pd.factorize(self.moments, sort=True)[0]

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.ranks, kind="stable")

    @cached_property
    def readings(self) -> pd.DataFrame:
        return pd.DataFrame({n: rough_numbers(self.sheet.cells[n]) for n in self.numeric[:12]})

    def repeats(self, codes: np.ndarray) -> int:
        """How many rows have the time and the code of an earlier row."""
        pairs = np.sort(self.ranks * (codes.max() + 1) + codes)
        return int(np.count_nonzero(pairs[1:] == pairs[:-1]))


def find_series(
    sheet: Sheet, free: list[str], times: Times | None, options: ReadOptions, given: list[str]
) -> list[str]:
    """The columns that name the series: those `given`, and any more among `free`."""
    if options.series_column is not None:
        return list(dict.fromkeys(given + sheet.find(options.series_column, "series_column")))
    rows = SheetRows(
        sheet, [name for name in free if is_numeric(sheet.cells[name], options)], times
    )
    if "path" in free and ("path" in rows.numeric or not sheet.cells["path"].is_unique):
        given = ["path", *given]
    elif (usual := sheet.expected.series_column) in free and not given:
        codes = pd.factorize(sheet.cells[usual], use_na_sentinel=False)[0]
        if not rows.repeats(codes):
            return [usual]
    free = [] if sheet.is_array else [name for name in free if name not in given]
    free = [name for name in free if name not in sheet.expected.channels]
    candidates = [one for name in free if (one := _candidate(rows, name))]
    # Among equals take a telling name, and then text, since numbers may be measurements.
    candidates.sort(key=lambda one: (not one.named, one.numeric, not one.id_like))
    key = np.zeros(len(sheet.cells), np.int64)
    for name in given:
        key = _joined(key, pd.factorize(sheet.cells[name], use_na_sentinel=False)[0])
    if not candidates:
        return given
    if times is None:
        chosen = _split_untimed(rows, candidates, key, alone=not given)
    else:
        chosen = _tell_times_apart(rows, candidates, key) or _split_timed(rows, candidates, given)
    return given + [name for name in free if any(one.name == name for one in chosen)]


def _candidate(rows: SheetRows, name: str) -> Candidate | None:
    """The column as a candidate, unless it holds fractions or its values do not recur."""
    column = rows.sheet.cells[name]
    some_rows = np.unique(np.random.default_rng(0).integers(len(column), size=5000))
    if len(column) > 5000 and column.iloc[some_rows].is_unique:
        return None
    text = as_text(spread(column))
    tenors = text.str.fullmatch(r"\d+ ?[A-Za-z]+").all()  # 3M and 10Y would pass for numbers
    numeric = name in rows.numeric and not tenors
    if numeric and text.str.contains(r"[.,]\d*[1-9]").any():
        return None
    codes, values = pd.factorize(column, use_na_sentinel=False)
    if len(values) == len(column) or (as_text(pd.Series(values[:2])) == "").all():
        return None
    return Candidate(name, codes, numeric and name not in rows.sheet.index_columns)


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _in_blocks(codes: np.ndarray, rows_each: int = 3) -> bool:
    """Whether each code fills one unbroken run of rows, and the runs are long enough on average."""
    runs = np.count_nonzero(np.diff(codes)) + 1
    return bool(runs == codes.max() + 1 and runs * rows_each <= len(codes))


def _steady(steps: np.ndarray, within: float = 0.15) -> bool:
    """Whether most steps are of one size, as a clock's are."""
    usual = np.median(steps) if len(steps) else 0
    return bool(usual > 0 and np.mean(np.abs(steps - usual) <= within * usual) > 0.6)


def _keeps_time(codes: np.ndarray, clock: np.ndarray) -> bool:
    """Whether the rows of each code come at steady steps of `clock`."""
    order = np.lexsort((clock, codes))
    steps = np.diff(clock[order])[np.diff(codes[order]) == 0]
    return bool(2 * (codes.max() + 1) <= len(codes) and _steady(steps[steps > 0]))


def _smoother_apart(rows: SheetRows, one: Candidate) -> bool:
    """Whether readings change less than half as much within each value's rows as across them."""
    readings = rows.readings.drop(columns=one.name, errors="ignore").iloc[rows.order]
    within = readings.groupby(one.codes[rows.order]).diff().abs().mean()
    ratios = (within / readings.diff().abs().mean())[within > 0]
    if one.numeric:  # a reading that rises with the column shows only that both are measurements
        column = pd.Series(rough_numbers(rows.sheet.cells[one.name]))
        ratios = ratios[readings[ratios.index].corrwith(column).abs() < 0.7]
    return bool(one.codes.max() >= (4 if one.numeric else 2) and ratios.median() < 0.5)


def _by_name(one: Candidate, codes: np.ndarray) -> bool:
    """Numbers under "stock" or "sensor" may be readings, so a name alone is not always enough."""
    if one.named and (not one.numeric or is_called(one.name, SURELY_SERIES)):
        return True
    return one.id_like and _in_blocks(codes, 5) and (one.named or codes.max() > 0)


def _tell_times_apart(
    rows: SheetRows, candidates: list[Candidate], key: np.ndarray
) -> list[Candidate]:
    """The fewest columns that leave one row for each series and time."""
    repeats, many = rows.repeats(key), len(key) / 10
    chosen: list[Candidate] = []
    remaining = [
        one
        for one in (candidates if repeats else [])
        if not one.numeric
        or one.id_like
        or _in_blocks(one.codes)
        or any(_keeps_time(one.codes, clock) for clock in (rows.moments, rows.ranks))
    ]
    while remaining and repeats:
        left = {one.name: rows.repeats(_joined(key, one.codes)) for one in remaining}
        # Among equals take the fewest values, since free text tells any rows apart.
        best = min(
            remaining,
            key=lambda c: (not c.named, left[c.name], c.numeric, not c.id_like, c.codes.max()),
        )
        completes = chosen and best.id_like and left[best.name] == 0
        if repeats < many and not (best.named or completes):
            break  # a few repeats are a fault in the data, not further series
        remaining = [one for one in remaining if one is not best]
        if left[best.name] < repeats:
            chosen.append(best)
            key, repeats = _joined(key, best.codes), left[best.name]
    return chosen if repeats < many else [one for one in chosen if one.named]


def _split_timed(rows: SheetRows, candidates: list[Candidate], given: list[str]) -> list[Candidate]:
    """The column that splits rows whose times hardly repeat, such as visits or hospital stays."""
    if "path" in given:  # a sample names its series between the path and the time
        cells = rows.sheet.cells
        early = [one for one in candidates if one.named or one.name in cells.columns[:2]]
        return [one for one in early if cells.groupby("path")[one.name].nunique().max() > 1][:1]
    found = [one for one in candidates if _by_name(one, one.codes)] or [
        one
        for one in candidates
        if not given and _may_split(rows, one) and _apart_in_time(rows, one)
    ]
    return sorted(found, key=lambda one: (not one.named, -one.codes.max()))[:1]


def _may_split(rows: SheetRows, one: Candidate) -> bool:
    dated = is_called(one.name, CALENDAR) or stamp_kind(rows.sheet.cells[one.name])
    return not dated and 0 < one.codes.max() < len(one.codes) / 3


def _apart_in_time(rows: SheetRows, one: Candidate) -> bool:
    """Whether the table's clock breaks where the column's value changes."""
    switches = np.flatnonzero(np.diff(one.codes[rows.order]))
    steps = np.diff(rows.moments[rows.order])
    if len(switches) == one.codes.max():  # one after another: episodes, or phases of one history?
        gaps, inside = steps[switches], np.delete(steps, switches)
        broken = (gaps == 0) | (gaps > max(2 * np.median(inside), np.quantile(inside, 0.99)))
        # A number that changes every night or weekend is a reading taken that often.
        return bool(broken.mean() > 0.5 and not (one.numeric and _steady(gaps, 0.02)))
    if _steady(steps) and np.mean(np.isclose(steps[switches], np.median(steps), rtol=0.15)) > 0.5:
        return False  # one clock runs through all the rows
    if _in_blocks(one.codes) or (one.id_like and not one.numeric):
        return True
    own_clocks = not _steady(steps) and _keeps_time(one.codes, rows.moments)
    return own_clocks or _smoother_apart(rows, one)


def _split_untimed(
    rows: SheetRows, candidates: list[Candidate], key: np.ndarray, *, alone: bool
) -> list[Candidate]:
    """Columns that cut the rows into runs, such as a subject and then each of its trials."""
    chosen: list[Candidate] = []
    for _ in range(2):
        found = [
            (one, codes)
            for one in candidates
            if (codes := _joined(key, one.codes)).max() > key.max() or (alone and not chosen)
            if _by_name(one, codes) or (_may_split(rows, one) and _cuts_runs(rows, one, codes))
        ]
        if not found:
            break
        best, key = min(found, key=lambda pair: (not pair[0].named, -pair[1].max()))
        chosen.append(best)
    return chosen


def _cuts_runs(rows: SheetRows, one: Candidate, codes: np.ndarray) -> bool:
    """Whether `codes`, the column within the series found so far, mark separate runs of rows."""
    count = codes.max() + 1
    if not _in_blocks(codes):  # series may also take turns: A, B, C, A, B, C
        in_turn = (codes == np.arange(len(codes)) % count).all()
        return bool(in_turn and not one.numeric and (one.id_like or _smoother_apart(rows, one)))
    if np.quantile(np.bincount(codes), 0.25, method="lower") < 2:
        return False  # a stray value or two
    if not one.numeric:
        return True
    # A number may also be a level that seldom changes. Between series, the other readings jump.
    changes = rows.readings.drop(columns=one.name, errors="ignore").diff().abs()
    starts = np.diff(codes, prepend=0) != 0
    inside = changes[~starts].mean()
    jumps = ((changes[starts].median() > 3 * inside) & (inside > 0)).any()
    return bool(count > 2 and (jumps or np.ptp(np.bincount(codes)) == 0))


def series_names(sheet: Sheet, columns: list[str], times: Times | None) -> pd.Categorical:
    """The name of each row's series: its cells in `columns`, joined."""
    names = _ids(sheet, columns[0])
    for name in columns[1:]:
        names = names + " " + _ids(sheet, name)
    codes, spellings = pd.factorize(names)
    titles = [clean_label(spelling) for spelling in spellings]
    # "ibm" among rows of "IBM" is the same series, unless the two overlap in time.
    usual: dict[str, str] = {}
    for at in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(_folded(titles[at]), titles[at])
    if len(usual) < len(set(titles)) and times is not None:
        merged = [usual[_folded(title)] for title in titles]
        rows = SheetRows(sheet, [], times)
        if rows.repeats(pd.factorize(np.array(merged))[0][codes]) == rows.repeats(codes):
            sheet.notes.append(f"Spellings of one name in {columns[0]} were taken as one series.")
            titles = merged
    title_codes, distinct = pd.factorize(pd.Series(titles))
    return pd.Categorical.from_codes(title_codes[codes], distinct)


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _ids(sheet: Sheet, name: str) -> pd.Series:
    ids = sheet.cells[name].astype(TEXT).fillna("").str.strip()
    blank = ids == ""
    if blank.mean() > 0.5 and not blank.iloc[0]:  # merged cells, or a name only where it changes
        sheet.notes.append(f"Empty cells in {name} were given the name above them.")
        return ids.mask(blank).ffill()
    if blank.any():
        raise sheet.error(
            f"column {name!r} names each row's series, but is empty here. Fill it in, or set "
            f"{option('series_column')}.",
            blank.idxmax(),
        )
    return ids
