"""The clouds that `lab flow` reads and writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lab.clouds import PICTURE_SUFFIXES, SHAPES, picture_points, shape
from lab.errors import InputError
from lab.files import atomic_path
from lab.tables.points import Points, read_points
from lab.tables.reading import ReadOptions
from lab.tables.writing import check_format, write_table


def read_clouds(
    source: str, target: str, count: int | None, seed: int, options: ReadOptions
) -> tuple[Points, Points]:
    """Both clouds, with their coordinates in the same order."""
    files = [read_points(name, options) if _is_table(name) else None for name in (source, target)]
    tables = [points for points in files if points]
    if count is not None and len(tables) == 2:
        raise InputError("--count is for shapes and pictures. Every point of a file is used.")
    if count is None:
        count = len(tables[0].values) if tables else 240
    columns = tables[0].columns if tables and len(tables[0].columns) == 2 else ("x", "y")
    start = files[0] or Points(_drawn(source, count, seed), columns)
    goal = files[1] or Points(_drawn(target, count, seed + 1), columns)
    if sorted(start.columns) == sorted(goal.columns):
        order = [goal.columns.index(name) for name in start.columns]
        goal = replace(goal, values=goal.values[:, order], columns=start.columns)
    return start, goal


def check_points_format(path: Path) -> None:
    if path.suffix != ".npy":
        check_format(path)


def write_points(values: np.ndarray, columns: tuple[str, ...], path: Path) -> None:
    if path.suffix == ".npy":
        with atomic_path(path) as scratch:
            np.save(scratch, values)
    else:
        write_table(pd.DataFrame(values, columns=list(columns)), path)


def _is_table(name: str) -> bool:
    if Path(name).is_file():
        return Path(name).suffix.lower() not in PICTURE_SUFFIXES
    if name.lower() not in SHAPES:
        raise InputError(f"{name!r} is neither a file nor one of the shapes {', '.join(SHAPES)}.")
    return False


def _drawn(name: str, count: int, seed: int) -> np.ndarray:
    return picture_points(name, count, seed) if Path(name).is_file() else shape(name, count, seed)
