"""The Futures tab's controls, and where its model and its history come from."""

from typing import Any

import numpy as np

from lab.dashboard.futures.figures import FanChart, SeriesChart, positions
from lab.dashboard.futures.forecast import DEFAULT_PATHS, Fan, Forecaster, ForecastSettings, written
from lab.dashboard.tab import Activity, Tab
from lab.dashboard.tables import built_in
from lab.dashboard.training.tab import TrainingTab
from lab.dashboard.transfers import Picker
from lab.dashboard.widgets import LOOK, Menu, NumberBox, Text, TextBox, counted
from lab.tables.writing import csv_text
from lab.tables.zones import local_times

_TRAINED, _TRAINING_DATA = "From the Training tab", "The Training tab's data"


class FuturesTab(Tab):
    def __init__(self, device: Menu, training: TrainingTab) -> None:
        self._training = training
        self._borrowed: dict[str, Any] = {}
        self._history: object = None
        self.model = Picker("Model", [_TRAINED])
        self.history = Picker("History", [_TRAINING_DATA, *built_in()])
        controls = {
            "model": self.model,
            "history": self.history,
            "series": Menu("Series"),
            "channel": Menu("Channel"),
            "origin": TextBox("From"),
            "length": NumberBox("Length"),
            "n": NumberBox("Paths", DEFAULT_PATHS),
            "seed": NumberBox("Seed", 0),
            "device": device,
        }
        super().__init__(Forecaster(), controls)
        self.sample_download = self.download("Download futures", "futures.csv")
        self.report = self.download("Open the report", "report.html")
        self.whole, self.fan = SeriesChart("whole series", self.choose), FanChart(self.choose)
        self.caption = Text(role="reading", **LOOK)

    def refresh(self) -> bool:
        """Follow the Training tab too, whose model changes while it trains."""
        if self._from_training() != self._borrowed and not self.worker.busy:
            self.configure()
        return super().refresh()

    def configure(self) -> None:
        self._borrowed = self._from_training()
        super().configure()

    def settings(self, **values: Any) -> ForecastSettings:
        values |= self._borrowed
        history = str(values["history"])
        if self._history not in (None, history):  # a date in one table means nothing in another
            self.controls["origin"].set("")
            values.pop("origin", None)
        self._history = history
        return ForecastSettings(**values)

    def draw(self, frame: Fan | None) -> None:
        self.whole.draw(frame)
        self.fan.draw(frame)

    def describe(self, frame: Fan | None, activity: Activity) -> None:
        self.status.text = _status(frame, activity)
        self.notes.text = self.reword("\n".join(_notes(frame))) if frame else ""
        self.caption.text = _caption(frame) if frame else ""
        if activity == "preparing":
            return
        self.sample_download.offer((lambda: csv_text(frame.samples)) if frame else None)
        self.report.offer(frame.report if frame else None)
        if frame:
            controls, names = self.controls, [series.name for series in frame.table.series]
            controls["series"].offer(names)
            controls["channel"].offer(frame.model.header.space.channels, frame.real.name)
            controls["length"].widget.placeholder = str(frame.model.header.window)
            origin = "" if frame.origin is None else written(frame.real.index, frame.origin)
            controls["origin"].show(origin)

    def faults(self, frame: Fan | None) -> list[str]:
        advice = "This `model` cannot go on from a history, so the fan is of fresh samples."
        return [advice] if frame and frame.origin is None else []

    def _from_training(self) -> dict[str, Any]:
        """The settings that are at present taken from the Training tab."""
        run, taken = self._training.job.frame, {}
        if self.model.asked == _TRAINED:
            taken["model"] = run and run.model
        if self.history.asked == _TRAINING_DATA:
            taken["history"] = self._training.job.settings.data
        return taken

    def choose(self, position: float) -> None:
        """Start the futures at the row nearest to a position on the time axis."""
        if (frame := self.job.frame) is not None:
            times = frame.real.index
            row = int(np.abs(positions(times) - position).argmin())
            self.controls["origin"].set(written(times, row))
            self.configure()


def _caption(frame: Fan) -> str:
    return f"{frame.real.name} of {'fresh samples' if frame.origin is None else frame.name}"


def _status(frame: Fan | None, activity: Activity) -> str:
    if activity == "preparing":
        return "Drawing…"
    if activity == "refused":
        return "Not ready. Correct what the message names."
    if frame is None:
        return "There is no model yet. Train one on the Training tab, or upload a saved one."
    length, count = frame.paths.shape
    what = f"{counted(count, 'fresh sample')} of {counted(length, 'step')}"
    if frame.origin is not None:
        start = written(frame.real.index, frame.origin)
        what = f"{counted(count, 'future')} of {counted(length, 'step')} from {start}"
    return f"{what}, by the model at training step {frame.model.header.step:,}."


def _notes(frame: Fan) -> list[str]:
    notes = list(frame.table.notes)
    after_training = local_times(frame.model.header.space.calendar.following(1))
    comparable = (
        frame.origin is not None and after_training.dtype.kind == frame.paths.index.dtype.kind
    )
    if comparable and frame.paths.index[0] < after_training[0]:
        notes.insert(
            0,
            "The model is shown nothing after this date, but its training data went on past it. "
            "For a fair test, train on a table that ends earlier, and choose the whole as History.",
        )
    return notes
