"""A permutation test of whether two samples of paths have one law."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.special import ndtri
from scipy.stats import rankdata
from torch import Tensor

from lab.arrays import Array
from lab.checks import whole
from lab.devices import Device, resolve_device
from lab.errors import InputError
from lab.paths.development import as_paths, develop_unchecked
from lab.paths.epcfd import EPCFD, with_time_and_origin
from lab.paths.histories import disjoint_windows, steps_grow_with_level, wanders
from lab.paths.permutations import Relabelling, labellings, pvalue

Maps = Literal["random", "optimised"]

MIN_WINDOWS = 4
# Few blocks are long ones, and so nearly independent. Eight a side still make 6,435 splits.
BLOCKS = {"random": 8, "optimised": 12}
_BATCH = 128
_MAX_PAIRS = 64


@dataclass(frozen=True)
class TwoSampleResult:
    """The outcome of `two_sample_test`.

    `statistic` is the largest EPCFD^2 of any view, in standard deviations above its mean under one
    law. `views` gives each view's p-value, corrected for their number, and the least is `pvalue`.
    `sizes` counts the paths tested in each sample, and `blocks` the groups that they were permuted
    in, if any. `notes` say what was done about overlapping windows.
    """

    statistic: float
    pvalue: float
    views: dict[str, float]
    sizes: tuple[int, int]
    permutations: int
    blocks: int | None = None
    notes: tuple[str, ...] = ()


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

    Overlapping windows of a history are recognised, thinned to disjoint ones and permuted in
    blocks. For other dependent paths, `blocks` cuts each sample into that many runs of consecutive
    paths, leaves out the last fifth of each, and permutes them whole.

    "optimised" maps take `steps` of gradient ascent on half of each sample, and the other half is
    tested. The work is done on `device`, by default that of the inputs.
    """
    if maps not in ("random", "optimised"):
        raise InputError(f"`maps` must be 'random' or 'optimised', but it is {maps!r}.")
    least = 4 if maps == "optimised" else 2
    limits = {"permutations": (permutations, 1), "steps": (steps, 1), "blocks": (blocks, least)}
    for name, (count, limit) in (limits | {"seed": (seed, 0)}).items():
        if count is not None:
            whole(count, name, limit)
    first, second = _checked(x, y, blocks or least)
    notes: tuple[str, ...] = ()
    if blocks is None:
        first, second, notes = _without_overlap(first, second)
        blocks = min(len(first), len(second), BLOCKS[maps]) if notes else None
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
    for name, view in _views(np.concatenate(parts), random):
        *training, tested = torch.from_numpy(view).to(place).split([len(part) for part in parts])
        distance = EPCFD(view.shape[2], n_maps, order, seed=int(random.integers(2**63))).to(place)
        if maps == "optimised":
            for _ in ascend(distance, training[0], training[1], steps, random, rate=0.05):
                pass
        lifted = features(distance, tested)
        if blocks:
            lifted = torch.stack([run.mean(0) for run in lifted.split(units_x + units_y)])
        tests[name] = Relabelling(lifted, n)

    design = (len(test_x), len(test_y)), permutations, blocks, notes
    if not tests:  # every value of each channel is the same
        return TwoSampleResult(0.0, 1.0, {}, *design)
    statistics = torch.cat(
        [
            torch.stack([test.standardised(test.distances(weights)) for test in tests.values()], 1)
            for weights in labellings(n, m, permutations, random, place)
        ]
    )
    largest = statistics.amax(1)
    by_view = {name: pvalue(seen, largest) for name, seen in zip(tests, statistics[0], strict=True)}
    return TwoSampleResult(largest[0].item(), min(by_view.values()), by_view, *design)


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


def _without_overlap(
    x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Thin overlapping windows, and replace the channels that wander by their steps. Say so."""
    samples, notes = {"x": x, "y": y}, []
    wandering = np.zeros(x.shape[2], bool)
    for name, paths in samples.items():
        if (kept := disjoint_windows(paths)) is None:
            continue
        found = f"The {len(paths):,} paths of `{name}` are overlapping windows, of which"
        if len(kept) < MIN_WINDOWS:
            raise InputError(
                f"{found} only {len(kept)} share no row. The test needs {MIN_WINDOWS}: use a "
                "longer history or shorter windows."
            )
        notes.append(f"{found} {len(kept):,} that share no row were kept.")
        samples[name] = paths[kept]
        wandering |= wanders(paths[kept])
    x, y = samples.values()
    if not wandering.any():
        return x, y, tuple(notes)
    steady = x[:, 1:].copy(), y[:, 1:].copy()
    for c in np.flatnonzero(wandering):
        log = steps_grow_with_level(x[..., c], y[..., c])
        tested = "log returns" if log else "steps"
        notes.append(f"Channel {c} wanders, so its {tested} were tested.")
        for out, paths in zip(steady, (x, y), strict=True):
            out[..., c] = np.diff(np.log(paths[..., c]) if log else paths[..., c])
    return *steady, tuple(notes)


def _split(
    paths: np.ndarray, units: int, train: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Cut `paths` into runs. Return the paths to train on, those to test, and their runs' sizes."""
    edges = np.arange(units + 1) * len(paths) // units
    sizes = np.diff(edges) - np.diff(edges) // 5  # the fifth left out separates a run from the next
    unit = np.repeat(np.arange(units), np.diff(edges))
    kept = np.arange(len(paths)) < (edges[:-1] + sizes)[unit]
    trains = random.permutation(units) < (units // 2 if train else 0)
    return paths[kept & trains[unit]], paths[kept & ~trains[unit]], sizes[~trains].tolist()


def _views(paths: np.ndarray, random: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Named float32 paths (B, T', d') made from `paths` (B, T, d), whatever its channels' units.

    Small random maps mostly see where a path goes, and large ones see only noise. So each view is
    the running sum of one standardised quantity, scaled to a known root quadratic variation. Views
    are made from both samples pooled and never see the labels, which keeps the test exact.
    """
    for name, quantity, scales in _quantities(paths, random):
        centred = quantity - quantity.mean((0, 1), np.float64).astype(np.float32)
        spread = np.sqrt(np.square(centred).mean((0, 1), np.float64)).astype(np.float32)
        varies = spread > 1e-6
        if varies.any():
            increments = centred[..., varies] / spread[varies]
            walk = increments.cumsum(axis=1) / increments[0].size ** 0.5
            for suffix, scale in zip(("", ", in detail"), scales, strict=False):
                yield name + suffix, scale * walk


def _quantities(
    paths: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, tuple[float, ...]]]:
    _, length, channels = paths.shape

    def products(first: np.ndarray, second: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        i, j = random.permutation(np.argwhere(wanted))[:_MAX_PAIRS].T
        return first[..., i] * second[..., j]

    levels = _normal_scores(paths)
    yield "levels", levels, (0.15, 0.6)
    yield "sizes of levels", abs(levels), (0.4,)
    steps = levels
    if length > 1:
        steps = _normal_scores(np.diff(paths, axis=1))
        yield "steps", steps, (0.15, 1.0)
        yield "sizes of steps", abs(steps), (0.3,)
    pairs = np.ones((channels, channels), bool)
    if channels > 1:
        yield "co-movement", products(steps, steps, np.triu(pairs, 1)), (0.15,)
    if length > 2:
        yield "consecutive steps", products(steps[:, :-1], steps[:, 1:], pairs), (0.15,)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantiles of ranks, so that neither units nor outliers set the scale."""
    rows = values.reshape(-1, values.shape[2])
    return ndtri(rankdata(rows, axis=0) / (len(rows) + 1)).astype(np.float32).reshape(values.shape)
