"""The options that settle what a file leaves ambiguous."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from lab.errors import InputError

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is None is worked out from the data."""

    time_column: Names = None  # several are joined; "none" takes the rows in their order
    series_column: Names = None  # several are joined; "none" reads one series
    columns: Names = None  # the channels to keep
    day_first: bool | None = None
    decimal: str | None = None
    missing: Names = None  # further spellings of a missing cell
    header_line: int | None = None  # counted from 1; 0 if there is no header
    separator: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.separator not in (None, "tab", "\\t", "space") and len(self.separator or "") != 1:
            raise InputError(f"{option('separator')} must be one character, 'tab' or 'space'.")
        if (self.header_line or 0) < 0:
            raise InputError(f"{option('header_line')} must be a line number, or 0 for no header.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{option('encoding')}: {self.encoding!r} is unknown.") from None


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
