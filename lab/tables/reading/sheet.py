"""Cells under named columns, which every source becomes first, and the limits on their size."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lab.errors import InputError, some
from lab.tables.calendar import Calendar
from lab.tables.options import Names, listed, option

TEXT = pd.StringDtype("pyarrow")
MAX_BYTES = 500_000_000  # of a file, once unpacked
MAX_CELLS = 50_000_000
MAX_WORKBOOK_CELLS = 5_000_000
MAX_COLUMNS = 5_000

_LONG = 50_000  # rows, from which a column is worth a thread
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Expected:
    """What a model's training data showed, and a few later rows could not."""

    channels: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    series_column: str | None = None
    sentinels: dict[str, tuple[float, ...]] = field(default_factory=dict)
    calendar: Calendar | None = None


@dataclass
class Sheet:
    """`cells` has distinct column names, and the source's line or row numbers as its index."""

    cells: pd.DataFrame
    source: str  # for messages
    name: str  # of the series, if there is only one
    row_word: str = "line"
    separator: str | None = None
    headerless: bool = False
    is_array: bool = False  # plain numbers: none of them is a time or a code for "missing"
    reshaped: bool = False  # its rows are no longer those of the source
    comments: list[int] = field(default_factory=list)  # their lines
    index_columns: list[str] = field(default_factory=list)  # times or labels, never channels
    notes: list[str] = field(default_factory=list)
    sentinels: dict[str, tuple[float, ...]] = field(default_factory=dict)  # as in `Table`
    expected: Expected = field(default_factory=Expected)

    def expect(self, expected: Expected) -> None:
        """Take note of the `expected` columns, and give them their names in that letter case."""
        names = filter(None, [*expected.channels, *expected.labels, expected.series_column])
        absent = {name.casefold(): name for name in names if name not in self.cells}
        own = {*expected.channels, *expected.labels}
        spelt = {n: absent.pop(n.casefold(), n) for n in self.cells if n not in own}
        self.cells, self.expected = self.cells.rename(columns=spelt), expected
        self.index_columns = [spelt.get(name, name) for name in self.index_columns]

    def error(self, message: str, row: object = None) -> InputError:
        place = self.source if row is None else f"{self.source}, {self.row_word} {row}"
        return InputError(f"{place}: {message}")

    def find(self, names: Names, keyword: str) -> list[str]:
        """The columns that an option names, in any letter case, apart or between commas."""
        known = {name.casefold(): name for name in self.cells} | {name: name for name in self.cells}
        found = []
        for given in listed(names):
            for name in [given] if given.casefold() in known else map(str.strip, given.split(",")):
                if match := known.get(name, known.get(name.casefold())):
                    found.append(match)
                elif name.lower() != "none" or keyword == "columns":
                    raise self.error(
                        f"{option(keyword)} names {name!r}, but the columns are "
                        f"{some(self.cells.columns, 20)}."
                    )
        return list(dict.fromkeys(found))


def as_text(column: pd.Series) -> pd.Series:
    """Stripped text in Unicode's plain forms (no-break spaces, full-width digits); "" if empty."""
    text = column.astype(TEXT).fillna("")
    for space in "\u202f\xa0":  # these mark thousands in every cell, and normalising is slow
        if pc.all(pc.string_is_ascii(pa.array(text))).as_py():
            return text.str.strip()
        text = text.str.replace(space, " ", regex=False)
    if (unusual := ~np.asarray(pc.string_is_ascii(pa.array(text)))).any():
        text = text.mask(unusual, text[unusual].str.normalize("NFKC"))
    return text.str.strip()


def matches(text: pd.Series, pattern: str) -> pd.Series:
    """`text.str.fullmatch`, without pandas parsing a long pattern again on every call."""
    found = pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$")
    return pd.Series(np.asarray(found), index=text.index)


def plain_floats(column: pd.Series) -> np.ndarray | None:
    """The values, if every cell is empty, NA or a number as programs write it. Most columns are."""
    if column.dtype != TEXT:
        return None
    cells = pa.array(column)
    if (pc.min(pc.binary_length(cells)).as_py() or 0) <= 2:
        cells = pc.if_else(pc.is_in(cells, pa.array(["", "NA"], cells.type)), None, cells)
    try:
        pc.cast(cells[:100], pa.float64())  # Arrow is slow to fail on a long column
        return np.asarray(pc.cast(cells, pa.float64())).copy()  # rounds correctly, unlike pandas
    except pa.ArrowInvalid:
        return None


def each_column(work: Callable[[pd.Series], _Result], cells: pd.DataFrame) -> list[_Result]:
    """Apply `work` to every column. Arrow releases the GIL, so long ones go side by side."""
    columns = [column for _, column in cells.items()]
    if len(cells) < _LONG:
        return list(map(work, columns))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, columns))


def spread(column: pd.Series, most: int = 200) -> pd.Series:
    """Cells from all along a column, enough to tell its kind."""
    return column.iloc[:: max(1, len(column) // most)]


def bytes_left(size: int) -> int:
    return MAX_BYTES - size


def check_bytes(size: int, source: str) -> None:
    if bytes_left(size) < 0:
        raise InputError(
            f"{source} holds more than {MAX_BYTES / 1e6:,.0f} MB, the limit for one file once "
            "unpacked. Keep fewer rows or columns."
        )


def check_shape(rows: int, columns: int, source: str, *, workbook: bool = False) -> None:
    most_cells = MAX_WORKBOOK_CELLS if workbook else MAX_CELLS
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > most_cells:
        raise InputError(
            f"{source} has more than {most_cells:,} cells, the limit for its format. "
            "Keep fewer rows or columns."
        )
