"""A permutation test of whether two samples of paths have one law."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array
from lab.checks import whole
from lab.devices import Device, resolve_device
from lab.errors import InputError
from lab.paths.development import as_paths, develop_unchecked
from lab.paths.epcfd import EPCFD, with_time_and_origin
from lab.paths.permutations import Relabelling, labellings, pvalue
from lab.paths.views import views

Maps = Literal["random", "optimised"]

_BATCH = 128


@dataclass(frozen=True)
class TwoSampleResult:
    """`statistic` is the largest EPCFD^2 of any view, in spreads above its mean under one law.

    `views` gives each view's p-value, corrected for their number; the least of them is `pvalue`.
    `sizes` counts the paths of each sample that were tested.
    """

    statistic: float
    pvalue: float
    views: dict[str, float]
    sizes: tuple[int, int]
    permutations: int


def two_sample_test(
    x: Array,
    y: Array,
    seed: int | None = 0,
    *,
    permutations: int = 999,
    maps: Maps = "random",
    blocks: int | None = None,
    n_maps: int = 6,
    order: int = 5,
    steps: int = 50,
    device: Device | None = None,
) -> TwoSampleResult:
    """Test whether the paths x (B, T, d) and y (B', T, d) come from one law, in any units.

        pvalue = (1 + the number of permuted statistics >= the observed one) / (1 + permutations)

    Paths must be independent. Consecutive windows of one series are not: `blocks` cuts each sample
    into that many runs of consecutive paths, leaves out the last fifth of each, and permutes them
    whole. "optimised" maps take `steps` of gradient ascent on half of each sample, and the other
    half is tested. The work is done on `device`, by default that of the inputs.
    """
    if maps not in ("random", "optimised"):
        raise InputError(f"`maps` must be 'random' or 'optimised', but it is {maps!r}.")
    least = 4 if maps == "optimised" else 2
    limits = {"permutations": (permutations, 1), "steps": (steps, 1), "blocks": (blocks, least)}
    for name, (count, limit) in (limits | {"seed": (seed, 0)}).items():
        if count is not None:
            whole(count, name, limit)
    first, second = _checked(x, y, blocks or least)
    given = next((a.device for a in (x, y) if isinstance(a, Tensor)), "cpu")
    place = resolve_device(given if device is None else device)
    random = np.random.default_rng(seed)

    (train_x, test_x, units_x), (train_y, test_y, units_y) = (
        _split(paths, blocks or len(paths), maps == "optimised", random)
        for paths in (first, second)
    )
    parts = [train_x, train_y, np.concatenate([test_x, test_y])]
    n, m = len(units_x), len(units_y)
    tests = {}
    for name, view in views(np.concatenate(parts), random):
        *training, tested = torch.from_numpy(view).to(place).split([len(part) for part in parts])
        distance = EPCFD(view.shape[2], n_maps, order, seed=int(random.integers(2**63))).to(place)
        if maps == "optimised":
            for _ in ascend(distance, training[0], training[1], steps, random, rate=0.05):
                pass
        lifted = features(distance, tested)
        if blocks:
            lifted = torch.stack([run.mean(0) for run in lifted.split(units_x + units_y)])
        tests[name] = Relabelling(lifted, n)

    sizes = (len(test_x), len(test_y))
    if not tests:  # every value of each channel is the same
        return TwoSampleResult(0.0, 1.0, {}, sizes, permutations)
    statistics = torch.cat(
        [
            torch.stack([test.standardised(test.distances(weights)) for test in tests.values()], 1)
            for weights in labellings(n, m, permutations, random, place)
        ]
    )
    largest = statistics.amax(1)
    by_view = {name: pvalue(seen, largest) for name, seen in zip(tests, statistics[0], strict=True)}
    return TwoSampleResult(largest[0].item(), min(by_view.values()), by_view, sizes, permutations)


@torch.no_grad()
def features(distance: EPCFD, paths: Tensor) -> Tensor:
    """(B, 2 k m^2) real features: `distance` is the squared distance between their means."""
    maps = distance.maps
    developments = develop_unchecked(with_time_and_origin(paths), maps)
    return torch.view_as_real(developments).flatten(1) / len(maps) ** 0.5


def ascend(
    distance: EPCFD, x: Tensor, y: Tensor, steps: int, random: np.random.Generator, *, rate: float
) -> Iterator[Tensor]:
    """Train the maps to tell x from y, by Adam on batches of 128. Yields each step's distance."""
    optimiser = torch.optim.Adam(distance.parameters(), rate, betas=(0.0, 0.9), maximize=True)
    for _ in range(steps):
        batches = (z[random.choice(len(z), min(len(z), _BATCH), replace=False)] for z in (x, y))
        optimiser.zero_grad()
        with torch.enable_grad():
            value = distance.unchecked(*batches)
            value.backward()
        optimiser.step()
        yield value.detach()


def _checked(x: Array, y: Array, least: int) -> tuple[np.ndarray, np.ndarray]:
    pair = [as_paths(paths, name).detach().cpu() for name, paths in (("x", x), ("y", y))]
    shapes = f"their shapes are {tuple(pair[0].shape)} and {tuple(pair[1].shape)}"
    if pair[0].shape[1:] != pair[1].shape[1:]:
        raise InputError(f"`x` and `y` must have as many steps and channels, but {shapes}.")
    if min(map(len, pair)) < least:
        raise InputError(f"`x` and `y` each need at least {least} paths, but {shapes}.")
    # Ranks would tell a float32 0.1 from a float64 one, so both get the coarser precision.
    coarser = pair[0].dtype if pair[0].dtype == pair[1].dtype else torch.float32
    return pair[0].to(coarser).double().numpy(), pair[1].to(coarser).double().numpy()


def _split(
    paths: np.ndarray, units: int, train: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Cut `paths` into `units` runs: those to train on, those to test, and the latter's sizes."""
    edges = np.arange(units + 1) * len(paths) // units
    sizes = np.diff(edges) - np.diff(edges) // 5  # the gap that is left parts a run from the next
    unit = np.repeat(np.arange(units), np.diff(edges))
    kept = np.arange(len(paths)) < (edges[:-1] + sizes)[unit]
    trains = random.permutation(units) < (units // 2 if train else 0)
    return paths[kept & trains[unit]], paths[kept & ~trains[unit]], sizes[~trains].tolist()
