"""The options that settle what a file leaves ambiguous, for Python, commands and the dashboard."""
# ruff: noqa: RUF009  (`_unset` only makes a field)

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from lab.errors import InputError

Names = str | Sequence[str] | None


def _unset(placeholder: str, description: str) -> Any:
    """A field of `ReadOptions`. Commands and forms are built from its metadata."""
    return field(default=None, metadata={"placeholder": placeholder, "help": description})


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is None is worked out from the data.

    `lab.fit`, `lab.evaluate`, `lab.backtest` and a model's methods take these fields as keywords.

    Parameters
    ----------
    time_column : str or list of str, optional
        The column of times, or two to join, such as a date and an hour. "none" keeps the rows'
        order.
    series_column, channel_column : str, optional
        The column that names each row's series, and the one that names its channel, or "none".
    columns : str or list of str, optional
        Use only these columns.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    decimal : {".", ","}, optional
        The decimal mark.
    missing : str or list of str, optional
        Further cells that mean "missing", such as "-1". "none" stops the guessing.
    header_line : int, optional
        The line of column names, counted from 1, or 0 if there is none.
    separator : str, optional
        What stands between cells: a character, "tab" or "space".
    sheet, encoding : str, optional
        The sheet of a workbook, and the encoding of a text file, such as "cp1252".
    absent : {"zero", "missing", "none"}, optional
        What a date with no row means. "none" adds no rows.
    holidays : str, optional
        The country or market whose holidays matter, as in "DE", "DE-BY" or "NYSE".

    Examples
    --------
    >>> from lab.tables.reading import ReadOptions, read_table
    >>> read_table(lab.datasets.stock_sample_path(), ReadOptions(columns="Close")).channels
    ('Close',)
    """

    time_column: Names = _unset("NAME", "The column of times; 'none' keeps the rows' order.")
    series_column: Names = _unset("NAME", "The column that names each row's series, or 'none'.")
    columns: Names = _unset("A,B,...", "Use only these columns.")
    day_first: bool | None = _unset("", "How to read a date such as 01/02/2024.")
    decimal: str | None = _unset("MARK", "The decimal mark: '.' or ','.")
    missing: Names = _unset(
        "TEXT", "A cell that means 'missing'; 'none' stops guessing. Repeatable."
    )
    header_line: int | None = _unset("N", "The line of column names; 0 if there is none.")
    separator: str | None = _unset("CHAR", "Between cells: a character, 'tab' or 'space'.")
    sheet: str | None = _unset("NAME", "The sheet of a workbook.")
    encoding: str | None = _unset("NAME", "The text encoding, such as cp1252.")
    channel_column: str | None = _unset(
        "NAME", "The column that names each row's channel, or 'none'."
    )
    absent: str | None = _unset(
        "WORD", "What a date with no row means: 'zero' or 'missing'; 'none' adds no rows."
    )
    holidays: str | None = _unset(
        "CODE", "The country or market whose holidays matter, as in DE, DE-BY or NYSE."
    )

    @property
    def guess_missing(self) -> bool:
        return "none" not in listed(self.missing)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.absent not in (None, "zero", "missing", "none"):
            raise InputError(
                f"{option('absent')} must be 'zero', 'missing' or 'none', not {self.absent!r}."
            )
        if self.separator not in (None, "tab", "\\t", "space") and len(self.separator or "") != 1:
            raise InputError(f"{option('separator')} must be one character, 'tab' or 'space'.")
        if (self.header_line or 0) < 0:
            raise InputError(f"{option('header_line')} must be a line number, or 0 for no header.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{option('encoding')}: {self.encoding!r} is unknown.") from None


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, for a function that takes `**reading: Unpack[ReadKeywords]`."""

    time_column: Names
    series_column: Names
    columns: Names
    day_first: bool | None
    decimal: str | None
    missing: Names
    header_line: int | None
    separator: str | None
    sheet: str | None
    encoding: str | None
    channel_column: str | None
    absent: str | None
    holidays: str | None


def option(keyword: str, value: object = None) -> str:
    """An option as a message names it, for the command line and for Python."""
    flag = "--" + keyword.replace("_", "-")
    if value is None:
        return f"{flag} ({keyword}= in Python)"
    return f"{flag} {value!r} ({keyword}={value!r} in Python)"


def listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int | float) else [str(n) for n in names]
