"""From a user's data to a model: `fit` in one call, or `Training` step by step."""

import atexit
import hashlib
import os
import sys
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext
from inspect import GEN_SUSPENDED, cleandoc, getgeneratorstate, signature
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import pandas as pd

from lab.checks import known_names, whole
from lab.devices import Device, device_name, resolve_device, single_precision
from lab.draws import checked_seed
from lab.errors import InputError, LabError
from lab.files import PathLike, check_output, reserved
from lab.gans import model_file
from lab.gans.model import Model, history_frame, is_float32, kind_of, load
from lab.gans.objectives import MODELS, build_objective, choose_recipe, objective_class
from lab.gans.objectives.base import Objective, TrainingSet
from lab.gans.recipe import Recipe
from lab.gans.training.loop import Loop, Snapshot
from lab.paths.backends import Backend
from lab.progress import progress_bar
from lab.tables import summary
from lab.tables.reading import ReadOptions, read_table
from lab.tables.reading.zoning import without_zone
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from lab.tables.space.outliers import without_outliers
from lab.tables.table import Table
from lab.tables.windows import default_window

CHECKPOINT_SECONDS = 30

_iterations: WeakSet[Generator[Snapshot, None, None]] = WeakSet()


@atexit.register
def _save_paused_runs() -> None:
    """Python would close their iterators only once torch is half taken down, and abort."""
    with ExitStack() as closers:  # one failed save does not stop the others
        for snapshots in list(_iterations):
            if getgeneratorstate(snapshots) == GEN_SUSPENDED:
                closers.callback(snapshots.close)


class Training:
    """A training run that you can watch and pause. Iterating it trains, and yields snapshots.

    A snapshot has `step`, `steps`, `losses`, `steps_per_second` and `seconds_left`. To pause, stop
    iterating. With `out`, the model is saved whenever iteration ends, and `saved_step` is the last
    step that is known to be in that file.

    Parameters
    ----------
    data, window, seed, steps, recipe, objective, kinds, joint
        As for `lab.fit`.
    device, backend, out, resume, overwrite, **keywords
        As for `lab.fit`.

    Examples
    --------
    >>> training = lab.gans.Training(np.random.default_rng(0).normal(size=200), steps=2)
    >>> for snapshot in training:
    ...     latest = snapshot.losses
    >>> training.step, training.model().sample(3).shape
    (2, (3, 20, 1))
    """

    @single_precision()
    def __init__(
        self,
        data: Any,
        window: int | None = None,
        seed: int | None = None,
        *,
        steps: int | None = None,
        recipe: str | Recipe | None = None,
        objective: type[Objective] | None = None,
        kinds: Mapping[str, str] | None = None,
        joint: bool | None = None,
        device: Device = "auto",
        backend: Backend = "auto",
        out: PathLike | None = None,
        resume: bool | Model = False,
        overwrite: bool = False,
        **keywords: Any,
    ) -> None:
        options, named = ReadOptions.__dataclass_fields__, signature(Training).parameters
        known = {*named, *Recipe.model_fields, *options} - {"keywords"}
        known_names(keywords, known, "a setting or a reading option")
        self.out, self._overwrite, self.device = out, overwrite, resolve_device(device)
        self._file = None if out is None else Path(out).expanduser().absolute()
        earlier = resume if isinstance(resume, Model) else None
        from_file = bool(resume) and earlier is None
        if out is not None:
            sources = data if isinstance(data, list | tuple) else [data]
            check_output(out, overwrite=overwrite or bool(resume), inputs=sources)
            earlier = load(out, "cpu", objective=objective) if from_file else earlier
        elif from_file:
            raise InputError("`resume` needs `out`, the model file to continue.")
        by_the_data = recipe == "features" and objective is None  # which of two models it means
        if earlier:
            if by_the_data and earlier.header.recipe.objective == "stepwise":
                recipe = "stepwise"
            window = earlier.header.window if window is None else window
            seed = earlier.header.seed if seed is None else seed
            if recipe is None:
                recipe, objective = earlier.header.recipe, objective or type(earlier.objective)
        changes = dict(keywords) | ({} if steps is None else {"steps": steps})
        reading: dict[str, Any] = {key: changes.pop(key) for key in options if key in changes}
        recipe, seed = choose_recipe(recipe, objective, changes), checked_seed(seed or 0)

        if earlier and not reading.get("absent"):
            absence = earlier.header.space.calendar.absence
            reading["absent"] = absence.meaning if absence else "none"
        holidays = earlier.header.space.calendar.holidays if earlier else None
        reading["holidays"] = reading.get("holidays") or holidays
        self.table = read_table(data, ReadOptions(**reading))
        if earlier and not earlier.header.space.calendar.zone:
            self.table = without_zone(self.table)
        window = default_window(self.table) if window is None else window
        joint = bool(earlier and earlier.joint) if joint is None else joint
        kind = objective_class(recipe, objective)
        if joint and not kind.joins_series:
            raise InputError("Only the default recipe can model series as one `joint` system.")
        # A joint model is about its named series, and "none" asks for the data as it is.
        learnt = self.table if joint or recipe.scaling == "none" else without_outliers(self.table)
        analysis, self._withheld = Analysis(learnt, kinds), learnt.notes[len(self.table.notes) :]
        is_new = by_the_data and not earlier and recipe.scaling == "auto"
        if is_new and not any(any(part.summed) for part in analysis.parts):
            recipe, kind = choose_recipe("stepwise", None, changes), MODELS["stepwise"]
        same_scaling = earlier and earlier.header.recipe.scaling == recipe.scaling
        same_days = holidays == self.table.holidays
        if earlier and same_scaling and same_days and earlier.joint == joint and not kinds:
            space, kinds = earlier.header.space, earlier.header.kinds
        else:
            space = ModelSpace.fit(
                analysis, recipe.scaling, joint=joint, seasons=kind.follows_seasons
            )
        if self.table.holidays and not space.smooth:
            raise InputError("Only the default recipe draws rows for `holidays`.")
        header = model_file.Header(
            recipe=recipe,
            space=space,
            kinds=dict(kinds or {}),
            window=whole(window, "window", 2),
            aligned=all(len(series.values) == window for series in self.table.series),
            returns=kind_of(data),
            float32=is_float32(data),
            seed=seed,
            step=0,
            data="",
        )
        live, kept = (build_objective(recipe, header.shape, seed, kind, space) for _ in range(2))
        self._set = live.training_set(analysis, space, seed)
        self.windows = self._set.windows
        self.header = header.model_copy(update={"data": _digest(learnt, self._set)})
        self.loop: Loop = Loop(live, kept, self.windows, seed, self.device, backend)
        if earlier:
            self._resume(earlier, str(out) if from_file else "The model")
        self.saved_step = self.step if from_file else 0

    def _resume(self, earlier: Model, name: str) -> None:
        found, steps = earlier.header, self.header.recipe.steps
        if differences := "; ".join(found.differences(self.header)):
            raise InputError(f"{name} cannot be resumed: it was trained with {differences}.")
        if found.step > steps:
            raise InputError(
                f"{name} already has {found.step:,} steps. The number of steps counts them "
                f"all, so {steps:,} is too few to resume."
            )
        if earlier.tensors.keys() != self.loop.tensors().keys():
            raise InputError(f"{name} can sample, but lacks the state that resuming needs.")
        try:
            self.loop.resume(earlier.tensors, found.seconds, found.cpu_seconds)
        except RuntimeError as error:
            raise InputError(f"{name} is damaged: its tensors do not match its header.") from error
        if not self.loop.live.is_sound():
            raise InputError(f"{name} is damaged: its tensors hold values that no training gives.")

    @property
    def step(self) -> int:
        """The number of steps done, counting those of the run that this one resumes."""
        return self.loop.step

    @property
    def finished(self) -> bool:
        """Whether training has stopped by itself, so that more steps would change nothing."""
        return self.loop.live.finished()

    @property
    def history(self) -> pd.DataFrame:
        """The losses at every step so far."""
        return history_frame(self.loop.history, self.loop.live.losses)

    def describe(self) -> list[str]:
        """How the data was read and what will be trained, a line each."""
        resumed = f", from step {self.step:,}" if self.step else ""
        return [
            *summary.describe(self.table),
            *self._withheld,
            *self.header.space.describe(),
            *self._set.notes,
            *self.windows.notes,
            *self.loop.live.notes(),
            f"Training {self.loop.live.title} on {self._set.amount}, "
            f"on {device_name(self.device)}{resumed}.",
        ]

    def print_description(self) -> None:
        """Print the lines of `describe`, where the progress bar will follow them."""
        stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr  # Jupyter paints that red
        print(*self.describe(), sep="\n", file=stream)

    def model(self) -> Model:
        """A copy of the model as it stands. Further training does not change it."""
        return Model(self._header_now(), self.loop.tensors(), self.device, type(self.loop.live))

    def run(self, *, progress: bool = True) -> Model:
        """Return the `Model`, after training to the end.

        Parameters
        ----------
        progress : bool
            Show a bar.
        """
        with closing(self.with_progress_bar(quiet=not progress)) as snapshots:
            for _ in snapshots:
                pass
        return self.model()

    def with_progress_bar(self, *, quiet: bool = False) -> Generator[Snapshot, None, None]:
        """Iterate under a bar that shows the losses and the time left.

        Parameters
        ----------
        quiet : bool
            Show nothing.

        Yields
        ------
        Snapshot
            Where training stands.
        """
        with (
            progress_bar(self.loop.last_step, done=self.step, quiet=quiet) as show,
            closing(iter(self)) as snapshots,
        ):
            for snapshot in snapshots:
                show(snapshot.step, snapshot.steps, snapshot.losses)
                yield snapshot

    def __iter__(self) -> Generator[Snapshot, None, None]:
        _iterations.add(snapshots := self._snapshots())
        return snapshots

    def _snapshots(self) -> Generator[Snapshot, None, None]:
        with reserved(self._file) if self._file else nullcontext():
            if self._file:  # another run may have written it since this one was set up
                header = self._header_now()
                model_file.check_replacing(self._file, header, overwrite=self._overwrite)
                self._found = _last_written(self._file)
            try:
                yield from self._checkpointed()
            except LabError as error:
                error.model = self.model()
                raise

    def _checkpointed(self) -> Iterator[Snapshot]:
        saved, self._trainer = time.monotonic(), os.getpid()
        try:
            for snapshot in self.loop.run():
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save()
                    saved = time.monotonic()
                yield snapshot
                self._trainer = os.getpid()
        finally:
            try:
                self._save()
            except KeyboardInterrupt:  # it asks to stop training, and not to lose the model
                self._save()
                raise

    def _save(self) -> None:
        # A forked child closes its copy of a paused run when it exits. It saves only if it trained.
        if self._file and self.step > self.saved_step and os.getpid() == self._trainer:
            # `overwrite` covers the file that training found, and none that was saved since.
            overwrite = self._overwrite and _last_written(self._file) == self._found
            self.model().save(self._file, overwrite=overwrite)
            self.saved_step, self._overwrite = self.step, False

    def _header_now(self) -> model_file.Header:
        done = {name: getattr(self.loop, name) for name in ("step", "seconds", "cpu_seconds")}
        return self.header.model_copy(update=done)


def fit(
    data: Any,
    window: int | None = None,
    seed: int | None = None,
    *,
    steps: int | None = None,
    recipe: str | Recipe | None = None,
    objective: type[Objective] | None = None,
    kinds: Mapping[str, str] | None = None,
    joint: bool | None = None,
    device: Device = "auto",
    backend: Backend = "auto",
    out: PathLike | None = None,
    resume: bool | Model = False,
    overwrite: bool = False,
    progress: bool = True,
    **keywords: Any,
) -> Model:
    """Train a generative model of the time series in `data`.

    Parameters
    ----------
    data : str, Path, DataFrame, array or list
        A file, a folder, a frame, an array (T,), (T, d) or (B, T, d), or a list of these.
    window : int, optional
        The steps in a training window. For the default recipe it is only the usual length of a
        sample. By default 20, but short series of one length are learnt whole.
    seed : int, optional
        Fixes the first weights and every draw of training. By default 0.
    steps : int, optional
        The training steps in all, by default the recipe's. The default recipe stops by itself, so
        for it this is only a limit.
    recipe : str or Recipe, optional
        The model to train. "default" is the causal generator, which also goes on from a history,
        fills gaps and scores data. "features" and "stepwise" are the lab's GANs on EPCFD, and "kkl"
        descends KKL. "paper" and "basic" are PCF-GAN with and without its embedding, and "rgan",
        "timegan" and "cotgan" are that paper's baselines.
    objective : type, optional
        A model of your own: a subclass of `lab.gans.Objective`.
    kinds : dict of str to str, optional
        Overrides how channels are modelled, as in `{"Close": "level"}`. The kinds are "level",
        "difference", "log_return", "running_total", "angle", and "free" for one under no rule.
    joint : bool, optional
        Model series that share a clock as one system, which only the default recipe can. By default
        they are separate draws of one process.
    device : str or torch.device
        Where to train, such as "cpu" or "cuda". "auto" is a CUDA device if there is one.
    backend : str
        As for `lab.develop`.
    out : str or Path, optional
        A file in which the model is saved every 30 seconds and when training ends, also by Ctrl-C
        or a blow-up.
    resume : bool or Model
        Continue the run in `out`, or this model, up to `steps` in all. The data must be the same,
        and that run's settings hold where none are given, apart from the reading options.
    overwrite : bool
        Replace `out` if it exists.
    progress : bool
        Say how the data was read, and show a bar.
    **keywords
        Fields of `lab.tables.reading.ReadOptions`, such as `day_first`, and settings of the chosen
        model. The default's are below, and `help(lab.gans.MODELS[recipe])` has another's.

    Returns
    -------
    Model
        The trained model. Its `sample` draws new series, in the data's own units.

    Raises
    ------
    InputError
        If the data cannot be read, or the model has no use for a setting.
    DivergedError
        If training blows up. The error's `model` is the last good one.

    Notes
    -----
    {default model}

    Examples
    --------
    >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    >>> model = lab.fit(data, steps=2, progress=False)
    >>> futures = model.sample(3, length=5, seed=0, history=data)
    >>> list(futures), len(futures)
    (['path', 'step', 'a', 'b'], 15)
    """
    training = Training(
        data,
        window,
        seed,
        steps=steps,
        recipe=recipe,
        objective=objective,
        kinds=kinds,
        joint=joint,
        device=device,
        backend=backend,
        out=out,
        resume=resume,
        overwrite=overwrite,
        **keywords,
    )
    if progress:
        training.print_description()
    return training.run(progress=progress)


fit.__doc__ = cleandoc(fit.__doc__ or "").replace("{default model}", str(MODELS["default"].__doc__))


def _last_written(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


def _digest(table: Table, learnt: TrainingSet) -> str:
    """Tells one set of training data from another, and gives none of it away."""
    hashed = hashlib.sha256(learnt.windows.starts.tobytes())
    for series in table.series:
        hashed.update(np.nan_to_num(series.values).tobytes())
    hashed.update(learnt.covariates)
    return hashed.hexdigest()
