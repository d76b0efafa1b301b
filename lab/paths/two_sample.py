"""A permutation test of whether two samples, of paths or of points, have one law."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lab.arrays import Array, as_tensor
from lab.checks import whole
from lab.devices import Device, resolve_device
from lab.errors import InputError
from lab.frames import as_pandas
from lab.paths.backends import Backend
from lab.paths.epcfd import EPCFD, padded_with_last_point, with_time_and_origin
from lab.paths.histories import disjoint_windows, steps_grow_with_level, wanders
from lab.paths.operators import develop_real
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
    in, if any. `notes` say what was left out or transformed, and why.
    """

    statistic: float
    pvalue: float
    views: dict[str, float]
    sizes: tuple[int, int]
    permutations: int
    blocks: int | None = None
    notes: tuple[str, ...] = ()


def two_sample_test(
    x: Array | Sequence[Array],
    y: Array | Sequence[Array],
    seed: int | None = 0,
    *,
    x_lengths: Array | None = None,
    y_lengths: Array | None = None,
    permutations: int = 999,
    maps: Maps = "random",
    blocks: int | None = None,
    n_maps: int = 6,
    order: int = 5,
    steps: int = 50,
    device: Device | None = None,
    backend: Backend = "auto",
) -> TwoSampleResult:
    """Test whether two samples, of paths or of points, come from one law.

        pvalue = (1 + the number of permuted statistics >= the observed one) / (1 + permutations)

    The statistic is the largest standardised EPCFD^2 among several views of the samples, such as
    their levels and their steps. Units do not matter. Overlapping windows of a history are
    recognised, thinned to disjoint ones and permuted in blocks.

    Parameters
    ----------
    x, y : array (B, T, d) or (n, d), or list of arrays (T, d)
        Paths, points, or paths of unequal lengths, whose lengths are compared too. If each sample
        has one length of its own, the steps that both have are compared.
    seed : int or None
        Draws the maps and the permutations. None gives fresh ones.
    x_lengths, y_lengths : array (B,), optional
        The number of points in each path, if the paths are padded.
    permutations : int
        The number of random relabellings.
    maps : {"random", "optimised"}
        Optimised maps are trained on half of each sample, and the other half is tested.
    blocks : int, optional
        For dependent paths that do not overlap: cut each sample into this many runs of consecutive
        paths, leave out the last fifth of each, and permute them whole.
    n_maps, order : int
        The number of each view's maps, and the size of their matrices.
    steps : int
        The steps of gradient ascent that optimised maps take.
    device : str or torch.device, optional
        Where to compute. By default, where the inputs are.
    backend : str
        As for `lab.develop`.

    Returns
    -------
    TwoSampleResult
        A small `pvalue` says that the laws differ, and `views` has a p-value for each view. It also
        has the `statistic`, the `sizes` tested, and `notes` on what was left out or transformed.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 30, 10, 1)).cumsum(2)
    >>> lab.two_sample_test(x, 5 * y, permutations=99).pvalue  # the least that 99 can give
    0.01
    """
    if maps not in ("random", "optimised"):
        raise InputError(f"`maps` must be 'random' or 'optimised', but it is {maps!r}.")
    least = 4 if maps == "optimised" else 2
    limits = {"permutations": (permutations, 1), "steps": (steps, 1), "blocks": (blocks, least)}
    for name, (count, limit) in (limits | {"seed": (seed, 0)}).items():
        if count is not None:
            whole(count, name, limit)
    first, second, notes = _checked(x, y, x_lengths, y_lengths, blocks or least)
    if blocks is None:
        first, second, overlaps = _without_overlap(first, second)
        blocks = min(len(first), len(second), BLOCKS[maps]) if overlaps else None
        notes += overlaps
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
        maps_seed = int(random.integers(2**63))
        distance = EPCFD(view.shape[2], n_maps, order, scale=1, seed=maps_seed, backend=backend)
        distance.to(place)
        if maps == "optimised":
            ascend(distance, training[0], training[1], steps, random, rate=0.05)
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
    developments = develop_real(with_time_and_origin(paths), distance.weight, distance.backend)
    return developments.flatten(1) / distance.n_maps**0.5


@torch.enable_grad()
def ascend(
    distance: EPCFD, x: Tensor, y: Tensor, steps: int, random: np.random.Generator, *, rate: float
) -> None:
    """Train the maps to tell x from y, by Adam on batches of 128."""
    optimiser = torch.optim.Adam(distance.parameters(), rate, betas=(0.0, 0.9), maximize=True)
    for _ in range(steps):
        batches = (z[random.choice(len(z), min(len(z), _BATCH), replace=False)] for z in (x, y))
        optimiser.zero_grad()
        distance.unchecked(*batches).backward()
        optimiser.step()


def _as_sample(sample: Any, lengths: Array | None, name: str) -> tuple[Tensor, bool]:
    """A sample as (B, T, d) with NaN after each path's end, and whether it was a cloud."""
    if lengths is not None:
        padded, _, marks = padded_with_last_point(name, sample, lengths)
        return as_tensor(padded, name, ("B", "T", "d")) + marks, False
    if isinstance(sample, list | tuple) and sample and all(hasattr(p, "__len__") for p in sample):
        paths = [as_tensor(path, f"{name}[{i}]", ("...", "T")) for i, path in enumerate(sample)]
        if len({path.shape[1:] for path in paths}) > 1:
            raise InputError(f"The paths of `{name}` must all have as many channels.")
        values = pad_sequence(paths, batch_first=True, padding_value=torch.nan)
        if values.ndim == 2 and values.isnan().any():
            values = values[..., None]
    else:
        values = as_tensor(sample, name, ("...", "B"))
    if values.ndim > 3:
        as_tensor(values, name, ("B", "T", "d"))
    is_cloud = values.ndim < 3
    return values.reshape(len(values), 1, -1) if is_cloud else values, is_cloud


def _checked(
    x: Any, y: Any, x_lengths: Array | None, y_lengths: Array | None, least: int
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Both samples as float64 arrays of one length, and a note if one had to be cut."""
    x, y = as_pandas(x), as_pandas(y)
    if hasattr(x, "columns") and set(x.columns) == set(getattr(y, "columns", ())):
        y = y[x.columns]
    first, x_cloud = _as_sample(x, x_lengths, "x")
    second, y_cloud = _as_sample(y, y_lengths, "y")
    if x_cloud != y_cloud:
        holds = ("points", "paths") if x_cloud else ("paths", "points")
        raise InputError(f"`x` holds {holds[0]} and `y` holds {holds[1]}. They must be alike.")
    if first.shape[2] != second.shape[2]:
        raise InputError(
            f"`x` and `y` must have as many channels, but have {first.shape[2]} and "
            f"{second.shape[2]}."
        )
    if min(len(first), len(second)) < least:
        raise InputError(
            f"`x` and `y` each need at least {least} {'points' if x_cloud else 'paths'}, but have "
            f"{len(first)} and {len(second)}."
        )
    # Ranks would tell a float32 0.1 from a float64 one, so both get the coarser precision.
    coarser = min(first.dtype, second.dtype, key=lambda dtype: dtype.itemsize)
    a, b = (z.detach().cpu().to(coarser).double().numpy() for z in (first, second))
    if x_cloud and any(disjoint_windows(z.swapaxes(1, 2)) is not None for z in (a, b)):
        return a.swapaxes(1, 2), b.swapaxes(1, 2), ()  # the rows are windows of one channel
    a, b = (z[:, : _lengths(z).max()] for z in (a, b))
    shorter, longer = sorted([a.shape[1], b.shape[1]])
    if shorter == longer:
        return a, b, ()
    if not (np.isnan(a).any() or np.isnan(b).any()):
        return a[:, :shorter], b[:, :shorter], (f"Only the first {shorter} steps were compared.",)
    a, b = (
        np.pad(z, ((0, 0), (0, longer - z.shape[1]), (0, 0)), constant_values=np.nan)
        for z in (a, b)
    )
    return a, b, ()


def _lengths(paths: np.ndarray) -> np.ndarray:
    return np.isfinite(paths[..., 0]).sum(1)


def _without_overlap(
    x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Thin overlapping windows, and replace the channels that wander by their steps. Say so."""
    samples, notes = {"x": x, "y": y}, []
    wandering = np.zeros(x.shape[2], bool)
    for name, paths in samples.items():
        if np.isnan(paths).any() or (kept := disjoint_windows(paths)) is None:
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
        ended = np.isnan(quantity[..., 0])  # after its end, a path stands still
        count, centred = np.sum(~ended), quantity.copy()
        centred[ended] = 0
        centred -= (centred.sum((0, 1), np.float64) / count).astype(np.float32)
        centred[ended] = 0
        spread = np.sqrt(np.square(centred).sum((0, 1), np.float64) / count).astype(np.float32)
        varies = spread > 1e-6
        if varies.any():
            increments = centred[..., varies] / spread[varies]
            walk = increments.cumsum(axis=1) / float(varies.sum() * count / len(paths)) ** 0.5
            for suffix, scale in zip(("", ", in detail", ", in fine detail"), scales, strict=False):
                yield name + suffix, scale * walk


def _quantities(
    paths: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, tuple[float, ...]]]:
    _, length, channels = paths.shape

    def products(first: np.ndarray, second: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        i, j = random.permutation(np.argwhere(wanted))[:_MAX_PAIRS].T
        return first[..., i] * second[..., j]

    levels = _normal_scores(paths)
    # Single points have no order of events, so only larger maps can show the shape of their cloud.
    yield "levels", levels, (0.15, 0.6) if length > 1 else (0.15, 0.6, 3.0)
    yield "sizes of levels", abs(levels), (0.4,)
    steps = levels
    if length > 1:
        steps = _normal_scores(np.diff(paths, axis=1))
        yield "steps", steps, (0.15, 1.0)
        yield "sizes of steps", abs(steps), (0.3,)
    elif channels > 1:
        yield "distances from the centre", abs(levels).mean(2, keepdims=True), (0.4,)
    pairs = np.ones((channels, channels), bool)
    if channels > 1:
        yield "co-movement", products(steps, steps, np.triu(pairs, 1)), (0.15,)
    if length > 2:
        yield "consecutive steps", products(steps[:, :-1], steps[:, 1:], pairs), (0.15,)
    yield "lengths", _normal_scores(_lengths(paths)[:, None, None]), (0.3,)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantiles of ranks, so that neither units nor outliers set the scale."""
    rows = values.reshape(-1, values.shape[2])
    known = np.isfinite(rows[:, 0])
    scores = np.full(rows.shape, np.nan, np.float32)
    for channel, column in enumerate(rows[known].T):
        _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks = torch.from_numpy(counts.cumsum() - (counts - 1) / 2)  # ties share their mean rank
        scores[known, channel] = torch.special.ndtri(ranks / (len(column) + 1)).numpy()[which]
    return scores.reshape(values.shape)
