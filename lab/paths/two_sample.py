"""A permutation test of whether two samples of paths have one law."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from lab.arrays import Array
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
    block: int = 1,
    n_maps: int = 6,
    order: int = 5,
    steps: int = 50,
    device: Device | None = None,
) -> TwoSampleResult:
    """Test whether the paths x (B, T, d) and y (B', T, d) come from one law, in any units.

        pvalue = (1 + the number of permuted statistics >= the observed one) / (1 + permutations)

    Paths must be independent. Consecutive windows of one series are not: `block` makes runs of
    that many paths move together, and leaves out an incomplete last run. "optimised" maps take
    `steps` of gradient ascent on half of each sample, and the other half is tested.
    The work is done on `device`, by default that of the inputs.
    """
    if maps not in ("random", "optimised"):
        raise InputError(f"`maps` must be 'random' or 'optimised', but it is {maps!r}.")
    for name, count in {"permutations": permutations, "block": block, "steps": steps}.items():
        if count < 1:
            raise InputError(f"`{name}` must be at least 1, but it is {count}.")
    first, second = _checked(x, y, least=block * (4 if maps == "optimised" else 2))
    given = next((a.device for a in (x, y) if isinstance(a, Tensor)), "cpu")
    place = resolve_device(given if device is None else device)
    random = np.random.default_rng(seed)

    parts = [_split(paths, block, maps == "optimised", random) for paths in (first, second)]
    (train_x, test_x), (train_y, test_y) = parts
    pooled = np.concatenate([train_x, train_y, test_x, test_y])
    n, m = len(test_x) // block, len(test_y) // block
    tests = {}
    for name, view in views(pooled, random):
        *training, tested = (
            torch.from_numpy(view).to(place).split([len(train_x), len(train_y), (n + m) * block])
        )
        distance = EPCFD(view.shape[2], n_maps, order, seed=int(random.integers(2**63))).to(place)
        if maps == "optimised":
            for _ in ascend(distance, training[0], training[1], steps, random, rate=0.05):
                pass
        blocks = features(distance, tested).unflatten(0, (n + m, block)).mean(1)
        tests[name] = Relabelling(blocks, n)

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
    paths: np.ndarray, block: int, train: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Paths to train on, if any, and paths to test, both in whole blocks."""
    count = len(paths) // block
    chosen = np.repeat(random.permutation(count) < (count // 2 if train else 0), block)
    return paths[: len(chosen)][chosen], paths[: len(chosen)][~chosen]
