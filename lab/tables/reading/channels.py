"""Which columns are channels, and their values."""

import numpy as np

from lab.tables.reading.numbers import is_numeric, read_numbers
from lab.tables.reading.options import ReadOptions, option
from lab.tables.reading.sheet import Sheet, some
from lab.tables.reading.vocabulary import COUNTER, is_called

MISSING_CODES = (-99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)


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
