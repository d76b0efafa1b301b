"""What a race is run on: its settings, the two clouds that they come to, and how they are seen."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from lab.clouds import ALPHA, LAM, Snapshot, column_scale, w2
from lab.clouds.sources import CloudPair, pair_clouds, pair_paths, read_cloud
from lab.dashboard.tables import chosen_table
from lab.dashboard.transfers import Upload, check_format
from lab.errors import InputError
from lab.tables.options import ReadOptions, option
from lab.tables.points import Points

MIN_COUNT, DEFAULT_COUNT, MAX_COUNT = 2, 240, 2_000
DEFAULT_PATHS, MAX_PATHS, MAX_LENGTH = 64, 500, 250
MAX_DIMENSIONS = 50
TIME = "time step"

_ARROWS_ACROSS = 17
_UNLIKE_EXTENTS = 4  # past this ratio, a table's two axes get a scale each

Axes = tuple[int | None, int]  # the coordinates drawn across and up; None is a path's time


@dataclass(frozen=True)
class RaceSettings:
    """A cloud is the name of a shape, or an upload. None leaves a number to the flow."""

    source: str | Upload = "blob"
    target: str | Upload = "rings"
    paths: bool = False
    window: int | None = None
    count: int = DEFAULT_COUNT
    bandwidth: float | None = None
    alpha: float = ALPHA
    lam: float = LAM
    optimizer: str = "lbfgs"
    step_size: float | None = None
    device: str = "auto"

    @property
    def clouds(self) -> tuple[object, ...]:
        """The settings that a `Scene` depends on."""
        return self.source, self.target, self.paths, self.window, self.count

    def options(self, divergence: str) -> dict[str, Any]:
        """The arguments of `flow_steps` that bear on `divergence`."""
        own = {"kkl": {"alpha": self.alpha}, "kale": {"lam": self.lam}}.get(divergence, {})
        return {
            "bandwidth": self.bandwidth,
            "optimizer": self.optimizer,
            "step_size": self.step_size,
            "device": self.device,
            **own,
        }


@dataclass(frozen=True, eq=False)
class Scene(CloudPair):
    """A race's two clouds. `scale` is each column's unit, if a table's columns need one each."""

    has_units: bool = False
    scale: list[float] | None = None

    @classmethod
    def of(cls, settings: RaceSettings) -> Self:
        most = MAX_PATHS if settings.paths else MAX_COUNT
        if settings.count not in range(MIN_COUNT, most + 1):
            raise InputError(f"`count` must be from {MIN_COUNT} to {most:,}.")
        pair = _pair_of_paths(settings) if settings.paths else _pair_of_points(settings)
        if len(pair.columns) > MAX_DIMENSIONS:
            raise InputError(
                f"There are {len(pair.columns):,} coordinates, and the dashboard's limit is "
                f"{MAX_DIMENSIONS}. Pick fewer with {option('columns')}."
            )
        has_units = any(map(is_table, (settings.source, settings.target)))
        scale = None if settings.paths else column_scale(pair.source, pair.target)
        return cls(**vars(pair), has_units=has_units, scale=scale)

    def distance(self, particles: np.ndarray) -> float:
        """W2 to the target, in the units that the flows work in."""
        unit = np.array(self.scale or 1.0)
        return w2(particles / unit, self.target / unit)

    @property
    def length(self) -> int:
        """The points in a particle: 1, or the steps of a path."""
        return self.source.shape[1] if self.source.ndim == 3 else 1

    def axes(self, across: str | None, up: str | None) -> Axes:
        """The axes of these names. By default, the first two columns, or a path's first in time."""
        found = {name: index for index, name in enumerate(self.columns)}
        if self.length > 1:
            return found.get(across or ""), found.get(up or "", 0)
        return found.get(across or "", 0), found.get(up or "", min(1, len(found) - 1))

    def axis_names(self, axes: Axes) -> list[str]:
        return [TIME if axis is None else self.columns[axis] for axis in axes]

    def has_equal_axes(self, axes: Axes) -> bool:
        """Whether a unit should be as long across as up. Age and income need a scale each."""
        extents = np.ptp(in_plane(self.target, axes), axis=0)
        alike = not self.has_units or extents.max() <= _UNLIKE_EXTENTS * extents.min()
        return axes[0] is not None and bool(alike)

    def arrows(self, snapshot: Snapshot, axes: Axes) -> np.ndarray:
        """(k, 4): the velocity on a grid, as the x and y of each arrow's tail, then of its tip.

        Speeds span many powers of ten, so a length goes with the fourth root of the speed. Further
        coordinates are held at the particles' mean.
        """
        particles = snapshot.particles.cpu().numpy()
        centre, size = self._grid(in_plane(particles, axes), axes)
        offsets = np.linspace(-0.5, 0.5, 2 * _ARROWS_ACROSS + 1)[1::2]
        tails = centre + size * np.stack(np.meshgrid(offsets, offsets), axis=-1).reshape(-1, 2)
        points = np.tile(particles.mean(0), (len(tails), 1))
        points[:, axes[1]], points[:, axes[0]] = tails[:, 1], tails[:, 0]
        velocity = in_plane(snapshot.velocity(points), axes) / size
        speed = np.linalg.norm(velocity, axis=1, keepdims=True)
        length = (speed / (speed.max() or 1.0)) ** 0.25
        shown = length[:, 0] > 0.1
        reach = 0.8 * size / _ARROWS_ACROSS * length[shown] * velocity[shown] / speed[shown]
        return np.hstack([tails[shown], tails[shown] + reach])

    def _grid(self, particles: np.ndarray, axes: Axes) -> tuple[np.ndarray, np.ndarray]:
        """The centre and size of the target's box, grown in jumps until it holds the particles."""
        target = in_plane(self.target, axes)
        centre, size = (target.min(0) + target.max(0)) / 2, 1.14 * np.ptp(target, axis=0)
        even = np.full(2, size.max() or 1.0)
        size = even if self.has_equal_axes(axes) else np.where(size > 0, size, even)
        excess = max(1.0, (2 * np.abs(particles - centre) / size).max())
        return centre, size * 1.25 ** np.ceil(np.log(excess) / np.log(1.25))


def in_plane(cloud: np.ndarray, axes: Axes) -> np.ndarray:
    """(k, 2): every point as it is drawn. With one coordinate for both axes, they lie on a line."""
    across, up = axes
    x = np.indices(cloud.shape[:-1])[-1] if across is None else cloud[..., across]
    y = np.zeros_like(x) if across == up else cloud[..., up]
    return np.column_stack([x.ravel(), y.ravel()]).astype(float)


def chosen_rows(rows: int, count: int) -> np.ndarray:
    """`count` row numbers, in order: a random part of `rows`, or all with some repeated."""
    return np.sort(np.resize(np.random.default_rng(0).permutation(rows), count))


def is_table(cloud: str | Upload) -> bool:
    return isinstance(cloud, Upload) and not cloud.is_picture


def _pair_of_points(settings: RaceSettings) -> CloudPair:
    source = _points(settings.source, settings.count, seed=0)
    pair = pair_clouds(source, _points(settings.target, settings.count, seed=1))
    numbers = pd.DataFrame({"row": np.arange(len(pair.source)) + 1})
    return replace(pair, labels=numbers if source.labels is None else source.labels)


def _points(cloud: str | Upload, count: int, seed: int) -> Points:
    if isinstance(cloud, str):
        return read_cloud(cloud, count, seed)
    points = cloud.read(_read_points)
    rows, notes = len(points.values), tuple(f"{cloud}: {note}" for note in points.notes)
    notes += _used(rows, count, f"points of {cloud}") if points.columns else ()
    kept = chosen_rows(rows, min(count, rows))
    labels = None if points.labels is None else points.labels.iloc[kept].reset_index(drop=True)
    return replace(points, values=points.values[kept], notes=notes, labels=labels)


def _read_points(path: Path, options: ReadOptions) -> Points:
    check_format(path, pictures=True)
    return read_cloud(path, MAX_COUNT, options=options)


def _pair_of_paths(settings: RaceSettings) -> CloudPair:
    too_long = InputError(f"Paths may have up to {MAX_LENGTH} steps here. Set a shorter `window`.")
    if (settings.window or 0) > MAX_LENGTH:
        raise too_long
    sides, count = (settings.source, settings.target), settings.count
    source, target = (side if isinstance(side, str) else chosen_table(side) for side in sides)
    pair = pair_paths(source, target, settings.window, count)
    if (length := pair.source.shape[1]) > MAX_LENGTH:
        raise too_long
    notes, kept = pair.notes, []
    for side, paths in zip(sides, (pair.source, pair.target), strict=True):
        notes += _used(len(paths), count, f"paths of {side}")
        kept.append(chosen_rows(len(paths), min(count, len(paths))))
    assert pair.labels is not None
    labels = pair.labels.iloc[(length * kept[0][:, None] + np.arange(length)).ravel()]
    return CloudPair(
        pair.source[kept[0]],
        pair.target[kept[1]],
        pair.columns,
        notes,
        labels.reset_index(drop=True),
    )


def _used(present: int, count: int, what: str) -> tuple[str, ...]:
    """A note, if a file has more or fewer particles than were asked for."""
    share = f"A random {count:,} of the" if present > count else "All"
    return () if present == count else (f"{share} {present:,} {what} are used.",)
