"""How much the reader takes on. Each limit is checked before the work that it guards."""

from lab.errors import InputError

MAX_BYTES = 500_000_000  # of a file, once unpacked
MAX_CELLS = 50_000_000
MAX_WORKBOOK_CELLS = 5_000_000
MAX_COLUMNS = 5_000


def check_bytes(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} holds more than {MAX_BYTES / 1e6:,.0f} MB, the limit for one file once "
            "unpacked. Keep fewer rows or columns."
        )


def check_shape(rows: int, columns: int, source: str, most_cells: int | None = None) -> None:
    most_cells = most_cells or MAX_CELLS
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > most_cells:
        raise InputError(
            f"{source} has more than {most_cells:,} cells, the limit for its format. "
            "Keep fewer rows or columns."
        )
