"""What a race is run on: its settings, the two clouds that they come to, and how they are seen."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from lab.clouds import ALPHA, LAM, Snapshot
from lab.clouds.flows.mesh import suits_mesh
from lab.clouds.sources import CloudPair, pair_clouds, pair_paths, read_cloud
from lab.clouds.table_paths import TablePaths
from lab.dashboard.transfers import Upload, check_columns, check_format
from lab.errors import InputError
from lab.tables.options import ReadOptions, option
from lab.tables.points import Points

MIN_COUNT, DEFAULT_COUNT, MAX_COUNT = 2, 240, 50_000
MAX_OFF_PLANE = 10_000  # points of more coordinates, for which no mesh serves
RANDOM_FEATURES = 256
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
    """A race's two clouds. They have units if either is a table."""

    has_units: bool = False

    @classmethod
    def of(cls, settings: RaceSettings) -> Self:
        sides, count = (settings.source, settings.target), settings.count
        if count not in range(MIN_COUNT, (most := MAX_PATHS if settings.paths else MAX_COUNT) + 1):
            raise InputError(f"`count` must be from {MIN_COUNT} to {most:,}.")
        if settings.paths:
            _check_length(settings.window or 0)
            source, target = (s if isinstance(s, str) else s.read(_read_paths) for s in sides)
            pair = pair_paths(source, target, settings.window, count, most=count)
            _check_length(pair.source.shape[1])
        else:
            pair = pair_clouds(_points(sides[0], count, seed=0), _points(sides[1], count, seed=1))
        size = max(len(pair.source), len(pair.target))
        if size > MAX_OFF_PLANE and not suits_mesh(pair.source.shape):
            raise InputError(
                f"With more than two coordinates, `count` goes up to {MAX_OFF_PLANE:,}. "
                f"Lower it, or pick two with {option('columns')}."
            )
        return cls(**vars(pair), has_units=any(map(is_table, sides)))

    @cached_property
    def backdrop(self) -> np.ndarray:
        """The target, in the data's units."""
        return self.decode(self.target)

    @property
    def length(self) -> int:
        """The points in a particle: 1, or the steps of a path."""
        return self.source.shape[1] if self.source.ndim == 3 else 1

    @property
    def on_mesh(self) -> bool:
        return self.is_large and suits_mesh(self.source.shape)

    def options(self, divergence: str) -> dict[str, Any]:
        """The arguments of `flow_steps` that the clouds decide. Large ones are approximated."""
        by_features = self.is_large and not self.on_mesh and divergence != "mmd"
        return {
            "scale": self.scale if self.length == 1 else None,
            "mesh": self.on_mesh,
            "features": RANDOM_FEATURES if by_features else None,
        }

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
        extents = np.ptp(in_plane(self.backdrop, axes), axis=0)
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


def is_table(cloud: str | Upload) -> bool:
    return isinstance(cloud, Upload) and not cloud.is_picture


def _points(cloud: str | Upload, count: int, seed: int) -> Points:
    if isinstance(cloud, str):
        return read_cloud(cloud, count, seed)
    return cloud.read(_read_points).thinned(count)


def _read_points(path: Path, options: ReadOptions) -> Points:
    check_format(path, pictures=True)
    check_columns(path, (points := read_cloud(path, MAX_COUNT, 0, options)).columns, MAX_DIMENSIONS)
    return points


def _read_paths(path: Path, options: ReadOptions) -> TablePaths:
    check_format(path)
    check_columns(path, (paths := TablePaths.read(path, options)).columns, MAX_DIMENSIONS)
    return paths


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise InputError(f"Paths may have up to {MAX_LENGTH} steps here. Set a shorter `window`.")
