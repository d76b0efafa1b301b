"""Whether a sample gives real data away: as whole windows, or as one series' private values.

A fresh window is about as far from its nearest real window as from the runner-up. A copy is far
closer to one. Real windows are searched at every offset, and shapes are compared with each
column's level and scale removed, so shifting, rescaling or jittering a copy does not hide it.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from lab.scores.report.gaps import autocorrelations
from lab.scores.report.measures import STATUSES, Measure, quoted
from lab.scores.samples import REAL, SYNTHETIC, Samples, raw_windows
from lab.scores.strict import Score
from lab.tables.space.rounding import decimals
from lab.tables.space.support import Support
from lab.tables.stack import Stack
from lab.tables.table import Table
from lab.tables.windows import Windows

HELD_OUT = "synthetic against held-out"
_LONGEST_PROBE = 32
_SHORTEST_PROBE = 8
_WORK = 4e10  # multiplications, which limit how many windows are looked up in a large table
_CHUNK = 2048
_EXACT = 0.1  # closeness below which a match is all but exact
_NEIGHBOURS = np.r_[-100:0, 1:101]


class Search:
    """Looks up viewed windows, by their shapes, among all the windows of a table."""

    def __init__(self, samples: Samples) -> None:
        self.view, self.window = samples.view, samples.window
        self.longest = min(self.window, _LONGEST_PROBE)
        self.spent = self.window - samples.real.viewed.shape[1]  # the row that returns start from
        work = samples.real.table.rows * 2 * self.longest * len(self.view.columns)
        self.budget = max(200, int(_WORK / work))
        # Taking most of the last step out of a slow channel leaves what is particular to a window.
        self.memory = 0.8 * autocorrelations(samples.real.viewed, 1)[:, 0].clip(0, 1)

    def shapes(self, viewed: np.ndarray) -> np.ndarray:
        fresh = viewed[:, 1:] - self.memory * viewed[:, :-1] if self.memory.max() > 0.3 else viewed
        centred = fresh - fresh.mean(axis=1, keepdims=True)
        norms = np.sqrt(np.einsum("btc,btc->bc", centred, centred))[:, None]
        scale = np.maximum(norms, 1e-9 * np.abs(fresh[:, :1]) + 1e-300)
        return (centred / scale).astype(np.float32).reshape(len(viewed), -1)

    def __call__(self, table: Table, probes: np.ndarray, own_start: np.ndarray) -> np.ndarray:
        """(2, probes): the distance to the nearest window, and the closeness.

        The closeness is the nearest distance over the runner-up's, in units of the largest ratio
        that counts as a copy. `own_start` is where a probe lies in the table itself, or -1.
        """
        lengths = [self.longest] + [self.longest // 2] * (self.longest // 2 >= _SHORTEST_PROBE)
        distances, ratios = [], []
        for length in lengths:
            # A half-length probe at each end finds a copy that is spliced or rotated.
            offsets = [0] if length == self.longest else [0, self.window - length]
            queries = np.vstack(
                [self.shapes(probes[:, o : o + length - self.spent]) for o in offsets]
            )
            own = np.concatenate([np.where(own_start < 0, -1, own_start + o) for o in offsets])
            library = raw_windows(table, self.view.channels, length)
            nearest, runner_up = _nearest_two(
                queries, own, library, lambda raw: self.shapes(self.view(raw))
            )
            # By chance, a ratio falls below r with probability r ** dimensions.
            dimensions = max(queries.shape[1] - 2 * len(self.view.columns), 1)
            limit = min(0.6, 1e-4 ** (1 / dimensions))
            distances.append(nearest)
            ratios.extend((nearest / runner_up / limit).reshape(len(offsets), -1))
        return np.array([distances[0], np.min(ratios, axis=0)])


def closeness(
    samples: Samples, baselines: dict[str, np.ndarray], holdout: Table | None = None
) -> tuple[dict[str, np.ndarray], dict[str, Measure]]:
    """How close windows of each rival are to the real data, where below 1 is a copy, and the
    measures that follow. With a `holdout`, also how close the sample's are to that."""
    search, rng = Search(samples), np.random.default_rng(0)
    rivals = {SYNTHETIC: samples.synthetic.viewed, REAL: samples.real.viewed, **baselines}
    counts = {SYNTHETIC: search.budget, REAL: min(search.budget // 2, 500)}
    chosen = {
        name: rng.permutation(len(windows))[: counts.get(name, min(search.budget // 16, 50))]
        for name, windows in rivals.items()
    }
    probes = np.concatenate([rivals[name][rows] for name, rows in chosen.items()])
    owner = np.repeat(list(chosen), [len(rows) for rows in chosen.values()])
    own_start, is_sample = np.full(len(probes), -1), owner == SYNTHETIC
    own_start[owner == REAL] = samples.real.starts[chosen[REAL]]
    distances, ratios = search(samples.real.table, probes, own_start)
    found = {name: ratios[owner == name] for name in rivals}
    measures = {"copying": _copying_measure(found)}
    if holdout is not None:
        unseen, found[HELD_OUT] = search(holdout, probes[is_sample], own_start[is_sample])
        sizes = [
            len(raw_windows(table, samples.view.channels, search.longest).starts)
            for table in (samples.real.table, holdout)
        ]
        measures["closeness"] = _closeness_measure(
            distances[is_sample], unseen, sizes[0] / sum(sizes)
        )
    return found, measures


def _nearest_two(
    queries: np.ndarray,
    own_start: np.ndarray,
    library: Windows,
    shapes: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """(2, queries): the distances to the nearest window, and to the nearest that does not overlap
    that. A real query, which has an `own_start`, is not matched with itself."""
    _, block_firsts = np.unique(library.starts // library.length, return_index=True)
    block_starts = library.starts[block_firsts]
    edges = np.append(block_firsts, len(library.starts))
    blocks_per_chunk = max(1, _CHUNK * len(block_firsts) // len(library.starts))
    squared = (queries**2).sum(axis=1)
    best = np.full((4, len(queries)), np.inf, np.float32)  # the runner-up is among the best four
    where = np.zeros(best.shape, np.int64)
    columns = np.arange(len(queries))
    for first in range(0, len(block_firsts), blocks_per_chunk):
        bounds = edges[first : first + blocks_per_chunk + 1]
        real = shapes(library.take(library.starts[bounds[0] : bounds[-1]]))
        distances = (-2 * real) @ queries.T
        distances += (real**2).sum(axis=1, keepdims=True)
        by_block = np.stack(
            [rows.min(axis=0) for rows in np.split(distances, bounds[1:-1] - bounds[0])]
        )
        starts = block_starts[first : first + blocks_per_chunk, None]
        ahead = own_start - starts
        is_itself = (own_start >= 0) & (-library.length < ahead) & (ahead < 2 * library.length)
        by_block[is_itself] = np.inf
        best = np.vstack([best, by_block])
        where = np.vstack([where, np.broadcast_to(starts, by_block.shape)])
        order = np.argpartition(best, range(4), axis=0)[:4]
        best, where = best[order, columns], where[order, columns]
    apart = np.abs(where // library.length - where[0] // library.length) > 1
    runner_up = np.where(apart, best, np.inf).min(axis=0)
    # With no runner-up in so little data, an unrelated shape stands in for it.
    return np.sqrt(np.minimum(np.array([best[0], runner_up]) + squared, 2 * squared).clip(0) + 1e-4)


def _copying_measure(found: dict[str, np.ndarray]) -> Measure:
    """The share of copies, judged against the share that real windows show by chance."""
    shares = {name: float(np.mean(ratios < 1)) for name, ratios in found.items()}
    sample, real = found[SYNTHETIC], found[REAL]
    counts = [[np.sum(ratios < 1), np.sum(ratios >= 1)] for ratios in (sample, real)]
    is_excess = scipy.stats.fisher_exact(counts, alternative="greater").pvalue < 0.001
    # Where real windows never come close to each other, one exact match is proof.
    is_exact = np.quantile(real, 0.01) > 0.8 and real.min() > 0.5 and sample.min() < _EXACT
    copied = is_excess or is_exact
    finding = (
        f"{counts[0][0]:,} of the {len(sample):,} windows looked up are copies of real data, "
        f"exact or lightly altered. Among real windows, {shares[REAL]:.1%} are as close to another."
    )
    return Measure(
        "Copied windows",
        "The share of windows that repeat a stretch of the real data.",
        {name: Score.of_share(share, len(found[name])) for name, share in shares.items()},
        "fails" if copied else "ok",
        finding,
    )


def _closeness_measure(seen: np.ndarray, unseen: np.ndarray, chance: float) -> Measure:
    """From each window's distances to training and held-out data. Training data is the nearer by
    `chance` as often as it has more windows to offer."""
    ties = np.isclose(seen, unseen, rtol=0.01, atol=0.01)
    share = float(np.mean(np.where(ties, chance, seen < unseen)))
    scores = {SYNTHETIC: Score.of_share(share, len(seen)), REAL: Score.of_share(chance, len(seen))}
    excess = (share - chance) / (1 - chance) * (share - chance > 3.5 * scores[REAL].spread)
    return Measure(
        "Nearer to training data",
        "The share of windows that are nearer to the training data than to the held-out data.",
        scores,
        STATUSES[(excess > 0.35) + (excess > 0.7)],
        "The sample lies nearer to its training data than to held-out data, as if memorised.",
    )


def private_values_measure(samples: Samples) -> Measure:
    """The share of the sample's series that repeat a value which few real series hold."""
    names, count = samples.view.channels, len(samples.synthetic.table.series)
    real, sample = (side.table.stack_of(names) for side in (samples.real, samples.synthetic))
    shares = {name: _leaking(real, sample, index) / count for index, name in enumerate(names)}
    shares |= _leaking_labels(samples.real.table, samples.synthetic.table)
    leaked, share = [name for name in shares if shares[name]], min(1, max(shares.values()))
    return Measure(
        "Private values",
        "The share of paths with a value which only a few real series have, such as a postcode.",
        {SYNTHETIC: Score.of_share(share, count)},
        "fails" if leaked else "ok",
        f"The sample leaks values of {quoted(leaked)} that belong to only one or a few real "
        f"series, in {share:.0%} of its paths.",
    )


def _leaking_labels(real: Table, sample: Table) -> dict[str, float]:
    """For each column of labels, the share of the sample's series with a private one."""
    own, drawn, shares = real.stack.labels, sample.codes(sample.stack.labels, real.labels), {}
    if own is None or drawn is None:
        return {}
    for name, seen, column in zip(real.labels, own.T, drawn.T, strict=True):
        support = Support.of(seen.astype(float), real.stack.series)
        private = support.distinct[~support.shared & (support.distinct >= 0)]
        shares[name] = float(sample.stack.per_series(np.isin(column, private), "any").mean())
    return shares


def _leaking(real: Stack, sample: Stack, channel: int) -> int:
    """How often a series of the sample holds a private value, or 0 if chance explains it.

    A value marks a real series if it recurs there or is its first. A smooth law gives that value
    no more often than its equally round neighbours, so those show what chance does.
    """
    column, count = real.values[:, channel], len(real.lengths)
    if count == 1 or not np.nanmax(np.abs(column)):
        return 0
    places = decimals(column)
    unit = 10.0 ** -(5 - np.log10(np.nanmax(np.abs(column))) // 1 if places is None else places)
    own = _held(real, channel, unit, real.step >= 0)
    is_constant, grid = own["series"].is_unique, np.gcd.reduce(own["value"].to_numpy())
    support = Support.of(np.round(column / unit), real.series)
    own = own[own["value"].isin(support.distinct[~support.shared])]
    recurs = (own["rows"] >= np.maximum(4, real.lengths[own["series"]] / 20)) | is_constant
    # Real rows in another order begin with a real first row now and then.
    searches = (own[recurs], sample.step >= 0, 0), (own[own["first"]], sample.step == 0, 0.25)
    for marks, rows, least_share in searches:
        values, powers = marks["value"].unique(), 10 ** np.arange(16)
        ticks = np.lcm(powers[(values[:, None] % powers == 0).sum(axis=1) - 1], grid)
        # A small code identifies nobody, and nor does a round reading such as 0 or 99.5.
        tells = np.abs(values) >= (11 if is_constant else 1000 * ticks)
        values, ticks = values[tells], ticks[tells, None]
        if not len(values):
            continue
        counts = _held(sample, channel, unit, rows)["value"].value_counts()
        is_near = np.abs(_NEIGHBOURS) <= np.maximum(np.nanstd(column) / unit / ticks / 2, 1)
        neighbours = counts.reindex((values[:, None] + ticks * _NEIGHBOURS).ravel(), fill_value=0)
        chance = neighbours.to_numpy().reshape(is_near.shape).mean(axis=1, where=is_near).sum()
        hits, chance = int(counts.reindex(values).sum()), chance + 0.02
        is_excess = hits > max(3 * chance, least_share * len(sample.lengths))
        if is_excess and scipy.stats.poisson.sf(hits - 1, chance) < 1e-6:
            return hits
    return 0


def _held(stack: Stack, channel: int, unit: float, used: np.ndarray) -> pd.DataFrame:
    """Each series' distinct values in the `used` rows, in whole `unit`s: in how many rows they
    stand, and whether in the first."""
    whole = np.round(stack.values[:, channel] / unit).clip(-1e18, 1e18)
    rows = pd.DataFrame({"series": stack.series, "value": whole, "first": stack.step == 0})
    groups = (
        rows[used].dropna().astype({"value": np.int64}).groupby(["series", "value"], sort=False)
    )
    return groups["first"].agg(rows="size", first="any").reset_index()
