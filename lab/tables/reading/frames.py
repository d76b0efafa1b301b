"""DataFrames and arrays as sheets."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_integer_dtype

from lab.errors import InputError
from lab.tables.reading.limits import check_shape
from lab.tables.reading.names import column_names, distinct
from lab.tables.reading.sheet import Sheet


def frame_sheet(data: pd.DataFrame | pd.Series, source: str, name: str) -> Sheet:
    """The frame's index becomes columns, unless it only numbers the rows."""
    if isinstance(data, pd.Series):
        data = data.to_frame("value" if data.name is None else data.name)
    if data.empty:
        raise InputError(f"{source} is empty.")
    check_shape(len(data), data.shape[1], source)
    levels = range(data.columns.nlevels)
    names, ticker = column_names(
        [[str(label) for label in data.columns.get_level_values(at)] for at in levels]
    )
    index: dict[str, pd.Index] = {}
    for at in range(data.index.nlevels):
        level, is_last = data.index.get_level_values(at), at == data.index.nlevels - 1
        if level.name is not None:
            title = str(level.name)
        elif is_last and is_integer_dtype(level):
            continue
        elif level.dtype.kind in "mM" or is_float_dtype(level):
            title = "time"
        else:
            title = "index" if is_last else "series"
        if level.name is None or title not in names:  # else set_index(drop=False) kept the column
            index[distinct([*names, *index, title])[-1]] = level
    rows = pd.RangeIndex(1, len(data) + 1)
    cells = data.set_axis(names, axis=1).set_axis(rows)
    cells = pd.concat([pd.DataFrame(index, index=rows), cells], axis=1)
    return Sheet(cells, source, ticker or name, "row", index_columns=list(index))


def array_sheet(data: Any, source: str, name: str) -> Sheet:
    """(T,) and (T, d) are one series; (B, T, d) is B of them, told apart by a `path` column."""
    try:
        if np.ma.is_masked(data):
            data = data.astype(float).filled(np.nan)
        array = np.asarray(data.detach().cpu().double() if hasattr(data, "detach") else data)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} must be a rectangular array of numbers.") from error
    if array.dtype.names:
        return frame_sheet(pd.DataFrame(array), source, name)
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2, 3) or array.size == 0:
        raise InputError(
            "Expected a file, a DataFrame, or a non-empty array of real numbers of shape (T,), "
            f"(T, d) or (B, T, d), but {source} has shape {array.shape} and type {array.dtype}."
        )
    width = 1 if array.ndim == 1 else array.shape[-1]
    check_shape(array.size // width, width, source)
    cells = pd.DataFrame(array.reshape(-1, width), columns=[f"x{at}" for at in range(width)])
    cells.index += 1
    if array.ndim == 3:
        cells.insert(0, "path", np.repeat(np.arange(len(array)), array.shape[1]))
    return Sheet(cells, source, name, "row", is_array=True)
