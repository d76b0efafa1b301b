"""Figures 1, 4, 5 and 6 of the KKL paper: KKL between samples as they grow."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from pydantic import PositiveInt

from lab.clouds import kkl
from lab.devices import float64_device, resolve_device
from lab.experiments.kkl import Claim, Curve, Figures, averaged, cross_distance
from lab.experiments.notebook import Parameters

Sampler = Callable[[Generator, int], tuple[np.ndarray, np.ndarray]]

ALPHAS = (1e-6, 1e-4, 1e-2, 0.1, 0.5)
DIMENSIONS = (2, 3, 4, 5, 10, 20)
ONE, FOUR, FIVE, SIX = (
    "Figure 1: Gaussians, d = 10",
    "Figure 4: Gaussians, α = 0.01",
    "Figure 5: Gaussians, d = 2",
    "Figure 6: Gaussian against exponential, d = 1",
)
_SIZES = {"quick": (5, 10, 20, 50, 100), "paper": (5, 10, 20, 50, 100, 200, 500, 1000)}


class ConcentrationParameters(Parameters):
    """`large_draws` replaces the profile's number of draws from 500 points up, to save time."""

    large_draws: PositiveInt | None = None

    def model_post_init(self, _: object) -> None:
        if self.large_draws and self.profile == "quick":
            raise ValueError("`large_draws` needs the paper profile; quick stops at 100 points")

    def draws(self, size: int) -> int:
        usual = 50 if self.profile == "paper" else 8
        return self.large_draws if self.large_draws and size >= 500 else usual


def concentration(parameters: ConcentrationParameters) -> Figures:
    """Every curve of the four figures. Within a figure, each α sees the same samples."""
    rng = np.random.default_rng(parameters.seed)
    curve = partial(_curve, parameters)
    one = _gaussians(0.4, 0.0, rng.normal(size=(2, 10, 10)))
    four = {d: _gaussians(0.0, 1.0, rng.normal(size=(2, d, d))) for d in DIMENSIONS}
    five = _gaussians(2.0, 0.0, np.array([[[1 / 2, 1 / 3], [1 / 4, -2]], [[0.2, -1], [0.5, 0.5]]]))
    return {
        ONE: [curve(f"α = {alpha:g}", one, alpha, 10.0) for alpha in ALPHAS],
        FOUR: [curve(f"d = {d}", sampler, 0.01, None) for d, sampler in four.items()],
        FIVE: [curve(f"α = {alpha:g}", five, alpha, 2.0) for alpha in ALPHAS],
        SIX: [curve(f"α = {a:g}", _normal_exponential, a, 2**0.5, most=200) for a in ALPHAS[1:4]],
    }


def concentration_claims(figures: Figures) -> list[Claim]:
    """The paper's claims. They are judged up to 200 points, which every figure reaches."""
    last = len(figures[SIX][0]["x"]) - 1
    means, spreads = (
        {name: np.array([c[part][: last + 1] for c in curves]) for name, curves in figures.items()}
        for part in ("mean", "spread")
    )
    rise = max(np.diff(means[name], axis=0).max() for name in (ONE, FIVE, SIX))
    shrinkage = max((spread[:, -1] / spread[:, 0]).max() for spread in spreads.values())
    # How far the mean at 20 points still is from the mean at the last size, as a share of that.
    drift = {name: np.abs(mean[:, 2] / mean[:, -1] - 1) for name, mean in means.items()}
    five, six, four = means[FIVE][1:4, -1], means[SIX][:, -1], means[FOUR][:, -1]
    return [
        Claim("KKL falls as α grows (largest change)", rise, 0),
        Claim("Every spread shrinks with n (worst ratio)", shrinkage, 1),
        Claim("Figure 1: α = 0.5 settles sooner than 1e-6 (drift)", drift[ONE][-1], drift[ONE][0]),
        Claim("Figure 4: KKL is lower at d = 2 than at 20", four[0], four[-1]),
        Claim("Figure 4: it rises at every d (largest fall)", -np.diff(four).min(), 0),
        Claim(
            "Figure 4: d = 20 varies less than d = 2", spreads[FOUR][-1, -1], spreads[FOUR][0, -1]
        ),
        Claim(
            "Figure 5 settles sooner than Figure 1 (drift)", drift[FIVE].mean(), drift[ONE].mean()
        ),
        Claim("Figure 6 lies below Figure 5 (α = 0.01)", six[1], five[1]),
        Claim("Figure 6 varies less with α than Figure 5", np.ptp(six), np.ptp(five)),
    ]


def _curve(
    parameters: ConcentrationParameters,
    label: str,
    sampler: Sampler,
    alpha: float,
    bandwidth: float | None,
    most: int = 1000,
) -> Curve:
    device = float64_device(resolve_device(parameters.device), "KKL")

    def value(size: int, draw: int) -> float:
        x, y = sampler(np.random.default_rng([parameters.seed, size, draw]), size)
        h = bandwidth or cross_distance(x, y) / 2 * (2 * size) ** (-1 / (x.shape[1] + 4))
        return float(kkl(torch.from_numpy(x).to(device), y, alpha, h))

    sizes = [size for size in _SIZES[parameters.profile] if size <= most]
    values = ([value(size, draw) for draw in range(parameters.draws(size))] for size in sizes)
    return averaged(label, sizes, values)


def _gaussians(p_mean: float, q_mean: float, roots: np.ndarray) -> Sampler:
    """Two Gaussians with covariances L L', for the two matrices L in `roots`."""

    def sample(rng: Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        x, y = rng.normal(size=(2, size, roots.shape[1])) @ roots.transpose(0, 2, 1)
        return x + p_mean, y + q_mean

    return sample


def _normal_exponential(rng: Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(2, 1, (size, 1)), rng.exponential(1, (size, 1))
