"""Numbers as people write them: 1,234.5, 1.234,5, $12, (3.5), 4%, 1.2M, 21 °C."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from lab.tables.reading.options import ReadOptions, listed, option
from lab.tables.reading.sheet import TEXT, Sheet, as_text, spread

MISSING = {"", ".", "..", "...", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "n/d", "nd"}
MISSING |= {"nan", "-nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n", "#n/a n/a"}
MISSING |= {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|PLN|kr\.?|zł)"
MAGNITUDES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}
UNIT = r" ?(?:[%‰°]|[°μ]?[A-Za-z]+)(?:[/A-Za-z]*/[a-z]+[23]?)?"
SHAPE = (
    rf"(?i:true|false|[-+]?inf(?:inity)?)|[-+−(' ]*(?:{CURRENCY})?[-+−( ]*[.,]?\d[\d.,'’ ]*"
    rf"(?:[eE][-+]?\d+)?(?:{UNIT}| ?{CURRENCY})?[-)]?"
)


def _grammar(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}}|(?:[ '’]\d{{3}})|{group}\d{{3}})+"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}


def is_missing(text: pd.Series, options: ReadOptions) -> pd.Series:
    return text.str.lower().isin(MISSING | {word.lower() for word in listed(options.missing)})


def looks_numeric(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{SHAPE})")


def is_numeric(column: pd.Series, options: ReadOptions) -> bool:
    """Whether numbers fill a third or more of the cells that are not missing."""
    if is_numeric_dtype(column):
        return not is_complex_dtype(column)
    if column.dtype.kind in "mM":
        return False
    for cells in spread(column), column:  # a sparse column needs the closer look
        text = as_text(cells)
        text = text[~is_missing(text, options)]
        if len(text) >= 20:
            break
    return bool(looks_numeric(text).sum() * 3 >= len(text))


def read_numbers(sheet: Sheet, names: list[str], options: ReadOptions) -> dict[str, np.ndarray]:
    """Each column as float64. The decimal mark comes from the column, else from its neighbours."""
    typed = {name for name in names if is_numeric_dtype(sheet.cells[name])}
    texts = {name: _bare(sheet, name, options) for name in names if name not in typed}
    fits = {
        name: {mark: text.str.fullmatch(GRAMMARS[mark]) for mark in GRAMMARS}
        for name, text in texts.items()
    }
    votes = {name: int(fit[","].sum() - fit["."].sum()) for name, fit in fits.items()}
    shown = {"," if vote > 0 else "." for vote in votes.values() if vote}
    numbers = {}
    for name in names:
        column = sheet.cells[name]
        if name in typed:
            values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        else:
            marks = {"," if votes[name] > 0 else "."} if votes[name] else shown
            mark = options.decimal or _settle_mark(sheet, name, texts[name], marks)
            if not (good := fits[name][mark]).all():
                raise _bad_cell(sheet, name, good.idxmin(), mark)
            values = _parse(texts[name], mark).reindex(column.index).to_numpy(copy=True)
            if column.dtype == object:  # a workbook's true numbers, among cells of text
                true = column.map(lambda cell: isinstance(cell, int | float)).to_numpy(bool)
                values[true] = column[true].to_numpy(np.float64)
        if np.isinf(values).any():
            raise _bad_cell(sheet, name, column.index[np.isinf(values).argmax()])
        numbers[name] = values
    return numbers


def _bare(sheet: Sheet, name: str, options: ReadOptions) -> pd.Series:
    """The cells that are present, with only a sign, digits, marks and an exponent left."""
    column = sheet.cells[name]
    if column.dtype == object:
        column = column[~column.map(lambda cell: isinstance(cell, int | float)).astype(bool)]
    text = as_text(column)
    text = text[~is_missing(text, options)]
    if not text.str.contains(r"[^-+\d.,eE]|-$").any():
        return text
    for pattern, plain in (
        (r"(?i)^true$", "1"),
        (r"(?i)^false$", "0"),
        (rf"^'| ?{CURRENCY} ?", ""),
        (r"^[−–-] ?", "-"),
        (r"^\((.+)\)$", r"-\1"),
        (r"^(.+\d)-$", r"-\1"),
    ):
        text = text.str.replace(pattern, plain, regex=True)
    endings = set(text.str.replace(r"^.*?\d[\d.,'’ ]*?(?:[eE][-+]?\d+)?( ?[^\d.,'’ ].*)?$",
                                   r"\1", regex=True).unique())  # fmt: skip
    unit = min(endings)
    if len(endings) == 1 and unit not in MAGNITUDES and pd.Series([unit]).str.fullmatch(UNIT)[0]:
        sheet.notes.append(f"{name} is in {unit.strip()}, as written.")
        return text.str.removesuffix(unit)
    for suffix, exponent in MAGNITUDES.items():
        if {suffix, f" {suffix}"} & endings:
            text = text.str.replace(rf"(\d) ?{suffix}$", rf"\1{exponent}", regex=True)
    return text


def _settle_mark(sheet: Sheet, name: str, text: pd.Series, marks: set[str]) -> str:
    if len(marks) == 1:
        return min(marks)
    # A point is a decimal point unless something in the file hints at decimal commas.
    doubtful = text.str.contains("[.,]" if marks or sheet.separator == ";" else ",")
    doubtful &= text.str.fullmatch(GRAMMARS["."])
    if doubtful.any():
        row = doubtful.idxmax()
        raise sheet.error(
            f"{sheet.cells[name][row]!r} in column {name!r} may hold a decimal mark or a "
            f"thousands mark. Set {option('decimal', '.')} or {option('decimal', ',')}.",
            row,
        )
    return "."


def _parse(text: pd.Series, mark: str) -> pd.Series:
    groups = r"[, '’]" if mark == "." else r"[. '’]"
    if text.str.contains(groups).any():
        text = text.str.replace(groups, "", regex=True)
    if mark == ",":
        text = text.str.replace(",", ".", regex=False)
    values = pc.cast(pa.array(text.astype(TEXT)), pa.float64())  # rounds correctly, unlike pandas
    return pd.Series(np.asarray(values), index=text.index)


def _bad_cell(sheet: Sheet, name: str, row: object, mark: str = ".") -> Exception:
    cell = str(sheet.cells[name][row]).strip()
    hint = " with a decimal comma" if mark == "," else ""
    return sheet.error(
        f"{cell!r} in column {name!r} is not a finite number{hint}. Correct it, count it as "
        f"missing with {option('missing', cell)}, or pick other {option('columns')}.",
        row,
    )
