"""Points and paths from tables, pictures and named shapes, paired so that their columns agree."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from lab.clouds.cloud import check_range
from lab.clouds.columns import match_columns
from lab.clouds.distances import MOST_EXACT, estimated_w2, w2
from lab.clouds.flows.geometry import UNLIKE_UNITS, column_scale
from lab.clouds.shapes import (
    PATH_SHAPES,
    PICTURE_SUFFIXES,
    SHAPES,
    path_shape,
    picture_points,
    shape,
)
from lab.clouds.table_paths import ModelCoordinates, TablePaths
from lab.errors import InputError
from lab.files import PathLike, atomic_path
from lab.tables.options import ReadOptions, option
from lab.tables.points import Points, read_points
from lab.tables.reading import read_table
from lab.tables.space.rounding import decimals
from lab.tables.windows import default_window
from lab.tables.writing import write_table

_COUNT, _PATH_COUNT, _PATH_LENGTH = 240, 128, 24
_LEAST_RADIUS = 0.25  # a smaller drawing, such as the blob, is meant to be small and stays so


@dataclass(frozen=True, eq=False)
class CloudPair:
    """Two clouds of points (n, d) or of paths (n, T, d), in the coordinates in which they move.

    `decode` gives particles in the data's units, with `columns` along their last axis. `rows` are
    the source's own, and `notes` tell the user how the clouds were read, matched and placed.
    """

    source: np.ndarray
    target: np.ndarray
    columns: tuple[str, ...]
    notes: tuple[str, ...]
    rows: pd.DataFrame
    decode: Callable[[np.ndarray], np.ndarray] = np.asarray

    @cached_property
    def scale(self) -> list[float]:
        """The `column_scale` of the coordinates."""
        return column_scale(*(one.reshape(-1, one.shape[-1]) for one in (self.source, self.target)))

    @property
    def is_large(self) -> bool:
        """Whether either cloud has too many points for W2 to be measured exactly."""
        return max(len(self.source), len(self.target)) > MOST_EXACT

    def distance(self, particles: np.ndarray) -> float:
        """W2 to the target, in units in which every column counts. It is estimated if large."""
        measure = estimated_w2 if self.is_large else w2
        return measure(particles / self.scale, self.target / self.scale)

    def table(self, particles: np.ndarray) -> pd.DataFrame:
        """The moved source as a table: a row for each point, or for each step of each path."""
        table, values = self.rows.copy(), self.decode(particles).reshape(-1, len(self.columns))
        for name, column in zip(self.columns, values.T, strict=True):
            table[name] = column.astype(np.int64) if decimals(column) == 0 else column
        return table

    def write(self, particles: np.ndarray, path: Path) -> None:
        """Write the moved source as .npy, or as a table in the format that the suffix names."""
        if path.suffix == ".npy":
            with atomic_path(path) as scratch:
                np.save(scratch, self.decode(particles))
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
    return Points((picture_points if Path(name).is_file() else shape)(str(name), count, seed))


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
    """Read two clouds and bring them into common coordinates, as `lab flow` does.

    The columns of two tables are matched by name. A shape or a picture is placed at the centre and
    scale of the table beside it.

    Parameters
    ----------
    source, target : str or Path
        Each is a table's file, a picture, or a name that `shape` or `path_shape` takes.
    count : int, optional
        How many points or paths to draw for a name or a picture. By default, as many as the table
        beside it has, or else 240 points or 128 paths.
    seed : int
        Draws them.
    options : ReadOptions, optional
        How to read the tables.
    paths : bool, optional
        Read paths, and not points. By default, if there is a `window` or either plainly holds
        paths.
    window : int, optional
        The steps in each path that is cut from a table.

    Returns
    -------
    CloudPair
        Pass its `source` and `target` to `lab.flow`. Its `table(particles)` gives the moved source
        in the data's units, and its `notes` say what was done.

    Examples
    --------
    >>> from lab.clouds.sources import read_pair
    >>> pair = read_pair("blob", "rings", count=30)
    >>> moved = lab.flow(pair.source, pair.target, steps=3).particles
    >>> list(pair.table(moved))
    ['x', 'y']
    """
    names, options = (source, target), options or ReadOptions()
    if count is not None and all(map(_is_table, names)):
        raise InputError(f"{option('count')} is for shapes and pictures. All of a file is used.")
    if paths is None:
        paths = window is not None or any(_holds_paths(name, options) for name in names)
    if paths:
        first, second = (_read_paths(name, options) for name in names)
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


def pair_clouds(source: Points, target: Points) -> CloudPair:
    """Match the columns of two tables, or place a drawing at a table's centre and scale."""
    for cloud in source, target:
        check_range(f"The values of {cloud.name}", cloud.values)
    order, notes = _matched(source, target)
    x, y = source.values, target.values
    if source.columns and target.columns:
        y = y[:, order]
    elif source.columns or target.columns:
        x, y = (x, _placed(y, x)) if source.columns else (_placed(x, y), y)
        notes += ("The shape or picture was placed at the table's centre and scale.",)
    return CloudPair(x, y, source.columns or target.columns or ("x", "y"), notes, source.rows)


def pair_paths(
    source: TablePaths | str,
    target: TablePaths | str,
    window: int | None = None,
    count: int | None = None,
    seed: int = 0,
    most: int | None = None,
) -> CloudPair:
    """Cut tables into at `most` so many paths of `window` steps, and draw `count` of a named law.

    Beside a table, both clouds are in its `ModelCoordinates`, and a law has by default as many
    paths. Short series of one length are taken whole.
    """
    tables = [side for side in (source, target) if isinstance(side, TablePaths)]
    if not tables:
        size = _PATH_COUNT if count is None else count, _PATH_LENGTH if window is None else window
        x, y = path_shape(str(source), *size, 2, seed), path_shape(str(target), *size, 2, seed + 1)
        return CloudPair(x, y, ("x", "y"), (), _steps(x))
    window = default_window(*(one.table for one in tables)) if window is None else window
    cut = {table: table.cut(window).thinned(most) for table in tables}
    first, home = tables[0], tables[-1]
    order, notes = _matched(cut[first], cut[home])
    coordinates = ModelCoordinates(home, cut, order)
    z = coordinates.encoded[home]

    def encoded(side: TablePaths | str, seed: int) -> np.ndarray:
        if isinstance(side, TablePaths):
            return coordinates.encoded[side]
        drawn = path_shape(side, len(z) if count is None else count, window, z.shape[2], seed)
        return _placed(drawn, z)

    x, y = encoded(source, seed), encoded(target, seed + 1)
    notes += (f"Paths move, and W2 is measured, in the model's coordinates for {home.name}.",)
    rows = cut[first].rows if first is source else _steps(x)
    decode = partial(coordinates.decode, matched=home is target)
    return CloudPair(x, y, first.columns, notes, rows, decode)


def _matched(source: Points, target: Points) -> tuple[list[int], tuple[str, ...]]:
    """The target's column for each of the source's, and the notes on both files and on that."""
    if (size := source.values.shape[-1]) != target.values.shape[-1]:
        raise InputError(
            f"The source has {_coordinates(source)} and the target has {_coordinates(target)}. "
            f"Choose two clouds that match, or pick the columns with {option('columns')}."
        )
    notes = [f"{cloud.name}: {note}" for cloud in (source, target) for note in cloud.notes]
    order, note = list(range(size)), None
    if source.columns and target.columns:
        order, note = match_columns(source.columns, target.columns)
    return order, tuple(dict.fromkeys([*notes, note] if note else notes))


def _holds_paths(name: PathLike, options: ReadOptions) -> bool:
    """Whether this is a named law of paths, a 3-axis array, or a table of many series in time."""
    if not _is_table(name):
        return str(name).lower() in PATH_SHAPES
    if options.series_column or options.time_column:
        return True
    try:
        table = read_table(name, replace(options, absent=options.absent or "none"))
    except InputError:  # many a table of points makes no sense as series
        return False
    return table.is_sample or bool(table.series_column and table.time_column and table.short)


def _read_paths(name: PathLike, options: ReadOptions) -> TablePaths | str:
    """The series in a file, or the name of one of the `PATH_SHAPES`."""
    if _is_table(name):
        return TablePaths.read(name, options)
    if str(name).lower() not in PATH_SHAPES:
        raise InputError(
            f"{name} gives points, which cannot be paired with paths. Use a table of series, or "
            f"one of {', '.join(PATH_SHAPES)}."
        )
    return str(name)


def _is_table(name: PathLike) -> bool:
    if Path(name).is_file():
        return Path(name).suffix.lower() not in PICTURE_SUFFIXES
    if str(name).lower() not in SHAPES | PATH_SHAPES:
        shapes = ", ".join(SHAPES | PATH_SHAPES)
        raise InputError(f"{str(name)!r} is neither a file nor one of the shapes {shapes}.")
    return False


def _steps(paths: np.ndarray) -> pd.DataFrame:
    """The rows of (n, T, d) paths that come from no table."""
    return pd.DataFrame(list(np.ndindex(paths.shape[:2])), columns=["path", "step"])


def _placed(drawing: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`drawing` with the mean and the root mean square radius of `table`."""
    drawn, rows = (cloud.reshape(-1, cloud.shape[-1]) for cloud in (drawing, table))
    radius = max(np.linalg.norm(drawn.std(0)), _LEAST_RADIUS)
    spreads = (rows - rows[0]).std(0)
    if table.ndim == 3 or spreads.max() > UNLIKE_UNITS * spreads.min() > 0:
        size = spreads * np.sqrt(len(spreads))  # in each column's own units
    else:
        size = np.linalg.norm(spreads) or radius
    return rows.mean(0) + (drawing - drawn.mean(0)) * size / radius


def _coordinates(cloud: Points) -> str:
    names = f" ({', '.join(cloud.columns[:10])})" if cloud.columns else ""
    return f"{cloud.values.shape[-1]} coordinate(s){names}"
