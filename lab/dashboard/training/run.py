"""A training run as a worker's job, with the samples that show how it is going."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lab.dashboard.training.channels import Channel, channels
from lab.dashboard.training.data import MAX_WINDOW, Load
from lab.errors import InputError
from lab.gans import Model, Snapshot, Training
from lab.scores.samples import raw_windows
from lab.scores.view import View
from lab.tables.windows import default_window

MAX_STEPS = 1_000_000
CURVE_POINTS = 250

_WINDOWS_COMPARED = 512
_SECONDS_BETWEEN_FRAMES = 0.25
_SAMPLING_SHARE = 0.05  # of the time; the rest is for training


@dataclass(frozen=True)
class Settings:
    """None leaves a number to the data or to the recipe."""

    data: Load
    recipe: str = "default"
    window: int | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int | None = 0
    device: str = "auto"


@dataclass(frozen=True)
class Frame:
    """`losses` is (steps, len(loss_names)). `generated` is drawn from `model`, a copy."""

    notes: tuple[str, ...]
    real: dict[str, Channel]
    loss_names: tuple[str, ...]
    losses: np.ndarray
    snapshot: Snapshot | None = None
    model: Model | None = None
    generated: dict[str, Channel] | None = None
    settling: bool = False  # training has stopped, and the model is still being sampled

    @property
    def finished(self) -> bool:
        return self.snapshot is not None and self.snapshot.step == self.snapshot.steps

    def loss_curves(self) -> tuple[np.ndarray, np.ndarray]:
        """At most `CURVE_POINTS` steps, and the mean losses over the stretch up to each."""
        count = len(self.losses)
        starts = np.arange(0, count, count // CURVE_POINTS + 1)
        ends = np.append(starts[1:], count)[: len(starts)]
        return ends, np.add.reduceat(self.losses, starts, dtype=float) / (ends - starts)[:, None]


class Run:
    def __init__(self) -> None:
        self.frame: Frame | None = None
        self._snapshot: Snapshot | None = None
        self._snapshots: Iterator[Snapshot] | None = None
        self._frame_due = self._sample_due = 0.0

    def configure(self, settings: Settings) -> None:
        """Prepare a run. If one has begun, it is kept, and `settings` wait for `reset`."""
        self._settings = settings
        if self._snapshot is None:
            self.reset()

    def reset(self) -> None:
        self._snapshot = self._snapshots = None
        try:
            self.frame = self._prepared(self._settings)
        except Exception:
            self.frame = None  # so that Start cannot train with the settings before these
            raise

    def advance(self) -> bool:
        if self.frame is None:
            self.reset()
        # After a blow-up the iterator is spent, and a new one goes on from the last good step.
        snapshots, self._snapshots = self._snapshots or iter(self._training), None
        if (snapshot := next(snapshots, None)) is None:
            return False
        first, self._snapshot, self._snapshots = self._snapshot is None, snapshot, snapshots
        if first or time.monotonic() >= self._frame_due:
            self._publish(sample=first or time.monotonic() >= self._sample_due)
        return snapshot.step < snapshot.steps

    def settle(self) -> None:
        self._publish(sample=False, settling=True)
        try:
            self._publish(sample=True)
        finally:  # a model that cannot be sampled here can still be downloaded
            if self.frame and self.frame.settling:
                self.frame = replace(self.frame, model=self._training.model(), settling=False)

    def _prepared(self, settings: Settings) -> Frame:
        if (settings.window or 0) > MAX_WINDOW or (settings.steps or 0) > MAX_STEPS:
            raise InputError(
                f"The dashboard takes windows of up to {MAX_WINDOW}, and up to {MAX_STEPS:,} "
                "steps. `lab fit` takes more."
            )
        table, rate = settings.data(), settings.learning_rate
        window = default_window(table) if settings.window is None else settings.window
        training = Training(
            table,
            window,
            settings.seed,
            steps=settings.steps,
            recipe=settings.recipe,
            device=settings.device,
            **({} if rate is None else {"learning_rate": rate}),  # type: ignore[arg-type]
        )
        self._training = training
        self._view, windows = View.fit(table), raw_windows(table, table.channels, window)
        starts = np.random.default_rng(0).permutation(windows.starts)[:_WINDOWS_COMPARED]
        real, trainer = channels(self._view, windows.take(starts)), training.trainer
        return Frame(tuple(training.describe()), real, trainer.live.losses, trainer.history)

    def _publish(self, sample: bool, settling: bool = False) -> None:
        if self.frame is None or self._snapshot is None:
            return
        losses = self._training.trainer.history
        frame = replace(self.frame, snapshot=self._snapshot, losses=losses, settling=settling)
        if sample:
            began, model = time.monotonic(), self._training.model()
            generated = channels(self._view, model.sample_array(_WINDOWS_COMPARED, seed=0))
            frame = replace(frame, model=model, generated=generated)
            self._sample_due = began + (time.monotonic() - began) / _SAMPLING_SHARE
        self.frame, self._frame_due = frame, time.monotonic() + _SECONDS_BETWEEN_FRAMES
