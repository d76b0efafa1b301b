"""Opens whatever the user hands over, as one sheet for each file, frame or array."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_integer_dtype

from lab.errors import InputError
from lab.frames import as_pandas
from lab.tables.options import ReadOptions
from lab.tables.reading.header import grid_sheet
from lab.tables.reading.names import column_names, distinct
from lab.tables.reading.sheet import Sheet, bytes_left, check_bytes, check_shape
from lab.tables.reading.text import text_cells
from lab.tables.reading.workbook import workbook_cells

UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".dat", ".xlsx", ".xlsm", ".xls", ".parquet", ".npy"}
PARQUET_PARTS = ("*=*/**/*.parquet", "part[-.][0-9]*.parquet")
OTHER_FORMATS = {".pkl", ".pickle", ".npz", ".ods", ".xlsb", ".h5", ".feather", ".pdf", ".pt"}


def open_sheets(source: Any, options: ReadOptions) -> Iterator[Sheet]:
    source = as_pandas(source)
    if isinstance(source, str | os.PathLike):
        yield from _path_sheets(Path(source).expanduser(), options)
    elif isinstance(source, Sheet):  # opened already, and kept as it was for its next reader
        yield deepcopy(source)
    elif isinstance(source, pd.DataFrame | pd.Series):
        yield frame_sheet(source, "the DataFrame", "series")
    elif isinstance(source, list | tuple) and all(
        isinstance(part, str | os.PathLike | pd.Series | Sheet)
        or getattr(part, "ndim", None) in (1, 2)
        or hasattr(part, "__arrow_c_stream__")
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
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path}: this format is not read. Save it as CSV, .xlsx or Parquet.")
    try:
        if not path.is_dir():
            for name, raw in _contents(path):
                yield _sheet(raw, name, options)
        elif any(any(path.glob(pattern)) for pattern in PARQUET_PARTS):
            yield _parquet_folder(path)
        else:
            for file in _tables(path, filter(Path.is_file, path.iterdir())):
                yield from _path_sheets(file, options)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise InputError(f"{path} cannot be read: {error}") from error


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in UNPACKERS else path


def _tables(container: Path, files: Iterable[Path]) -> list[Path]:
    """The files of a folder or archive that hold tables, going by their names."""
    tables = [
        file
        for file in sorted(files)
        if _unpacked(file).suffix.lower() in {*SUFFIXES, ".zip"}
        and not file.name.lower().startswith((".", "~$", "readme", "license"))
    ]
    if not tables:
        raise InputError(f"{container} holds no CSV, TSV, Excel, Parquet or .npy file.")
    return tables


def _contents(path: Path) -> Iterator[tuple[Path, bytes]]:
    """The bytes of a file, or of each table in a .zip, unpacked no further than the limit."""
    check_bytes(path.stat().st_size, str(path))
    size = 0
    for name, stream in _streams(path):
        unpack = UNPACKERS.get(name.suffix.lower(), nullcontext)
        with stream, unpack(stream) as unpacked:
            raw = unpacked.read(bytes_left(size) + 1)
        check_bytes(size := size + len(raw), str(path))
        yield name, raw


def _streams(path: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    if path.suffix.lower() != ".zip":
        yield path, path.open("rb")
        return
    with zipfile.ZipFile(path) as archive:
        members = {Path(member.filename): member for member in archive.infolist()}
        names = _tables(path, members)
        check_bytes(sum(members[name].file_size for name in names), str(path))
        for name in names:
            yield path / name, archive.open(members[name])


def _parquet_folder(path: Path) -> Sheet:
    """One table saved in parts. Folders named like `ticker=IBM` become columns."""
    from pyarrow.dataset import dataset

    parts = dataset(path, partitioning="hive")
    check_shape(parts.count_rows(), len(parts.schema), str(path))
    return frame_sheet(as_pandas(parts.to_table()), str(path), path.stem)


def _sheet(raw: bytes, path: Path, options: ReadOptions) -> Sheet:
    """Go by the content, since many a ".xls" export is text."""
    source, name = str(path), _unpacked(path).stem
    if raw.startswith(b"\x93NUMPY"):
        return array_sheet(np.load(io.BytesIO(raw), allow_pickle=False), source, name)
    if raw.startswith(b"PAR1") and raw.endswith(b"PAR1"):
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(io.BytesIO(raw))
        check_shape(file.metadata.num_rows, file.metadata.num_columns, source)
        return frame_sheet(as_pandas(file.read()), source, name)
    cells = workbook_cells if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else text_cells
    return grid_sheet(cells(raw, source, name, options), options)


def frame_sheet(data: pd.DataFrame | pd.Series, source: str, name: str) -> Sheet:
    """The frame's index becomes columns, unless it only numbers the rows."""
    if isinstance(data, pd.Series):
        data = data.to_frame("value" if data.name is None else data.name)
    if data.empty:
        raise InputError(f"{source} is empty.")
    check_shape(len(data), data.shape[1], source)
    levels = range(data.columns.nlevels)
    names, ticker = column_names(
        [[str(label) for label in data.columns.get_level_values(at)] for at in levels]
    )
    index: dict[str, pd.Index] = {}
    for at in range(data.index.nlevels):
        level, is_last = data.index.get_level_values(at), at == data.index.nlevels - 1
        if level.name is not None:
            title = str(level.name)
        elif is_last and is_integer_dtype(level):
            continue
        elif level.dtype.kind in "mM" or is_float_dtype(level):
            title = "time"
        else:
            title = "index" if is_last else "series"
        if level.name is None or title not in names:  # else set_index(drop=False) kept the column
            index[distinct([*names, *index, title])[-1]] = level
    rows = pd.RangeIndex(1, len(data) + 1)
    cells = data.set_axis(names, axis=1).set_axis(rows)
    cells = pd.concat([pd.DataFrame(index, index=rows), cells], axis=1)
    return Sheet(cells, source, ticker or name, "row", index_columns=list(index))


def array_sheet(data: Any, source: str, name: str) -> Sheet:
    """(T,) and (T, d) are one series; (B, T, d) is B of them, told apart by a `path` column."""
    try:
        if np.ma.is_masked(data):
            data = data.astype(float).filled(np.nan)
        array = np.asarray(data.detach().cpu().double() if hasattr(data, "detach") else data)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} must be a rectangular array of numbers.") from error
    if array.dtype.names:
        return frame_sheet(pd.DataFrame(array), source, name)
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2, 3) or array.size == 0:
        raise InputError(
            "Expected a file, a DataFrame, or a non-empty array of real numbers of shape (T,), "
            f"(T, d) or (B, T, d), but {source} has shape {array.shape} and type {array.dtype}."
        )
    width = 1 if array.ndim == 1 else array.shape[-1]
    check_shape(array.size // width, width, source)
    cells = pd.DataFrame(array.reshape(-1, width), columns=[f"x{at}" for at in range(width)])
    cells.index += 1
    if array.ndim == 3:
        cells.insert(0, "path", np.repeat(np.arange(len(array)), array.shape[1]))
    return Sheet(cells, source, name, "row", is_array=True)


def is_unnamed(source: Any) -> bool:
    """Whether `source` is plain numbers, whose channels can be told only by their order."""
    if isinstance(source, list | tuple):
        return all(map(is_unnamed, source))
    if isinstance(source, Sheet):
        return source.is_array
    if isinstance(source := as_pandas(source), pd.Series):
        return source.name is None
    is_file = isinstance(source, str | os.PathLike)
    return str(source).endswith(".npy") if is_file else hasattr(source, "__dlpack__")
