"""Figures 7, 8 and 9 of the KKL paper: fixed-step descent onto Gaussians and their mixtures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lab.clouds import FlowDivergedError, flow, w2
from lab.experiments.kkl import Claim, Curve, Figures, averaged, cross_distance
from lab.experiments.notebook import Fraction, StepParameters

DIMENSIONS = (2, 3, 5, 10, 20)
ALPHAS = (1e-4, 1e-3, 1e-2, 0.1, 0.5)


class DescentParameters(StepParameters):
    """None stands for the paper's setting."""

    alpha: Fraction = 0.01  # of Figures 7 and 8; Figure 9 compares several
    dimension: PositiveInt = 10  # of Figure 9
    bandwidth: PositiveFloat | None = None
    step_size: PositiveFloat | None = None
    sample_size: int = Field(default=50, ge=2)


def gaussian_descents(parameters: DescentParameters) -> tuple[Figures, int]:
    """The three figures' curves, and how many runs diverged. Those keep their last value."""
    runs, steps, runs_in_w2 = (20, 100, 10) if parameters.profile == "paper" else (2, 30, 2)
    steps = parameters.steps or steps
    chosen = parameters.given({"bandwidth", "step_size", "device"})
    statuses = []

    def descend(x: np.ndarray, y: np.ndarray, steps: int, **settings: Any) -> Any:
        try:
            result = flow(x, y, "kkl", steps, **settings | chosen)
        except FlowDivergedError as error:
            result = error.result
        statuses.append(result.status)
        return result

    def kkl_curve(d: int, modes: int) -> Curve:
        values = []
        for x, y in _problems(parameters, runs, d, modes):
            distance = cross_distance(x, y)
            h, size = distance**2 / d, distance * len(x) ** (-1 / (d + 4))
            result = descend(x, y, steps, alpha=parameters.alpha, bandwidth=h, step_size=size)
            values.append(np.pad(result.values, (0, steps - result.steps), "edge"))
        return averaged(f"d = {d}", range(steps + 1), zip(*values, strict=True))

    def w2_curve(alpha: float) -> Curve:
        marks = sorted({round(3 * steps * share**2) for share in np.linspace(0, 1, 21)})
        distances = []
        for x, y in _problems(parameters, runs_in_w2, parameters.dimension, 2):
            path = descend(x, y, 3 * steps, alpha=alpha, bandwidth=10, step_size=5).trajectory
            distances.append([w2(path[min(step, len(path) - 1)], y) for step in marks])
        return averaged(f"α = {alpha:g}", marks, zip(*distances, strict=True))

    return {
        "Figure 7: KKL, onto a mixture": [kkl_curve(d, modes=2) for d in DIMENSIONS],
        "Figure 8: KKL, onto a Gaussian": [kkl_curve(d, modes=1) for d in DIMENSIONS],
        f"Figure 9: W2, onto a mixture, d = {parameters.dimension}": list(map(w2_curve, ALPHAS)),
    }, statuses.count("diverged")


def gaussian_claims(figures: Figures) -> list[Claim]:
    seven, eight, distance = (np.array([c["mean"] for c in curves]) for curves in figures.values())
    claims = []
    for figure, means in ("Figure 7", seven), ("Figure 8", eight):
        left = means / means[:, :1]
        average = left.mean(1)
        claims += [
            Claim(f"{figure}: KKL falls at every d (largest share left)", left[:, -1].max(), 1),
            Claim(f"{figure}: d = 2 falls faster than 20 (mean share left)", *average[[0, -1]]),
        ]
    early, final = distance[:, distance.shape[1] // 5], distance[:, -1]
    return [
        *claims,
        Claim("Figure 9: α = 1e-4 starts faster than 0.01 (early W2)", early[0], early[2]),
        Claim("Figure 9: α = 0.01 ends nearer than 0.5 (final W2)", final[2], final[-1]),
        Claim("Figure 9: a larger α ends nearer than 1e-4 (final W2)", final[1:].min(), final[0]),
    ]


def _problems(
    parameters: DescentParameters, runs: int, d: int, modes: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A source with a random mean, and a target with `modes` Gaussians at 0 and at 1."""
    n = parameters.sample_size
    for run in range(runs):
        rng = np.random.default_rng([parameters.seed, run, d, modes])
        roots = rng.normal(size=(modes + 1, d, d))
        source, *parts = rng.normal(size=(modes + 1, n, d)) @ roots
        mode = rng.integers(modes, size=n)
        yield source + rng.normal(size=d), np.stack(parts)[mode, np.arange(n)] + mode[:, None]
