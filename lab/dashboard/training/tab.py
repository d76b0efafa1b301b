"""The Training tab's controls, and what they do to the run."""

import asyncio
import io
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import panel as pn

from lab.dashboard.tab import Activity, Tab
from lab.dashboard.training.figures import ComparisonCharts, LossChart
from lab.dashboard.training.run import (
    SAMPLE,
    Load,
    TrainingFrame,
    TrainingJob,
    TrainingSettings,
    built_in,
    model_file,
    read_upload,
    sample_file,
)
from lab.dashboard.uploads import Upload
from lab.dashboard.widgets import LOOK, Picker, Text, number_box
from lab.gans import RECIPES, Model
from lab.gans.objectives import OBJECTIVES
from lab.tables.reading import ReadOptions

_TITLES = {
    "default": "PCF-GAN, tuned for a laptop",
    "paper": "PCF-GAN, the paper's autoencoder",
    "basic": "PCF-GAN without the autoencoder",
    "rgan": "RGAN",
    "timegan": "TimeGAN",
    "cotgan": "COT-GAN",
}
_DAY_FIRST = {"Automatic": None, "Day first": True, "Month first": False}
_DECIMAL = {"Automatic": None, "Point": ".", "Comma": ","}
_COMPILING = "On a new machine this compiles a kernel for 10 to 20 s, and cannot be interrupted."


class TrainingTab(Tab):
    def __init__(self, device: pn.widgets.Select, loss_height: str) -> None:
        super().__init__(TrainingJob(), device)
        select = pn.widgets.Select
        self.data = Picker("Data", built_in(), SAMPLE, self._read_table, self.configure)
        self.day_first = select(label="Date order", options=list(_DAY_FIRST), **LOOK)
        self.decimal = select(label="Decimal mark", options=list(_DECIMAL), **LOOK)
        self._upload: Upload | None = None
        for widget in (self.day_first, self.decimal):
            widget.param.watch(self._read_again, "value")

        recipes = {_TITLES.get(name, name): name for name in RECIPES}
        self.recipe = select(label="Model", options=recipes, value="default", **LOOK)
        self.window, self.steps = number_box("Window"), number_box("Steps")
        self.learning_rate, self.seed = number_box("Learning rate"), number_box("Seed", 0)
        for widget in self.controls().values():
            widget.param.watch(self.configure, "value")

        self.channel = select(label="Channel", **LOOK)
        self.channel.param.watch(lambda _: self._compare(self._drawn), "value")
        self.model_download = self._download("model.safetensors", model_file)
        self.sample_download = self._download("samples.csv", sample_file)

        slots = range(max(len(objective.losses) for objective in OBJECTIVES.values()))
        self.losses = [LossChart(slot, loss_height) for slot in slots]
        self.comparison = ComparisonCharts()
        self.captions = [Text(role="reading", **LOOK) for _ in ("real", "generated", "marginal")]
        self._compared: tuple[object, object] = (None, None)

    def settings(self) -> TrainingSettings:
        return TrainingSettings(self.data.value, **self.chosen())

    def draw(self, frame: TrainingFrame | None) -> None:
        if frame is None:
            self.comparison.clear()
            self._compared = (None, None)
            names: tuple[str, ...] = ()
        else:
            self.channel.options = list(frame.real)
            self._compare(frame)
            names, (steps, curves) = frame.loss_names, frame.loss_curves()
            for chart, name, curve in zip(self.losses, names, curves.T, strict=False):
                chart.draw(name, steps, curve)
        for slot, chart in enumerate(self.losses):
            chart.view.visible = slot < len(names)

    def describe(self, frame: TrainingFrame | None, activity: Activity) -> None:
        running = activity == "running"
        begun = frame is not None and frame.snapshot is not None
        failed = activity == "idle" and frame is not None and self.worker.error
        self.status.text = "Stopped." if failed else _status(frame, activity)
        self.notes.text = "\n".join(frame.notes) if frame else ""
        self.start.label = "Resume" if begun else "Start"
        self.start.disabled = running or (frame is not None and frame.finished)
        self.model_download.disabled = self.sample_download.disabled = not begun
        recipe = RECIPES[self.recipe.value]
        self.steps.placeholder = str(recipe.steps)
        self.learning_rate.placeholder = str(recipe.learning_rate)
        # A slip of the hand must not cost a trained model: only Reset discards one.
        reading: tuple[Any, ...] = (self.data.menu, self.data.button, self.day_first, self.decimal)
        for widget in (*reading, *self.controls().values()):
            if widget is not self.device:
                widget.disabled = begun or running

    def controls(self) -> dict[str, Any]:
        names = ("recipe", "window", "steps", "learning_rate", "seed", "device")
        return {name: getattr(self, name) for name in names}

    def _compare(self, frame: Any) -> None:
        if frame is None or (real := frame.real.get(self.channel.value)) is None:
            return
        generated = frame.generated and frame.generated[self.channel.value]
        if real is not self._compared[0] or generated is not self._compared[1]:
            self._compared = (real, generated)
            self.comparison.draw(real, generated)
            texts = (real.paths_are, real.paths_are, real.values_are)
            for caption, text in zip(self.captions, texts, strict=True):
                caption.text = text

    async def _read_table(self, upload: Upload) -> Load | None:
        if self.worker.running or (self.job.frame and self.job.frame.snapshot):
            self._refusal = f"{upload.name} came after training began. Reset, and upload it again."
            return None
        self._upload = upload
        options = ReadOptions(
            day_first=_DAY_FIRST[self.day_first.value], decimal=_DECIMAL[self.decimal.value]
        )
        return await self.read(upload, partial(read_upload, options=options))

    async def _read_again(self, event: object) -> None:
        if self._upload and (self.data.shows_upload or self._refusal):
            await self.data.receive(self._upload)

    def _download(self, name: str, write: Callable[[Model], io.IOBase]) -> pn.widgets.FileDownload:
        async def contents() -> io.IOBase:
            return await asyncio.to_thread(write, self._described.model)

        label = f"Download {name.partition('.')[0]}"
        return pn.widgets.FileDownload(label=label, filename=name, callback=contents, **LOOK)


def _status(frame: TrainingFrame | None, activity: Activity) -> str:
    if frame is None or (now := frame.snapshot) is None:
        return {
            "running": f"Taking the first step. {_COMPILING}",
            "pausing": f"Pausing after the first step. {_COMPILING}",
            "working": "Preparing…",
            "idle": "Ready. Press Start." if frame else "Not ready.",
        }[activity]
    progress = f"step {now.step:,} of {now.steps:,}"
    if frame.finished:
        return f"Finished {now.steps:,} steps in {timedelta(seconds=round(now.seconds))}."
    if activity == "running":
        left = timedelta(seconds=round(now.seconds_left))
        return f"Training: {progress} · {now.steps_per_second:.3g} steps/s · {left} left"
    return f"Paused at {progress}." if activity == "idle" else f"{activity.capitalize()}…"
