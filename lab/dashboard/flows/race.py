"""KKL, KALE and MMD in step with one another, under settings that may change at any step."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lab.clouds import (
    ALPHA,
    DIVERGENCES,
    LAM,
    Snapshot,
    flow_steps,
    w2,
)
from lab.clouds.sources import CloudPair, pair_clouds, read_cloud
from lab.errors import DivergedError, InputError
from lab.tables.points import Points

MIN_COUNT, DEFAULT_COUNT, MAX_COUNT = 2, 240, 2_000
MAX_DIMENSIONS = 50
MOST_MOMENTS, MOST_BYTES = 1_000, 64_000_000
STEPS_BETWEEN_W2 = 8  # exact W2 costs more than a step
_ARROWS_ACROSS = 17


def read_upload(path: Path) -> Points:
    points = read_cloud(path, MAX_COUNT)
    if len(points.columns) > MAX_DIMENSIONS:
        raise InputError(
            f"{path.name} has {len(points.columns):,} coordinates, and the dashboard's limit "
            f"is {MAX_DIMENSIONS}. `lab flow` takes more."
        )
    return points


@dataclass(frozen=True)
class RaceSettings:
    """A cloud is the name of a shape, or an upload. None leaves a number to the flow."""

    source: str | Callable[[], Points] = "blob"
    target: str | Callable[[], Points] = "rings"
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


def scene_of(settings: RaceSettings) -> CloudPair:
    """The source and the target, each with at most `settings.count` points."""
    if (count := settings.count) not in range(MIN_COUNT, MAX_COUNT + 1):
        raise InputError(f"The particle count must be from {MIN_COUNT} to {MAX_COUNT:,}.")
    clouds = []
    for seed, (role, chosen) in enumerate(
        {"source": settings.source, "target": settings.target}.items()
    ):
        cloud = read_cloud(chosen, count, seed) if isinstance(chosen, str) else chosen()
        rows, notes = len(cloud.values), cloud.notes
        if cloud.columns and rows > count:
            notes += (f"A random {count:,} of the {rows:,} points of the {role} are used.",)
        clouds.append(replace(cloud, values=resampled(cloud.values, min(count, rows)), notes=notes))
    pair = pair_clouds(*clouds)
    if len(pair.columns) > 2:
        shown = " and ".join(pair.columns[:2])
        note = f"All {len(pair.columns)} coordinates move, and the pictures show {shown}."
        return replace(pair, notes=(*pair.notes, note))
    return pair


def corners(scene: CloudPair) -> np.ndarray:
    """(2, 2): the lower left and upper right of a view with a margin around both clouds."""
    points = in_plane(np.concatenate([scene.source, scene.target]))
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


@dataclass(frozen=True)
class Position:
    """Where a lane stood. It holds none of the divergence's features, so it is cheap to keep."""

    particles: np.ndarray
    value: float
    bandwidth: float | None
    status: str
    message: str
    w2: float | None = None

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Position":
        particles = snapshot.particles.cpu().numpy()
        return cls(particles, snapshot.value, snapshot.bandwidth, snapshot.status, snapshot.message)


class Lane:
    """A flow from `particles` onto `target`. If it diverges, it stops and the others go on."""

    def __init__(
        self, name: str, particles: np.ndarray, target: np.ndarray, options: dict[str, Any]
    ) -> None:
        self.options = options
        self._flow = flow_steps(particles, target, name, **options)
        self.snapshot = next(self._flow)
        self.position = Position.of(self.snapshot)

    @property
    def moving(self) -> bool:
        return self.position.status == "running"

    def advance(self) -> None:
        if not self.moving:
            return
        try:
            self.snapshot = next(self._flow)
            self.position = Position.of(self.snapshot)
        except DivergedError as error:
            self.position = replace(self.position, status="diverged", message=str(error))


@dataclass(frozen=True)
class Moment:
    step: int
    settings: RaceSettings
    scene: CloudPair
    positions: dict[str, Position]

    @property
    def nbytes(self) -> int:
        return sum(position.particles.nbytes for position in self.positions.values())


class History:
    """The first moment, the latest, and every `stride`-th between. `stride` doubles when full."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self.stride = 1

    def record(self, moment: Moment) -> None:
        """Make `moment` the latest. It replaces any at or after its step."""
        kept = self.moments
        while kept and (kept[-1].step >= moment.step or kept[-1].step % self.stride):
            kept.pop()
        while len(kept) >= max(2, min(MOST_MOMENTS, MOST_BYTES // moment.nbytes)):
            self.stride *= 2
            kept = [earlier for earlier in kept if earlier.step % self.stride == 0]
        self.moments = [*kept, moment]

    def index(self, step: int) -> int:
        """Where the last moment up to `step` is."""
        return bisect_right(self.moments, step, key=lambda moment: moment.step) - 1


def arrows(snapshot: Snapshot, scene: CloudPair) -> np.ndarray:
    """(k, 4): the x and y of each arrow's tail, then of its tip.

    Speeds span many powers of ten, so a length goes with the fourth root of the speed. Further
    coordinates are held at the particles' mean.
    """
    low, high = corners(scene)
    centre, side = (low + high) / 2, (high - low).max()
    offsets = np.linspace(-side / 2, side / 2, 2 * _ARROWS_ACROSS + 1)[1::2]
    tails = centre + np.stack(np.meshgrid(offsets, offsets), axis=-1).reshape(-1, 2)
    points = np.tile(snapshot.particles.mean(0).cpu().numpy(), (len(tails), 1))
    points[:, :2] = tails[:, : points.shape[1]]
    velocity = in_plane(snapshot.velocity(points))
    speed = np.linalg.norm(velocity, axis=1, keepdims=True)
    length = (speed / (speed.max() or 1.0)) ** 0.25
    shown = length[:, 0] > 0.1
    reach = 0.8 * side / _ARROWS_ACROSS * length[shown] * velocity[shown] / speed[shown]
    return np.hstack([tails[shown], tails[shown] + reach])


def strokes(arrows: np.ndarray) -> np.ndarray:
    """(6 k, 2): one line that draws every shaft and head, with NaN between arrows."""
    tail, tip = arrows[:, 0] + 1j * arrows[:, 1], arrows[:, 2] + 1j * arrows[:, 3]
    barb = 0.35 * (tail - tip)
    gap = np.full_like(tip, complex(np.nan, np.nan))
    line = np.stack([tail, tip, tip + barb * np.exp(0.5j), tip, tip + barb * np.exp(-0.5j), gap], 1)
    return np.column_stack([line.real.ravel(), line.imag.ravel()])


@dataclass(frozen=True)
class RaceFrame:
    """The moment on show, among all that are kept. `arrows` is empty if the field is off."""

    moment: Moment
    moments: tuple[Moment, ...]
    arrows: dict[str, np.ndarray]

    @property
    def is_latest(self) -> bool:
        return self.moment is self.moments[-1]

    def points(self) -> pd.DataFrame:
        """The particles on show, one a row, each beside the name of its divergence."""
        positions, columns = self.moment.positions, list(self.moment.scene.columns)
        tables = [pd.DataFrame(positions[name].particles, columns=columns) for name in positions]
        table = pd.concat(tables, ignore_index=True)
        table.insert(0, "divergence", np.repeat(list(positions), len(tables[0])), True)
        return table


class Race:
    """A worker's job. It always goes on from the moment on show."""

    def __init__(self) -> None:
        self.frame: RaceFrame | None = None
        self._settings, self._history, self._field = RaceSettings(), History(), False
        self._lanes: dict[str, Lane] = {}

    def configure(self, settings: RaceSettings) -> None:
        """Use `settings` from where the particles are. A new source starts afresh."""
        self._settings = settings
        moments = self._history.moments
        if len(moments) < 2 or settings.source != moments[-1].settings.source:
            self.reset()
        elif self.frame and self.frame.is_latest:
            self._relaunch(self.frame.moment)

    def reset(self) -> None:
        scene = scene_of(self._settings)
        self._lanes = {name: self._lane(name, scene.source, scene) for name in DIVERGENCES}
        self._history = History()
        self._record(0, scene)

    def show(self, step: int) -> None:
        if self.frame:
            self._publish(self._history.moments[self._history.index(step)])

    def show_field(self, on: bool) -> None:
        self._field = on
        if self.frame:
            self._publish(self.frame.moment)

    def advance(self) -> bool:
        if not self.frame or self.frame.moment.settings.source != self._settings.source:
            self.reset()
        elif not (self.frame.is_latest and self._moving):
            self._relaunch(self.frame.moment, every_lane=True)
        elif self.frame.moment.settings != self._settings:
            self._relaunch(self.frame.moment)
        latest = self._history.moments[-1]
        for lane in self._lanes.values():
            lane.advance()
        self._record(latest.step + 1, latest.scene)
        return self._moving

    def settle(self) -> None:
        if self.frame:
            moment = _with_w2(self.frame.moment)
            self._history.moments[self._history.index(moment.step)] = moment
            self.frame = replace(self.frame, moment=moment, moments=tuple(self._history.moments))

    @property
    def _moving(self) -> bool:
        return any(lane.moving for lane in self._lanes.values())

    def _lane(self, name: str, particles: np.ndarray, scene: CloudPair) -> Lane:
        particles = resampled(particles, len(scene.source))
        return Lane(name, particles, scene.target, self._settings.options(name))

    def _relaunch(self, moment: Moment, every_lane: bool = False) -> None:
        """Restart, from `moment`, the lanes that the settings now bear on differently."""
        old, new, scene = moment.settings, self._settings, moment.scene
        if (old.target, old.count) != (new.target, new.count):
            scene, every_lane = scene_of(new), True
        self._lanes |= {
            name: self._lane(name, moment.positions[name].particles, scene)
            for name, lane in self._lanes.items()
            if every_lane or lane.options != new.options(name)
        }
        self._record(moment.step, scene)

    def _record(self, step: int, scene: CloudPair) -> None:
        positions = {name: lane.position for name, lane in self._lanes.items()}
        moment = Moment(step, self._settings, scene, positions)
        if step < STEPS_BETWEEN_W2 or step % STEPS_BETWEEN_W2 == 0:
            moment = _with_w2(moment)
            for name, lane in self._lanes.items():
                lane.position = moment.positions[name]  # a lane at rest is measured once
        self._history.record(moment)
        self._publish(moment)

    def _publish(self, moment: Moment) -> None:
        names = DIVERGENCES if self._field else ()
        field = {name: arrows(self._snapshot(name, moment), moment.scene) for name in names}
        self.frame = RaceFrame(moment, tuple(self._history.moments), field)

    def _snapshot(self, name: str, moment: Moment) -> Snapshot:
        if moment is self._history.moments[-1]:
            return self._lanes[name].snapshot
        position = moment.positions[name]
        options = replace(moment.settings, bandwidth=position.bandwidth).options(name)
        return next(flow_steps(position.particles, moment.scene.target, name, 0, **options))


def _with_w2(moment: Moment) -> Moment:
    measured = {
        name: replace(position, w2=w2(position.particles, moment.scene.target))
        for name, position in moment.positions.items()
        if position.w2 is None
    }
    return replace(moment, positions=moment.positions | measured)
