"""KKL, KALE and MMD in step with one another, under settings that may change at any step."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lab.clouds import DIVERGENCES, Snapshot, flow_steps, w2
from lab.dashboard.flows.arrows import arrows
from lab.dashboard.flows.history import History, Moment
from lab.dashboard.flows.lane import Lane
from lab.dashboard.flows.scene import Scene, Settings, resampled

STEPS_BETWEEN_W2 = 8  # exact W2 costs more than a step


@dataclass(frozen=True)
class Frame:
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
        self.frame: Frame | None = None
        self._settings, self._history, self._field = Settings(), History(), False
        self._lanes: dict[str, Lane] = {}

    def configure(self, settings: Settings) -> None:
        """Use `settings` from where the particles are. A new source starts afresh."""
        self._settings = settings
        moments = self._history.moments
        if len(moments) < 2 or settings.source != moments[-1].settings.source:
            self.reset()
        elif self.frame and self.frame.is_latest:
            self._relaunch(self.frame.moment)

    def reset(self) -> None:
        scene = Scene.of(self._settings)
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

    def _lane(self, name: str, particles: np.ndarray, scene: Scene) -> Lane:
        particles = resampled(particles, len(scene.source))
        return Lane(name, particles, scene.target, self._settings.options(name))

    def _relaunch(self, moment: Moment, every_lane: bool = False) -> None:
        """Restart, from `moment`, the lanes that the settings now bear on differently."""
        old, new, scene = moment.settings, self._settings, moment.scene
        if (old.target, old.count) != (new.target, new.count):
            scene, every_lane = Scene.of(new), True
        self._lanes |= {
            name: self._lane(name, moment.positions[name].particles, scene)
            for name, lane in self._lanes.items()
            if every_lane or lane.options != new.options(name)
        }
        self._record(moment.step, scene)

    def _record(self, step: int, scene: Scene) -> None:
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
        self.frame = Frame(moment, tuple(self._history.moments), field)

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
