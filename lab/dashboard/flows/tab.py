"""The Flows tab's controls, and what they do to the race."""

from functools import partial
from typing import Any

from bokeh.models.widgets.buttons import Toggle
from bokeh.models.widgets.sliders import Slider

from lab.clouds import ALPHA, DIVERGENCES, LAM, PATH_SHAPES, SHAPES
from lab.clouds.distances import MOST_EXACT
from lab.dashboard.flows.figures import Arena, Curves
from lab.dashboard.flows.race import Race, RaceFrame
from lab.dashboard.flows.scene import (
    DEFAULT_COUNT,
    DEFAULT_PATHS,
    RANDOM_FEATURES,
    TIME,
    RaceSettings,
)
from lab.dashboard.tab import Activity, SteppedTab
from lab.dashboard.transfers import Picker
from lab.dashboard.widgets import LOOK, Control, Menu, NumberBox, Text, button, rounded
from lab.devices import device_name

STEPS_PER_SECOND = 30  # at most: a faster race would be over before it could be watched


class FlowsTab(SteppedTab):
    def __init__(self, device: Menu, arena_height: str) -> None:
        self.source, self.target = Picker("Source", SHAPES), Picker("Target", SHAPES)
        self.source.set("blob")
        self.target.set("rings")
        self.kind = Menu("Move", {"Points": False, "Paths": True})
        self.kind.listeners.append(self._offer_shapes)
        controls = {
            "paths": self.kind,
            "window": NumberBox("Window"),
            "source": self.source,
            "target": self.target,
            "count": NumberBox("Particles", DEFAULT_COUNT),
            "bandwidth": NumberBox("Bandwidth"),
            "alpha": NumberBox("Alpha", ALPHA),
            "lam": NumberBox("Lambda", LAM),
            "optimizer": Menu("Optimiser", {"L-BFGS": "lbfgs", "Descent": "descent"}),
            "step_size": NumberBox("Step size"),
            "device": device,
        }
        super().__init__(Race(), controls, period=1 / STEPS_PER_SECOND)

        self.step_button = button("Step", partial(self.start, once=True))
        self.across, self.up = Menu("Across"), Menu("Up")
        self.field = Toggle(label="Velocity field", **LOOK)
        self.field.on_change("active", lambda attr, old, new: self._look())
        for axis in (self.across, self.up):
            axis.listeners.append(self._look)
        slider = Slider(start=0, end=1, value=0, show_value=False, title=None, **LOOK)
        self.timeline = Control("Timeline", slider)
        self.timeline.listeners.append(self._scrub)
        self.points_download = self.download("Download points", "points.csv")

        self.arenas = {name: Arena(name, arena_height) for name in DIVERGENCES}
        self.readings = {name: Text("reading") for name in DIVERGENCES}
        self.values, self.distances = Curves("value"), Curves("w2")
        self.distances_are = Text("note")

    def settings(self, **values: Any) -> RaceSettings:
        used = {name: value for name, value in values.items() if name not in self._unused()}
        return RaceSettings(count=used.pop("count", self._default_count()), **used)

    def draw(self, frame: RaceFrame | None) -> None:
        self.points_download.offer(frame.moment.table if frame else None)
        for arena in self.arenas.values():
            arena.draw(frame)

    def describe(self, frame: RaceFrame | None, activity: Activity) -> None:
        super().describe(frame, activity)
        self.status.text = _status(frame, activity)
        self.notes.text = self.reword("\n".join(_notes(frame))) if frame else ""
        for name, reading in self.readings.items():
            reading.text = _reading(frame, name) if frame else ""
        kind = "An estimate of the" if frame and frame.moment.scene.is_large else "The exact"
        self.distances_are.text = f"{kind} transport distance: one yardstick for all."
        marked = frame.moment.step if frame and not frame.is_latest else None
        for curves in (self.values, self.distances):
            curves.draw(frame.moments if frame else (), marked)
        self.timeline.widget.disabled = frame is None
        self.field.disabled = self.kind.value
        for name in ("window", "step_size"):  # a box is never locked with a typo in it
            self.controls[name].lock(name in self._unused() and frame is not None)
        if frame and activity != "preparing":
            self._show_in_controls(frame, activity)

    def faults(self, frame: RaceFrame | None) -> list[str]:
        positions = frame.moment.positions if frame else {}
        failed = (name for name in positions if positions[name].status in ("diverged", "stalled"))
        return [f"{name.upper()}: {positions[name].message}" for name in failed]

    def _show_in_controls(self, frame: RaceFrame, activity: Activity) -> None:
        scene, latest, count = frame.moment.scene, frame.moments[-1], self.controls["count"]
        moved = len(latest.scene.source)
        count.show(count.asked if moved == latest.settings.count else str(moved))
        for menu, name in zip((self.across, self.up), scene.axis_names(frame.axes), strict=True):
            timed = menu is self.across and scene.length > 1
            menu.widget.options = [TIME] * timed + list(scene.columns)
            menu.show(name)
        self.timeline.widget.end = max(latest.step, 1)
        if activity in ("running", "idle") and frame.is_latest:  # never while it is being dragged
            self.timeline.set(latest.step)

    def _unused(self) -> set[str]:
        used = {
            "window": self.kind.value,
            "step_size": self.controls["optimizer"].value == "descent",
        }
        return {name for name in used if not used[name]}

    def _default_count(self) -> int:
        return DEFAULT_PATHS if self.kind.value else DEFAULT_COUNT

    def _offer_shapes(self) -> None:
        paths = self.kind.value
        self.source.offer(PATH_SHAPES if paths else SHAPES, "brownian" if paths else "blob")
        self.target.offer(PATH_SHAPES if paths else SHAPES, "waves" if paths else "rings")
        count = self.controls["count"]
        count.set(str(self._default_count()))
        count.widget.placeholder = count.asked
        for axis in (self.across, self.up):
            axis.set("")
        self._look()

    def _look(self) -> None:
        view = (self.across.asked, self.up.asked, self.field.active)
        self.worker.submit("look", partial(self.job.look, *view))

    def _scrub(self) -> None:
        self.worker.pause()
        self.worker.submit("show", partial(self.job.show, self.timeline.asked))


def _status(frame: RaceFrame | None, activity: Activity) -> str:
    if activity == "preparing":
        return "Preparing…"
    if frame is None:
        return "Not ready. Correct what the message names."
    step = frame.moment.step
    if activity == "running":
        return f"Running: step {step:,}."
    if not frame.is_latest:
        return f"Step {step:,} of {frame.moments[-1].step:,}. Start goes on from here."
    if activity != "idle":
        return f"{activity.capitalize()}…"
    statuses = {position.status for position in frame.moment.positions.values()}
    if statuses == {"diverged"}:
        return f"Diverged after step {step:,}. Lower the step size, or leave it empty."
    if "running" not in statuses:
        return f"Ended at step {step:,}. Start takes more steps."
    return f"Paused at step {step:,}." if step else "Ready. Press Start."


def _notes(frame: RaceFrame) -> list[str]:
    scene, then = frame.moment.scene, frame.moment.settings
    notes = list(scene.notes)
    if scene.is_large:
        method = (
            "the flows are approximated on a mesh"
            if scene.on_mesh
            else f"KKL and KALE are approximated by {RANDOM_FEATURES} random features"
        )
        notes.append(f"With over {MOST_EXACT:,} points, W2 is an estimate, and {method}.")
    if then.device == "auto":
        notes.append(f"Computed on {device_name(frame.moment.positions['kkl'].device)}.")
    if len(scene.columns) > 2:
        notes.append(
            f"All {len(scene.columns)} coordinates move. Across and Up choose two to draw."
        )
    if scene.length == 1 and set(scene.scale) != {1}:
        widest = scene.columns[scene.scale.index(max(scene.scale))]
        notes.append(f"Bandwidth and W2 are in units of {widest}, to which the rest are stretched.")
    if then != frame.moments[-1].settings:
        notes.append(
            f"This step was taken under earlier settings, with {len(scene.source):,} particles "
            f"and the target {then.target}. Start goes on under the present ones."
        )
    return notes


def _reading(frame: RaceFrame, name: str) -> str:
    position = frame.moment.positions[name]
    so_far = [
        moment.positions[name] for moment in frame.moments if moment.step <= frame.moment.step
    ]
    distance = next(earlier.w2 for earlier in reversed(so_far) if earlier.w2 is not None)
    ending = "" if position.status == "running" else f" · {position.status}"
    w2 = f"≈ {rounded(distance, 2)}" if frame.moment.scene.is_large else rounded(distance)
    return f"W2 {w2} · bandwidth {rounded(position.bandwidth or 0, 2)}{ending}"
