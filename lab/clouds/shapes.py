"""Named shapes in the plane, drawn from formulas."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from lab.checks import one_of, whole


def shape(name: str, count: int = 240, seed: int = 0) -> np.ndarray:
    """`count` points of one of the `SHAPES`, as a (count, 2) array."""
    draw = SHAPES[one_of(name, "shape", SHAPES)]
    return draw(whole(count, "count"), np.random.default_rng(whole(seed, "seed", 0)))


def _rings(count: int, rng: Generator) -> np.ndarray:
    """The KKL paper's target: evenly spaced points on three circles of radius 0.3."""
    sizes = [len(part) for part in np.array_split(np.arange(count), 3)]
    circles = [_polar(0.3, np.linspace(0, 2 * np.pi, size, endpoint=False)) for size in sizes]
    return np.concatenate([circle - [0, 0.75 * index] for index, circle in enumerate(circles)])


def _blob(count: int, rng: Generator) -> np.ndarray:
    """The KKL paper's source: nearly a single point, on the first ring."""
    return rng.normal([0, -0.3], 0.01, (count, 2))


def _heart(count: int, rng: Generator) -> np.ndarray:
    """Uniform on u^2 + (v - |u|^(2/3))^2 <= 1: a disc, sheared in a way that preserves area."""
    u, v = _polar(np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)).T
    return np.column_stack([0.8 * u, 0.64 * (v + np.abs(u) ** (2 / 3) - 0.25)])


def _spiral(count: int, rng: Generator) -> np.ndarray:
    """A band of width 0.1 along two and a half turns of an Archimedean spiral."""
    along = np.sqrt(rng.uniform(0.01, 1, count))
    return _polar(0.95 * along + rng.uniform(-0.05, 0.05, count), 5 * np.pi * along)


def _moons(count: int, rng: Generator) -> np.ndarray:
    """Two interleaved half circles, with a little noise."""
    arcs = _polar(0.6, rng.uniform(0, np.pi, count)) - [0.3, 0.15]
    arcs[count // 2 :] *= -1
    return arcs + rng.normal(0, 0.03, (count, 2))


def _gaussian(count: int, rng: Generator) -> np.ndarray:
    return rng.normal(0, 0.35, (count, 2))


def _mixture(count: int, rng: Generator) -> np.ndarray:
    """Eight narrow Gaussians on a circle."""
    return rng.normal(_polar(0.8, np.arange(count) * np.pi / 4), 0.06)


def _polar(radius: float | np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


SHAPES: dict[str, Callable[[int, Generator], np.ndarray]] = {
    "blob": _blob,
    "rings": _rings,
    "heart": _heart,
    "spiral": _spiral,
    "moons": _moons,
    "gaussian": _gaussian,
    "mixture": _mixture,
}
