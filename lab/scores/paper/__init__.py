"""The PCF-GAN paper's scores, by its authors' protocol: draw windows, score them, and repeat."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lab.arrays import Array, as_tensor
from lab.checks import spelled_out
from lab.devices import Device, resolve_device
from lab.errors import InputError
from lab.scores.paper.moments import autocorrelation_gap, cross_correlation_gap, marginal_gap
from lab.scores.paper.networks import discriminative_score, predictive_score
from lab.scores.paper.signature import signature_mmd

_MIN_WINDOWS, _MIN_STEPS = 10, 6


@dataclass(frozen=True)
class Effort:
    """How much work goes into the scores. The defaults are the authors'.

    Each repeat takes `draws` windows a side. Scores compare only at equal draws and epochs.
    """

    draws: int = 10_000
    repeats: int = 10
    floor_repeats: int = 10
    classifier_epochs: int = 30
    predictor_epochs: int = 50
    signature_features: int = 256

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = {"draws": _MIN_WINDOWS, "floor_repeats": 0}.get(name, 1)
            if value < least:
                raise InputError(f"`{name}` must be at least {least}, but it is {value}.")


class EffortKeywords(TypedDict, total=False):
    draws: int
    repeats: int
    floor_repeats: int
    classifier_epochs: int
    predictor_epochs: int
    signature_features: int


@dataclass(frozen=True)
class RepeatedScore:
    """One value for each repeat; lower is better. A figure that had too few repeats is None."""

    values: tuple[float, ...]
    floor_values: tuple[float, ...] = ()

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def spread(self) -> float | None:
        """The standard deviation over repeats."""
        return _spread(self.values)

    @property
    def floor(self) -> float | None:
        """The mean score of one random half of the real windows against the other."""
        return fmean(self.floor_values) if self.floor_values else None

    @property
    def floor_spread(self) -> float | None:
        return _spread(self.floor_values)


EFFORTS = {"paper": Effort(), "quick": Effort(640, 2, 2, 8, 12, 64)}

_MEASURES: dict[str, Callable[[Tensor, Tensor, Effort, torch.Generator], Tensor]] = {
    "discriminative": lambda x, y, e, g: discriminative_score(x, y, e.classifier_epochs, g),
    "predictive": lambda x, y, e, g: predictive_score(x, y, e.predictor_epochs, g),
    "sig_mmd": lambda x, y, e, g: signature_mmd(x, y, e.signature_features, g),
    "autocorrelation_lag1": lambda x, y, *_: autocorrelation_gap(x, y, 1),
    "autocorrelation_lag5": lambda x, y, *_: autocorrelation_gap(x, y, 5),
    "cross_correlation_lag0": lambda x, y, *_: cross_correlation_gap(x, y, 0),
    "cross_correlation_lag5": lambda x, y, *_: cross_correlation_gap(x, y, 5),
    "marginal": lambda x, y, *_: marginal_gap(x, y),
}
NAMES = tuple(_MEASURES)


@spelled_out
def paper_scores(
    real: Array,
    synthetic: Array,
    *,
    effort: str | Effort = "quick",
    names: Iterable[str] = NAMES,
    paired: bool = False,
    seed: int = 0,
    device: Device = "auto",
    **sizes: Unpack[EffortKeywords],
) -> dict[str, RepeatedScore]:
    """The PCF-GAN paper's scores of a sample, by its authors' protocol. Lower is better.

    Each repeat draws windows and scores them. Real windows are drawn with replacement; synthetic
    ones too, but only if they are too few. Scores compare only at equal draws and epochs.

    Parameters
    ----------
    real, synthetic : arrays (B, T, d) and (B', T, d)
        Windows, scaled as for training: at least 10 of each, of 6 steps or more.
    effort : {"quick", "paper"} or Effort
        How much work goes into the scores. It sets the defaults of `sizes`.
    names : iterable of str
        The scores to compute.
    paired : bool
        Says that `synthetic[i]` reconstructs `real[i]`, and draws the two together.
    seed : int
        A repeat depends on this alone, and not on which other scores or repeats were asked for.
    device : str or torch.device
        Where to compute. "auto" is a CUDA device if there is one.
    **sizes : int
        Any of these, whose defaults are given for "quick" and for "paper": `draws`, the windows a
        side in each repeat (640, 10,000); `repeats` and `floor_repeats` (2, 10);
        `classifier_epochs` (8, 30); `predictor_epochs` (12, 50); and `signature_features`
        (64, 256).

    Returns
    -------
    dict of str to RepeatedScore
        Each score's `values`, with their `mean` and `spread`. Its `floor` is the mean score of one
        random half of the real windows against the other.

    Examples
    --------
    >>> from lab.scores.paper import paper_scores
    >>> x = np.random.default_rng(0).random((50, 10, 2))
    >>> paper_scores(x, x, names=["marginal"], paired=True, repeats=3)["marginal"].values
    (0.0, 0.0, 0.0)
    """
    names = tuple(names)
    if unknown := [name for name in names if name not in NAMES]:
        raise InputError(f"There is no score {unknown[0]!r}. Choose from: {', '.join(NAMES)}.")
    if isinstance(effort, str) and effort not in EFFORTS:
        raise InputError(f"`effort` must be one of {', '.join(EFFORTS)}, but it is {effort!r}.")
    work = replace(EFFORTS[effort] if isinstance(effort, str) else effort, **sizes)
    x, y = _checked(real, synthetic, paired, resolve_device(device))

    def repeat(name: str, floor: bool, index: int) -> float:
        random = np.random.default_rng([seed, floor, index])
        first, second = x, y
        if floor:
            first, second = (x[half] for half in np.array_split(random.permutation(len(x)), 2))
        first, second = _draw(first, second, work.draws, paired and not floor, random)
        generator = torch.Generator().manual_seed(int(random.integers(2**63)))
        return _MEASURES[name](first, second, work, generator).item()

    return {
        name: RepeatedScore(
            tuple(repeat(name, False, index) for index in range(work.repeats)),
            tuple(repeat(name, True, index) for index in range(work.floor_repeats)),
        )
        for name in names
    }


def _draw(
    real: Tensor, synthetic: Tensor, count: int, paired: bool, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    chosen = random.integers(len(real), size=count)
    others = chosen if paired else random.choice(len(synthetic), count, len(synthetic) < count)
    return real[chosen], synthetic[others]


def _checked(
    real: Array, synthetic: Array, paired: bool, device: torch.device
) -> tuple[Tensor, Tensor]:
    x = as_tensor(real, "real", ("B", "T", "d")).detach().to(device, torch.float32)
    y = as_tensor(synthetic, "synthetic", ("B", "T", "d")).detach().to(device, torch.float32)
    shapes = f"their shapes are {tuple(x.shape)} and {tuple(y.shape)}"
    if x.shape[1:] != y.shape[1:] or (paired and len(x) != len(y)):
        sizes = "windows, steps and channels" if paired else "steps and channels"
        raise InputError(f"`real` and `synthetic` must have as many {sizes}, but {shapes}.")
    if min(len(x), len(y)) < _MIN_WINDOWS or x.shape[1] < _MIN_STEPS:
        raise InputError(
            f"`real` and `synthetic` each need {_MIN_WINDOWS} windows of {_MIN_STEPS} steps "
            f"or more, but {shapes}."
        )
    return x, y


def as_metrics(scores: Mapping[str, RepeatedScore], prefix: str = "") -> dict[str, float]:
    """Flat figures for a record: NAME, NAME_spread, NAME_floor and NAME_floor_spread, if known."""
    return {
        f"{prefix}{name}_{figure}".removesuffix("_mean"): value
        for name, score in scores.items()
        for figure, value in _figures(score).items()
        if value is not None
    }


def score_table(scores: Mapping[str, RepeatedScore]) -> pd.DataFrame:
    """Return a DataFrame with a row for each of the paper's scores.

    Parameters
    ----------
    scores : dict of str to RepeatedScore
        What `paper_scores` gave.

    Examples
    --------
    >>> from lab.scores.paper import paper_scores, score_table
    >>> real, synthetic = np.random.default_rng(0).random((2, 50, 10, 2))
    >>> list(score_table(paper_scores(real, synthetic, names=["marginal"])))
    ['mean', 'spread', 'floor', 'floor_spread']
    """
    rows = {name: _figures(score) for name, score in scores.items()}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float)


def _figures(score: RepeatedScore) -> dict[str, float | None]:
    return {name: getattr(score, name) for name in ("mean", "spread", "floor", "floor_spread")}


def _spread(values: tuple[float, ...]) -> float | None:
    return stdev(values) if len(values) > 1 else None
