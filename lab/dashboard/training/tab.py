"""The Training tab's controls, and what they do to the run."""

from datetime import timedelta
from functools import partial
from typing import Any

from lab.dashboard.tab import Activity, SteppedTab
from lab.dashboard.tables import built_in
from lab.dashboard.training.figures import ComparisonCharts, CriticChart, LossChart
from lab.dashboard.training.run import (
    TrainingFrame,
    TrainingJob,
    TrainingSettings,
    model_file,
    sample_file,
)
from lab.dashboard.transfers import Picker
from lab.dashboard.widgets import (
    Menu,
    NumberBox,
    button,
    column,
    counted,
    heading,
    rounded,
    row,
    wrapped,
)
from lab.gans import RECIPES
from lab.gans.objectives import OBJECTIVES

_TITLES = {
    "default": "Causal generator, which draws futures",
    "features": "PCF-GAN, tuned for a laptop",
    "stepwise": "PCF-GAN, row by row",
    "paper": "PCF-GAN, the paper's autoencoder",
    "basic": "PCF-GAN without the autoencoder",
    "rgan": "RGAN",
    "timegan": "TimeGAN",
    "cotgan": "COT-GAN",
    "kkl": "KKL on paths",
}
_CRITICS = {
    "held critic": "The real (blue) and the generated characteristic function along its most "
    "telling map. They close as the generator learns.",
    "critic": "It keeps seeking new faults, so these may stay apart. A gap within the blue band is "
    "sampling noise.",
}
_COMPILING = "On a new machine this compiles a kernel for 10 to 20 s, and cannot be interrupted."


class TrainingTab(SteppedTab):
    def __init__(self, device: Menu, loss_height: str) -> None:
        self.data = Picker("Data", built_in())
        controls = {
            "data": self.data,
            "recipe": Menu("Model", {_TITLES.get(name, name): name for name in RECIPES}),
            "joint": Menu(
                "Joint model", {"No: each series alone": False, "Yes: all as one system": True}
            ),
            "window": NumberBox("Window"),
            "steps": NumberBox("Steps"),
            "learning_rate": NumberBox("Learning rate"),
            "seed": NumberBox("Seed", 0),
            "device": device,
        }
        super().__init__(TrainingJob(), controls)

        self.channel = Menu("Channel")
        self.channel.listeners.append(lambda: self._compare(self._drawn))
        self.model_download = self.download("Download model", "model.safetensors")
        self.sample_download = self.download("Download samples", "samples.csv")
        question = column(heading("Discard the trained model?"), flex="0 0 252px", padding="6px 0")
        answers = button("Discard", self.discard, "danger"), button("Keep it", self._keep)
        self.question = wrapped(question, row(*answers, gap=6, flex="0 1 200px"), padding="6px 0")
        self.question.visible = False

        slots = range(max(len(objective.losses) for objective in OBJECTIVES.values()))
        self.losses = [LossChart(slot, loss_height) for slot in slots]
        self.critics = [CriticChart(*critic, loss_height) for critic in _CRITICS.items()]
        self.comparison = ComparisonCharts()

    @property
    def unsaved(self) -> bool:
        return _has_begun(self.job.frame)

    def settings(self, **values: Any) -> TrainingSettings:
        return TrainingSettings(**values)

    def start(self, once: bool = False) -> None:
        """A finished run is extended to twice its length."""
        frame, settled = self.job.frame, not (self.worker.preparing or self.worker.refusal)
        if frame and frame.finished and settled and not frame.converged:
            self.controls["steps"].set(str(2 * frame.step))
            self.configure()
        self._keep()
        super().start(once)

    def reset(self) -> None:
        if self.unsaved:
            self.question.visible = True
        else:
            super().reset()

    def discard(self) -> None:
        self._keep()
        super().reset()

    def outlasts_refusal(self, frame: TrainingFrame | None) -> bool:
        return _has_begun(frame)

    def draw(self, frame: TrainingFrame | None) -> None:
        self.channel.offer(list(frame.real) if frame else [])
        self._compare(frame)
        model = frame and frame.model
        self.model_download.offer(partial(model_file, model) if model else None)
        self.sample_download.offer(partial(sample_file, model) if model else None)
        names = frame.loss_names if frame else ()
        for critic in self.critics:
            critic.view.visible = bool(frame and frame.has_maps)
        if frame:
            self._criticise(frame)
            steps, curves = frame.loss_curves()
            for chart, name, curve in zip(self.losses, names, curves.T, strict=False):
                chart.draw(name, steps, curve)
        for slot, chart in enumerate(self.losses):
            chart.view.visible = slot < len(names)

    def describe(self, frame: TrainingFrame | None, activity: Activity) -> None:
        super().describe(frame, activity)
        failed = activity == "idle" and self.worker.error
        self.status.text = "Stopped." if failed else _status(frame, activity)
        self.notes.text = self.reword("\n".join(frame.notes)) if frame else ""
        model = frame and frame.model
        going_on = "Extend" if frame and frame.finished else "Resume"
        self.start_button.label = going_on if model else "Start"
        self.start_button.disabled |= bool(frame and frame.converged)

        recipe = RECIPES[self.controls["recipe"].value]
        window = frame.window if frame else "automatic"
        defaults = {"window": window, "steps": recipe.steps, "learning_rate": recipe.learning_rate}
        for name, value in defaults.items():
            self.controls[name].widget.placeholder = str(value)
        locked = activity == "running" or (bool(model) and activity != "refused")
        for name in self.controls.keys() - {"steps", "device", "joint"}:
            self.controls[name].lock(locked)
        joint = self.controls["joint"]
        offered = frame is None or (
            frame.could_be_joint and OBJECTIVES[recipe.objective].joins_series
        )
        joint.lock(locked or not (offered or joint.value))

    def _keep(self) -> None:
        self.question.visible = False

    def _criticise(self, frame: TrainingFrame) -> None:
        early, now = self.critics
        now.draw("What the critic sees now", frame.curves)
        if held := frame.held:
            remark = f"; it was {held.first_gap:.2f}"
            early.draw(f"The critic of step {held.step:,}, held still", held.curves, remark)
        else:
            early.draw("An early critic, held still", None, "It is still being trained.")

    def _compare(self, frame: Any) -> None:
        parts = (frame.real, frame.generated, frame.reconstructed) if frame else (None,) * 3
        self.comparison.draw(*(part and part[self.channel.value] for part in parts))


def _has_begun(frame: TrainingFrame | None) -> bool:
    return frame is not None and frame.model is not None


def _status(frame: TrainingFrame | None, activity: Activity) -> str:
    if activity == "preparing" or (frame is None and activity != "refused"):
        return "Preparing…"
    if frame is None:
        return "Not ready. Correct what the message names."
    if (now := frame.snapshot) is None:
        first = {"running": "Taking the first step.", "pausing": "Pausing after the first step."}
        return f"{first[activity]} {_COMPILING}" if activity in first else "Ready. Press Start."
    progress = f"step {frame.step:,} of {frame.steps:,}"
    if frame.finished:
        why = " The held-out loss stopped falling, so more would not help. See the Futures tab."
        took = timedelta(seconds=round(now.seconds))
        return f"Finished {counted(frame.step, 'step')} in {took}.{why if frame.converged else ''}"
    if activity == "running":
        left = timedelta(seconds=round((frame.steps - frame.step) / now.steps_per_second))
        limit = " at most" if frame.model and frame.model.objective.stops_early else ""
        return (
            f"Training: {progress} · {rounded(now.steps_per_second)} steps/s · {left} left{limit}"
        )
    stopped = frame.at_rest or activity in ("idle", "refused")
    return f"Paused at {progress}." if stopped else f"{activity.capitalize()}…"
