"""From a user's data to a model: `fit` in one call, or `Training` step by step."""

import sys
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm.auto import tqdm

from lab.devices import Device, device_name, resolve_device
from lab.errors import DivergedError, InputError
from lab.files import PathLike
from lab.gans.draws import checked_seed
from lab.gans.model import Model, history_frame
from lab.gans.model_file import Header
from lab.gans.objectives import OBJECTIVES
from lab.gans.recipe import Recipe, named_recipe
from lab.gans.sources import is_float32, kind_of, table_of
from lab.gans.training.resuming import PROGRESS, digest, earlier_run, take_over
from lab.gans.training.trainer import Snapshot, Trainer
from lab.paths.development import Backend
from lab.tables import summary
from lab.tables.reading import ReadOptions
from lab.tables.space import ModelSpace
from lab.tables.windows import Windows, default_window

CHECKPOINT_SECONDS = 30


class Training:
    """A training run. Iterating it trains and yields snapshots; to pause, stop asking.

    `data` is a path, several paths, a DataFrame or an array. `window` is 20 by default; many short
    series of one length, as in a (B, T, d) array, are learnt whole.
    `recipe` is a name in `RECIPES`, and `kinds` overrides how channels are
    modelled. Further keywords are fields of `Recipe`, such as `learning_rate`, or of
    `ReadOptions`, such as `day_first`.

    With `out`, the model is saved there every 30 seconds and whenever iteration ends, also by
    Ctrl-C or a blow-up. `resume` continues the run in that file up to `steps` in all; settings
    that are not given again are then the file's.
    """

    def __init__(
        self,
        data: Any,
        window: int | None = None,
        seed: int | None = None,
        *,
        steps: int | None = None,
        recipe: str | Recipe | None = None,
        kinds: Mapping[str, str] | None = None,
        device: Device = "auto",
        backend: Backend = "auto",
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        **settings: Any,
    ) -> None:
        self.out, self._overwrite, self.device = out, overwrite, resolve_device(device)
        earlier = earlier_run(out, resume, overwrite)
        reading = {f.name: settings.pop(f.name) for f in fields(ReadOptions) if f.name in settings}
        if earlier:
            window = earlier.header.window if window is None else window
            seed = earlier.header.seed if seed is None else seed
        chosen = named_recipe(recipe or (earlier.header.recipe if earlier else "default"))
        chosen = chosen.with_(**settings, **({} if steps is None else {"steps": steps}))
        seed = checked_seed(seed or 0)
        if unused := sorted(settings.keys() - OBJECTIVES[chosen.objective].settings):
            raise InputError(f"This recipe has no use for `{unused[0]}`.")

        self.table = table_of(data, reading)
        lengths = {len(series.values) for series in self.table.series}
        window = default_window(self.table) if window is None else window
        if earlier and not kinds:
            space = earlier.header.space
        else:
            space = ModelSpace.fit(self.table, chosen.scaling, kinds)
        encoded = space.encode(self.table, np.random.default_rng(seed))
        self.windows = Windows.cut(encoded, self.table, window)
        self.header = Header(
            recipe=chosen,
            space=space,
            window=int(window),
            aligned=lengths == {window},
            returns=kind_of(data),
            float32=is_float32(data),
            seed=seed,
            step=0,
            data=digest(self.table, self.windows),
        )
        self.trainer: Trainer = Trainer(
            chosen, self.header.shape, self.windows, seed, self.device, backend
        )
        if earlier:
            take_over(self.trainer, self.header, earlier, out)

    def describe(self) -> list[str]:
        """How the data was read and what will be trained, a line each."""
        header, done = self.header, self.trainer.step
        return [
            *summary.describe(self.table),
            *header.space.describe(),
            *self.windows.notes,
            *self.trainer.live.notes(),
            f"Training on {len(self.windows.starts):,} windows of {header.window} steps, "
            f"on {device_name(self.device)}" + (f", from step {done:,}." if done else "."),
        ]

    def __iter__(self) -> Iterator[Snapshot]:
        return self._snapshots()

    def _snapshots(self) -> Generator[Snapshot, None, None]:
        saved = time.monotonic()
        try:
            for snapshot in self.trainer.run():
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save()
                    saved = time.monotonic()
                yield snapshot
        except DivergedError as error:
            error.model = self.model()
            raise
        finally:
            if self.trainer.step:
                self._save()

    def with_progress_bar(self) -> Generator[Snapshot, None, None]:
        """Iterate under a bar that shows the losses and the time left."""
        done, steps = self.trainer.step, self.header.recipe.steps
        with (
            tqdm(total=steps, initial=done, unit="step") as bar,
            closing(self._snapshots()) as snapshots,
        ):
            for snapshot in snapshots:
                bar.set_postfix(snapshot.losses, refresh=False)
                bar.update(snapshot.step - bar.n)
                yield snapshot

    def run(self, *, progress: bool = True) -> Model:
        """Train to the end."""
        with closing(self.with_progress_bar() if progress else self._snapshots()) as snapshots:
            for _ in snapshots:
                pass
        return self.model()

    @property
    def history(self) -> pd.DataFrame:
        """The losses at every step so far."""
        return history_frame(self.trainer.history, self.trainer.live.losses)

    def model(self) -> Model:
        """The model as it stands, which further training leaves alone."""
        state = self.trainer.state_dict() | {"history": torch.from_numpy(self.trainer.history)}
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
        header = self.header.model_copy(update={k: getattr(self.trainer, k) for k in PROGRESS})
        return Model(header, tensors, self.device)

    def _save(self) -> None:
        if self.out is not None:
            self.model().save(self.out, overwrite=self._overwrite)
            self._overwrite = False


def fit(
    data: Any,
    window: int | None = None,
    seed: int | None = None,
    *,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train a model on `data` and return it. The arguments are those of `Training`.

    With `progress`, it first says how the data was read, and then shows a bar.
    """
    training = Training(data, window, seed, **options)
    if progress:
        print(*training.describe(), sep="\n", file=sys.stderr)
    return training.run(progress=progress)
