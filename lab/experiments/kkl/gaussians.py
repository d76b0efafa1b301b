"""Figures 7, 8 and 9 of the KKL paper: fixed-step descent onto Gaussians and their mixtures."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lab.clouds import FlowDivergedError, flow, w2
from lab.experiments.kkl import Claim, Figures, averaged, cross_distance
from lab.experiments.notebook import StepParameters

SEVEN = "Figure 7: KKL, onto a mixture"
EIGHT = "Figure 8: KKL, onto a Gaussian"
NINE = "Figure 9: W2, onto a mixture, d = 10"
DIMENSIONS = (2, 3, 5, 10, 20)
ALPHAS = (1e-4, 1e-3, 1e-2, 0.1, 0.5)
POINTS = 50


def gaussian_descents(parameters: StepParameters) -> tuple[Figures, int]:
    """The three figures' curves, and how many runs diverged. Those keep their last value."""
    paper = parameters.profile == "paper"
    runs, steps = (20, 100) if paper else (2, 30)
    steps = parameters.steps or steps
    figures: Figures = {SEVEN: [], EIGHT: [], NINE: []}
    statuses = []

    def descend(x: np.ndarray, y: np.ndarray, steps: int, **settings: Any) -> Any:
        try:
            result = flow(x, y, "kkl", steps, device=parameters.device, **settings)
        except FlowDivergedError as error:
            result = error.result
        statuses.append(result.status)
        return result

    for name, modes in ((SEVEN, 2), (EIGHT, 1)):
        for d in DIMENSIONS:
            values = []
            for x, y in _problems(parameters.seed, runs, d, modes):
                distance = cross_distance(x, y)
                size = distance * POINTS ** (-1 / (d + 4))
                result = descend(x, y, steps, alpha=0.01, bandwidth=distance**2 / d, step_size=size)
                values.append(np.pad(result.values, (0, steps - result.steps), "edge"))
            figures[name].append(averaged(f"d = {d}", range(steps + 1), zip(*values, strict=True)))
    marks = sorted({round(3 * steps * share**2) for share in np.linspace(0, 1, 21)})
    for alpha in ALPHAS:
        distances = []
        for x, y in _problems(parameters.seed, 10 if paper else 2, 10, 2):
            path = descend(x, y, 3 * steps, alpha=alpha, bandwidth=10, step_size=5).trajectory
            distances.append([w2(path[min(step, len(path) - 1)], y) for step in marks])
        figures[NINE].append(averaged(f"α = {alpha:g}", marks, zip(*distances, strict=True)))
    return figures, statuses.count("diverged")


def gaussian_claims(figures: Figures) -> list[Claim]:
    claims = []
    for name in (SEVEN, EIGHT):
        means = np.array([curve["mean"] for curve in figures[name]])
        left, figure = means / means[:, :1], name.split(":")[0]
        average = left.mean(1)
        claims += [
            Claim(f"{figure}: KKL falls at every d (largest share left)", left[:, -1].max(), 1),
            Claim(f"{figure}: d = 2 falls faster than 20 (mean share left)", *average[[0, -1]]),
        ]
    distance = np.array([curve["mean"] for curve in figures[NINE]])
    early, final = distance[:, distance.shape[1] // 5], distance[:, -1]
    return [
        *claims,
        Claim("Figure 9: α = 1e-4 starts faster than 0.01 (early W2)", early[0], early[2]),
        Claim("Figure 9: α = 0.01 ends nearer than 0.5 (final W2)", final[2], final[-1]),
        Claim("Figure 9: a larger α ends nearer than 1e-4 (final W2)", final[1:].min(), final[0]),
    ]


def _problems(seed: int, runs: int, d: int, modes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A source with a random mean, and a target with `modes` Gaussians at 0 and at 1."""
    for run in range(runs):
        rng = np.random.default_rng([seed, run, d, modes])
        roots = rng.normal(size=(modes + 1, d, d))
        source, *parts = rng.normal(size=(modes + 1, POINTS, d)) @ roots
        mode = rng.integers(modes, size=POINTS)
        yield source + rng.normal(size=d), np.stack(parts)[mode, np.arange(POINTS)] + mode[:, None]
