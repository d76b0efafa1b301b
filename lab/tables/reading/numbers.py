"""Columns of numbers. Each cell is read with certainty, or named in an error."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from lab.errors import InputError
from lab.tables.options import ReadOptions, listed, option
from lab.tables.reading import numerals
from lab.tables.reading.sheet import Sheet, as_text, matches, plain_floats, spread


class Spelled(NamedTuple):
    """A column's cells of text, bared, and which of them can be read with each decimal mark."""

    text: pd.Series
    fits: dict[str, pd.Series]

    @property
    def marks(self) -> set[str]:
        """The mark that reads more cells, or none if both read as many."""
        lead = self.fits[","].sum() - self.fits["."].sum()
        return {"," if lead > 0 else "."} if lead else set()


def is_numeric(column: pd.Series, options: ReadOptions) -> bool:
    """Whether numbers fill a third or more of the cells that are not missing."""
    if is_numeric_dtype(column):
        return not is_complex_dtype(column)
    if column.dtype.kind in "mM":
        return False
    if (values := plain_floats(spread(column))) is not None and not np.isnan(values).all():
        return True
    for cells in spread(column), column:  # a sparse column needs the closer look
        text = as_text(cells)
        text = text[~numerals.is_missing(text, options)]
        if len(text) >= 20 or len(cells) == len(column):
            break
    numbers = text[numerals.looks_numeric(text)]
    if len(numbers) and numbers.str.fullmatch(r"\d+[A-Z]+").all():  # 12K and 3M, or 12A and 3C?
        return (
            numerals.endings(numbers) <= set(numerals.MAGNITUDES) or numbers.str[-1].nunique() < 2
        )
    return len(numbers) * 3 >= len(text)


def read_numbers(sheet: Sheet, names: list[str], options: ReadOptions) -> dict[str, np.ndarray]:
    """Each column as float64. The decimal mark comes from the column, else from its neighbours."""
    plain = {name: _plain(sheet.cells[name], options) for name in names}
    typed = {name: _typed_cells(sheet.cells[name]) for name in names if plain[name] is None}
    spelled = {
        name: _spelled(sheet, sheet.cells[name][~cells], options)
        for name, cells in typed.items()
        if not cells.all()
    }
    all_marks = {mark for column in spelled.values() for mark in column.marks}
    if any((np.modf(abs(values))[0] > 0).any() for values in plain.values() if values is not None):
        all_marks.add(".")
    codes = pd.to_numeric(pd.Series(listed(options.missing), dtype=object), errors="coerce")
    numbers = {}
    for name in names:
        column, values = sheet.cells[name], plain[name]
        if values is None:
            values = np.full(len(column), np.nan)
            values[typed[name]] = column[typed[name]].to_numpy(np.float64, na_value=np.nan)
        if name in spelled:
            parsed = _parse(sheet, name, spelled[name], all_marks, options)
            values[column.index.get_indexer(parsed.index)] = parsed
        values[np.isin(values, codes)] = np.nan
        if np.isinf(values).any():
            raise _bad_cell(sheet, name, column.index[np.isinf(values).argmax()])
        numbers[name] = values
    return numbers


def _plain(column: pd.Series, options: ReadOptions) -> np.ndarray | None:
    """The quick way, unless the points in the column might all mark thousands."""
    values = None if options.decimal == "," else plain_floats(column)
    if values is None or not pc.any(pc.match_substring(pa.array(column), ".")).as_py():
        return values
    dotted = (cell for cell in pa.array(spread(column)).drop_null().to_pylist() if "." in cell)
    if all(re.fullmatch(numerals.GRAMMARS[","], cell) for cell in dotted):
        return None
    return values


def _typed_cells(column: pd.Series) -> np.ndarray:
    """Which cells are numbers already. A workbook may mix them with text."""
    if column.dtype == object:
        return np.array([isinstance(cell, int | float) for cell in column], bool)
    return np.full(len(column), is_numeric_dtype(column))


def _spelled(sheet: Sheet, column: pd.Series, options: ReadOptions) -> Spelled:
    text = as_text(column)
    if (missing := numerals.is_missing(text, options)).any():
        text = text[~missing]
    text, unit = numerals.bare(text)
    if unit:
        sheet.notes.append(f"{column.name} is in {unit}, as written.")
    grammars = numerals.GRAMMARS.items()
    return Spelled(text, {mark: matches(text, grammar) for mark, grammar in grammars})


def _parse(
    sheet: Sheet, name: str, column: Spelled, all_marks: set[str], options: ReadOptions
) -> pd.Series:
    text, fits = column
    marks = {options.decimal} if options.decimal else column.marks or all_marks
    mark = min(marks) if len(marks) == 1 else "."
    if not fits[mark].all():
        raise _bad_cell(sheet, name, fits[mark].idxmin(), mark)
    values = numerals.parse(text, mark)
    if len(marks) != 1:
        # A point is a decimal point, unless something in the file hints at decimal commas.
        doubtful = text.str.contains("[.,]" if marks or sheet.separator == ";" else ",")
    elif column.marks and not options.decimal:
        # Among prices like 29,62 a lone 29.625 is a slip of the mark, not 29 thousand.
        doubtful = fits["."] & fits[","] & text.str.contains("," if mark == "." else r"\.")
        doubtful &= values.abs() > 200 * values[~doubtful].abs().max()
    else:
        return values
    if doubtful.any():
        row = doubtful.idxmax()
        raise sheet.error(
            f"{sheet.cells[name][row]!r} in column {name!r} may hold a decimal mark or a thousands "
            f"mark. Set {option('decimal', '.')} or {option('decimal', ',')}.",
            row,
        )
    return values


def _bad_cell(sheet: Sheet, name: str, row: object, mark: str = ".") -> InputError:
    cell = str(sheet.cells[name][row]).strip()
    hint = " with a decimal comma" if mark == "," else ""
    return sheet.error(
        f"{cell!r} in column {name!r} is not a finite number{hint}. Correct it, count it as "
        f"missing with {option('missing', cell)}, or pick other {option('columns')}.",
        row,
    )
