"""Whether a sample gives real data away: as whole windows, or as one series' private values.

A fresh window is about as far from its nearest real window as from the runner-up. A copy is far
closer to one. Real windows are searched at every offset, and shapes are compared with each
column's level and scale removed, so shifting, rescaling or jittering a copy does not hide it.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, poisson

from lab.scores.baselines import BASELINES
from lab.scores.report.gaps import autocorrelations
from lab.scores.report.measures import Measure
from lab.scores.samples import REAL, SYNTHETIC, Pairs, Samples, raw_windows
from lab.scores.strict import Score
from lab.tables.space.marginal import decimals, is_shared
from lab.tables.stack import Stack
from lab.tables.windows import Windows

_LONGEST_PROBE = 32
_SHORTEST_PROBE = 8
_WORK = 4e10  # multiplications, which limit how many windows are looked up in a large table
_CHUNK = 2048
_EXACT = 0.1  # closeness below which a match is all but exact
_NEIGHBOURS = np.r_[-100:0, 1:101]


def closeness(samples: Samples, pairs: Pairs, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For windows of each rival: the distance to the nearest real window over that to the
    runner-up, in units of the largest ratio that counts as a copy. Below 1 is a copy."""
    table, view, window = samples.real_table, samples.view, samples.real_raw.shape[1]
    spent = window - samples.real.shape[1]  # the row that returns start from
    longest = min(window, _LONGEST_PROBE)
    lengths = [longest] + [longest // 2] * (longest // 2 >= _SHORTEST_PROBE)
    budget = max(200, int(_WORK / (table.rows * 2 * longest * len(view.columns))))

    rivals = {SYNTHETIC: samples.synthetic, REAL: samples.real}
    rivals |= {name: pairs[name][1] for name in BASELINES}
    counts = {SYNTHETIC: budget, REAL: min(budget // 2, 1000)}
    chosen = {
        name: rng.permutation(len(windows))[: counts.get(name, min(budget // 8, 250))]
        for name, windows in rivals.items()
    }
    probes = np.concatenate([rivals[name][rows] for name, rows in chosen.items()])
    owner = np.repeat(list(chosen), [len(rows) for rows in chosen.values()])
    own_start = np.full(len(probes), -1)
    own_start[owner == REAL] = samples.real_starts[chosen[REAL]]

    # Taking most of the last step out of a slow channel leaves what is particular to a window.
    memory = 0.8 * autocorrelations(samples.real, 1)[:, 0].clip(0, 1)

    def shapes(viewed: np.ndarray) -> np.ndarray:
        fresh = viewed[:, 1:] - memory * viewed[:, :-1] if memory.max() > 0.3 else viewed
        centred = fresh - fresh.mean(axis=1, keepdims=True)
        norms = np.sqrt(np.einsum("btc,btc->bc", centred, centred))[:, None]
        scale = np.maximum(norms, 1e-9 * np.abs(fresh[:, :1]) + 1e-300)
        return (centred / scale).astype(np.float32).reshape(len(viewed), -1)

    result = np.full(len(probes), np.inf)
    for length in lengths:
        # A half-length probe at each end finds a copy that is spliced or rotated.
        offsets = [0] if length == longest else [0, window - length]
        queries = np.concatenate([shapes(probes[:, o : o + length - spent]) for o in offsets])
        library = raw_windows(table, table.channels, length)
        own = np.concatenate([np.where(own_start < 0, -1, own_start + o) for o in offsets])
        ratios = _nearest_ratios(queries, own, library, lambda raw: shapes(view(raw)))
        # By chance, a ratio falls below r with probability r ** dimensions.
        dimensions = max(queries.shape[1] - 2 * len(view.columns), 1)
        limit = min(0.6, 1e-4 ** (1 / dimensions))
        result = np.minimum(result, ratios.reshape(len(offsets), -1).min(axis=0) / limit)
    return {name: result[owner == name] for name in rivals}


def _nearest_ratios(
    queries: np.ndarray,
    own_start: np.ndarray,
    library: Windows,
    shapes: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Nearest over runner-up distance. The runner-up may not overlap the nearest window, and a
    real query, which has an `own_start`, is not matched with itself."""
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
    nearest, runner_up = (
        np.minimum(d + squared, 2 * squared).clip(0) for d in (best[0], runner_up)
    )
    return np.sqrt((nearest + 1e-4) / (runner_up + 1e-4))


def copying_measure(found: dict[str, np.ndarray]) -> Measure:
    """The share of copies, judged against the share that real windows show by chance."""
    shares = {name: float(np.mean(ratios < 1)) for name, ratios in found.items()}
    sample, real = found[SYNTHETIC], found[REAL]
    counts = [[np.sum(ratios < 1), np.sum(ratios >= 1)] for ratios in (sample, real)]
    is_excess = fisher_exact(counts, alternative="greater").pvalue < 0.001
    # Where real windows never come close to each other, one exact match is proof.
    is_exact = np.quantile(real, 0.01) > 0.8 and real.min() > 0.5 and sample.min() < _EXACT
    copied = is_excess or is_exact
    finding = (
        f"{counts[0][0]:,} of the {len(sample):,} windows looked up are copies of real data, "
        f"exact or lightly altered. Among real windows, {shares[REAL]:.1%} are as close to another."
    )
    return Measure(
        "Copied windows",
        "Share of windows that are far closer to one real window than to any other.",
        {name: Score.of_share(share, len(found[name])) for name, share in shares.items()},
        "fails" if copied else "ok",
        finding,
    )


def private_values_measure(samples: Samples) -> Measure:
    """The share of the sample's series that repeat a value which few real series hold."""
    names, count = samples.view.channels, len(samples.synthetic_table.series)
    real, sample = (t.stack_of(names) for t in (samples.real_table, samples.synthetic_table))
    shares = {name: _leaking(real, sample, index) / count for index, name in enumerate(names)}
    leaked, share = [f"“{name}”" for name in names if shares[name]], min(1, max(shares.values()))
    return Measure(
        "Private values",
        "Share of paths that leak a value which only a few real series have, such as a postcode.",
        {SYNTHETIC: Score.of_share(share, count)},
        "fails" if leaked else "ok",
        f"The sample leaks values of {', '.join(leaked)} that belong to only one or a few real "
        f"series, in {share:.0%} of its paths.",
    )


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
    own, drawn = (_held(stack, channel, unit) for stack in (real, sample))
    is_constant, grid = own["series"].is_unique, np.gcd.reduce(own["value"].to_numpy())
    own = own[~is_shared(own.groupby("value")["series"].transform("size"), count)]
    recurs = (own["rows"] >= np.maximum(4, real.lengths[own["series"]] / 20)) | is_constant
    # Real rows in another order begin with a real first row now and then.
    searches = (own[recurs], drawn, 0), (own[own["first"]], drawn[drawn["first"]], 0.25)
    for marks, found, least_share in searches:
        values, counts = marks["value"].unique(), found["value"].value_counts()
        powers = 10 ** np.arange(16)
        ticks = np.lcm(powers[(values[:, None] % powers == 0).sum(axis=1) - 1], grid)
        # A small code identifies nobody, and nor does a round reading such as 0 or 99.5.
        tells = np.abs(values) >= (11 if is_constant else 1000 * ticks)
        values, ticks = values[tells], ticks[tells, None]
        is_near = np.abs(_NEIGHBOURS) <= np.maximum(np.nanstd(column) / unit / ticks / 2, 1)
        neighbours = counts.reindex((values[:, None] + ticks * _NEIGHBOURS).ravel(), fill_value=0)
        chance = neighbours.to_numpy().reshape(is_near.shape).mean(axis=1, where=is_near).sum()
        hits, chance = int(counts.reindex(values).sum()), chance + 0.02
        is_excess = hits > max(3 * chance, least_share * len(sample.lengths))
        if is_excess and poisson.sf(hits - 1, chance) < 1e-6:
            return hits
    return 0


def _held(stack: Stack, channel: int, unit: float) -> pd.DataFrame:
    """Each series' distinct values in whole `unit`s: in how many rows, and whether in the first."""
    whole = np.round(stack.values[:, channel] / unit).clip(-1e18, 1e18)
    rows = pd.DataFrame({"series": stack.series, "value": whole, "first": stack.step == 0})
    groups = rows.dropna().astype({"value": np.int64}).groupby(["series", "value"], sort=False)
    return groups["first"].agg(rows="size", first="any").reset_index()
