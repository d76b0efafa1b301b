"""Series that share a clock: their correlations, and how often they are extreme together."""

import numpy as np
import pandas as pd

from lab.scores.report.calendar import Profiles
from lab.scores.report.measures import Gaps, Measure, Panel
from lab.scores.report.rows import BLOCKS, TableRows

_TAIL = 0.05
_FEWEST_MOMENTS = 100
_MOST_MOMENTS = 20_000


def shared_series(real: TableRows, sample: TableRows) -> list[str]:
    """The real series that the sample names too, if both sides have several at one time."""
    drawn = set(sample.names)
    members = [name for name in dict.fromkeys(real.names) if name in drawn]
    is_joint = all(
        rows.table.series_column and np.sum(np.bincount(rows.moment) > 1) >= _FEWEST_MOMENTS
        for rows in (real, sample)
    )
    return members if is_joint and len(members) > 1 else []


def joint_measures(profiles: Profiles) -> dict[str, Measure]:
    """Both measures are of one-step changes, which forget their past quickly."""
    channels, members = profiles.varying, shared_series(profiles.real, profiles.sample)
    if not members or not channels:
        return {}
    correlations, extremes = [], []
    for channel in channels:
        sides = [
            _side_by_side(rows, rows.stack.changes(profiles.anomalies(rows, channel)), members)
            for rows in (profiles.real, profiles.sample)
        ]
        correlations.append([_correlations(*side) for side in sides])
        extremes.append([_joint_extremes(*side) for side in sides])
    names, (first, second) = [c.name for c in channels], np.triu_indices(len(members), 1)
    # The axes of both arrays are channel, side, value or error, and then the estimate's own.
    matrices, shares = np.array(correlations), np.array(extremes)
    pairs = matrices[..., first, second]

    def gaps(found: np.ndarray, matters: float, fails: float) -> Gaps:
        errors = np.hypot(found[:, 0, 1], found[:, 1, 1])
        return Gaps(names, found[:, 1, 0] - found[:, 0, 0], errors, matters, fails)

    def correlation_finding(row: int, pair: int) -> str:
        real, own = pairs[row, :, 0, pair]
        return (
            f"The correlation between series is wrong. The moves of “{names[row]}” in "
            f"“{members[first[pair]]}” and “{members[second[pair]]}” have {own:.2f}, where the "
            f"real ones have {real:.2f}."
        )

    def extreme_finding(row: int, tail: int) -> str:
        (real, own), move = shares[row, :, 0, tail], ("falls", "rises")[tail]
        return (
            f"Joint extremes of “{names[row]}” are too {'frequent' if own > real else 'rare'}. "
            f"When one series has one of its 5% largest {move}, another does too {own:.0%} of the "
            f"time, against {real:.0%} in the real data."
        )

    panels = [Panel(name, members, *matrices[row, :, 0]) for row, name in enumerate(names)]
    return {
        "series_correlation": gaps(pairs, 0.1, 0.2).measure(
            "Correlation between series",
            "Whether each pair of series moves together as in the real data.",
            correlation_finding,
            panels,
        ),
        "joint_extremes": gaps(shares, 0.04, 0.08).measure(
            "Joint extremes",
            "Whether series crash, or leap, at the same time as often as real ones do.",
            extreme_finding,
        ),
    }


def _side_by_side(
    rows: TableRows, values: np.ndarray, members: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """(moments, members) values, with NaN where a series has none, and each moment's block."""
    member = pd.Index(members).get_indexer(rows.names)[rows.stack.series]
    table, blocks = np.full((rows.span, len(members) + 1), np.nan), np.zeros(rows.span, int)
    table[rows.moment, member], blocks[rows.moment] = values, rows.blocks
    kept = np.random.default_rng(0).permutation(rows.span)[:_MOST_MOMENTS]
    return table[kept, :-1], blocks[kept]


def _correlations(table: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """(2, members, members): correlations over the moments that a pair shares, and their errors."""
    frame = pd.DataFrame(table)
    frame = frame.clip(frame.quantile(0.005), frame.quantile(0.995), axis=1)
    known, centred = np.isfinite(table) * 1.0, (frame - frame.mean()).fillna(0).to_numpy()
    parts = ((centred[blocks == b], known[blocks == b]) for b in range(BLOCKS))
    sums = np.array([[x.T @ x, (x**2).T @ has] for x, has in parts])
    products, squares = np.swapaxes(_leaving_out(sums), 0, 1)
    return _jackknife(products / np.sqrt(squares * squares.swapaxes(1, 2)))


def _joint_extremes(table: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """(2, 2): the chance that a series is in its lower, or upper, tail when another is in its own,
    and the errors of those."""
    low, high = pd.DataFrame(table).quantile([_TAIL, 1 - _TAIL]).to_numpy()
    counts = np.column_stack([np.sum(table < low, axis=1), np.sum(table > high, axis=1)])
    others = np.isfinite(table).sum(axis=1, keepdims=True) - 1
    both, either = (
        _leaving_out((blocks == np.arange(BLOCKS)[:, None]) @ (counts * partners))
        for partners in (counts - 1, others)
    )
    return _jackknife(both / either)


def _leaving_out(sums: np.ndarray) -> np.ndarray:
    """The total of the blocks' `sums`, and then that total without each block in turn."""
    return sums.sum(axis=0) - np.concatenate([np.zeros_like(sums[:1]), sums])


def _jackknife(estimates: np.ndarray) -> np.ndarray:
    return np.array([estimates[0], np.sqrt(BLOCKS - 1) * estimates[1:].std(axis=0)])
