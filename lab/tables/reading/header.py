"""Finds the table in a grid of cells: its header, its body, and the notes around them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from lab.errors import some
from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import looks_dated
from lab.tables.reading.names import TIME, TIME_LIKE, TOTALS, column_names, is_called
from lab.tables.reading.numbers import is_missing, looks_numeric
from lab.tables.reading.sheet import TEXT, Sheet, as_text, each_column

EDGE_ROWS = 300  # a title or notes are looked for this far from each end
EDGE_CELLS = 30_000  # and less far in a very wide table


class CellKinds:
    """Sorts the cells at both ends of a grid into values (numbers or dates), text and missing.

    Masks are (rows, columns), over the rows that `lines` names.
    """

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
        unitless = "-" in self.cells[row] and not self.filled[row, 0]
        return bool(self.strays[row] or self.date_columns.any() or unitless)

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


def grid_sheet(sheet: Sheet, options: ReadOptions) -> Sheet:
    """`sheet` holds every cell of a file. The result holds its data rows."""
    filled = _filled(sheet.cells)
    grid = sheet.cells if filled.all() else sheet.cells.loc[filled.any(1), filled.any(0)]
    if grid.empty:
        raise sheet.error("it is empty.")
    kinds = CellKinds(grid, options)
    if (turned := _transposed(grid, kinds)) is not None:
        sheet.notes.append("Times run across the columns, so each row was read as a channel.")
        return grid_sheet(replace(sheet, cells=turned, row_word="column", reshaped=True), options)
    if options.header_line is None:
        rows = kinds.header_rows()
    else:
        rows = np.flatnonzero(kinds.lines == options.header_line).tolist()
        if options.header_line and not rows:
            raise sheet.error(f"{option('header_line')} names a line that holds no header.")
    start, end = (rows[-1] + 1 if rows else 0), len(kinds.lines)
    while not rows and start < end and kinds.is_note(start):
        start += 1
    while end > start and kinds.is_note(end - 1):
        end -= 1
    if end == start or not kinds.value_columns.any():
        raise sheet.error("no rows of numbers were found.")
    body = grid.loc[kinds.lines[start] : kinds.lines[end - 1]]
    span = pd.RangeIndex(body.index[0], body.index[-1])
    for label, lines in (
        ("Skipped as comments", sheet.comments),
        ("Skipped above the table", kinds.lines[: min([*rows, start])]),
        ("Header", kinds.lines[rows] if len(rows) > 1 else []),
        ("Skipped as empty", span.difference(body.index).difference(sheet.comments)),
        ("Skipped below the table", kinds.lines[end:]),
    ):
        if len(lines):
            sheet.notes.append(f"{label}: {sheet.row_word}{'s' * (len(lines) > 1)} {some(lines)}.")
    header = _written(grid.loc[kinds.lines[rows]])
    in_body = filled[sheet.cells.index.slice_indexer(*body.index[[0, -1]])].any(0)[filled.any(0)]
    if not (used := in_body | (header[-2:] != "").any(0)).all():  # a wide title adds no columns
        body, header = body.loc[:, used], header[:, used]
    if not rows:
        names = [f"x{at}" for at in range(body.shape[1])]
        return replace(sheet, cells=body.set_axis(names, axis=1).infer_objects(), headerless=True)
    body = _without_repeats(sheet, body, header)
    if not any(header[:, -1]):
        header = _mend_short_header(sheet, body, header)
    names, ticker = column_names(header.tolist())
    cells = body.set_axis(names, axis=1).infer_objects()
    return replace(sheet, cells=cells, name=ticker or sheet.name)


def _written(cells: pd.DataFrame) -> np.ndarray:
    """A few rows as text, exactly as they were written."""
    values = cells.to_numpy(dtype=object)
    return np.where(pd.isna(values), "", values).astype(str)


def _filled(grid: pd.DataFrame) -> np.ndarray:
    """Which cells hold more than spaces."""

    def filled(column: pd.Series) -> np.ndarray:
        cells = pa.array(column.astype(TEXT))
        written = pc.cast(pc.binary_length(cells), pa.bool_())
        return np.asarray(pc.and_not(written, pc.utf8_is_space(cells)).fill_null(False))

    return np.array(each_column(filled, grid), bool).reshape(grid.shape[::-1]).T


def _transposed(grid: pd.DataFrame, kinds: CellKinds) -> pd.DataFrame | None:
    """Statistics offices put a label first in each row, and dates or years across the top."""
    if kinds.date_columns.any() or kinds.value_columns[0]:
        return None
    for row in range(min(20, len(kinds.lines) - 1)):
        years = np.array([c.isdecimal() and 1800 < int(c[:9]) < 2100 for c in kinds.cells[row]])
        yearly = years.any() and (np.diff(kinds.cells[row, years].astype(int)) == 1).all()
        timed = years if yearly else kinds.dated[row].copy()
        if timed.sum() >= 4 and timed.sum() * 2 > kinds.filled[row].sum() and not timed[0]:
            labels = grid.columns[kinds.text[row + 1 :].any(0) & ~timed]
            below = grid.loc[kinds.lines[row] :]
            label = max(labels, key=lambda name: below[name].nunique(), default=grid.columns[0])
            turned = below[[label, *grid.columns[timed]]].T
            turned.iloc[0, 0] = "Date"
            return turned.set_axis([0, *(grid.columns[timed] + 1)])
    return None


def _without_repeats(sheet: Sheet, body: pd.DataFrame, header: np.ndarray) -> pd.DataFrame:
    """Files joined end to end repeat their header. Under a title, it starts another table."""
    first = body.iloc[:, 0].astype(TEXT).fillna("")
    suspects = np.flatnonzero(first.isin(header[:, 0]))
    if not len(suspects):
        return body
    repeats = suspects[(_written(body.iloc[suspects])[:, None] == header).all(2).any(1)]
    above = body.iloc[np.setdiff1d(repeats - 1, [-1, *repeats])]
    if (titled := (_filled(above).sum(1) == 1) & (body.shape[1] > 2)).any():
        raise sheet.error(
            "a second table starts here. Keep one table in the file.", above.index[titled.argmax()]
        )
    return body.drop(body.index[repeats])


def _mend_short_header(sheet: Sheet, body: pd.DataFrame, header: np.ndarray) -> np.ndarray:
    """R writes no name over its row names. Other numbers past the header mean a split cell."""
    first, last = as_text(body.iloc[:3, 0]), as_text(body.iloc[:, -1])
    dated = looks_dated(first).all() and not any(is_called(name, TIME) for name in header[:, 0])
    if (dated or list(first) == ["1", "2", "3"]) and (last != "").all() and all(header[-1, :-1]):
        return np.roll(header, 1, axis=1)
    if (extra := looks_numeric(last)).any():
        raise sheet.error(
            "there are more cells than column names. Name every column, put quotes around "
            f"numbers that hold the separator, or set {option('header_line')}.",
            extra.idxmax(),
        )
    return header
