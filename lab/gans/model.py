"""A trained model, as its user sees it: samples and reconstructions in the data's own units."""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.causal.scoring import FitTest
from lab.checks import spelled_out, whole
from lab.devices import Device, resolve_device, single_precision
from lab.draws import Draws, checked_seed
from lab.errors import InputError, LabError
from lab.files import PathLike
from lab.frames import as_pandas
from lab.gans import model_file
from lab.gans.objectives import build_objective
from lab.gans.objectives.base import ROWS_AT_ONCE, Objective
from lab.paths import CharacteristicCurves
from lab.tables.filled import unfilled, with_gaps_filled
from lab.tables.known import read_known
from lab.tables.options import option
from lab.tables.reading import Expected, ReadKeywords, ReadOptions, read_table
from lab.tables.reading.sources import is_unnamed
from lab.tables.sample import Request, Sample
from lab.tables.space import ModelSpace
from lab.tables.table import Table
from lab.tables.windows import Windows

MOST_VALUES = 200_000_000  # in one call of `sample`: 1.6 GB of float64
SEARCH_STEPS = 500
LEAST_TESTED_ROWS = 10


class Model:
    """A trained model, which works in the data's own units. `lab.fit` and `lab.load` make one.

    Where a method takes `data` or a `history`, that is a file, a frame or an array with the model's
    channels, and `**reading` stands for the fields of `lab.tables.reading.ReadOptions`.

    Parameters
    ----------
    header, tensors
        The contents of a model file: its settings, and its weights by name.
    device, objective
        As for `lab.load`.

    Examples
    --------
    >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    >>> model = lab.fit(data, steps=2, progress=False)
    >>> plan = pd.DataFrame({"step": [202], "a": [0.5]})
    >>> futures = model.sample(2, seed=0, history=data, known=plan)
    >>> futures[futures.step == 202].a.tolist()
    [0.5, 0.5]
    >>> int(model.fill(data.mask(data > 2)).isna().sum().sum())
    0
    >>> list(model.score(data))
    ['step', 'channel', 'value', 'quantile', 'log_density']
    >>> model.test_fit(3 * data).pvalue < 0.05
    True
    >>> model.reconstruct(data.to_numpy().reshape(10, 20, 2)).shape
    (10, 20, 2)
    """

    @single_precision()
    def __init__(
        self,
        header: model_file.Header,
        tensors: dict[str, Tensor],
        device: Device = "auto",
        objective: type[Objective] | None = None,
    ) -> None:
        self.header, self.device = header, resolve_device(device)
        self.objective = build_objective(
            header.recipe, header.shape, header.seed, objective, header.space
        )
        later = self.objective.added_since(header.version)
        copies = {key.partition(".")[0] for key in tensors} & {"kept", "live"}
        tensors = {f"{c}.{k}": v.clone() for c in copies for k, v in later.items()} | tensors
        self.tensors = tensors
        kept = {k.removeprefix("kept."): v for k, v in tensors.items() if k.startswith("kept.")}
        try:
            self.objective.load_state_dict(kept)
        except RuntimeError as error:
            raise InputError(
                "It is damaged: its tensors do not match its header and its objective."
            ) from error
        try:
            self.objective.to(self.device).requires_grad_(False).eval()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise LabError(
                f"The model is sound, but the device {self.device} did not take it ({cause}). "
                'Free that device, or use --device cpu (device="cpu" in Python).'
            ) from error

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

    @property
    def continues(self) -> bool:
        """Whether the model can go on from a history, as the default recipe can."""
        return self.objective.continues

    @property
    def joint(self) -> bool:
        """Whether each path holds several named series, drawn together."""
        return bool(self.series)

    @property
    def series(self) -> tuple[str, ...]:
        """The names of those series, or nothing if the model is not joint."""
        return self.objective.joint_series()

    @spelled_out
    def sample(
        self,
        n: int,
        length: int | None = None,
        seed: int | None = None,
        *,
        history: Any = None,
        known: Any = None,
        given: Mapping[str, Any] | None = None,
        start: Mapping[str, float] | None = None,
        start_time: Any = None,
        **reading: Unpack[ReadKeywords],
    ) -> Any:
        """Draw new paths, or futures of a history.

        Of the lab's recipes, only the default takes `history`, `known` and `given`.

        Parameters
        ----------
        n : int
            The number of paths.
        length : int, optional
            The steps in each. By default the training window, or up to the last row of `known`.
        seed : int, optional
            Fixes the draw. By default each call gives new paths.
        history : str, Path, DataFrame or array, optional
            Rows to go on from. If it has several series, or the model is joint, each path holds
            every series under its name.
        known : str, Path or DataFrame, optional
            What is known of the new rows, such as a plan or a scenario: the time, any series, and
            some of the channels and labels, with empty cells for the unknown. Every path agrees
            with it.
        given : dict, optional
            Without a history: values of attributes, which are columns that are constant in a
            series.
        start : dict of str to float, optional
            Without a history: the starting values of channels.
        start_time : date or "any", optional
            Without a history: the first date. By default the dates follow the data's last, and with
            "any" the paths begin at all times of the day, week and year.
        **reading
            How to read the history.

        Returns
        -------
        DataFrame or array (n, length, d)
            A model of a table gives a table: `path`, any series, the time, then the channels. A
            model of an array or a tensor gives one of those.
        """
        past = self.read_history(history, reading)
        plan = self.read_known(known, past, reading)
        drawn = self.draw(n, length, seed, past, given, start, start_time, plan)
        _warn(drawn.notes, decorators=1)
        if self.header.returns == "table":
            return drawn.frame(self.header.space)
        values = drawn.values.astype(np.float32 if self.header.float32 else np.float64)
        is_tensor = self.header.returns == "tensor"
        return torch.from_numpy(values).to(self.device) if is_tensor else values

    def sample_array(
        self,
        n: int,
        length: int | None = None,
        seed: int | None = None,
        *,
        history: Any = None,
        known: Any = None,
        given: Mapping[str, Any] | None = None,
        start: Mapping[str, float] | None = None,
        start_time: Any = None,
    ) -> np.ndarray:
        """Like `sample`, but the result is always a numpy array.

        Parameters
        ----------
        n, length, seed, history, known, given, start, start_time
            As for `sample`.

        Returns
        -------
        ndarray (n, length, d)
            If each path holds k series, it is (n k, length, d), with a path's series together.
        """
        past = self.read_history(history, {})
        plan = self.read_known(known, past, {})
        drawn = self.draw(n, length, seed, past, given, start, start_time, plan)
        _warn(drawn.notes, decorators=0)
        return drawn.values

    @single_precision()
    def draw(
        self,
        n: int,
        length: int | None,
        seed: int | None,
        history: Table | None,
        given: Mapping[str, Any] | None,
        start: Mapping[str, Any] | None,
        start_time: Any,
        known: Table | None = None,
    ) -> Sample:
        """Return the `Sample` that `sample` draws, before it becomes a table or an array.

        Parameters
        ----------
        n, length, seed, history, given, start, start_time, known
            As for `sample`, with the tables that `read_history` and `read_known` give.
        """
        n, space = whole(n, "n"), self.header.space
        steps = self.header.window if length is None else whole(length, "length")
        given = given.to_dict() if isinstance(given, pd.Series) else given
        levels = space.starting_values(start)
        request = Request(space, n, steps, history, given, levels, start_time, self.series, known)
        request = request.reaching_known() if length is None else request
        count, length = n * max(1, len(request.series)), request.length
        if (size := count * length * len(space.channels)) > MOST_VALUES:
            raise InputError(
                f"{count:,} series of {length:,} steps are {size:,} numbers, and the limit is "
                f"{MOST_VALUES:,}. Sample in several calls, each with its own seed."
            )
        return self.objective.draw_sample(request, *self._randomness(seed))

    @spelled_out
    @single_precision()
    def fill(self, data: Any, seed: int | None = 0, **reading: Unpack[ReadKeywords]) -> Any:
        """Draw a value for each missing cell, given the cells on both sides of it.

        In a joint model the other series count too. No observed cell changes, and a gap that is
        left gets a warning. This needs the default recipe.

        Parameters
        ----------
        data, **reading
            The series with their gaps, and how to read them.
        seed : int or None
            Each seed gives another draw, and None a fresh one.

        Returns
        -------
        DataFrame, Series or array
            `data` in its own shape, filled. A file comes back as the table that was read from it.
        """
        table = self.read(data := as_pandas(data), reading)
        columns = self.objective.fill_gaps(table, *self._randomness(seed))
        if kind_of(data) == "table":
            filled = with_gaps_filled(data, table, columns)
            _warn(unfilled(filled, table), decorators=2)
            return filled
        values = np.column_stack(list(columns.values())).reshape(data.shape)
        return _like(data, values)

    @spelled_out
    @single_precision()
    def score(self, data: Any, seed: int = 0, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
        """How usual each cell of `data` is, given the rows before it and its row's earlier cells.

        This needs the default recipe.

        Parameters
        ----------
        data, **reading
            The series to score, and how to read them.
        seed : int
            Places quantiles within the probability of a count or of a repeated value.

        Returns
        -------
        DataFrame
            A row for each cell: any series, the time, `channel`, `value`, its `quantile` under the
            model, and its `log_density` in the data's units. A cell has no scores if it is missing,
            if it follows from others, or if it is a price with none before it.
        """
        table, channels = self.read(data, reading), self.header.space.channels
        quantiles, densities = self.objective.score_cells(table, self._randomness(seed)[1])
        values = table.stack_of(channels, may_be_empty=True).values
        return table.cells(channels, value=values, quantile=quantiles, log_density=densities)

    @spelled_out
    @single_precision()
    def test_fit(self, data: Any, seed: int = 0, **reading: Unpack[ReadKeywords]) -> FitTest:
        """Test whether `data` could have come from the model.

        The statistic is EPCFD between true noise and the noise that `score` recovers.

        Parameters
        ----------
        data, **reading
            The series to test, with at least 10 rows that have scores, and how to read them.
        seed : int
            Draws the true noise and the maps.

        Returns
        -------
        FitTest
            A small `pvalue` says that the data does not fit. `views` has a p-value for each
            channel's level, spread and memory, and for how pairs of channels move together.
        """
        table, (draws, rng) = self.read(data, reading), self._randomness(seed)
        quantiles = self.objective.score_cells(table, rng)[0]
        if (rows := np.isfinite(quantiles).any(axis=1).sum()) < LEAST_TESTED_ROWS:
            raise InputError(
                f"A test of the fit needs {LEAST_TESTED_ROWS} rows with scores, but has {rows}."
            )
        return self.objective.test_noise(table, quantiles, draws)

    @spelled_out
    @single_precision()
    def reconstruct(
        self,
        data: Any,
        seed: int = 0,
        *,
        steps: int = SEARCH_STEPS,
        **reading: Unpack[ReadKeywords],
    ) -> Any:
        """Give real windows back as the generator makes them.

        The recipes "default" and "stepwise" invert their generator in one pass. In "features",
        "paper" and "timegan", each window's code starts at the encoder's F(X), and is moved to fit.

        Parameters
        ----------
        data, **reading
            The series to reconstruct, and how to read them.
        seed : int
            Fixes any randomness of the encoding.
        steps : int
            The steps of gradient descent on the codes. 0 is the paper's single pass, G(F(X)).

        Returns
        -------
        array or DataFrame
            A (B, T, d) array comes back in the same shape. A table is cut into disjoint windows,
            and comes back with their numbers in `path`, their series and their own times.
        """
        space, kind, steps = self.header.space, kind_of(data), whole(steps, "steps", 0)
        table = self.read(data, reading)
        as_given = kind != "table" and np.ndim(data) == 3
        draws, rng = self._randomness(seed)
        encoded = space.encode(table, rng)
        if as_given:
            length = len(encoded[0])
            starts = length * np.arange(len(encoded))
            # A first step that has no predecessor is no change from itself.
            windows = Windows(np.nan_to_num(np.concatenate(encoded)), starts, length)
        else:
            windows = Windows.cut(encoded, table, self.header.window, at_least=1)
            starts = windows.disjoint()
        real = torch.from_numpy(windows.take(starts))
        z = [
            self.objective.reconstruct(part.to(self.device), draws, steps).cpu()
            for part in real.split(max(1, ROWS_AT_ONCE // windows.length))
        ]
        values = space.restore(torch.cat(z).numpy(), table, starts)
        if kind == "table":
            return _with_own_labels(space, values, table, starts)
        return _like(data, values)

    @spelled_out
    @single_precision()
    def characteristic_curves(
        self,
        data: Any,
        n: int = 1024,
        seed: int = 0,
        *,
        critic: "Model | None" = None,
        **reading: Unpack[ReadKeywords],
    ) -> CharacteristicCurves:
        """What the critic sees of real windows, and of as many generated ones.

        Only a recipe with maps has these curves, such as "features", "paper", "basic" or "kkl".

        Parameters
        ----------
        data, **reading
            The real series, and how to read them.
        n, seed : int
            The most windows to take, and the seed that chooses and generates them.
        critic : Model, optional
            A model of the same data, whose critic then judges. A critic keeps finding new faults,
            so its own curves need not close. An earlier one shows what has been learnt since.

        Returns
        -------
        CharacteristicCurves
            The `lab.paths.characteristic_curves` of the critic's maps.
        """
        if critic and critic.header.data != self.header.data:
            raise InputError("`critic` must be a model that was trained on the same data.")
        judge = deepcopy(critic.objective).to(self.device) if critic else None
        table, (draws, rng) = self.read(data, reading), self._randomness(seed)
        encoded = self.header.space.encode(table, rng)
        windows = Windows.cut(encoded, table, self.header.window, at_least=4)
        real = windows.take(rng.permutation(windows.starts)[: whole(n, "n", 4)])
        on_device = torch.from_numpy(real).to(self.device)
        return self.objective.characteristic_curves(on_device, draws, judge)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file with all that sampling needs and, if the model has that, resuming.

        Parameters
        ----------
        path : str or Path
            The safetensors file, which `lab.load` opens. It holds no code.
        overwrite : bool
            Replace any file of that name. Without it, only an earlier state of this run is
            replaced.
        """
        model_file.write(path, self.header, self.tensors, overwrite=overwrite)

    def read(self, data: Any, reading: Mapping[str, Any]) -> Table:
        """Return `data` as a `Table` with the model's columns.

        Parameters
        ----------
        data, reading
            The series, and a dict of reading options. Unnamed columns take the channels' names.
        """
        channels = self.header.space.channels
        table = read_table(data, ReadOptions(**reading), self._expected())
        if not is_unnamed(data):
            return table
        if len(channels) != len(table.channels):
            raise InputError(
                f"`data` has {len(table.channels)} channel(s), but the model has {len(channels)}."
            )
        return replace(table, channels=channels)

    def read_history(self, history: Any, reading: Mapping[str, Any]) -> Table | None:
        """Return the `Table` that `read` gives, or None if there is no history.

        Parameters
        ----------
        history, reading
            As for `read`. Reading options without a history are refused.
        """
        if history is not None:
            return self.read(history, reading)
        if idle := [name for name, value in reading.items() if value is not None]:
            raise InputError(f"{option(idle[0])} says how to read a history, and none is given.")
        return None

    def read_known(
        self, known: Any, history: Table | None, reading: Mapping[str, Any]
    ) -> Table | None:
        """Return what is known of the new rows as a `Table`, or None if nothing is.

        Parameters
        ----------
        known, history, reading
            As for `sample`, with the history already read. Cells are spelt as the history's are.
        """
        return None if known is None else read_known(known, history, self._expected(), reading)

    def _expected(self) -> Expected:
        space = self.header.space
        return replace(self.objective.expected_columns() or Expected(), calendar=space.calendar)

    def _randomness(self, seed: int | None) -> tuple[Draws, np.random.Generator]:
        seed = checked_seed(seed)
        return Draws(self.device).seed(seed), np.random.default_rng(seed)


def _warn(notes: Iterable[str], decorators: int) -> None:
    """Warn at the user's line, which lies beyond the method and its decorators."""
    for note in notes:
        warnings.warn(note, stacklevel=3 + decorators)


def history_frame(losses: np.ndarray, names: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame(losses, pd.RangeIndex(1, len(losses) + 1, name="step"), list(names))


def load(
    path: PathLike,
    device: Device = "auto",
    *,
    objective: type[Objective] | None = None,
    resumable: bool = True,
) -> Model:
    """Open a model file, whatever device it was trained on.

    Parameters
    ----------
    path : str or Path
        A file from `Model.save`, or from the `out` of `lab.fit`. Nothing in it is executed.
    device : str or torch.device
        Where the model is to run. "auto" is a CUDA device if there is one.
    objective : type, optional
        Your own subclass of `lab.gans.Objective`, if the model was trained with one.
    resumable : bool
        Without it, what only resuming needs is left out, which is two thirds of the file.

    Returns
    -------
    Model
        The model as it was saved.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or has a newer format.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=200)
    >>> model = lab.fit(data, steps=2, out="model.safetensors", progress=False)
    >>> np.array_equal(lab.load("model.safetensors").sample(3, seed=0), model.sample(3, seed=0))
    True
    """
    device, (header, tensors) = resolve_device(device), model_file.read(path, resumable=resumable)
    try:
        model = Model(header, tensors, device, objective)
        losses = tensors.get("history", torch.empty(0))
        if losses.shape != (header.step, len(model.objective.losses)):
            raise InputError("Its losses do not match its header.")
        if not model.objective.is_sound():
            raise InputError("It is damaged: its tensors hold values that no training gives.")
    except InputError as error:
        raise InputError(f"{path} cannot be opened. {error}") from error
    return model


def kind_of(data: Any) -> Literal["table", "array", "tensor"]:
    """What `data` is, so that results can come back as the same kind of thing."""
    if isinstance(data, Tensor):
        return "tensor"
    return "array" if isinstance(data, np.ndarray) else "table"


def is_float32(data: Any) -> bool:
    return str(getattr(data, "dtype", "")).endswith("float32")


def _like(data: Any, values: np.ndarray) -> Any:
    values = values.astype(np.float32 if is_float32(data) else np.float64)
    return torch.from_numpy(values).to(data.device) if isinstance(data, Tensor) else values


def _with_own_labels(
    space: ModelSpace, values: np.ndarray, table: Table, starts: np.ndarray
) -> pd.DataFrame:
    rows = (starts[:, None] + np.arange(values.shape[1])).ravel()
    frame = space.frame(values, times=table.stamps[rows] if table.has_times else None)
    if len(table.series) > 1:
        names = np.repeat([s.name for s in table.series], table.lengths)
        frame.insert(1, table.series_column or "series", names[rows], allow_duplicates=True)
    return frame
