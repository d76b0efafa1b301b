"""Writes a table in full precision, so that no spreadsheet takes its text for a formula."""

import errno
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from lab.errors import InputError
from lab.files import PathLike, atomic_path

FORMATS = (".csv", ".tsv", ".parquet", ".xlsx")
EXCEL_ROWS, EXCEL_COLUMNS = 1_048_576, 16_384
_MIXED = ("mixed", "mixed-integer")


def check_format(path: PathLike) -> None:
    """Refuse a name whose format cannot be written."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path} cannot be written: its name must end in {', '.join(FORMATS)}.")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write the columns, without the index, in the format that the suffix names."""
    check_format(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and (len(frame) >= EXCEL_ROWS or frame.shape[1] > EXCEL_COLUMNS):
        raise InputError(
            f"{path}: {len(frame):,} rows of {frame.shape[1]:,} columns do not fit on an Excel "
            "sheet. Write .csv or .parquet."
        )
    with atomic_path(path) as scratch:
        if suffix == ".parquet":
            _one_type_each(frame).rename(columns=str).to_parquet(scratch, index=False)
        elif suffix == ".xlsx":
            _write_workbook(frame, scratch)
        else:
            _defused(frame).to_csv(scratch, sep="\t" if suffix == ".tsv" else ",", index=False)


def with_integers(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with its columns of whole numbers as integers, which are written without a point."""
    numbers = frame.select_dtypes(float).fillna(0)
    is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**63)).all()
    return frame.astype(dict.fromkeys(numbers.columns[is_whole], "Int64"))


def csv_text(frame: pd.DataFrame) -> str:
    """What `write_table` would put in a .csv file."""
    return _defused(frame).to_csv(index=False)


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before what a spreadsheet would evaluate. The reader takes it off."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"'*\s*[=+\-@]", cell) else cell


def _defused(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.rename(columns=_as_text)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(at, frame.iloc[:, at].map(_as_text))
    return safe


def _one_type_each(frame: pd.DataFrame) -> pd.DataFrame:
    """Make text of a column that mixes types, as a spreadsheet's may and Parquet's cannot."""
    mixed = [name for name, cells in frame.items() if infer_dtype(cells) in _MIXED]
    return frame.astype(dict.fromkeys(mixed, "string"))


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def cell(value: Any) -> Any:
        if pd.isna(value):
            return None
        if getattr(value, "tzinfo", None):  # Excel's dates have no zone
            value = value.isoformat()
        if isinstance(value, str):
            typed = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
            typed.data_type = "s"
        elif isinstance(value, float) and abs(value) != float("inf"):
            typed = WriteOnlyCell(sheet, repr(float(value)))  # openpyxl would keep only 16 digits
            typed.data_type = "n"
        else:
            return value
        return typed

    try:
        sheet.append([cell(str(name)) for name in frame.columns])
        for row in frame.itertuples(index=False):
            sheet.append([cell(value) for value in row])
        book.save(path)
    except Exception as error:
        # Rows are spooled to the temporary folder. There lxml reports ENOSPC as "IO_ENOSPC".
        if code := getattr(errno, str(error).removeprefix("IO_"), None):
            raise OSError(code, os.strerror(code)) from error
        raise
