"""Clouds from tables, pictures and named shapes, paired so that their coordinates agree."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lab.clouds.shapes import PICTURE_SUFFIXES, SHAPES, picture_points, shape
from lab.errors import InputError
from lab.files import PathLike, atomic_path
from lab.tables.options import ReadOptions, option
from lab.tables.points import Points, read_points
from lab.tables.writing import write_table

_COUNT = 240
_LEAST_RADIUS = 0.25  # a smaller drawing, such as the blob, is meant to be small and stays so
_UNLIKE_UNITS = 10  # columns whose spreads differ by this factor are taken to have different units


@dataclass(frozen=True, eq=False)
class CloudPair:
    """`source` (n, d) and `target` (m, d), both with their coordinates in the order of `columns`.

    `notes` tell the user how the two were read, matched and placed.
    """

    source: np.ndarray
    target: np.ndarray
    columns: tuple[str, ...]
    notes: tuple[str, ...]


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
) -> CloudPair:
    """Read and pair two clouds. By default a drawing gets as many points as the table beside it."""
    tables = {name: read_points(name, options) for name in (source, target) if _is_table(name)}
    if count is None:
        count = max((len(table.values) for table in tables.values()), default=_COUNT)
    elif source in tables and target in tables:
        raise InputError("--count is for shapes and pictures. Every point of a file is used.")
    return pair_clouds(
        tables.get(source) or read_cloud(source, count, seed),
        tables.get(target) or read_cloud(target, count, seed + 1),
    )


def pair_clouds(source: Points, target: Points) -> CloudPair:
    """Match the columns of two tables, or place a drawing at a table's centre and scale."""
    x, y, notes = source.values, target.values, [*source.notes, *target.notes]
    if x.shape[1] != y.shape[1]:
        raise InputError(
            f"The source has {_coordinates(source)} and the target has {_coordinates(target)}. "
            f"Choose two clouds that match, or pick the columns with {option('columns')}."
        )
    if source.columns and target.columns:
        order, note = match_columns(source.columns, target.columns)
        y = y[:, order]
    elif source.columns:
        y, note = _placed(y, x)
    elif target.columns:
        x, note = _placed(x, y)
    else:
        note = None
    columns = source.columns or target.columns or ("x", "y")
    return CloudPair(x, y, columns, (*notes, note) if note else tuple(notes))


def match_columns(names: Sequence[str], others: Sequence[str]) -> tuple[list[int], str | None]:
    """The position in `others` of each of `names`, and a note if any was paired by position.

    Names match whatever their case and spacing. Those left over are paired in their order.
    """
    found: dict[int, int] = {}
    # The reader calls the columns of a file without a header x0, x1, ..., which says nothing.
    made_up = [f"x{at}" for at in range(len(names))]
    if made_up not in (list(names), list(others)) or sorted(names) == sorted(others):
        for key in (str, _folded):
            free = {key(name): at for at, name in enumerate(others) if at not in found.values()}
            for at, name in enumerate(names):
                if at not in found and key(name) in free:
                    found[at] = free.pop(key(name))
    rest = (at for at in range(len(others)) if at not in found.values())
    order = [found[at] if at in found else next(rest) for at in range(len(names))]
    pairs = [f"{names[at]} with {others[to]}" for at, to in enumerate(order) if at not in found]
    return order, f"Columns were paired by position: {', '.join(pairs)}." if pairs else None


def write_cloud(values: np.ndarray, columns: Sequence[str], path: Path) -> None:
    """Write (n, d) points as .npy, or as a table in the format that the suffix names."""
    if path.suffix == ".npy":
        with atomic_path(path) as scratch:
            np.save(scratch, values)
    else:
        write_table(pd.DataFrame(values, columns=list(columns)), path)


def _is_table(name: PathLike) -> bool:
    if Path(name).is_file():
        return Path(name).suffix.lower() not in PICTURE_SUFFIXES
    if str(name).lower() not in SHAPES:
        shapes = ", ".join(SHAPES)
        raise InputError(f"{str(name)!r} is neither a file nor one of the shapes {shapes}.")
    return False


def _placed(drawing: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, str]:
    """`drawing` with the mean and the root mean square radius of `table`, and a note of that."""
    centred = drawing - drawing.mean(0)
    radius = max(np.linalg.norm(centred.std(0)), _LEAST_RADIUS)
    spreads = (table - table[0]).std(0)
    note = "The shape or picture was placed at the table's centre and scale"
    if spreads.max() > _UNLIKE_UNITS * spreads.min() > 0:
        size, note = spreads * np.sqrt(2), f"{note}, in each column's own units"
    else:
        size = np.linalg.norm(spreads) or radius
    return table.mean(0) + centred * size / radius, f"{note}."


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _coordinates(cloud: Points) -> str:
    names = f" ({', '.join(cloud.columns[:10])})" if cloud.columns else ""
    return f"{cloud.values.shape[1]} coordinate(s){names}"
