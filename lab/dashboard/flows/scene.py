"""What a race is run on: its settings, and the source and target that they come to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lab.clouds import ALPHA, LAM, PICTURE_SUFFIXES, picture_points, shape
from lab.errors import InputError
from lab.tables.points import read_points

MIN_COUNT, DEFAULT_COUNT, MAX_COUNT = 2, 240, 2_000
MAX_DIMENSIONS = 50
_PLANE = ("x", "y")


@dataclass(frozen=True, eq=False)
class PointFile:
    """Uploaded (n, d) points. A picture's have no `columns`."""

    name: str
    values: np.ndarray
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path) -> "PointFile":
        if path.suffix.lower() in PICTURE_SUFFIXES:
            return cls(path.name, picture_points(path, MAX_COUNT))
        points = read_points(path)
        if len(points.columns) > MAX_DIMENSIONS:
            raise InputError(
                f"{path.name} has {len(points.columns):,} coordinates, and the dashboard's limit "
                f"is {MAX_DIMENSIONS}. `lab flow` takes more."
            )
        return cls(path.name, points.values, points.columns, points.notes)


@dataclass(frozen=True)
class Settings:
    """A cloud is the name of a shape, or an upload. None leaves a number to the flow."""

    source: str | PointFile = "blob"
    target: str | PointFile = "rings"
    count: int = DEFAULT_COUNT
    bandwidth: float | None = None
    alpha: float = ALPHA
    lam: float = LAM
    optimizer: str = "lbfgs"
    step_size: float | None = None
    device: str = "auto"

    def options(self, divergence: str) -> dict[str, Any]:
        """The arguments of `flow_steps` that bear on `divergence`."""
        own = {"kkl": {"alpha": self.alpha}, "kale": {"lam": self.lam}}.get(divergence, {})
        return {
            "bandwidth": self.bandwidth,
            "optimizer": self.optimizer,
            "step_size": self.step_size if self.optimizer == "descent" else None,
            "device": self.device,
            **own,
        }


@dataclass(frozen=True, eq=False)
class Scene:
    """`source` (n, d) and `target` (m, d), with their coordinates in the order of `columns`."""

    source: np.ndarray
    target: np.ndarray
    columns: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> "Scene":
        count = settings.count
        if count not in range(MIN_COUNT, MAX_COUNT + 1):
            raise InputError(f"The particle count must be from {MIN_COUNT} to {MAX_COUNT:,}.")
        source, columns, source_notes = _points(settings.source, count, seed=0)
        target, target_columns, target_notes = _points(settings.target, count, seed=1)
        notes = (*source_notes, *target_notes)
        if source.shape[1] != target.shape[1]:
            raise InputError(
                f"The source has {source.shape[1]} coordinate(s) and the target has "
                f"{target.shape[1]}. Choose or upload two clouds that match."
            )
        if columns and sorted(columns) == sorted(target_columns):
            target = target[:, [target_columns.index(name) for name in columns]]
        columns = columns or target_columns or _PLANE
        if len(columns) > 2:
            shown = " and ".join(columns[:2])
            notes += (f"All {len(columns)} coordinates move, and the pictures show {shown}.",)
        return cls(source, target, columns, notes)

    def corners(self) -> np.ndarray:
        """(2, 2): the lower left and upper right of a view with a margin around both clouds."""
        points = in_plane(np.concatenate([self.source, self.target]))
        low, high = points.min(0), points.max(0)
        margin = 0.07 * ((high - low).max() or 1.0)
        return np.stack([low - margin, high + margin])


def in_plane(points: np.ndarray) -> np.ndarray:
    """The first two coordinates. Points on a line lie along the x axis."""
    return points[:, :2] if points.shape[1] > 1 else np.pad(points, ((0, 0), (0, 1)))


def resampled(points: np.ndarray, count: int) -> np.ndarray:
    """`count` of `points`, in their order: a random part, or all with some repeated."""
    order = np.random.default_rng(0).permutation(len(points))
    return points[np.sort(np.resize(order, count))]


def _points(
    cloud: str | PointFile, count: int, seed: int
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
    if isinstance(cloud, str):
        return shape(cloud, count, seed), (), ()
    rows, notes = len(cloud.values), cloud.notes
    if cloud.columns and rows > count:
        notes += (f"A random {count:,} of the {rows:,} points of {cloud.name} are used.",)
    return resampled(cloud.values, min(count, rows)), cloud.columns, notes
