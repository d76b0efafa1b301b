"""Tells header rows, data and notes apart, from the kinds of cell at both ends of a grid."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from lab.tables.options import ReadOptions
from lab.tables.reading.dates import looks_dated
from lab.tables.reading.numerals import is_missing, looks_numeric
from lab.tables.reading.sheet import as_text
from lab.tables.reading.vocabulary import TIME_LIKE, TOTALS, is_called

EDGE_ROWS = 300  # a title or notes are looked for this far from each end
EDGE_CELLS = 30_000  # and less far in a very wide table


class Edges:
    """A cell is a value (a number or a date), text, or missing. Masks are (rows, columns)."""

    def __init__(self, grid: pd.DataFrame, options: ReadOptions) -> None:
        depth = np.clip(EDGE_CELLS // grid.shape[1], 30, EDGE_ROWS)
        if len(grid) > 2 * depth:
            grid = grid.iloc[np.r_[:depth, -depth:0]]
        self.lines = grid.index
        flat = as_text(pd.Series(grid.to_numpy(dtype=object).ravel(), dtype=object))
        self.cells = flat.to_numpy(dtype=object).reshape(grid.shape)

        def mask(flags: pd.Series) -> np.ndarray:
            return flags.to_numpy(bool).reshape(grid.shape)

        self.filled = mask(flat != "")
        self.dated = mask(looks_dated(flat))
        value = self.dated | mask(looks_numeric(flat))
        self.text = ~mask(is_missing(flat, options)) & ~value
        body = value.sum(1) * 2 >= max(1, np.quantile(value.sum(1), 0.75))
        self.value_columns = value[body].sum(0) > self.text[body].sum(0)
        self.date_columns = self.dated[body].sum(0) * 2 > body.sum()
        # By row, within the columns that hold values:
        self.values = value[:, self.value_columns].sum(1)
        self.strays = self.text[:, self.value_columns].sum(1)
        self.has_date = self.dated[:, self.date_columns].sum(1) > 0
        usual = np.median(self.values[body]) if body.any() else 1
        self.full = self.values * 2 > usual

    def header_rows(self) -> list[int]:
        """The block of names nearest above the first run of clean data."""
        clean = (self.strays == 0) & self.full
        runs = sliding_window_view(np.r_[clean, False, False], 3).cumprod(1).sum(1)
        start = int(runs.argmax()) if clean.any() else len(clean)
        rows = [row for row in range(start) if self._is_names(row)]
        # Words amid the first rows of data are bad cells, not another header.
        while len(rows) > 1 and clean[rows[-1] - 1] and self._continues(rows[-2], rows[-1]):
            rows.pop()
        if not rows:
            return [0] if self._is_numbering() else []
        first = last = rows[-1]
        while last + 1 < start and self.values[last + 1] == 0 and self._is_label_row(last + 1):
            last += 1
        while first and self.lines[first - 1] == self.lines[first] - 1 and self._heads(first - 1):
            first -= 1
        return list(range(first, last + 1))

    def is_note(self, row: int) -> bool:
        """Whether a row at either end is a title, a remark or a row of totals."""
        if self.has_date[row]:
            return False
        labels, dates = self.cells[row, self.text[row]], self.cells[row, self.date_columns]
        if len(dates) and not any(map(str.isdigit, "".join(dates))):
            return True
        if not len(labels):
            return False
        opens_in_text = self.text[row, self.filled[row].argmax()]
        remark = opens_in_text and self.values[row] * 2 < max(1, self.value_columns.sum())
        return bool(remark or is_called(labels[0], TOTALS))

    def _is_names(self, row: int) -> bool:
        wide = self.filled[row, self.value_columns].sum() * 2 >= self.value_columns.sum()
        if self.has_date[row] or not wide:
            return False
        return bool(
            self.strays[row] > self.values[row]
            or (self.text[row, self.date_columns].any() and self.filled[row, 1:].all())
            or any(is_called(cell, TIME_LIKE) for cell in self.cells[row, self.value_columns])
        )

    def _is_label_row(self, row: int) -> bool:
        """Units, an index's name or a rule of dashes, but not a row of missing readings."""
        return bool(self.strays[row] or self.date_columns.any())

    def _continues(self, upper: int, lower: int) -> bool:
        adjacent = self.lines[lower] - self.lines[upper] == lower - upper
        return bool(adjacent and (self.filled[upper] == self.filled[lower]).all())

    def _heads(self, row: int) -> bool:
        """Whether the row belongs to the header below it, perhaps as merged cells over groups."""
        below = self.cells[row + 1, self.filled[row + 1]]
        grouped = not self.filled[row, 0] or len(set(below)) < len(below)
        spans = grouped and self.filled[row].sum() > 1 and not self.values[row]
        return bool(spans or self._is_names(row))

    def _is_numbering(self) -> bool:
        """Whether the first row is the 0, 1, 2... that pandas gives to unnamed columns."""
        first = list(self.cells[0])
        names = first[1:] if first[0] == "" else first
        whole = all(cell.lstrip("-").isdigit() for cell in self.cells[1:20].ravel())
        return names == [str(at) for at in range(len(names))] and (first[0] == "" or not whole)
