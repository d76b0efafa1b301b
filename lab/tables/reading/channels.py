"""Which columns are channels, and their values."""

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import stamp_kind
from lab.tables.reading.names import COUNTER, clean_label, is_called
from lab.tables.reading.numbers import is_missing, is_numeric, read_numbers
from lab.tables.reading.sheet import TEXT, Sheet, some

MISSING_CODES = (-99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)
MAX_LEVELS = 64


def read_labels(sheet: Sheet, free: list[str], options: ReadOptions) -> dict[str, pd.Categorical]:
    """The columns of text among `free` that hold a few recurring categories, or are asked for."""
    asked = sheet.find(options.columns, "columns")
    labels = {}
    for name in [name for name in asked if name in free] if asked else free:
        if is_numeric(sheet.cells[name], options) or stamp_kind(sheet.cells[name]):
            continue
        codes, spellings = pd.factorize(sheet.cells[name].astype(TEXT).fillna(""))
        if len(spellings) <= 2 * MAX_LEVELS:
            levels = pd.Series([clean_label(spelling) for spelling in spellings], dtype=TEXT)
            missing = is_missing(levels, options) & ~levels.str.lower().isin(["none", "nil"])
            column = pd.Categorical(levels.mask(missing))[codes]
            most = MAX_LEVELS if asked else np.clip((column.codes >= 0).sum() // 2, 1, MAX_LEVELS)
            if 0 < len(column.categories) <= most:
                labels[name] = column
        if asked and name not in labels:
            raise sheet.error(
                f"column {name!r} holds neither numbers nor at most {MAX_LEVELS} categories. "
                f"Take it out of {option('columns')}."
            )
    return labels


def read_channels(sheet: Sheet, free: list[str], options: ReadOptions) -> dict[str, np.ndarray]:
    """The numeric columns among `free`, or those asked for. The notes name what is left out."""
    if options.columns:
        names = [name for name in sheet.find(options.columns, "columns") if name in free]
    else:
        free = [name for name in free if name not in sheet.index_columns]
        names = [name for name in free if is_numeric(sheet.cells[name], options)]
        leave_out(sheet, [name for name in free if name not in names], "not numbers")
    channels = read_numbers(sheet, names, options)
    for name, values in channels.items():
        _blank_missing_codes(sheet, name, values)
    empty = [name for name, values in channels.items() if np.isnan(values).all()]
    counters = [] if options.columns else [n for n in names if _is_index(sheet, n, channels[n])]
    leave_out(sheet, empty, "empty")
    leave_out(sheet, counters, "row numbers")
    channels = {name: channels[name] for name in names if name not in empty + counters}
    if not channels:
        raise sheet.error(
            f"no column of numbers was found among {some(sheet.cells.columns)}. If the cells were "
            f"split wrongly, set {option('separator')} or {option('header_line')}."
        )
    return channels


def leave_out(sheet: Sheet, names: list[str], reason: str) -> None:
    if names:
        sheet.notes.append(f"Left out ({reason}): {some(names, 20)}.")


def _is_index(sheet: Sheet, name: str, values: np.ndarray) -> bool:
    """Whether the column is a saved index. Sorting or filtering may have broken its run."""
    if sheet.headerless:
        first = name == "x0" and sheet.cells.shape[1] > 1 and values[0] in (0, 1)
        return first and len(values) > 4 and bool((np.diff(values) == 1).all())
    if name == "column 1" or name.startswith("Unnamed: 0"):
        return bool((values % 1 == 0).all())
    if not is_called(name, COUNTER) or len(values) < 3 or (values % 1).any():
        return False
    shuffled = name == "index" and len(np.unique(values)) == len(values)
    return shuffled or bool((np.abs(np.diff(values)) == 1).mean() > 0.9)


def _blank_missing_codes(sheet: Sheet, name: str, values: np.ndarray) -> None:
    """Loggers write -999 for "no reading". It counts as such only far below all other values."""
    lowest = np.fmin.reduce(values)
    if lowest in MISSING_CODES and not sheet.is_array:
        coded = values == lowest
        if not (values[~coded] < lowest / 2).any():
            values[coded] = np.nan
            sheet.notes.append(f"{lowest:g} in {name} was read as missing ({coded.sum():,} cells).")
