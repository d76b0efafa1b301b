"""Puts a table's values back among the columns of the file that it was read from."""

from typing import Any

import numpy as np
import pandas as pd

from lab.tables.options import ReadOptions
from lab.tables.reading.sheet import TEXT, as_text, matches
from lab.tables.reading.sources import open_sheets
from lab.tables.table import Table

_PLAIN_STAMP = r"\d{4}-\d\d-\d\d([ T][\d:.]+)?"


def in_own_columns(
    frame: pd.DataFrame, table: Table, source: Any, options: ReadOptions
) -> pd.DataFrame | None:
    """The columns of `source`, in their order, with the channels and labels taken from `frame`.

    `frame` has the rows of `table` in the order of `source`. A row that reading dropped stays as it
    was. The result is None if reading joined or reshaped the source, so that its rows are no longer
    the table's.
    """
    if table.source_rows is None:
        return None
    sheet, *others = open_sheets(source, options)
    rows = np.unique(table.source_rows)
    if others or sheet.is_array or len(rows) != len(frame):
        return None
    cells = sheet.cells.reset_index(drop=True)
    frame = frame.set_axis(rows).reindex(cells.index)
    is_read = cells.index.isin(rows)
    spelt = {name.casefold(): name for name in cells} | {name: name for name in cells}
    for name in (*table.channels, *table.labels):
        if (own := spelt.get(name, spelt.get(name.casefold()))) is None:
            return None
        cells[own] = (
            frame[name]
            if is_read.all()
            else frame[name].astype(object).where(is_read, cells[own].replace("", None))
        )
    # Reading gives all stamps one zone, so only plain stamps go back as they were read.
    time = table.time_column
    if time in cells and cells[time].dtype == TEXT:
        read, written = frame[time], as_text(cells[time])
        is_plain = (
            read.dtype.kind == "M" and not table.zone and matches(written, _PLAIN_STAMP).all()
        )
        if is_plain and (pd.to_datetime(written, format="ISO8601", errors="coerce") == read).all():
            cells[time] = read
    return cells
