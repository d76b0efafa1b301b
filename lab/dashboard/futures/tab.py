"""The Futures tab's controls and pins, and where its model and its history come from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lab.dashboard.futures import scenario
from lab.dashboard.futures.answers import sketches
from lab.dashboard.futures.backtest import BacktestPanel
from lab.dashboard.futures.components import Chips, Sketches
from lab.dashboard.futures.figures import FanChart, SeriesChart, positions
from lab.dashboard.futures.forecast import DEFAULT_PATHS, Fan, Forecaster, ForecastSettings, written
from lab.dashboard.futures.paths import model_columns
from lab.dashboard.futures.scenario import Cell
from lab.dashboard.futures.unusual import UnusualPanel
from lab.dashboard.tab import Activity, Tab
from lab.dashboard.tables import built_in
from lab.dashboard.training.tab import TrainingTab
from lab.dashboard.transfers import Picker
from lab.dashboard.widgets import Menu, NumberBox, Text, TextBox, button, card, counted
from lab.tables.known import SPELLING
from lab.tables.zones import local_times

_TRAINED, _TRAINING_DATA, _NO_PLAN = "From the Training tab", "The Training tab's data", "None"


class FuturesTab(Tab):
    def __init__(self, device: Menu, training: TrainingTab) -> None:
        self._training = training
        self._borrowed: dict[str, Any] = {}
        self._history: object = None
        self._plan: object = None
        self.pins: dict[Cell, float | str | None] = {}
        self.model = Picker("Model", [_TRAINED])
        self.history = Picker("History", [_TRAINING_DATA, *built_in()])
        self.plan = Picker("Plan", [_NO_PLAN])
        self.plan.form.fields = [one for one in self.plan.form.fields if one["name"] in SPELLING]
        controls = {
            "model": self.model,
            "history": self.history,
            "series": Menu("Series"),
            "channel": Menu("Channel"),
            "origin": TextBox("From"),
            "length": NumberBox("Length"),
            "n": NumberBox("Paths", DEFAULT_PATHS),
            "seed": NumberBox("Seed", 0),
            "known": self.plan,
            "few": NumberBox("Paths to choose"),
            "device": device,
        }
        super().__init__(Forecaster(), controls)
        self.sample_download = self.download("Download futures", "futures.csv")
        self.known_download = self.download("Download scenario", "scenario.csv")
        self.few_download = self.download("Download a few", "chosen-paths.csv")
        self.report = self.download("Open the report", "report.html")
        self.clear_button = button("Clear the scenario", self.clear)
        self.whole = SeriesChart("whole series", lambda x, _: self.choose(x))
        self.fan = FanChart(self.click, self.drag)
        self.caption, self.warning = Text("reading"), Text("alert")
        self.chips, self.sketches, self.answers = Chips(), Sketches(), card()
        self.answers.visible = False
        self.chips.on_msg(lambda event: self.use_chip(**event.data))
        self.sketches.on_msg(lambda event: self.look_at(**event.data))
        self.unusual = UnusualPanel([self.whole.mark_unusual, self.fan.mark_unusual], self._revisit)
        self.backtest = BacktestPanel(self.reword)

    def refresh(self) -> bool:
        """Follow the Training tab too, whose model changes while it trains."""
        if self._from_training() != self._borrowed and not self.worker.busy:
            self.configure()
        return super().refresh() | self.unusual.refresh(self._drawn) | self.backtest.refresh()

    def abandon(self) -> None:
        super().abandon()
        self.backtest.stop()

    def configure(self) -> None:
        self._borrowed = self._from_training()
        super().configure()

    def settings(self, **values: Any) -> ForecastSettings:
        values |= self._borrowed
        history, plan = str(values["history"]), values.pop("known")
        plan = None if plan == _NO_PLAN else plan
        if self._history not in (None, history):  # a date in one table means nothing in another
            self.controls["origin"].set("")
            values.pop("origin", None)
            self.pins.clear()
        if plan is not self._plan:
            self.pins.clear()
        self._history, self._plan = history, plan
        return ForecastSettings(**values, known=plan, pins=dict(self.pins))

    def draw(self, frame: Fan | None) -> None:
        self.whole.draw(frame)
        self.fan.draw(frame)
        self.sketches.items = sketches(frame) if frame else []
        self.answers.visible = bool(self.sketches.items)

    def describe(self, frame: Fan | None, activity: Activity) -> None:
        self.status.text = _status(frame, activity)
        self.notes.text = self.reword("\n".join(_notes(frame))) if frame else ""
        self.caption.text = _caption(frame) if frame else ""
        # Pins show at once, before the futures that agree with them.
        known = scenario.merged(frame.planned, self.pins, frame.plain) if frame else {}
        self.fan.show_pins(frame, known)
        self.chips.items = self._chips(frame) if frame else []
        self.clear_button.disabled = not (self.pins or self._plan)
        self.backtest.follow(None if activity == "preparing" else frame)
        # A download is never of the scenario before the one on show.
        ready = frame if frame and known == frame.known else None
        futures = ready and ready.futures
        self.sample_download.offer((lambda: futures.frame) if futures else None)
        self.few_download.offer(ready.chosen_paths if ready and futures else None)
        self.known_download.offer(ready.known_frame if ready and ready.known else None)
        if activity == "preparing":
            return
        self.warning.text = self.reword("\n".join(self._warnings(frame))) if frame else ""
        self.report.offer(frame.report if frame else None)
        if frame:
            controls, names = self.controls, [series.name for series in frame.table.series]
            controls["series"].offer(names)
            controls["channel"].offer(model_columns(frame.model), frame.column)
            controls["length"].widget.placeholder = str(frame.question.length)
            controls["few"].widget.placeholder = str(frame.few)
            origin = "" if frame.origin is None else written(frame.real.index, frame.origin)
            controls["origin"].show(origin)

    def faults(self, frame: Fan | None) -> list[str]:
        advice = (
            "This `model` cannot go on from a history, so the fan is of fresh samples. It takes no "
            "scenario, and has no scores and no backtest."
        )
        return [advice] if frame and frame.origin is None else []

    def choose(self, x: float) -> None:
        """Start the futures at the row nearest to a position on the time axis."""
        if (frame := self._drawn) is not None:
            times = frame.real.index
            self.controls["origin"].set(written(times, _nearest(times, x)))
            self.configure()

    def click(self, x: float, y: float) -> None:
        """Pin a point of the fan. A click on the history before it moves the origin there."""
        if (frame := self._drawn) is not None and frame.origin is not None:
            if _nearest(frame.times.insert(0, frame.real.index[frame.origin]), x) == 0:
                return self.choose(x)
            self._pin(frame, x, y)
            self.configure()

    def drag(self, step: int, to: Sequence[float] | None) -> None:
        """Take the pin at a `step` of the fan to another point, or remove it."""
        if (frame := self._drawn) is not None and step < frame.plain.length:
            self._unpin(frame, Cell(frame.name, frame.plain.stamps(frame.name)[step], frame.column))
            if to:
                self._pin(frame, *to)
            self.configure()

    def use_chip(self, key: str, action: str, value: float | str | None = None) -> None:
        cell = next((cell for cell in self.pins if repr(cell) == key), None)
        if cell and (frame := self._drawn) is not None:
            if action == "pick":
                return self.look_at(cell.series, cell.column)
            if action == "set":
                self.pins[cell] = value if isinstance(value, str | None) else float(value)
            else:
                self._unpin(frame, cell)
            self.configure()

    def clear(self) -> None:
        self.pins.clear()
        self.plan.widget.value = _NO_PLAN
        self.configure()

    def look_at(self, series: str, column: str) -> None:
        for name, choice in ("series", series), ("channel", column):
            if choice in self.controls[name].choices:
                self.controls[name].set(choice)
        self.configure()

    def _revisit(self, fan: Fan, time: Any, channel: str) -> None:
        """Show what the model expected of a real cell, on the row before it."""
        row = max(int(np.sum(fan.real.index < time)) - 1, 0)
        self.controls["origin"].set(written(fan.real.index, row))
        self.look_at(fan.name, channel)

    def _pin(self, frame: Fan, x: float, y: float) -> None:
        time = frame.plain.stamps(frame.name)[_nearest(frame.times, x)]
        value = scenario.pointed_at(frame.plain, frame.name, frame.column, y)
        self.pins[Cell(frame.name, time, frame.column)] = value

    def _unpin(self, frame: Fan, cell: Cell) -> None:
        self.pins.pop(cell, None)
        if cell in frame.planned:
            self.pins[cell] = None

    def _chips(self, frame: Fan) -> list[dict[str, Any]]:
        chips = []
        for cell, value in self.pins.items():
            if value is not None:
                time = written(frame.local(pd.Index([cell.time])), 0)
                series = f"{cell.series} · " * (len(frame.table.series) > 1)
                chip = {"key": repr(cell), "text": f"{series}{cell.column} at {time}"}
                idle = not scenario.is_within(frame.plain, cell, value)
                choices = frame.plain.levels.get(cell.column)
                chips.append(chip | {"value": value, "choices": choices, "idle": idle})
        return chips

    def _warnings(self, frame: Fan) -> list[str]:
        lines = list(frame.futures.sample.notes) if frame.futures else []
        if frame.fault:
            fault = frame.fault.replace("`known` is impossible", "It is impossible")
            lines.append(f"This scenario cannot be met. {fault}")
        if idle := sum(chip["idle"] for chip in self.chips.items):
            lines.append(
                f"Left out, since these futures lack the date or series: {counted(idle, 'pin')}."
            )
        return lines

    def _from_training(self) -> dict[str, Any]:
        """The settings that are at present taken from the Training tab."""
        run, taken = self._training.job.frame, {}
        if self.model.asked == _TRAINED:
            taken["model"] = run and run.model
        if self.history.asked == _TRAINING_DATA:
            taken["history"] = self._training.job.settings.data
        return taken


def _nearest(times: pd.Index, x: float) -> int:
    return int(np.abs(positions(times) - x).argmin())


def _caption(frame: Fan) -> str:
    return f"{frame.column} of {'fresh samples' if frame.origin is None else frame.name}"


def _status(frame: Fan | None, activity: Activity) -> str:
    if activity == "preparing":
        return "Drawing…"
    if activity == "refused":
        return "Not ready. Correct what the message names."
    if frame is None:
        return "There is no model yet. Train one on the Training tab, or upload a saved one."
    if frame.futures is None:
        return "No futures meet this scenario. The message under the chart says why."
    count, steps = frame.question.n, counted(frame.question.length, "step")
    what = f"{counted(count, 'fresh sample')} of {steps}"
    if frame.origin is not None:
        start = written(frame.real.index, frame.origin)
        what = f"{counted(count, 'future')} of {steps} from {start}"
    given = f", given {counted(len(frame.known), 'known cell')}" if frame.known else ""
    return f"{what}{given}, by the model at training step {frame.model.header.step:,}."


def _notes(frame: Fan) -> list[str]:
    notes = list(frame.table.notes)
    after_training = local_times(frame.model.header.space.calendar.following(1))
    comparable = frame.origin is not None and after_training.dtype.kind == frame.times.dtype.kind
    if comparable and frame.times[0] < after_training[0]:
        notes.insert(
            0,
            "The model is shown nothing after this date, but its training data went on past it. "
            "For a fair test, train on a table that ends earlier, and choose the whole as History.",
        )
    return notes
