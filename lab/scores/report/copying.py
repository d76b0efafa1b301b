"""Has the sample copied the real data?

A fresh window is about as far from its nearest real window as from the runner-up. A copy is far
closer to one. Real windows are searched at every offset, and shapes are compared with each
column's level and scale removed, so shifting, rescaling or jittering a copy does not hide it.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import fisher_exact

from lab.scores.report.baselines import BASELINES
from lab.scores.report.measures import Measure
from lab.scores.report.statistics import autocorrelations
from lab.scores.samples import REAL, SYNTHETIC, Samples, raw_windows
from lab.scores.strict import Score
from lab.tables.windows import Windows

_LONGEST_PROBE = 32
_SHORTEST_PROBE = 8
_WORK = 4e10  # multiplications, which limit how many windows are looked up in a large table
_CHUNK = 2048
_EXACT = 0.1  # closeness below which a match is all but exact


def closeness(
    samples: Samples, pairs: dict[str, tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
) -> dict[str, np.ndarray]:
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
        by_block[(own_start >= 0) & (-library.length < ahead) & (ahead < 2 * library.length)] = (
            np.inf
        )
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
        {
            name: Score(share, float(np.sqrt(share * (1 - share) / len(found[name]))))
            for name, share in shares.items()
        },
        "fails" if copied else "ok",
        finding if copied else "",
    )
