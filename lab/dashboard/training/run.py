"""A training run as a worker's job, with the samples that show how it is going."""

import io
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lab.dashboard.training.figures import ChannelSample, channels
from lab.datasets import is_cached, load_table, ornstein_uhlenbeck, rough_volatility
from lab.errors import InputError
from lab.gans import Model, Snapshot, Training
from lab.scores.samples import raw_windows, windows_table
from lab.scores.view import View
from lab.tables.reading import ReadOptions, read_table
from lab.tables.table import Table
from lab.tables.windows import default_window
from lab.tables.writing import csv_text

MAX_CHANNELS = 100
MAX_WINDOW = 500
SAMPLE = "Stock sample"

_SIMULATED_PATHS = 2_000
_DOWNLOADS = {"stocks": "The paper's stocks", "air": "Beijing air quality", "eeg": "EEG eye state"}

Load = Callable[[], Table]


def built_in() -> dict[str, Load]:
    """The shipped sample, the simulators, and whichever downloads are already here."""
    cached = {title: partial(load_table, n) for n, title in _DOWNLOADS.items() if is_cached(n)}
    return {
        SAMPLE: partial(load_table, "sample"),
        "Ornstein–Uhlenbeck": lambda: windows_table(
            ornstein_uhlenbeck(_SIMULATED_PATHS, seed=0), ("X",)
        ),
        "Rough volatility": lambda: windows_table(
            rough_volatility(_SIMULATED_PATHS, seed=0), ("log S", "log V")
        ),
        **cached,
    }


def read_upload(path: Path, options: ReadOptions) -> Load:
    table = read_table(path, options)
    if len(table.channels) > MAX_CHANNELS:
        raise InputError(
            f"{path.name} has {len(table.channels):,} channels, and the dashboard's limit is "
            f"{MAX_CHANNELS}. `lab fit` takes more."
        )
    return lambda: table


MAX_STEPS = 1_000_000
CURVE_POINTS = 250

_WINDOWS_COMPARED = 512
_SECONDS_BETWEEN_FRAMES = 0.25
_SAMPLING_SHARE = 0.15  # of the time; the rest is for training


@dataclass(frozen=True)
class TrainingSettings:
    """None leaves a number to the data or to the recipe."""

    data: Load
    recipe: str = "default"
    window: int | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int | None = 0
    device: str = "auto"


@dataclass(frozen=True)
class TrainingFrame:
    """`losses` is (steps, len(loss_names)). `model` and its samples are of the same step."""

    notes: tuple[str, ...]
    real: dict[str, ChannelSample]
    loss_names: tuple[str, ...]
    losses: np.ndarray
    snapshot: Snapshot | None = None
    model: Model | None = None
    generated: dict[str, ChannelSample] | None = None

    @property
    def finished(self) -> bool:
        return self.snapshot is not None and self.snapshot.step == self.snapshot.steps

    def loss_curves(self) -> tuple[np.ndarray, np.ndarray]:
        """At most `CURVE_POINTS` steps, and the mean losses over the stretch up to each."""
        count = len(self.losses)
        starts = np.arange(0, count, count // CURVE_POINTS + 1)
        ends = np.append(starts[1:], count)[: len(starts)]
        return ends, np.add.reduceat(self.losses, starts, dtype=float) / (ends - starts)[:, None]


class TrainingJob:
    def __init__(self) -> None:
        self.frame: TrainingFrame | None = None
        self._snapshot: Snapshot | None = None
        self._snapshots: Iterator[Snapshot] | None = None
        self._frame_due = 0.0

    def configure(self, settings: TrainingSettings) -> None:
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
            self._publish()
        return snapshot.step < snapshot.steps

    def settle(self) -> None:
        self._publish()

    def _prepared(self, settings: TrainingSettings) -> TrainingFrame:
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
        real, trainer = channels(self._view, windows.take(starts)), training.loop
        return TrainingFrame(tuple(training.describe()), real, trainer.live.losses, trainer.history)

    def _publish(self) -> None:
        if self.frame is None or self._snapshot is self.frame.snapshot:
            return
        began, model, generated = time.monotonic(), self._training.model(), None
        try:
            generated = channels(self._view, model.sample_array(_WINDOWS_COMPARED, seed=0))
        finally:  # a model that cannot be sampled here can still be downloaded
            progress = {"snapshot": self._snapshot, "losses": self._training.loop.history}
            self.frame = replace(self.frame, model=model, generated=generated, **progress)
        cost = time.monotonic() - began
        self._frame_due = began + max(_SECONDS_BETWEEN_FRAMES, cost / _SAMPLING_SHARE)


MOST_PATHS = 1_000
_MOST_VALUES = 1_000_000  # about 20 MB of text


def model_file(model: Model) -> io.BytesIO:
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.safetensors")
        return io.BytesIO(path.read_bytes())


def sample_count(model: Model) -> int:
    return min(MOST_PATHS, _MOST_VALUES // (model.header.window * len(model.header.space.channels)))


def sample_file(model: Model) -> io.StringIO:
    """What `lab sample` writes for the model's own seed."""
    return io.StringIO(csv_text(model.sample(sample_count(model), seed=model.header.seed)))
