"""Giving a table back as it came, with drawn values in its gaps."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from lab.errors import some
from lab.tables.table import Table


def with_gaps_filled(data: Any, table: Table, columns: dict[str, np.ndarray]) -> Any:
    """`data` with its gaps filled, if it is pandas and kept its shape in reading; else `table`."""
    frame = table.frame()
    gaps = {name: frame[name].isna().to_numpy() for name in columns}
    rows = np.empty(0, int) if table.source_rows is None else table.source_rows
    is_mapped = len(np.unique(rows)) == len(frame)
    if is_mapped and isinstance(data, pd.Series) and len(columns) == 1:
        return (
            with_gaps_filled(data.to_frame(*columns), table, columns).iloc[:, 0].rename(data.name)
        )
    if is_mapped and isinstance(data, pd.DataFrame):
        names = [str(name).strip().casefold() for name in data.columns]
        found = {n: names.index(n.casefold()) for n in columns if names.count(n.casefold()) == 1}
        if len(found) == len(columns) and all(
            _is_plain(data.iloc[:, at], frame[name]) for name, at in found.items()
        ):
            filled = data.copy()
            for name, at in found.items():
                gap = gaps[name]
                filled.isetitem(at, _with_values(data.iloc[:, at], rows[gap], columns[name][gap]))
            return filled
    for name, column in columns.items():
        frame[name] = frame[name].mask(gaps[name], column)
    return frame.iloc[np.argsort(rows)].reset_index(drop=True) if is_mapped else frame


def unfilled(filled: pd.DataFrame | pd.Series, table: Table) -> list[str]:
    """A note that names the channels and labels of `table` in which `filled` still has a gap."""
    own = {name.casefold() for name in (*table.channels, *table.labels)}
    has_gap = pd.DataFrame(filled).isna().any()
    names = [name for name in has_gap.index[has_gap] if str(name).strip().casefold() in own]
    why = "It fills its own columns, in the rows that reading keeps."
    return [f"The model left gaps in {some(names)}. {why}"] * bool(names)


def _with_values(column: pd.Series, rows: np.ndarray, values: np.ndarray) -> pd.Series:
    """`column` with `values` at the positions `rows`, in its own type if that can hold them."""
    if not len(rows):
        return column
    cells = column.astype(object)
    cells.iloc[rows] = values.astype(bool) if infer_dtype(column) == "boolean" else values
    is_whole = values.dtype.kind == "f" and not (values % 1).any()
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = pd.Index(values).dropna().difference(column.cat.categories)
        return cells.astype(column.cat.add_categories(new).dtype)
    if column.dtype.kind in "iu" and not is_whole:
        return pd.to_numeric(cells)
    return cells.astype(column.dtype)


def _is_plain(given: pd.Series, read: pd.Series) -> bool:
    """Whether reading left a column's type alone, so that drawn values can go back into it."""
    kinds = ("integer", "floating", "mixed-integer-float", "boolean", "empty")
    return (infer_dtype(given) in kinds) == (read.dtype.kind == "f")
