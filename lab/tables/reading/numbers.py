"""Numbers as people write them: 1,234.5, 1.234,5, $12, (3.5), 4%, 1.2M, 21 °C.

Each cell is either read with certainty or named in an error.
"""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from lab.errors import InputError
from lab.tables.options import ReadOptions, listed, option
from lab.tables.reading.shapes import Shapes
from lab.tables.reading.sheet import Sheet, as_text, each_column, matches, plain_floats, spread

MISSING = {"", ".", "..", "...", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "n/d", "nd"}
MISSING |= {"nan", "-nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n", "#n/a n/a"}
MISSING |= {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
MISSING |= {"*" * count for count in range(1, 8)}
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|PLN|kr\.?|zł)"
MAGNITUDES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}
UNIT = r" ?(?:[%‰°]|[°μ]?[A-Za-z]+(?:/[a-z]+)?)"


def _grammar(point: str, group: str) -> str:
    """Digits in groups of three, or of two before the last three, as in India."""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}}|[ '’]\d{{3}})+"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}  # by decimal mark
NUMBER = (
    rf"(?i:true|false|[-+]?inf(?:inity)?)|[-+−–(' ]*(?:{CURRENCY})?[−( ]*"
    rf"(?:{'|'.join(GRAMMARS.values())})(?:{UNIT}| ?{CURRENCY})?[-)]?"
)
RESPELLINGS = (
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
    (rf"^'| ?{CURRENCY} ?", ""),
    (r"^-$", "0"),  # accounts write a zero as "$ -"
    (r"^[−–] ?|^- ", "-"),
    (r"^\((.+)\)$", r"-\1"),
    (r"^(.+\d)-$", r"-\1"),
)


def is_missing(text: pd.Series, options: ReadOptions) -> pd.Series:
    return text.str.lower().isin(MISSING | {word.lower() for word in listed(options.missing)})


def looks_numeric(text: pd.Series) -> pd.Series:
    return matches(text, NUMBER)


def _endings(text: pd.Series) -> set[str]:
    """What follows the last digit of each cell."""
    worded = text[text.str.contains(r"[^\d.]$")]
    plain = {""} if len(worded) < len(text) else set()
    return plain | set(worded.str.replace(r"^.*\d\.?", "", regex=True).unique())


def _bare(cells: Shapes) -> tuple[pd.Series, str | None]:
    """Strip cells to a sign, digits, marks and an exponent. Also give the unit that all share."""
    text, shapes = cells.text, cells.distinct
    for pattern, plain in RESPELLINGS:
        if not shapes.str.contains(r"[^-+\d.,eE]|-$").any():
            return text, None
        if not (respelt := shapes.str.replace(pattern, plain, regex=True)).equals(shapes):
            text, shapes = text.str.replace(pattern, plain, regex=True), respelt
    suffixes = _endings(shapes)
    unit = min(suffixes)
    if len(suffixes) == 1 and unit not in MAGNITUDES and re.fullmatch(UNIT, unit):
        return text.str.removesuffix(unit), unit.strip()
    for suffix, exponent in MAGNITUDES.items():
        if {suffix, f" {suffix}"} & suffixes:
            text = text.str.replace(rf" ?{suffix}$", exponent, regex=True)
    return text, None


class TextNumbers(NamedTuple):
    """A column's text without its unit and symbols, and the shapes that fit each decimal mark."""

    shapes: Shapes
    unit: str | None
    fits: dict[str, pd.Series]

    @classmethod
    def of(cls, column: pd.Series, options: ReadOptions) -> Self:
        shapes = Shapes(as_text(column))
        # A user's own word for a missing cell may have digits, which a shape does not keep.
        if options.missing or is_missing(shapes.distinct, options).any():
            shapes = Shapes(shapes.text[~is_missing(shapes.text, options)])
        text, unit = _bare(shapes)
        shapes = shapes if text is shapes.text else Shapes(text)
        fits = {mark: matches(shapes.distinct, grammar) for mark, grammar in GRAMMARS.items()}
        return cls(shapes, unit, fits)

    @property
    def marks(self) -> set[str]:
        """The mark that reads more cells, or none if both read as many."""
        lead = self.shapes.each(self.fits[","].astype(np.int8) - self.fits["."]).sum()
        return {"," if lead > 0 else "."} if lead else set()

    def floats(self, mark: str) -> np.ndarray:
        """The cells as float64, if all fit the grammar of the decimal `mark`."""
        groups = ".,' ’".replace(mark, "").encode()
        return np.asarray(pc.cast(self.shapes.translated(b",", b".", groups), pa.float64()))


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
        text = text[~is_missing(text, options)]
        if len(text) >= 20 or len(cells) == len(column):
            break
    numbers = text[looks_numeric(text)]
    if len(numbers) and numbers.str.fullmatch(r"\d+[A-Z]+").all():  # 12K and 3M, or 12A and 3C?
        return _endings(numbers) <= set(MAGNITUDES) or numbers.str[-1].nunique() < 2
    return len(numbers) * 3 >= len(text)


def rough_numbers(column: pd.Series) -> np.ndarray:
    """The column's values, good enough to judge its shape. An unusual cell is NaN, not an error."""
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    if (values := plain_floats(column)) is not None:
        return values
    text = as_text(column).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def read_numbers(sheet: Sheet, names: list[str], options: ReadOptions) -> dict[str, np.ndarray]:
    """Each column as float64. The decimal mark comes from the column, else from its neighbours."""
    found = each_column(lambda column: _plain(column, options), sheet.cells[names])
    plain = dict(zip(names, found, strict=True))
    typed = {name: _typed_cells(sheet.cells[name]) for name in names if plain[name] is None}
    worded = [name for name, cells in typed.items() if not cells.all()]

    def untyped(column: pd.Series) -> TextNumbers:
        cells = typed[column.name]
        return TextNumbers.of(column[~cells] if cells.any() else column, options)

    texts = each_column(untyped, sheet.cells[worded])
    spelled = dict(zip(worded, texts, strict=True))
    sheet.notes += [f"{n} is in {one.unit}, as written." for n, one in spelled.items() if one.unit]
    all_marks = {mark for column in spelled.values() for mark in column.marks}
    if spelled and any(
        (np.modf(abs(values))[0] > 0).any() for values in plain.values() if values is not None
    ):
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
            values[column.index.get_indexer(spelled[name].shapes.text.index)] = parsed
        values[np.isin(values, codes)] = np.nan
        if np.isinf(values).any():
            raise _bad_cell(sheet, name, column.index[np.isinf(values).argmax()])
        numbers[name] = values
    return numbers


def _plain(column: pd.Series, options: ReadOptions) -> np.ndarray | None:
    """The values of plainly written numbers, or None if their points might mark thousands."""
    values = None if options.decimal == "," else plain_floats(column)
    if values is None:
        return None
    dotted = [cell for cell in pa.array(spread(column)).drop_null().to_pylist() if "." in cell]
    if not all(re.fullmatch(GRAMMARS[","], cell) for cell in dotted):
        return values
    return None if pc.any(pc.match_substring(pa.array(column), ".")).as_py() else values


def _typed_cells(column: pd.Series) -> np.ndarray:
    """Which cells are numbers already. A workbook may mix them with text."""
    if column.dtype == object:
        return np.array([isinstance(cell, int | float) for cell in column], bool)
    return np.full(len(column), is_numeric_dtype(column))


def _parse(
    sheet: Sheet, name: str, column: TextNumbers, all_marks: set[str], options: ReadOptions
) -> np.ndarray:
    shapes, _, fits = column
    rows, own, has = shapes.text.index, column.marks, shapes.distinct.str.contains
    marks = {options.decimal} if options.decimal else own or all_marks
    mark = min(marks) if len(marks) == 1 else "."
    if not fits[mark].all():
        raise _bad_cell(sheet, name, rows[shapes.each(fits[mark]).argmin()], mark)
    values = column.floats(mark)
    if len(marks) != 1:
        # A point is a decimal point, unless something in the file hints at decimal commas.
        doubtful = shapes.each(has("[.,]" if marks or sheet.separator == ";" else ","))
    elif own and not options.decimal:
        # Among prices like 29,62 a lone 29.625 is a slip of the mark, not 29 thousand.
        doubtful = shapes.each(fits["."] & fits[","] & has("," if mark == "." else r"\."))
        doubtful &= abs(values) > 200 * abs(values[~doubtful]).max()
    else:
        return values
    if doubtful.any():
        row = rows[doubtful.argmax()]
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
