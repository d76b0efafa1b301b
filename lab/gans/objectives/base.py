"""The interface between a model and the training loop. docs/extending.md has a full example."""

import inspect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from lab.adam import Adam
from lab.causal.scoring import FitTest
from lab.draws import Draws
from lab.errors import InputError
from lab.gans.recipe import Recipe
from lab.paths.characteristic import CharacteristicCurves, characteristic_curves
from lab.paths.epcfd import ScaledMaps
from lab.tables.reading import Expected
from lab.tables.sample import Request, Sample
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from lab.tables.table import Table
from lab.tables.windows import Windows
from lab.tables.zones import local_times

ROWS_AT_ONCE = 100_000  # in one pass through a network, outside training
SEARCH_RATE, SEARCH_BETAS = 0.03, (0.9, 0.99)  # of Adam on the codes, in `reconstruct`

# Groups of the recipe's fields with their meanings, for `Objective.settings`.
COMMON_SETTINGS = {
    "scaling": 'the step to model space: "auto", "minmax" or "none"',
    "steps": "the number of training steps",
    "batch": "the windows in each step",
    "width": "the hidden units in each layer",
    "learning_rate": "Adam's, for the networks",
    "betas": "Adam's two memories",
    "decay": "the factor on the networks' rate, every 500 steps",
    "average_from": "the step from which weights get a plain mean, not a running one",
}
MAP_SETTINGS = {
    "n_maps": "the number of maps that paths are developed by",
    "order": "the size of each map's unitary matrices",
    "map_learning_rate": "Adam's, for the maps",
}


@dataclass(frozen=True)
class Shape:
    """The windows to be learnt, in model space.

    `aligned` windows all start at one time, so time itself matters. `changes` lists the channels
    that are summed over time on the way back to the data's units, such as returns.
    """

    length: int
    channels: int
    aligned: bool = False
    changes: tuple[int, ...] = ()


class TrainingSet(NamedTuple):
    """The `windows` that a model learns from, with their `amount` and `notes` for its user.

    `covariates` is whatever else it learns from, so that a run on other data is told apart.
    """

    windows: Windows
    amount: str
    notes: list[str]
    covariates: bytes = b""


class Step:
    """What an objective trains with: real windows, random numbers and its own optimisers.

    `index` is the number of steps already done. `clock` is the same number on the device.
    """

    def __init__(
        self, windows: Windows, batch: int, optimisers: Mapping[str, Adam], draws: Draws
    ) -> None:
        self.windows, self.batch, self.optimisers, self.draws = windows, batch, optimisers, draws
        self.index, self.clock = 0, torch.zeros((), device=draws.device)
        self._rows = torch.as_tensor(windows.rows, dtype=torch.float32, device=draws.device)
        self._starts = torch.as_tensor(windows.starts, device=draws.device)
        self._offsets = torch.arange(windows.length, device=draws.device)

    def real(self, count: int | None = None) -> Tensor:
        """A fresh (count, length, channels) batch of real windows, by default of `recipe.batch`."""
        chosen = self.draws.integers(len(self._starts), count or self.batch)
        return self._rows[self._starts[chosen, None] + self._offsets]

    def descend(
        self, loss: Tensor, *optimisers: str, ascend: Sequence[str] = (), defer: Sequence[str] = ()
    ) -> None:
        """Update the named optimisers' weights, all from one backward pass.

        Those in `ascend` move the other way. Those in `defer` add the gradient to their next one.
        """
        names = (*optimisers, *ascend, *defer)
        if not names or set(names) - self.optimisers.keys():
            raise InputError(
                f"`descend` needs one or more of the optimisers {list(self.optimisers)}, "
                f"but it was given {list(names)}."
            )
        chosen = {name: self.optimisers[name] for name in names}
        weights = [weight for adam in chosen.values() for weight in adam.weights]
        gradients = iter(torch.autograd.grad(loss, weights, materialize_grads=True))
        for name, adam in chosen.items():
            own = [next(gradients) for _ in adam.weights]
            if name in defer:
                adam.defer(own)
            else:
                adam.descend(torch._foreach_neg(own) if name in ascend else own, self.clock)


class Objective(nn.Module, ABC):
    """A generative model's networks and losses. Subclass it, and pass the class to `lab.fit`.

    A subclass builds its networks in `__init__`, and defines `generate` and `train_step`. The other
    methods have defaults. All state belongs in parameters and buffers, and changes in place. Random
    numbers come from `draws`, as in `draws.normal(n, d)`, so that a seed fixes them.

    Among the class's attributes, `losses` names the values that `train_step` returns. `defaults` is
    the recipe to start from, and `settings` names those of its fields that the model uses: as a
    set, or as a dict with the meaning of each, which `help` then shows.

    Parameters
    ----------
    recipe : Recipe
        The settings of this run.
    shape : Shape
        The `length` and the `channels` of the windows to be learnt, in model space.

    Examples
    --------
    >>> class WhiteNoise(lab.gans.Objective):
    ...     def __init__(self, recipe, shape):
    ...         super().__init__(recipe, shape)
    ...         self.mix = torch.nn.Linear(shape.channels, shape.channels)
    ...
    ...     def generate(self, n, length, draws):
    ...         return self.mix(draws.normal(n, length, self.shape.channels))
    ...
    ...     def train_step(self, step):
    ...         real = step.real()
    ...         fake = self.generate(len(real), self.shape.length, step.draws)
    ...         loss = lab.mmd(fake.flatten(1), real.flatten(1))
    ...         step.descend(loss, "mix")
    ...         return (loss,)
    >>> data = np.random.default_rng(0).normal(size=(200, 2))
    >>> lab.fit(data, objective=WhiteNoise, steps=2, progress=False).sample(3).shape
    (3, 20, 2)
    """

    title: ClassVar[str]  # in the summary before training; by default, the name of the class
    losses: ClassVar[tuple[str, ...]] = ("generator",)
    defaults: ClassVar[Recipe] = Recipe(scaling="auto", steps=2_000, average_from=None)
    settings: ClassVar[Collection[str]] = frozenset(Recipe.model_fields)
    scalings: ClassVar[tuple[str, ...]] = ("auto", "minmax", "none")
    reconstructs: ClassVar[bool] = False  # it has `encode` and `decode`
    continues: ClassVar[bool] = False  # it has `continue_paths`
    joins_series: ClassVar[bool] = False  # it can learn series as one `joint` system
    follows_seasons: ClassVar[bool] = False  # its "auto" model space holds the data's `seasons`
    stops_early: ClassVar[bool] = False  # it has `finished`, so the recipe's steps are a limit
    capturable: ClassVar[bool] = False  # a step can be replayed as a CUDA graph

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        # Not inherited: a graph would silently freeze whatever a subclass decides in Python.
        cls.capturable = vars(cls).get("capturable", False)
        cls.title = vars(cls).get("title", cls.__name__)
        if isinstance(cls.settings, Mapping):
            lines = (f"{k}={getattr(cls.defaults, k)!r}: {v}" for k, v in cls.settings.items())
            about = inspect.cleandoc(cls.__doc__ or cls.title)
            cls.__doc__ = "\n    ".join([f"{about}\n\nSettings, as keywords of `lab.fit`:", *lines])
            cls.settings = frozenset(cls.settings)

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__()
        self.recipe, self.shape = recipe, shape

    @abstractmethod
    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        """Return the values of `losses`, after making one step's updates.

        Parameters
        ----------
        step : Step
            Its `real()` is a batch of real windows, its `draws` are the random numbers, and its
            `descend(loss, *names)` updates the weights of the named optimisers.
        """

    @abstractmethod
    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        """Return (n, length, channels) new paths in model space.

        Parameters
        ----------
        n, length, draws
            The number of paths, the steps in each, and the source of random numbers.
        """

    def optimisers(self) -> dict[str, Adam]:
        """By default, each attribute that has weights gets one optimiser, under its own name."""
        groups = defaultdict(list)
        for name, weight in self.named_parameters():
            if weight.requires_grad:
                groups[name.partition(".")[0]].append(weight)
        maps = {name for name, part in self.named_children() if isinstance(part, ScaledMaps)}
        return {
            name: self.map_adam(own) if name in maps else self.adam(own)
            for name, own in groups.items()
        }

    def adam(self, weights: Iterable[Tensor], *, carry: bool = False) -> Adam:
        """Return an optimiser for a network, with the recipe's rate and decay, and clipping.

        Parameters
        ----------
        weights : iterable of Tensor
            The parameters that it moves.
        carry : bool
            Add the last clipped gradient to each new one.
        """
        recipe = self.recipe
        return Adam(weights, recipe.learning_rate, recipe.betas, decay=recipe.decay, carry=carry)

    def map_adam(self, weights: Iterable[Tensor]) -> Adam:
        """Return an optimiser for a development's maps, with a constant rate and no clipping.

        Parameters
        ----------
        weights : iterable of Tensor
            The parameters that it moves.
        """
        return Adam(weights, self.recipe.map_learning_rate, self.recipe.betas, clip=None)

    def use_space(self, space: ModelSpace) -> None:
        """Build whatever needs more of the model space than its `Shape`, just after `__init__`.

        Parameters
        ----------
        space : ModelSpace
            The step between the data's units and the model's.
        """

    def training_set(self, analysis: Analysis, space: ModelSpace, seed: int) -> TrainingSet:
        """Return the `TrainingSet` to learn from. By default it has every complete window.

        Parameters
        ----------
        analysis, space, seed
            The understood `table`, the `ModelSpace` that encodes it, and a seed for the encoding.
        """
        table, length = analysis.table, self.shape.length
        windows = Windows.cut(space.encode(table, np.random.default_rng(seed)), table, length)
        unused = ", ".join(name for name in table.labels if name not in space.time_labels)
        notes = [f"Left out, as only the default recipe models labels: {unused}."] if unused else []
        return TrainingSet(windows, f"{len(windows.starts):,} windows of {length} steps", notes)

    def prepare(self, step: Step) -> None:
        """Adapt to the data, once, before the first step.

        Parameters
        ----------
        step : Step
            As for `train_step`.
        """

    def review(self, averaged: Self, step: Step) -> None:
        """After each step, look at the copy of this model that samples.

        Parameters
        ----------
        averaged, step
            That copy, whose weights are averaged, and the `Step` that was just taken.
        """

    def finished(self) -> bool:
        """Return true to end training before the recipe's last step."""
        return False

    def notes(self) -> list[str]:
        """What a user should know before this run, a line each."""
        return []

    def phase(self, index: int) -> int:
        """Return a step's phase. One CUDA graph serves a phase, so its steps must be alike.

        Parameters
        ----------
        index : int
            The number of steps already done.
        """
        return 0

    def critic_maps(self) -> ScaledMaps | None:
        """The `EPCFD` or `PathKernel` that judges samples. By default, the first that it has."""
        return next((part for part in self.modules() if isinstance(part, ScaledMaps)), None)

    def critic_paths(self, windows: Tensor, draws: Draws) -> Tensor:
        """Return the paths that the critic's maps develop. By default, the windows themselves.

        Parameters
        ----------
        windows, draws
            (B, T, channels) windows in model space, and the source of random numbers.
        """
        return windows

    @torch.no_grad()
    def characteristic_curves(
        self, real: Tensor, draws: Draws, critic: "Objective | None" = None
    ) -> CharacteristicCurves:
        """Return the `CharacteristicCurves` of real windows, and of as many generated ones.

        Parameters
        ----------
        real, draws
            (B, T, channels) windows in model space, and the source of random numbers.
        critic : Objective, optional
            Another copy of this model, whose maps and networks then do the judging.
        """
        critic = self if critic is None else critic
        if (maps := critic.critic_maps()) is None:
            raise InputError(
                f"A {self.recipe.objective!r} model has no maps, so it has no characteristic "
                "curves. The recipes features, paper, basic and kkl have."
            )
        both = torch.cat([real, self.generate(len(real), real.shape[1], draws)])
        return characteristic_curves(maps, *critic.critic_paths(both, draws).chunk(2))

    def added_since(self, version: int) -> dict[str, Tensor]:
        """Return the state that an older file lacks, with values that keep the law it had.

        Parameters
        ----------
        version : int
            The file's format.
        """
        return {}

    def is_sound(self) -> bool:
        """Whether training could have left this state. A file for which it could not is refused."""
        return True

    def expected_columns(self) -> Expected | None:
        """The roles that the columns of a later table keep, such as those of a short history."""
        return None

    def joint_series(self) -> tuple[str, ...]:
        """The names of the series that each path holds, if they are drawn together."""
        return ()

    def draw_sample(self, request: Request, draws: Draws, rng: np.random.Generator) -> Sample:
        """Return the `Sample` for `Model.sample`, by decoding `sample` or `continue_paths`.

        Parameters
        ----------
        request, draws, rng
            The checked arguments of `Model.sample`, and torch's and numpy's random numbers.
        """
        space, history, length = request.space, request.history, request.length
        if request.given or request.known:
            raise self._unable(f"take `{'given' if request.given else 'known'}`")
        if history is None:
            z = self.sample(request.n, length, draws)
        else:
            z = self._continued(space.encode(history, rng), request.member, length, draws)
        timeline, offsets = request.timeline(rng)
        places = offsets[:, None] + np.arange(length)
        z, times = z.astype(np.float64), local_times(timeline)[places]
        if history is None:
            values = space.transform.decode(z, rng, request.start, times[0])
        else:
            stack = history.stack_of(space.channels)
            values = space.transform.decode_after(z, rng, stack, request.member, times)
        return request.answer(values, timeline[places.ravel()], {})

    @torch.no_grad()
    def sample(self, n: int, length: int, draws: Draws) -> np.ndarray:
        """Return what `generate` gives as a numpy array, drawn in batches that fit in memory.

        Parameters
        ----------
        n, length, draws
            As for `generate`.
        """
        return self._in_batches(
            "generate", np.arange(n), length, lambda some: self.generate(len(some), length, draws)
        )

    def continue_paths(self, past: Tensor, length: int, draws: Draws) -> Tensor:
        """Return the (n, length, channels) rows that follow a history, in model space.

        Parameters
        ----------
        past : Tensor (n, window, channels)
            The end of the history. It has NaN for a missing cell, and before the first row of a
            series that is shorter than the window.
        length, draws
            As for `generate`.
        """
        raise self._unable("go on from a history")

    @torch.no_grad()
    def _continued(
        self, encoded: list[np.ndarray], member: np.ndarray, length: int, draws: Draws
    ) -> np.ndarray:
        window = self.shape.length
        blank = np.full((window, self.shape.channels), np.nan, np.float32)
        ends = np.stack([np.concatenate([blank, rows])[-window:] for rows in encoded])

        def follow(series: np.ndarray) -> Tensor:
            past = torch.as_tensor(ends[series], device=draws.device)
            return self.continue_paths(past, length, draws)

        return self._in_batches("continue_paths", member, length, follow)

    def _in_batches(
        self, name: str, paths: np.ndarray, length: int, draw: Callable[[np.ndarray], Tensor]
    ) -> np.ndarray:
        most, parts = max(1, ROWS_AT_ONCE // length), []
        for some in np.split(paths, range(most, len(paths), most)):
            parts.append(draw(some).cpu().numpy())
            if parts[-1].shape != (wanted := (len(some), length, self.shape.channels)):
                raise InputError(f"`{name}` gave the shape {parts[-1].shape}, not {wanted}.")
        return np.concatenate(parts)

    def fill_gaps(
        self, table: Table, draws: Draws, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Return each channel of `table` by name, in the data's units, with its gaps drawn.

        Parameters
        ----------
        table, draws, rng
            The `Table` given to `Model.fill`, and torch's and numpy's random numbers.
        """
        raise self._unable("fill gaps")

    def score_cells(self, table: Table, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the (rows, channels) quantiles and log densities of `table` under the model.

        Parameters
        ----------
        table, rng
            The `Table` given to `Model.score`, and numpy's random numbers.
        """
        raise self._unable("score data")

    def test_noise(self, table: Table, quantiles: np.ndarray, draws: Draws) -> FitTest:
        """Return a `FitTest` of whether a table's quantiles are the model's own noise.

        Parameters
        ----------
        table, quantiles, draws
            The `Table`, its quantiles from `score_cells`, and the source of random numbers.
        """
        raise self._unable("test its fit")

    def _unable(self, purpose: str) -> InputError:
        return InputError(
            f"A {self.recipe.objective!r} model cannot {purpose}. "
            "Train one with the default recipe."
        )

    def encode(self, real: Tensor, draws: Draws) -> Tensor:
        """Return the code F(X) of each window, as one tensor whose first axis is B.

        Parameters
        ----------
        real, draws
            (B, T, channels) windows in model space, and the source of random numbers.
        """
        raise InputError(
            f"A {self.recipe.objective!r} model has no encoder, so it cannot reconstruct. "
            "The recipes default, features, paper and timegan can."
        )

    def decode(self, codes: Tensor) -> Tensor:
        """Return the (B, T, channels) windows G(Z), with no further randomness.

        Parameters
        ----------
        codes : Tensor
            The codes Z, as `encode` gives them.
        """
        raise NotImplementedError

    @torch.inference_mode(False)  # which turns gradients on, whatever the caller has set
    def reconstruct(self, real: Tensor, draws: Draws, steps: int) -> Tensor:
        """Return the G(Z) nearest to each window X that Adam finds, starting from Z = F(X).

        The networks stay fixed, and each window is searched on its own.

        Parameters
        ----------
        real, draws
            As for `encode`.
        steps : int
            The number of steps on the absolute error of G(Z).
        """
        real = real.clone()
        codes = self.encode(real, draws).detach().requires_grad_()
        for layer in self.modules():
            if isinstance(layer, nn.RNNBase) and not layer.dropout:
                layer.train()  # cuDNN differentiates in no other mode
        adam = Adam([codes], SEARCH_RATE, SEARCH_BETAS, clip=None).to(real.device)
        best, least = real.new_full(real.shape, torch.nan), real.new_full((len(real),), torch.inf)
        for done in range(steps + 1):
            rebuilt = self.decode(codes)
            errors = (rebuilt - real).abs().sum((1, 2))
            best = torch.where((errors < least)[:, None, None], rebuilt.detach(), best)
            least = least.fmin(errors.detach())
            if done < steps:
                adam.rate = SEARCH_RATE * min(1, 2 * (1 - done / steps))
                adam.descend(torch.autograd.grad(errors.sum(), codes), adam.count.new_zeros(()))
        return best
