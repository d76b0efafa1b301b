"""An Excel workbook as a grid of cells."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence

import pandas as pd

from lab.errors import InputError, some
from lab.tables.options import ReadOptions, option
from lab.tables.reading.sheet import Sheet, check_bytes, check_shape

Rows = Iterable[Sequence[object]]
# "Strict Open XML" workbooks differ from usual ones in their namespaces, which openpyxl lacks.
STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/")
USUAL = rb"http://schemas.openxmlformats.org/\1/2006/"


def workbook_cells(raw: bytes, source: str, stem: str, options: ReadOptions) -> Sheet:
    """The cells of the one visible sheet that holds a table, indexed by row number."""
    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        sheets, shown = _xlsx_sheets(raw, source) if raw.startswith(b"PK") else _xls_sheets(raw)
        if options.sheet is not None and options.sheet not in sheets:
            raise InputError(
                f"{source} has no sheet {options.sheet!r}. Its sheets are {some(sheets, 20)}."
            )
        names = shown if options.sheet is None else [options.sheet]
        grids = {name: _grid(sheets[name], source) for name in names}
    counts = {name: _rows_with_digits(grid) for name, grid in grids.items()}
    # A cover or a sheet of notes is short beside the data.
    tables = [name for name in names if counts[name] >= min(20, max(counts.values()) / 4)]
    if len(tables) > 1 and max(counts.values()):
        raise InputError(
            f"{source} has tables on several sheets: {some(tables)}. "
            f"Choose one with {option('sheet', tables[0])}."
        )
    notes = [f"Read the sheet {tables[0]!r}."] if len(sheets) > 1 else []
    return Sheet(grids[tables[0]], source, stem, "row", notes=notes)


def _xlsx_sheets(raw: bytes, source: str) -> tuple[dict[str, Rows], list[str]]:
    """Each sheet's rows, and the names of the sheets that are not hidden."""
    import openpyxl

    usual = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as archive, zipfile.ZipFile(usual, "w") as copy:
        check_bytes(sum(member.file_size for member in archive.infolist()), source)
        for name in archive.namelist():
            part = archive.read(name)
            if name.startswith("xl/worksheets/"):  # counting cells is far quicker than parsing them
                check_shape(part.count(b"</c>"), 1, source, workbook=True)
            copy.writestr(name, STRICT.sub(USUAL, part))
    book = openpyxl.load_workbook(usual, read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # many writers state them wrongly
    shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: sheet.iter_rows(values_only=True) for sheet in book.worksheets}, shown


def _xls_sheets(raw: bytes) -> tuple[dict[str, Rows], list[str]]:
    file = pd.ExcelFile(io.BytesIO(raw))
    shown = [sheet.name for sheet in file.book.sheets() if not sheet.visibility]
    frames = file.parse(None, header=None, dtype=object, na_filter=False)
    return {name: frame.to_numpy().tolist() for name, frame in frames.items()}, shown


def _grid(rows: Rows, source: str) -> pd.DataFrame:
    filled: dict[int, dict[int, object]] = {}
    seen = 0
    for number, row in enumerate(rows, 1):
        seen += len(row)  # with the blanks before a far-off cell
        check_shape(seen, 1, source)
        if cells := {at: cell for at, cell in enumerate(row) if cell not in (None, "")}:
            filled[number] = cells
    columns = sorted({at for cells in filled.values() for at in cells})
    check_shape(len(filled), len(columns), source, workbook=True)
    table = [[cells.get(at) for at in columns] for cells in filled.values()]
    return pd.DataFrame(table, index=list(filled), dtype=object)


def _rows_with_digits(grid: pd.DataFrame) -> int:
    rows = grid.head(500).to_numpy()
    return sum(any(str(cell).lstrip("-$€£")[:1].isdigit() for cell in row) for row in rows)
