"""Finds the table in a grid: its header, and the title above it and the notes below."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.tables.reading.dates import looks_dated
from lab.tables.reading.names import column_names
from lab.tables.reading.numbers import is_missing, looks_numeric
from lab.tables.reading.options import ReadOptions, option
from lab.tables.reading.sheet import TEXT, Sheet, as_text, some
from lab.tables.reading.vocabulary import TIME, TIME_LIKE, TOTALS, is_called

EDGE_ROWS = 300  # a title or notes are looked for this far from each end


class Edges:
    """The kind of each cell in a grid's first and last rows, as (rows, columns) masks."""

    def __init__(self, grid: pd.DataFrame, options: ReadOptions) -> None:
        if len(grid) > 2 * EDGE_ROWS:
            grid = pd.concat([grid.head(EDGE_ROWS), grid.tail(EDGE_ROWS)])
        self.lines = grid.index
        self.cells = grid.astype(TEXT).fillna("").to_numpy(dtype=object)
        flat = as_text(pd.Series(self.cells.ravel()))
        self.filled = (flat != "").to_numpy(bool).reshape(grid.shape)
        present = ~is_missing(flat, options).to_numpy(bool).reshape(grid.shape)
        self.dated = looks_dated(flat).to_numpy(bool).reshape(grid.shape)
        self.value = self.dated | looks_numeric(flat).to_numpy(bool).reshape(grid.shape)
        self.text = present & ~self.value
        body = self.value.sum(1) * 2 >= np.quantile(self.value.sum(1), 0.75)
        self.value_columns = self.value[body].sum(0) > self.text[body].sum(0)
        self.date_columns = self.dated[body].sum(0) * 2 > body.sum()
        self.values = self.value[:, self.value_columns].sum(1)
        self.strays = self.text[:, self.value_columns].sum(1)
        self.usual = max(1.0, float(np.median(self.values[body])))

    def is_names(self, row: int) -> bool:
        wide = self.filled[row, self.value_columns].sum() * 2 >= self.value_columns.sum()
        return wide and (
            self.strays[row] > self.values[row]
            or (self.text[row, self.date_columns].any() and self.filled[row, 1:].all())
            or any(is_called(cell, TIME_LIKE) for cell in self.cells[row, self.value_columns])
        )

    def is_numbering(self) -> bool:
        """Whether the first row is the 0, 1, 2... that pandas gives to unnamed columns."""
        first = list(self.cells[0])
        names = first[1:] if first[0] == "" else first
        whole = all(cell.lstrip("-").isdigit() for cell in self.cells[1:20].ravel())
        return names == [str(at) for at in range(len(names))] and (first[0] == "" or not whole)

    def is_note(self, row: int) -> bool:
        labels = self.cells[row, self.text[row]]
        dates = self.cells[row, self.date_columns]
        if len(dates) and self.dated[row, self.date_columns].any():
            return False
        return (
            (len(labels) > 0 and is_called(labels[0], TOTALS))
            or (len(dates) > 0 and not any(map(str.isdigit, "".join(dates))))
            or (len(labels) > 0 and self.values[row] * 2 < self.usual and self._opens_in_text(row))
        )

    def _opens_in_text(self, row: int) -> bool:
        return self.values[row] == 0 or self.text[row, self.filled[row].argmax()]

    def header_rows(self) -> list[int]:
        """The adjacent rows that end the preamble, which ends at the first run of clean data."""
        clean = (self.strays == 0) & (self.values * 2 > self.usual)
        runs = np.convolve(clean, np.ones(3), "full")[2:]
        start = int(runs.argmax())
        rows = [row for row in range(start) if self.is_names(row)]
        if not rows:
            return [0] if self.is_numbering() else []
        first = last = rows[-1]
        while last + 1 < start and self.values[last + 1] == 0:
            last += 1
        while first and self.lines[first - 1] == self.lines[first] - 1 and self._heads(first - 1):
            first -= 1
        return list(range(first, last + 1))

    def _heads(self, row: int) -> bool:
        spans = self.filled[row].sum() > 1 and not self.filled[row, 0]
        return spans or self.filled[row, 1:].all() or self.is_names(row)


def grid_sheet(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Cut a sheet of raw cells down to its data rows, and name its columns."""
    grid = _without_blanks(sheet.cells)
    if grid.empty:
        raise sheet.error("it is empty.")
    edges = Edges(grid, options)
    if not edges.value_columns.any():
        raise sheet.error("no rows of numbers were found.")
    if options.header_line is None:
        rows = edges.header_rows()
    else:
        rows = np.flatnonzero(edges.lines == options.header_line).tolist()
        if options.header_line and not rows:
            raise sheet.error(f"{option('header_line')} names a line that holds no header.")
    start, end = (rows[-1] + 1 if rows else 0), len(edges.lines)
    while not rows and start < end and edges.is_note(start):
        start += 1
    while end > start and edges.is_note(end - 1):
        end -= 1
    if end == start:
        raise sheet.error("no rows of numbers were found.")
    for place, lines in ("above", edges.lines[: min([*rows, start])]), ("below", edges.lines[end:]):
        if len(lines):
            sheet.notes.append(f"Skipped {place} the table: {sheet.row_word} {some(lines)}.")
    body = grid.loc[edges.lines[start] : edges.lines[end - 1]]
    if not rows:
        body = _without_blanks(body)
        names = [f"x{at}" for at in range(body.shape[1])]
        return replace(sheet, cells=body.set_axis(names, axis=1).infer_objects(), headerless=True)
    return _named(sheet, body, edges.cells[rows])


def _without_blanks(grid: pd.DataFrame) -> pd.DataFrame:
    filled = grid.apply(lambda column: column.astype(TEXT).fillna("").str.strip() != "")
    mask = filled.to_numpy(bool)
    return grid.loc[mask.any(1), mask.any(0)]


def _named(sheet: Sheet, body: pd.DataFrame, header: np.ndarray) -> Sheet:
    for row in header:  # files joined end to end repeat their header
        same = body[body.iloc[:, 0].astype(TEXT).fillna("") == row[0]]
        body = body.drop(same.index[(same.astype(TEXT).fillna("") == row).all(axis=1)])
    header = np.char.strip(header.astype(str))
    if not any(header[:, -1]):
        header = _mend_short_header(sheet, body, header)
    names, ticker = column_names(header.tolist())
    cells = body.set_axis(names, axis=1).infer_objects()
    return replace(sheet, cells=cells, name=ticker or sheet.name)


def _mend_short_header(sheet: Sheet, body: pd.DataFrame, header: np.ndarray) -> np.ndarray:
    """R writes no name over its row names. Other numbers past the header mean a split cell."""
    first, last = as_text(body.iloc[:, 0]), as_text(body.iloc[:, -1])
    row_names = list(first.head(3)) == ["1", "2", "3"] or looks_dated(first.head(3)).all()
    named_time = any(is_called(name, TIME) for name in header[:, 0])
    if (last != "").all() and all(header[-1, :-1]) and row_names:
        if first.iloc[0] == "1" or not named_time:
            return np.roll(header, 1, axis=1)
    if (extra := looks_numeric(last)).any():
        raise sheet.error(
            "there are more cells than column names. Name every column, put quotes around "
            f"numbers that hold the separator, or set {option('header_line')}.",
            extra.idxmax(),
        )
    return header
