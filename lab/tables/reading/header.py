"""Cuts a grid of cells down to its table, and names the columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lab.tables.options import ReadOptions, option
from lab.tables.reading.dates import looks_dated
from lab.tables.reading.edges import Edges
from lab.tables.reading.names import column_names
from lab.tables.reading.numerals import looks_numeric
from lab.tables.reading.sheet import TEXT, Sheet, as_text, some
from lab.tables.reading.vocabulary import TIME, is_called


def grid_sheet(sheet: Sheet, options: ReadOptions) -> Sheet:
    """`sheet` holds every cell of a file. The result holds its data rows."""
    filled = _filled(sheet.cells)
    grid = sheet.cells if filled.all() else sheet.cells.loc[filled.any(1), filled.any(0)]
    if grid.empty:
        raise sheet.error("it is empty.")
    edges = Edges(grid, options)
    if (turned := _turned(grid, edges)) is not None:
        sheet.notes.append("Times run across the columns, so each row was read as a channel.")
        return grid_sheet(replace(sheet, cells=turned, row_word="column"), options)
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
    if end == start or not edges.value_columns.any():
        raise sheet.error("no rows of numbers were found.")
    body = grid.loc[edges.lines[start] : edges.lines[end - 1]]
    for label, lines in (
        ("Skipped above the table", edges.lines[: min([*rows, start])]),
        ("Header", edges.lines[rows] if len(rows) > 1 else []),
        ("Skipped as empty", pd.RangeIndex(body.index[0], body.index[-1]).difference(body.index)),
        ("Skipped below the table", edges.lines[end:]),
    ):
        if len(lines):
            sheet.notes.append(f"{label}: {sheet.row_word}{'s' * (len(lines) > 1)} {some(lines)}.")
    header = _written(grid.loc[edges.lines[rows]])
    in_body = filled[sheet.cells.index.isin(body.index)][:, filled.any(0)].any(0)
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
    columns = [pa.array(grid[name].astype(TEXT)) for name in grid]
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.large_string()))
    return np.asarray(pc.not_equal(cells, "").fill_null(False)).reshape(grid.shape[::-1]).T


def _turned(grid: pd.DataFrame, edges: Edges) -> pd.DataFrame | None:
    """Statistics offices put a label first in each row, and dates or years across the top."""
    if edges.date_columns.any() or edges.value_columns[0]:
        return None
    for row in range(min(20, len(edges.lines) - 1)):
        years = np.array([c.isdecimal() and 1800 < int(c[:9]) < 2100 for c in edges.cells[row]])
        yearly = years.any() and (np.diff(edges.cells[row, years].astype(int)) == 1).all()
        timed = years if yearly else edges.dated[row].copy()
        if timed.sum() >= 4 and timed.sum() * 2 > edges.filled[row].sum() and not timed[0]:
            labels = grid.columns[edges.text[row + 1 :].any(0) & ~timed]
            below = grid.loc[edges.lines[row] :]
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
