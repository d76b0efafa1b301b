"""A cloud of points from a user's file: one point a row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.files import PathLike
from lab.tables.options import ReadOptions, option
from lab.tables.reading.channels import read_channels
from lab.tables.reading.sources import open_sheets


@dataclass(frozen=True)
class Points:
    """`values` is (n, d) float64 and finite. `notes` name the columns that were left out.

    `labels` tell a table's rows apart: a `row` number from 1, and the columns that were left out.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    notes: tuple[str, ...] = ()
    labels: pd.DataFrame | None = None


def read_points(path: PathLike, options: ReadOptions | None = None) -> Points:
    """Every numeric column is a coordinate, except a saved index. Rows keep their order."""
    options = options or ReadOptions()
    sheet, *others = open_sheets(path, options)
    if others:
        raise InputError(f"{path} holds several tables. Name one file of points.")
    if sheet.is_array and "path" in sheet.cells:
        raise sheet.error("points need an array of shape (n, d), but this has three axes.")
    columns = read_channels(sheet, list(sheet.cells), options)
    values = np.column_stack(list(columns.values()))
    if len(holes := np.argwhere(np.isnan(values))):
        row, column = holes[0]
        raise sheet.error(
            f"column {list(columns)[column]!r} has no value, and a point needs every coordinate. "
            f"Remove the row, or pick other {option('columns')}.",
            sheet.cells.index[row],
        )
    labels = sheet.cells.drop(columns=list(columns)).reset_index(drop=True)
    if "row" not in sheet.cells:
        labels.insert(0, "row", labels.index + 1)
    return Points(values, tuple(columns), tuple(sheet.notes), labels)
