"""A cloud of points from a user's file: one point a row."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from lab.errors import InputError, some
from lab.files import PathLike
from lab.tables.options import ReadOptions, option
from lab.tables.reading.channels import read_channels
from lab.tables.reading.sheet import plain_floats
from lab.tables.reading.sources import open_sheets
from lab.tables.space.rounding import decimals

_MOST_CLASSES, _LEAST_IN_A_CLASS = 12, 5  # the latter on average


@dataclass(frozen=True)
class Points:
    """`values` is finite float64: (n, d), or (n, T, d) for paths. A drawing has no `columns`.

    `rows` has all the columns of the file `name`, for each point or each step of a path. Its index
    counts through the file's rows. `notes` say how the file was read.
    """

    values: np.ndarray
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    name: str = ""

    def thinned(self, count: int | None) -> Self:
        """At most `count` of them, chosen at random, with a note if a table has another number."""
        size = len(self.values)
        if count in (None, size):
            return self
        kept = np.isin(np.arange(size), np.random.default_rng(0).permutation(size)[:count])
        if not self.columns:
            return replace(self, values=self.values[kept])
        share = "All" if kept.all() else f"A random {count:,} of the"
        note = f"{share} {size:,} {'points' if self.values.ndim == 2 else 'paths'} are used."
        rows = self.rows[kept.repeat(len(self.rows) // size)]
        return replace(self, values=self.values[kept], notes=(*self.notes, note), rows=rows)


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
    notes = (*sheet.notes, *possible_labels(columns, options))
    rows = with_signed_numbers(sheet.cells.reset_index(drop=True))
    return Points(values, tuple(columns), notes, rows, Path(path).name)


def possible_labels(columns: dict[str, np.ndarray], options: ReadOptions) -> tuple[str, ...]:
    """A note on the `columns` that hold a few whole numbers, as the numbers of classes do."""
    labels = [
        name
        for name, cells in columns.items()
        if decimals(cells) == 0
        and len(np.unique(cells)) <= min(_MOST_CLASSES, len(cells) // _LEAST_IN_A_CLASS)
    ]
    if options.columns or not 0 < len(labels) < len(columns):
        return ()
    others = ",".join(name for name in columns if name not in labels)
    return (
        f"Moved as coordinates, though they hold only a few whole numbers: {some(labels)}. To keep "
        f"such labels as they are, name the rest: {option('columns', others)}.",
    )


def with_signed_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """Make numbers of each column with a negative one, which as text is written as '-1."""
    numbers = {name: plain_floats(column) for name, column in cells.items()}
    for name, column in numbers.items():
        if column is not None and (column < 0).any():
            cells[name] = pd.Series(column, cells.index).convert_dtypes()
    return cells
