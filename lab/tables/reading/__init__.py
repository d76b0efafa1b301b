"""Reads a user's table as people really save it.

A source becomes a `Sheet` of cells under named columns (`sources`, `header`). Its columns are
then sorted into times, series labels and channels (`layout`), and several sheets are combined.
"""

from typing import Any

from lab.tables.options import ReadKeywords, ReadOptions
from lab.tables.reading.combining import combine
from lab.tables.reading.layout import sheet_table
from lab.tables.reading.sources import open_sheets
from lab.tables.table import Table

__all__ = ["ReadKeywords", "ReadOptions", "read_table"]


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read a file, a folder, a DataFrame, a pandas Series, an array, or a list of these.

    An array has shape (T,), (T, d) or (B, T, d). A `Table` is returned as it is.
    """
    if isinstance(source, Table):
        return source
    options = options or ReadOptions()
    sources, tables = [], []
    for sheet in open_sheets(source, options):
        sources.append(sheet.source)
        tables.append(sheet_table(sheet, options))
    return combine(sources, tables)
