"""A trained model, as its user sees it: samples and reconstructions in the data's own units."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.checks import whole
from lab.devices import Device, resolve_device
from lab.errors import InputError
from lab.files import PathLike
from lab.gans import model_file
from lab.gans.draws import Draws, checked_seed
from lab.gans.objectives import build_objective
from lab.gans.objectives.features.horizon import PILOT_PATHS, SPAN, SlowFilter
from lab.gans.sources import is_float32, kind_of, table_of
from lab.tables.table import Table
from lab.tables.windows import Windows

MOST_VALUES = 200_000_000  # in one call of `sample`: 1.6 GB of float64
_ROWS_AT_ONCE = 100_000


class Model:
    """What `lab.fit` returns and `lab.load` opens."""

    def __init__(
        self, header: model_file.Header, tensors: dict[str, Tensor], device: Device = "auto"
    ) -> None:
        self.header, self.tensors, self.device = header, tensors, resolve_device(device)
        self.objective = build_objective(header.recipe, header.shape, header.seed)
        self.objective.load_state_dict(
            {name.removeprefix("kept."): t for name, t in tensors.items() if name[:5] == "kept."}
        )
        self.objective.to(self.device).requires_grad_(False)

    def __repr__(self) -> str:
        header = self.header
        return (
            f"<Model {header.recipe.objective!r} after {header.step:,} steps: "
            f"windows of {header.window} over {', '.join(header.space.channels)}>"
        )

    @property
    def history(self) -> pd.DataFrame:
        """The losses at every training step."""
        return history_frame(self.tensors["history"].numpy(), self.objective.losses)

    def sample(
        self,
        n: int,
        length: int | None = None,
        seed: int | None = None,
        *,
        start: Mapping[str, float] | None = None,
        start_time: Any = None,
    ) -> Any:
        """`n` new series of `length` steps (by default, the training window).

        A model of a table gives a table: `path`, the time, then the channels. A model of an array
        gives an (n, length, d) array. `start` gives channels their starting values, and
        `start_time` is the first date; by default the dates follow the data's last.
        """
        values = self.sample_array(n, length, seed, start=start)
        if self.header.returns == "table":
            return self.header.space.frame(values, start_time)
        values = values.astype(np.float32 if self.header.float32 else np.float64)
        return (
            torch.from_numpy(values).to(self.device) if self.header.returns == "tensor" else values
        )

    def sample_array(
        self,
        n: int,
        length: int | None = None,
        seed: int | None = None,
        *,
        start: Mapping[str, float] | None = None,
    ) -> np.ndarray:
        """Like `sample`, but always an (n, length, channels) array."""
        n, seed = whole(n, "n"), checked_seed(seed)
        length = self.header.window if length is None else whole(length, "length")
        if (values := n * length * len(self.header.space.channels)) > MOST_VALUES:
            raise InputError(
                f"{n:,} series of {length:,} steps are {values:,} numbers, and the limit is "
                f"{MOST_VALUES:,}. Sample in several calls, each with its own seed."
            )
        draws, space = Draws(self.device).seed(seed), self.header.space
        if length > self.header.window and (slow := self._slow_filter):
            z = [slow(part) for part in self._generate(n, length + len(slow.taps), draws)]
        else:
            z = list(self._generate(n, length, draws))
        return space.decode(np.concatenate(z), np.random.default_rng(seed), start)

    def _generate(self, n: int, length: int, draws: Draws) -> Iterator[np.ndarray]:
        most = max(1, _ROWS_AT_ONCE // length)
        for done in range(0, n, most):
            yield self.objective.generate(min(most, n - done), length, draws).cpu().numpy()

    @cached_property
    def _slow_filter(self) -> SlowFilter | None:
        """For a stationary generator whose output is summed into levels."""
        header, changes = self.header, self.header.space.changes
        if header.recipe.objective != "features" or header.aligned or not changes:
            return None
        pilot = self._generate(PILOT_PATHS, SPAN * header.window, Draws(self.device).seed(0))
        return SlowFilter.fit(np.concatenate(list(pilot)), changes, header.window)

    def reconstruct(self, data: Any, seed: int = 0, **reading: Any) -> Any:
        """Pass real windows through the encoder and the generator: G(F(X)).

        A (B, T, d) array comes back in the same shape. A table is cut into disjoint windows, and
        comes back with their numbers in `path`, their series and their own times.
        """
        space, kind = self.header.space, kind_of(data)
        table = table_of(data, reading, space.channels)
        as_given = kind != "table" and np.ndim(data) == 3
        encoded = space.encode(table, np.random.default_rng(seed))
        if as_given:
            length = len(encoded[0])
            starts = length * np.arange(len(encoded))
            # A first step that has no predecessor is no change from itself.
            windows = Windows(np.nan_to_num(np.concatenate(encoded)), starts, length)
        else:
            windows = Windows.cut(encoded, table, self.header.window, at_least=1)
            starts = windows.disjoint()
        draws, real = Draws(self.device).seed(seed), torch.from_numpy(windows.take(starts))
        z = [
            self.objective.reconstruct(part.to(self.device), draws).cpu()
            for part in real.split(max(1, _ROWS_AT_ONCE // windows.length))
        ]
        values = space.restore(torch.cat(z).numpy(), table, starts)
        if kind == "table":
            return _with_own_labels(space.frame(values), table, starts, windows.length)
        values = values.astype(np.float32 if is_float32(data) else np.float64)
        return torch.from_numpy(values).to(data.device) if kind == "tensor" else values

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file that holds all that sampling and resuming need."""
        model_file.write(path, self.header, self.tensors, overwrite=overwrite)


def history_frame(losses: np.ndarray, names: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame(losses, pd.RangeIndex(1, len(losses) + 1, name="step"), list(names))


def load(path: PathLike, device: Device = "auto") -> Model:
    """Open a model file, whatever device it was trained on."""
    header, tensors = model_file.read(path)
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: it holds NaN or infinite weights.")
    try:
        return Model(header, tensors, device)
    except RuntimeError as error:
        raise InputError(f"{path} is damaged: its tensors do not match its header.") from error


def _with_own_labels(
    frame: pd.DataFrame, table: Table, starts: np.ndarray, length: int
) -> pd.DataFrame:
    rows = (starts[:, None] + np.arange(length)).ravel()
    if all(series.times is not None for series in table.series):
        frame.isetitem(1, np.concatenate([series.times for series in table.series])[rows])
    if len(table.series) > 1:
        names = np.repeat([s.name for s in table.series], [len(s.values) for s in table.series])
        frame.insert(1, table.series_column or "series", names[rows], allow_duplicates=True)
    return frame
