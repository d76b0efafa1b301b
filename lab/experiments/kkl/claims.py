"""What the KKL paper's experiments share: averaged curves, and verdicts on its claims."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike


class Curve(TypedDict):
    """The mean and standard deviation of repeated runs along `x`. It is stored as JSON."""

    label: str
    x: list[float]
    mean: list[float]
    spread: list[float]


Figures = dict[str, list[Curve]]


class Claim(NamedTuple):
    """A claim that one measured number is below another."""

    text: str
    lower: float
    upper: float

    @property
    def holds(self) -> bool:
        return self.lower < self.upper


def verdicts(claims: Iterable[Claim]) -> str:
    """One line for each claim, with the two numbers that decide it."""
    return "\n".join(
        f"{'holds' if claim.holds else 'DOES NOT HOLD':13}  {claim.text}: "
        f"≈ {claim.lower:.3g} against ≈ {claim.upper:.3g}"
        for claim in claims
    )


def averaged(label: str, x: Iterable[float], samples: Iterable[Sequence[float]]) -> Curve:
    """A curve from the runs' values at each x."""
    columns = [np.asarray(sample) for sample in samples]
    return Curve(
        label=label,
        x=list(x),
        mean=rounded([column.mean() for column in columns]),
        spread=rounded([column.std(ddof=min(1, len(column) - 1)) for column in columns]),
    )


def rounded(values: ArrayLike) -> list[float]:
    """Four significant digits, which keeps records small."""
    return [float(f"{value:.4g}") for value in np.ravel(values)]


def cross_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The root mean square distance from a point of x to a point of y."""
    return float(np.sqrt(x.var(0).sum() + y.var(0).sum() + np.square(x.mean(0) - y.mean(0)).sum()))
