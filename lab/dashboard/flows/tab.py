"""The Flows tab's controls, and what they do to the race."""

import io
from collections.abc import Callable
from typing import Any

import panel as pn

from lab.clouds import ALPHA, DIVERGENCES, LAM, SHAPES
from lab.dashboard.flows.figures import Arena, Curves
from lab.dashboard.flows.race import DEFAULT_COUNT, Race, RaceFrame, RaceSettings, read_upload
from lab.dashboard.tab import Activity, Tab
from lab.dashboard.uploads import Upload
from lab.dashboard.widgets import LOOK, Picker, Text, button, number_box
from lab.tables.points import Points
from lab.tables.writing import csv_text

STEPS_PER_SECOND = 30  # at most: a faster race would be over before it could be watched


class FlowsTab(Tab):
    def __init__(self, device: pn.widgets.Select) -> None:
        super().__init__(Race(), device, period=1 / STEPS_PER_SECOND)
        shapes: dict[str, Any] = {name: name for name in SHAPES}
        self.source = Picker("Source", shapes, "blob", self._read_points, self.configure)
        self.target = Picker("Target", shapes, "rings", self._read_points, self.configure)

        self.count = number_box("Particles", DEFAULT_COUNT)
        self.bandwidth, self.step_size = number_box("Bandwidth"), number_box("Step size")
        self.alpha, self.lam = number_box("Alpha", ALPHA), number_box("Lambda", LAM)
        optimizers = {"L-BFGS": "lbfgs", "Descent": "descent"}
        self.optimizer = pn.widgets.Select(label="Optimiser", options=optimizers, **LOOK)
        for widget in self.controls().values():
            widget.param.watch(self.configure, "value")

        self.step = button("Step", self._step)
        self.field = pn.widgets.Toggle(label="Velocity field", **LOOK)
        self.field.param.watch(self._switch_field, "value")
        self.timeline = pn.widgets.IntSlider(start=0, end=1, show_value=False, **LOOK)
        self.timeline.param.watch(self._scrub, "value")
        self._following = False
        self.download = pn.widgets.FileDownload(
            label="Download points", filename="points.csv", callback=self._points, **LOOK
        )

        self.arenas = {name: Arena(name) for name in DIVERGENCES}
        self.readings = {name: Text(role="reading", **LOOK) for name in DIVERGENCES}
        self.values, self.distances = Curves("value"), Curves("w2")

    def settings(self) -> RaceSettings:
        return RaceSettings(self.source.value, self.target.value, **self.chosen())

    def draw(self, frame: RaceFrame) -> None:
        for name, arena in self.arenas.items():
            particles = frame.moment.positions[name].particles
            arena.draw(frame.moment.scene, particles, frame.arrows.get(name))

    def describe(self, frame: RaceFrame | None, activity: Activity) -> None:
        self.status.text = _status(frame, activity)
        self.step_size.disabled = self.optimizer.value != "descent" and not self._typo
        self.download.disabled = frame is None
        if frame is None:
            return
        step, last = frame.moment.step, frame.moments[-1].step
        self.notes.text = "\n".join(frame.moment.scene.notes)
        for name, reading in self.readings.items():
            reading.text = _reading(frame, name)
        for curves in (self.values, self.distances):
            curves.draw(frame.moments, None if frame.is_latest else step)
        self._following, self.timeline.end = True, max(last, 1)
        if frame.is_latest and activity in ("running", "idle"):  # never while it is being dragged
            self.timeline.value = step
        self._following = False

    def faults(self, frame: RaceFrame | None) -> list[str]:
        positions = frame.moment.positions if frame else {}
        failed = (name for name in positions if positions[name].status in ("diverged", "stalled"))
        return [f"{name.upper()}: {positions[name].message}" for name in failed]

    def controls(self) -> dict[str, Any]:
        names = ("count", "bandwidth", "alpha", "lam", "optimizer", "step_size", "device")
        return {name: getattr(self, name) for name in names}

    async def _read_points(self, upload: Upload) -> Callable[[], Points] | None:
        points = await self.read(upload, read_upload)
        return None if points is None else lambda: points

    def _step(self) -> None:
        self.worker.pause()
        if not self._typo:
            self.worker.submit("step", self.job.advance)

    def _switch_field(self, event: Any) -> None:
        self.worker.submit("field", lambda: self.job.show_field(event.new))

    def _scrub(self, event: Any) -> None:
        if not self._following:
            self.worker.pause()
            self.worker.submit("show", lambda: self.job.show(event.new))

    def _points(self) -> io.StringIO:
        return io.StringIO(csv_text(self.job.frame.points()))


def _status(frame: RaceFrame | None, activity: Activity) -> str:
    if frame is None:
        return "Not ready." if activity == "idle" else "Preparing…"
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


def _reading(frame: RaceFrame, name: str) -> str:
    position = frame.moment.positions[name]
    so_far = [
        moment.positions[name] for moment in frame.moments if moment.step <= frame.moment.step
    ]
    distance = next(earlier.w2 for earlier in reversed(so_far) if earlier.w2 is not None)
    ending = "" if position.status == "running" else f" · {position.status}"
    return f"W2 {distance:.3g} · bandwidth {position.bandwidth:.2g}{ending}"
