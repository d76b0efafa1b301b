"""Points and paths from tables, pictures and named shapes, paired so that their columns agree."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lab.clouds.columns import match_columns
from lab.clouds.flows.geometry import UNLIKE_UNITS
from lab.clouds.shapes import (
    PATH_SHAPES,
    PICTURE_SUFFIXES,
    SHAPES,
    path_shape,
    picture_points,
    shape,
)
from lab.errors import InputError
from lab.files import PathLike, atomic_path
from lab.tables.options import ReadOptions, option
from lab.tables.points import Points, read_points
from lab.tables.reading import read_table
from lab.tables.table import Table
from lab.tables.windows import Windows, default_window
from lab.tables.writing import write_table

_COUNT, _PATH_COUNT, _PATH_LENGTH = 240, 128, 24
_LEAST_RADIUS = 0.25  # a smaller drawing, such as the blob, is meant to be small and stays so


@dataclass(frozen=True, eq=False)
class CloudPair:
    """Two clouds of points (n, d) or of paths (n, T, d), with `columns` along their last axis.

    `notes` tell the user how they were read, matched and placed. For paths, `labels` name the
    series and the time of each of the source's n T rows.
    """

    source: np.ndarray
    target: np.ndarray
    columns: tuple[str, ...]
    notes: tuple[str, ...]
    labels: pd.DataFrame | None = None

    def table(self, particles: np.ndarray) -> pd.DataFrame:
        """The moved source as a table: a row for each point, or for each step of each path."""
        values = pd.DataFrame(particles.reshape(-1, len(self.columns)), columns=list(self.columns))
        return values if self.labels is None else pd.concat([self.labels, values], axis=1)

    def write(self, particles: np.ndarray, path: Path) -> None:
        """Write the moved source as .npy, or as a table in the format that the suffix names."""
        if path.suffix == ".npy":
            with atomic_path(path) as scratch:
                np.save(scratch, particles)
        else:
            write_table(self.table(particles), path)


def read_cloud(
    name: PathLike, count: int = _COUNT, seed: int = 0, options: ReadOptions | None = None
) -> Points:
    """All the rows of a table, or `count` points of a picture or of a named shape.

    Pictures and shapes are drawings: they have no units, and their `columns` are empty.
    """
    if _is_table(name):
        return read_points(name, options)
    is_picture = Path(name).is_file()
    return Points((picture_points if is_picture else shape)(str(name), count, seed), ())


def read_pair(
    source: PathLike,
    target: PathLike,
    count: int | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    *,
    paths: bool | None = None,
    window: int | None = None,
) -> CloudPair:
    """Read and pair two clouds. By default a drawing gets as many points as the table beside it.

    They are read as `paths` if a `window` is given, or if either of them `holds_paths`.
    """
    names = source, target
    if count is not None and all(map(_is_table, names)):
        raise InputError(f"{option('count')} is for shapes and pictures. All of a file is used.")
    if paths is None:
        paths = window is not None or any(holds_paths(name, options) for name in names)
    if paths:
        first, second = (read_paths(name, options) for name in names)
        return pair_paths(first, second, window, count, seed)
    if window is not None:
        raise InputError(f"{option('window')} is for paths, not for points.")
    tables = {name: read_points(name, options) for name in names if _is_table(name)}
    if count is None:
        count = max((len(table.values) for table in tables.values()), default=_COUNT)
    return pair_clouds(
        tables.get(source) or read_cloud(source, count, seed),
        tables.get(target) or read_cloud(target, count, seed + 1),
    )


def holds_paths(name: PathLike, options: ReadOptions | None = None) -> bool:
    """Whether this is a named law of paths, a 3-axis array, or a table of many series in time."""
    if not _is_table(name):
        return _is_path_shape(name)
    if options and (options.series_column or options.time_column):
        return True
    try:
        table = read_table(name, options)
    except InputError:  # many a table of points makes no sense as series
        return False
    timed = table.series_column and table.time_column and table.short
    return table.series_column == "path" or bool(timed)


def read_paths(name: PathLike, options: ReadOptions | None = None) -> Table | str:
    """The series in a file, or the name of one of the `PATH_SHAPES`."""
    if _is_table(name):
        return read_table(name, options)
    if not _is_path_shape(name):
        raise InputError(
            f"{name} gives points, which cannot be paired with paths. Use a table of series, or "
            f"one of {', '.join(PATH_SHAPES)}."
        )
    return str(name)


def pair_paths(
    source: Table | str,
    target: Table | str,
    window: int | None = None,
    count: int | None = None,
    seed: int = 0,
) -> CloudPair:
    """Cut tables into paths of `window` steps, draw `count` of any named law, and pair the two.

    Short series of one length are taken whole. A named law gets the channels of the table beside
    it, and by default as many paths.
    """
    sides = {0: source, 1: target}
    tables = {at: side for at, side in sides.items() if isinstance(side, Table)}
    if window is None:
        window = default_window(*tables.values()) if tables else _PATH_LENGTH
    cut = {at: _cut(table, window) for at, table in tables.items()}
    size, _, channels = next((one.values.shape for one, _ in cut.values()), (_PATH_COUNT, 0, 2))
    for at, side in sides.items():
        if isinstance(side, str):
            drawn = path_shape(side, size if count is None else count, window, channels, seed + at)
            path, step = np.indices(drawn.shape[:2]).reshape(2, -1)
            cut[at] = Points(drawn, ()), pd.DataFrame({"path": path, "step": step})
    pair, labels = pair_clouds(cut[0][0], cut[1][0]), cut[0][1]
    return replace(pair, labels=labels.drop(columns=list(pair.columns), errors="ignore"))


def pair_clouds(source: Points, target: Points) -> CloudPair:
    """Match the columns of two tables, or place a drawing at a table's centre and scale."""
    x, y, notes = source.values, target.values, [*source.notes, *target.notes]
    if x.shape[-1] != y.shape[-1]:
        raise InputError(
            f"The source has {_coordinates(source)} and the target has {_coordinates(target)}. "
            f"Choose two clouds that match, or pick the columns with {option('columns')}."
        )
    if source.columns and target.columns:
        order, note = match_columns(source.columns, target.columns)
        y = y[..., order]
    elif source.columns:
        y, note = _placed(y, x)
    elif target.columns:
        x, note = _placed(x, y)
    else:
        note = None
    columns = source.columns or target.columns or ("x", "y")
    return CloudPair(x, y, columns, (*notes, note) if note else tuple(notes))


def _is_table(name: PathLike) -> bool:
    if Path(name).is_file():
        return Path(name).suffix.lower() not in PICTURE_SUFFIXES
    if str(name).lower() not in SHAPES | PATH_SHAPES:
        shapes = ", ".join(SHAPES | PATH_SHAPES)
        raise InputError(f"{str(name)!r} is neither a file nor one of the shapes {shapes}.")
    return False


def _is_path_shape(name: PathLike) -> bool:
    return str(name).lower() in PATH_SHAPES


def _cut(table: Table, window: int) -> tuple[Points, pd.DataFrame]:
    """A table's windows that share no row, (n, T, d), and the labels of their n T rows."""
    windows = Windows.cut([series.values for series in table.series], table, window, at_least=1)
    starts, stack = windows.disjoint(), table.stack
    rows = (starts[:, None] + np.arange(window)).ravel()
    labels, notes = {}, (*table.notes, *windows.notes)
    if is_cut := len(rows) < table.rows or len(starts) > len(table.series):
        notes += (
            f"{len(rows):,} of {table.rows:,} rows were cut into {len(starts):,} paths of {window} "
            f"steps. {option('window')} sets another length.",
        )
    if len(table.series) > 1:
        names = np.array([series.name for series in table.series])
        labels[table.series_column or "series"] = names[stack.series[rows]]
    if is_cut:
        labels = {"window" if "path" in labels else "path": np.arange(len(rows)) // window} | labels
    times = [series.times for series in table.series if series.times is not None]
    timed = len(times) == len(table.series)
    labels[table.time_column or "step"] = (np.concatenate(times) if timed else stack.step)[rows]
    return Points(windows.take(starts), table.channels, notes), pd.DataFrame(labels)


def _placed(drawing: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, str]:
    """`drawing` with the mean and the root mean square radius of `table`, and a note of that."""
    drawn, rows = (cloud.reshape(-1, cloud.shape[-1]) for cloud in (drawing, table))
    radius = max(np.linalg.norm(drawn.std(0)), _LEAST_RADIUS)
    spreads = (rows - rows[0]).std(0)
    note = "The shape or picture was placed at the table's centre and scale"
    if table.ndim == 3 or spreads.max() > UNLIKE_UNITS * spreads.min() > 0:
        size, note = spreads * np.sqrt(len(spreads)), f"{note}, in each column's own units"
    else:
        size = np.linalg.norm(spreads) or radius
    return rows.mean(0) + (drawing - drawn.mean(0)) * size / radius, f"{note}."


def _coordinates(cloud: Points) -> str:
    names = f" ({', '.join(cloud.columns[:10])})" if cloud.columns else ""
    return f"{cloud.values.shape[-1]} coordinate(s){names}"
