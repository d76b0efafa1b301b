"""KKL, KALE and MMD in step with one another, under settings that may change at any step."""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from lab.clouds import DIVERGENCES, Snapshot, flow_steps
from lab.dashboard.flows.scene import Axes, RaceSettings, Scene, is_table
from lab.dashboard.worker import Job
from lab.errors import DivergedError

MOST_MOMENTS, MOST_BYTES = 1_000, 256_000_000
STEPS_BETWEEN_W2 = 8  # W2 costs more than a step


@dataclass(frozen=True)
class Position:
    """Where a lane stood. It holds none of the divergence's features, so it is cheap to keep."""

    particles: np.ndarray
    value: float
    bandwidth: float | None
    status: str
    message: str
    device: torch.device
    w2: float | None = None


class RaceLane:
    """A flow that takes over at the race's step `first`. If it diverges, the others go on."""

    position: Position

    def __init__(
        self, name: str, particles: np.ndarray, scene: Scene, options: dict[str, Any], first: int
    ) -> None:
        self.options, self._first = options, first
        self._flow = flow_steps(particles, scene.target, name, **scene.options(name), **options)
        self._take(next(self._flow))

    @property
    def moving(self) -> bool:
        return self.position.status == "running"

    def advance(self) -> bool:
        """Take a step if there is one, and return whether there was."""
        if not self.moving:
            return False
        try:
            self._take(next(self._flow))
        except DivergedError as error:
            self.position = replace(self.position, status="diverged", message=self._dated(error))
            return False
        return True

    def _take(self, now: Snapshot) -> None:
        self.snapshot, particles = now, now.particles.cpu().numpy()
        message, device = self._dated(now.message), now.particles.device
        self.position = Position(particles, now.value, now.bandwidth, now.status, message, device)

    def _dated(self, message: object) -> str:
        """The flow's message, with steps counted from the race's start instead of its own."""
        steps = r"(?<=at step )\d+|\d+(?= steps)"
        return re.sub(steps, lambda match: f"{self._first + int(match[0]):,}", str(message))


@dataclass(frozen=True)
class Moment:
    step: int
    settings: RaceSettings
    scene: Scene
    positions: dict[str, Position]

    @property
    def nbytes(self) -> int:
        return sum(position.particles.nbytes for position in self.positions.values())

    def with_w2(self) -> Self:
        measured = {
            name: replace(position, w2=self.scene.distance(position.particles))
            for name, position in self.positions.items()
            if position.w2 is None
        }
        return replace(self, positions=self.positions | measured)

    def table(self) -> pd.DataFrame:
        """Where each lane has taken each of the source's rows. Points are numbered from 1."""
        tables = {name: self.scene.table(at.particles) for name, at in self.positions.items()}
        table = pd.concat(tables, names=["divergence", "row"]).rename(
            index=lambda i: i + 1, level=1
        )
        if self.scene.length > 1 or "row" in table:
            table = table.droplevel("row")
        return table.reset_index(allow_duplicates=True)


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


@dataclass(frozen=True)
class RaceFrame:
    """The moment on show, among all that are kept. `arrows` is empty if the field is off."""

    moment: Moment
    moments: tuple[Moment, ...]
    axes: Axes
    arrows: dict[str, np.ndarray]

    @property
    def is_latest(self) -> bool:
        return self.moment is self.moments[-1]


class Race(Job):
    """It always goes on from the moment on show."""

    frame: RaceFrame | None = None

    def __init__(self) -> None:
        self._settings, self._history = RaceSettings(), History()
        self._lanes: dict[str, RaceLane] = {}
        self._axis_names: tuple[str | None, str | None] = (None, None)
        self._field = False

    def configure(self, settings: RaceSettings) -> None:
        """Use `settings` from the moment on show. Other particles start afresh."""
        if self.frame is None or self._history.moments[-1].step == 0:
            self._launch(settings, Scene.of(settings))
        elif settings != self._settings:
            self._relaunch(settings, self.frame.moment, every_lane=not self.frame.is_latest)

    def discard(self) -> None:
        self.frame = None

    def advance(self) -> bool:
        assert self.frame
        if not (self.frame.is_latest and self._moving):
            self._relaunch(self._settings, self.frame.moment, every_lane=True)
        latest = self._history.moments[-1]
        moved = [lane.advance() for lane in self._lanes.values()]
        self._record(latest.step + any(moved), latest.scene)
        return self._moving

    def settle(self) -> None:
        if self.frame:
            moment = self.frame.moment.with_w2()
            self._history.moments[self._history.index(moment.step)] = moment
            self.frame = replace(self.frame, moment=moment, moments=tuple(self._history.moments))

    def show(self, step: int) -> None:
        if self.frame:
            self._publish(self._history.moments[self._history.index(step)])

    def look(self, across: str | None = None, up: str | None = None, field: bool = False) -> None:
        """Draw these columns, or else the first two, with or without the velocity field."""
        self._axis_names, self._field = (across, up), field
        if self.frame:
            self._publish(self.frame.moment)

    @property
    def _moving(self) -> bool:
        return any(lane.moving for lane in self._lanes.values())

    def _launch(self, settings: RaceSettings, scene: Scene) -> None:
        self._lanes = {
            name: RaceLane(name, scene.source, scene, settings.options(name), 0)
            for name in DIVERGENCES
        }
        self._settings, self._history = settings, History()
        self._record(0, scene)

    def _relaunch(self, settings: RaceSettings, moment: Moment, every_lane: bool) -> None:
        """Restart, from `moment`, the lanes that `settings` bear on differently."""
        old, scene = moment.settings, moment.scene
        if old.clouds != settings.clouds:
            scene, every_lane = Scene.of(settings), True
            if old.source != settings.source:
                return self._launch(settings, scene)
            # A shape's particles can be dropped or split, but a table's each stand for a row.
            alike = scene if is_table(old.source) else Scene.of(replace(settings, count=old.count))
            if not np.array_equal(alike.source, moment.scene.source):
                return self._launch(settings, scene)
        shuffled = np.random.default_rng(0).permutation(len(moment.scene.source))
        kept = np.sort(np.resize(shuffled, len(scene.source)))
        self._lanes |= {
            name: RaceLane(name, was.particles[kept], scene, settings.options(name), moment.step)
            for name, was in moment.positions.items()
            if every_lane or self._lanes[name].options != settings.options(name)
        }
        self._settings = settings
        self._record(moment.step, scene)

    def _record(self, step: int, scene: Scene) -> None:
        positions = {name: lane.position for name, lane in self._lanes.items()}
        moment = Moment(step, self._settings, scene, positions)
        if step < STEPS_BETWEEN_W2 or step % STEPS_BETWEEN_W2 == 0:
            moment = moment.with_w2()
            for name, lane in self._lanes.items():
                lane.position = moment.positions[name]  # a lane at rest is measured once
        self._history.record(moment)
        self._publish(moment)

    def _publish(self, moment: Moment) -> None:
        axes = moment.scene.axes(*self._axis_names)
        names = DIVERGENCES if self._field and moment.scene.length == 1 else ()
        field = {name: moment.scene.arrows(self._snapshot(name, moment), axes) for name in names}
        self.frame = RaceFrame(moment, tuple(self._history.moments), axes, field)

    def _snapshot(self, name: str, moment: Moment) -> Snapshot:
        if moment is self._history.moments[-1]:
            return self._lanes[name].snapshot
        position = moment.positions[name]
        options = replace(moment.settings, bandwidth=position.bandwidth).options(name)
        return RaceLane(name, position.particles, moment.scene, options, moment.step).snapshot
