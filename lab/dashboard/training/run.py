"""A training run as a worker's job, with the samples that show how it is going."""

import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from lab.dashboard.tables import SAMPLE, chosen_table
from lab.dashboard.training.figures import ChannelSample, channels
from lab.dashboard.transfers import Upload
from lab.dashboard.worker import Job
from lab.draws import Draws
from lab.errors import InputError
from lab.gans import Model, Objective, Snapshot, Training
from lab.paths import CharacteristicCurves
from lab.scores.samples import raw_windows
from lab.scores.view import View
from lab.tables.table import Table
from lab.tables.windows import Windows
from lab.tables.writing import csv_text

MAX_WINDOW, MAX_STEPS = 500, 1_000_000
MOST_PATHS, MOST_VALUES = 1_000, 1_000_000  # in a download, which is then about 20 MB of text
CURVE_POINTS = 250
HELD_FROM = 100  # the step whose critic is held still, or a tenth of a shorter run

_WINDOWS_COMPARED, _WINDOWS_RECONSTRUCTED, _SEARCH_STEPS = 256, 4, 150
_WINDOWS_CRITICISED, _ROWS_CRITICISED = 1024, 50_000  # at most
_SECONDS_BETWEEN_FRAMES = 0.4
_SAMPLING_SHARE = 0.2  # of the time; the rest is for training

Channels = dict[str, ChannelSample]


@dataclass(frozen=True)
class TrainingSettings:
    """None leaves a number to the data or to the recipe."""

    data: str | Upload = SAMPLE
    recipe: str = "default"
    joint: bool = False
    window: int | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    device: str = "auto"


@dataclass(frozen=True)
class HeldCritic:
    """The critic of an early `step`: the gap that it saw then, and its `curves` now."""

    objective: Objective
    step: int
    first_gap: float
    curves: CharacteristicCurves


@dataclass(frozen=True)
class TrainingFrame:
    """A run that will take `steps` in all. `losses` is (steps done, len(loss_names)).

    The snapshot, the losses, the model, what it generated and the critics' curves are all of the
    same step. A critic keeps finding new faults, so progress shows best to one that is `held`.
    """

    notes: tuple[str, ...]
    real: Channels
    loss_names: tuple[str, ...]
    losses: np.ndarray
    steps: int = 0
    window: int = 0
    could_be_joint: bool = False
    has_maps: bool = False
    converged: bool = False  # training has stopped by itself, and more steps would change nothing
    at_rest: bool = False
    snapshot: Snapshot | None = None
    model: Model | None = None
    generated: Channels | None = None
    reconstructed: Channels | None = None
    curves: CharacteristicCurves | None = None
    held: HeldCritic | None = None

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def finished(self) -> bool:
        return self.converged or self.step == self.steps

    def loss_curves(self) -> tuple[np.ndarray, np.ndarray]:
        """At most `CURVE_POINTS` steps, and the mean losses over the stretch up to each."""
        starts = np.arange(0, self.step, self.step // CURVE_POINTS + 1)
        ends = np.append(starts[1:], self.step)[: len(starts)]
        return ends, np.add.reduceat(self.losses, starts, dtype=float) / (ends - starts)[:, None]


class TrainingJob(Job):
    frame: TrainingFrame | None = None

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._snapshots: Iterator[Snapshot] | None = None
        self.settings, self._frame_due, self._cost = TrainingSettings(), 0.0, 0.0

    def configure(self, settings: TrainingSettings) -> None:
        """Prepare a run. One that has begun can change only its length and its device."""
        if (settings.window or 0) > MAX_WINDOW or (settings.steps or 0) > MAX_STEPS:
            raise InputError(
                f"Here `window` goes up to {MAX_WINDOW}, and `steps` to {MAX_STEPS:,}. "
                "The command line takes more."
            )
        if self._snapshot is None:
            self.frame = None
            self._prepare(settings)
        elif settings != self.settings:
            self._publish()
            self._continue(settings)
        self.settings = settings

    def discard(self) -> None:
        self.frame = self._snapshot = None

    def advance(self) -> bool:
        # After a blow-up the iterator is spent, and a new one goes on from the last good step.
        snapshots, self._snapshots = self._snapshots or iter(self._training), None
        if (snapshot := next(snapshots, None)) is None:
            return False
        first, self._snapshot, self._snapshots = self._snapshot is None, snapshot, snapshots
        if first or self._should_hold() or time.monotonic() >= self._frame_due:
            self._publish()
        return snapshot.step < snapshot.steps

    def settle(self) -> None:
        """Add reconstructions, which are too slow to search for at every frame."""
        self._publish()
        if self.frame is None or (model := self.frame.model) is None or self.frame.at_rest:
            return
        self.frame = replace(self.frame, at_rest=True)
        if model.objective.reconstructs and not model.joint:
            windows = model.reconstruct(self._real[:_WINDOWS_RECONSTRUCTED], steps=_SEARCH_STEPS)
            self.frame = replace(self.frame, reconstructed=channels(self._view, windows))

    def _set_up(self, settings: TrainingSettings, resume: Model | bool = False) -> Training:
        given = {name: value for name, value in vars(settings).items() if value is not None}
        self._training = Training(chosen_table(given.pop("data")), resume=resume, **given)
        self._snapshots = None
        return self._training

    def _prepare(self, settings: TrainingSettings) -> None:
        training = self._set_up(settings)
        table, header, losses = training.table, training.header, training.history
        self._view, (windows, self._caveats) = View.fit(table), _real_windows(table, header.window)
        starts = np.random.default_rng(0).permutation(windows.starts)[:_WINDOWS_COMPARED]
        self._real = windows.take(starts)
        self.frame = TrainingFrame(
            notes=(*self._caveats, *training.describe()),
            real=channels(self._view, self._real),
            loss_names=tuple(losses),
            losses=losses.to_numpy(),
            steps=header.recipe.steps,
            window=header.window,
            could_be_joint=len(table.series) > 1 and not table.short,
            has_maps=training.loop.live.critic_maps() is not None,
        )

    def _continue(self, settings: TrainingSettings) -> None:
        assert self.frame and self.frame.model
        old, done = self.settings, self.frame.step
        fixed = [name for name in vars(old) if name not in ("steps", "device")]
        if changed := [name for name in fixed if getattr(settings, name) != getattr(old, name)]:
            raise InputError(
                f"`{changed[0]}` changed after training began. Change it back to go on with the "
                "model on show, or press Reset."
            )
        if settings.steps is not None and settings.steps < done:
            raise InputError(f"`steps` counts the whole run, and {done:,} are done already.")
        training = self._set_up(settings, resume=self.frame.model)
        notes, steps = (*self._caveats, *training.describe()), training.header.recipe.steps
        self.frame = replace(self.frame, notes=notes, steps=steps)

    def _publish(self) -> None:
        if self.frame is None or self._snapshot is None or self._snapshot is self.frame.snapshot:
            return
        began, model = time.monotonic(), self._training.model()
        count, generated = -(-_WINDOWS_COMPARED // series_in_a_path(model)), None
        curves, held = None, self.frame.held
        try:
            generated = channels(self._view, model.sample_array(count, seed=0, start_time="any"))
            if self.frame.has_maps:
                curves = self._curves(model, model.objective)
                if held:  # the run may have moved to another device
                    critic = held.objective.to(model.device)
                    held = replace(held, curves=self._curves(model, critic))
                elif self._should_hold():
                    critic = deepcopy(model.objective)
                    held = HeldCritic(critic, model.header.step, curves.gap, curves)
        finally:  # a model that cannot be sampled here can still be downloaded
            self.frame = replace(
                self.frame,
                losses=model.history.to_numpy(),
                steps=self._snapshot.steps,
                snapshot=self._snapshot,
                model=model,
                generated=generated,
                reconstructed=None,
                curves=curves,
                held=held,
                converged=self._training.finished,
                at_rest=False,
            )
        # The quicker of the last two counts, so that one slow draw does not freeze the charts.
        earlier, self._cost = self._cost, time.monotonic() - began
        pause = max(_SECONDS_BETWEEN_FRAMES, min(earlier, self._cost) / _SAMPLING_SHARE)
        self._frame_due = began + pause

    def _should_hold(self) -> bool:
        frame, now = self.frame, self._snapshot
        assert frame and now
        return frame.has_maps and not frame.held and now.step >= min(HELD_FROM, now.steps // 10)

    def _curves(self, model: Model, critic: Objective) -> CharacteristicCurves:
        """On the same real windows and the same noise at every step, so only learning shows."""
        windows, draws = self._training.windows, Draws(model.device).seed(0)
        count = min(_WINDOWS_CRITICISED, _ROWS_CRITICISED // windows.length)
        real = windows.take(np.random.default_rng(0).permutation(windows.starts)[:count])
        on_device = torch.as_tensor(real, dtype=torch.float32, device=model.device)
        return model.objective.characteristic_curves(on_device, draws, critic)


def _real_windows(table: Table, length: int) -> tuple[Windows, list[str]]:
    """The complete windows. A model can learn from a table with none, and it is shown bridged."""
    try:
        return raw_windows(table, table.channels, length), []
    except InputError:
        windows = Windows.with_gaps(table.stack, length)
        if not len(windows.starts):
            raise
    known = pd.DataFrame(windows.rows).groupby(table.stack.series).ffill().bfill().ffill()
    caveat = "No window is complete, so the real charts carry the last value across each gap."
    return replace(windows, rows=known.to_numpy()), [caveat]


def model_file(model: Model) -> bytes:
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.safetensors")
        return path.read_bytes()


def series_in_a_path(model: Model) -> int:
    return len(model.series) or 1


def sample_count(model: Model) -> int:
    values = model.header.window * len(model.header.space.channels) * series_in_a_path(model)
    return max(1, min(MOST_PATHS, MOST_VALUES // values))


def sample_file(model: Model) -> str:
    """What `lab sample` writes for the model's own seed."""
    return csv_text(model.sample(sample_count(model), seed=model.header.seed))
