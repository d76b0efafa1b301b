"""Opens whatever the user hands over, as one sheet for each file, frame or array."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.tables.options import ReadOptions
from lab.tables.reading import limits
from lab.tables.reading.frames import array_sheet, frame_sheet
from lab.tables.reading.header import grid_sheet
from lab.tables.reading.sheet import Sheet
from lab.tables.reading.text import text_cells
from lab.tables.reading.workbook import workbook_cells

UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".dat", ".xlsx", ".xlsm", ".xls", ".parquet", ".npy"}
OTHER_FORMATS = {".pkl", ".pickle", ".npz", ".ods", ".xlsb", ".h5", ".feather", ".pdf", ".pt"}


def open_sheets(source: Any, options: ReadOptions) -> Iterator[Sheet]:
    if isinstance(source, str | os.PathLike):
        yield from _path_sheets(Path(source).expanduser(), options)
    elif isinstance(source, pd.DataFrame | pd.Series):
        yield frame_sheet(source, "the DataFrame", "series")
    elif isinstance(source, list | tuple) and all(
        isinstance(part, str | os.PathLike | pd.Series) or getattr(part, "ndim", None) in (1, 2)
        for part in source
    ):
        if not source:
            raise InputError("No data was given: the list is empty.")
        for part in source:
            yield from open_sheets(part, options)
    else:
        yield array_sheet(source, "the array", "series")


def _path_sheets(path: Path, options: ReadOptions) -> Iterator[Sheet]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.is_file() and _is_table(file)]
        if not files:
            raise InputError(f"{path} holds no CSV, TSV, Excel, Parquet or .npy file.")
        for file in files:
            yield from _path_sheets(file, options)
        return
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path}: this format is not read. Save it as CSV, .xlsx or Parquet.")
    limits.check_bytes(path.stat().st_size, str(path))
    try:
        for name, raw in _contents(path):
            yield _sheet(raw, name, options)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise InputError(f"{path} cannot be read: {error}") from error


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in UNPACKERS else path


def _is_table(path: Path) -> bool:
    aside = path.name.lower().startswith((".", "~$", "readme", "license"))
    return not aside and _unpacked(path).suffix.lower() in SUFFIXES | {".zip"}


def _contents(path: Path) -> Iterator[tuple[Path, bytes]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if _is_table(Path(m.filename))]
            limits.check_bytes(sum(member.file_size for member in members), str(path))
            if not members:
                raise InputError(f"{path} holds no CSV, TSV, Excel, Parquet or .npy file.")
            for member in sorted(members, key=lambda member: member.filename):
                yield path / member.filename, archive.read(member)
        return
    with UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as stream:
        raw = stream.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(raw), str(path))
    yield path, raw


def _sheet(raw: bytes, path: Path, options: ReadOptions) -> Sheet:
    """Go by the content, since many a ".xls" export is text."""
    source, name = str(path), _unpacked(path).stem
    if raw.startswith(b"\x93NUMPY"):
        return array_sheet(np.load(io.BytesIO(raw), allow_pickle=False), source, name)
    if raw.startswith(b"PAR1") and raw.endswith(b"PAR1"):
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(io.BytesIO(raw))
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns, source)
        return frame_sheet(file.read().to_pandas(), source, name)
    cells = workbook_cells if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else text_cells
    return grid_sheet(cells(raw, source, name, options), options)
