"""Finding a table's drivers, gates and grades.

Effects are added greedily while they form no cycle, as in a causal additive model, and that orders
the row.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from lab.tables.space.drivers import Drivers, Gate, Grade
from lab.tables.space.warp import CELL
from lab.tables.stack import Stack, finite

STRAIGHT = -1000.0  # a knot below every value
KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles of a driver, at which its effect may bend
BENDS = (1e-3, 0.1, 0.5)  # the prior standard deviations of a change in slope that are tried
LEAST_EVIDENCE = 5.0  # for an effect, in log odds, beyond the logarithm of the number tried
LEAST_GAIN = 0.005  # in the log likelihood of a row; in a long table anything has evidence
GATE_EVIDENCE = 14.0  # minus the logarithm of the chance of as many coincidences
GRADE_CHANGES = 10  # of a grade through time, so that a trend does not pass for its cause
PROMPT = 0.15  # the coupling above which channels answer each other within the row
_TREND_DEGREE = 3
_COVERED = 0.9  # the share of a channel's rows in which its driver must be known
_BANDS, _MOST_ROWS, _LEAST_COSINES, _BIN = 10, 10_000, 200, 0.25


def find_gates(
    columns: np.ndarray, labels: int, switches: Sequence[int], atoms: dict[int, float]
) -> Iterator[Gate]:
    """The levels of the columns `switches` at which a channel is always at one of these `atoms`."""
    for (channel, atom), column in product(atoms.items(), switches):
        values, switch = columns[:, labels + channel], columns[:, column]
        is_known = np.isfinite(values + switch)
        is_atom, switch = np.abs(values[is_known] - atom) < CELL, switch[is_known]
        for level in (1.0,) if column < labels else np.unique(switch).tolist():
            if (is_set := switch == level).any() and is_atom[is_set].all():
                # The other rows tell how likely the atom is to come, and then to stay.
                before, now = np.roll(is_atom, 1), ~is_set & ~np.roll(is_set, 1)
                comes, stays = (
                    (is_atom[own].sum() + 1) / (own.sum() + 2)
                    for own in (now & ~before, now & before)
                )
                if -np.log(np.where(before, stays, comes)[is_set]).sum() > GATE_EVIDENCE:
                    yield Gate(channel, column, level, not is_atom[~is_set].any())


def find_grades(
    cells: np.ndarray, candidates: Sequence[int], channels: Sequence[int], stack: Stack
) -> Iterator[Grade]:
    """The `candidates` among (rows, cells) whose values each have a range of one of `channels`."""
    for cell, channel in product(candidates, channels):
        pairs = cells[np.isfinite(cells[:, [cell, channel]]).all(1)][:, [channel, cell]]
        ranges = pd.Series(pairs[:, 0]).groupby(pairs[:, 1]).agg(["min", "max"]).sort_values("min")
        lows, highs = ranges["min"].to_numpy(float)[1:], ranges["max"].to_numpy(float)[:-1]
        changes = np.count_nonzero(finite(stack.changes(cells[:, cell])))
        if (highs < lows).all() and changes >= GRADE_CHANGES * len(lows) > 0:
            cuts = ((highs + lows) / 2).round(3).tolist()
            yield Grade(cell, channel, tuple(cuts), tuple(ranges.index.tolist()))


class _Fit(NamedTuple):
    """A regression on some terms, with the prior standard deviation of each one's weight.

    `evidence` is its log marginal likelihood, with Gaussian errors of this `power` in each band.
    """

    terms: list[int]
    priors: list[float]
    weights: np.ndarray
    power: np.ndarray
    evidence: float


class _Spectrum:
    """Regressions of the last of some columns on the others, by Whittle's likelihood.

    The errors have a variance of their own in each band of frequencies, so they may wander.
    """

    def __init__(self, cosines: np.ndarray) -> None:
        edges = np.geomspace(_BANDS, len(cosines), _BANDS).round().astype(int)
        edges = np.append(0, edges[np.append(np.diff(edges) >= _BANDS, True)])
        self.cosines, self.counts = cosines, np.diff(edges)
        self.grams = np.array([cosines[a:b].T @ cosines[a:b] for a, b in pairwise(edges)])

    def regress(self, terms: list[int], priors: list[float]) -> _Fit:
        grams = self.grams[:, [*terms, -1]][..., [*terms, -1]]
        power, precision = grams[:, -1, -1] / self.counts + CELL**2, np.diag(np.power(priors, -2.0))
        for _ in range(4):
            gram = np.tensordot(1 / power, grams, 1)
            weights = np.linalg.solve(gram[:-1, :-1] + precision, gram[:-1, -1])
            signed = np.append(weights, -1)
            power = grams @ signed @ signed / self.counts + CELL**2
        complexity = np.linalg.slogdet(gram[:-1, :-1] + precision)[1] + 2 * np.log(priors).sum()
        cost = self.counts @ np.log(power) + weights @ precision @ weights + complexity
        return _Fit(terms, priors, weights, power, -cost / 2)

    def merit(self, fit: _Fit) -> float:
        """The evidence, had the errors the law of their histogram, up to a constant.

        A straight line fits as well in either direction, and only this tells cause from effect.
        """
        errors = self.cosines[:, -1] - self.cosines[:, fit.terms] @ fit.weights
        white = scipy.fft.idct(
            np.append(0, errors / fit.power.repeat(self.counts) ** 0.5), norm="ortho"
        )
        counts = np.unique(np.round(white / _BIN), return_counts=True)[1]
        return fit.evidence + float(counts @ np.log(counts))


def find_effects(
    columns: np.ndarray,
    sizes: Sequence[int],
    allowed: np.ndarray,
    stack: Stack,
    calendar: np.ndarray,
    stride: int,
) -> tuple[Drivers, np.ndarray]:
    """The effects that the data supports, and which channels lead to which, as (D, D) flags.

    The labels in `columns` have these `sizes`, and may drive any channel. The (D, D) flags say what
    each channel is `allowed` to drive. What the (rows, terms) `calendar` or a smooth trend explains
    is no evidence. Nor are changes within `stride` rows, over which an effect may unfold, unless
    the channels answer each other at once.
    """
    channels, labels, leads = len(allowed), sum(sizes), np.eye(len(allowed), dtype=bool)
    sources = [range(*ends) for ends in pairwise(np.cumsum([0, *sizes, *[1] * channels]).tolist())]
    allowed = np.vstack([np.ones((len(sizes), channels), bool), allowed])
    if not allowed.any():
        return Drivers(), leads
    owners, terms = zip(*_terms(columns, sources, labels, allowed), strict=True)
    (index, knots), some = zip(*terms, strict=True), slice(-_MOST_ROWS, None)
    design = np.hstack([np.maximum(columns[:, index], knots), columns[:, labels:]])
    is_known, means = np.isfinite(design[some]), np.nanmean(design[:, : len(terms)], axis=0)
    design = np.nan_to_num(design - stack.per_series(design, "mean")[stack.series])[some]
    stride = max(1, min(stride, len(design) // _LEAST_COSINES))
    if stride > 1 and _coupling(design[:, -channels:], calendar[some]) > PROMPT:
        stride = 1
    lags = np.roll(design[:, np.unique(owners, return_index=True)[1]], stride, axis=0)
    design = np.hstack([design[:, : len(terms)], lags, design[:, -channels:]])
    # A trend is a single coincidence, but it would count once for each of the slowest cosines.
    course = 2 * stack.step / stack.lengths[stack.series] - 1
    calendar = np.hstack([calendar[some], course[some, None] ** np.arange(1, 1 + _TREND_DEGREE)])

    spectra, last = {}, np.empty(0)
    for channel, rows in enumerate(is_known[:, len(terms) :].T):
        if not (allowed[:, channel].any() and rows.sum() > 2 * _BANDS * stride):
            continue
        if not np.array_equal(rows, last):
            known, last = calendar[rows] - calendar[rows].mean(0), rows
            ridge = known.T @ known + 1e-3 * np.eye(known.shape[1])
            rest = design[rows] - known @ np.linalg.solve(ridge, known.T @ design[rows])
            cosines = scipy.fft.dct(rest, axis=0, norm="ortho")[1 : len(rest) // stride]
        spectra[channel] = _Spectrum(
            cosines[:, [*range(design.shape[1] - channels), channel - channels]]
        )
        is_covered = is_known[rows, : len(terms)].mean(0) >= _COVERED
        allowed[np.array(owners)[~is_covered], channel] = False

    least = max(LEAST_EVIDENCE + np.log(1 + allowed.sum()), LEAST_GAIN * len(design) / stride)
    # Of two channels that could each drive the other, the later must show that it is the cause.
    pairs = allowed[len(sizes) :]
    handicaps = least * np.pad(np.tril(pairs & pairs.T), [(len(sizes), 0), (0, 0)])
    fits = {channel: spectrum.regress([], []) for channel, spectrum in spectra.items()}

    def additions(channel: int) -> Iterator[tuple[float, int, int, _Fit]]:
        """Each source that has enough evidence: its gain in merit, its edge and its fit."""
        spectrum, fit = spectra[channel], fits[channel]
        for source in np.flatnonzero(allowed[:, channel]).tolist():
            own = [term for term, owner in enumerate(owners) if owner == source]
            priors = ([1 if knots[term] == STRAIGHT else bend for term in own] for bend in BENDS)
            tried = (spectrum.regress(fit.terms + own, fit.priors + prior) for prior in priors)
            best, lag = (
                max(tried, key=lambda fit: fit.evidence),
                len(terms) + len({*owners[: own[0]]}),
            )
            # What the source's last value explains as well is left to the autoregression.
            before, after = (spectrum.regress([*f.terms, lag], [*f.priors, 1]) for f in (fit, best))
            if min(best.evidence - fit.evidence, after.evidence - before.evidence) > least:
                gain = spectrum.merit(best) - spectrum.merit(fit)
                yield gain - handicaps[source, channel], source, channel, best

    options = [option for channel in fits for option in additions(channel)]
    while options:
        options.sort(key=lambda option: option[0])
        _, source, channel, fit = options.pop()
        allowed[source, channel], driver = False, sources[source][0] - labels
        if driver < 0 or not leads[channel, driver]:
            if driver >= 0:
                leads |= np.outer(leads[:, driver], leads[channel])
            fits[channel] = fit
            options = [*(option for option in options if option[2] != channel), *additions(channel)]

    weights = np.zeros((channels, len(terms)))
    for channel, fit in fits.items():
        weights[channel, fit.terms] = fit.weights.round(3)
    if not (used := np.flatnonzero(weights.any(0))).size:
        return Drivers(), leads
    offsets, kept = (-weights @ means).round(3).tolist(), tuple(terms[term] for term in used)
    return Drivers(terms=kept, weights=weights[:, used].tolist(), offsets=offsets), leads


def _coupling(rows: np.ndarray, calendar: np.ndarray) -> float:
    """The median share of a channel's changes, beyond the calendar's, that the others explain."""
    changes = np.diff(np.hstack([calendar, rows]), axis=0).astype(float)
    gram, own = changes.T @ changes + 1e-3 * np.eye(changes.shape[1]), slice(-rows.shape[1], None)
    precision = np.linalg.inv(gram)[own, own]
    return float(np.median(1 - 1 / (precision.diagonal() * np.linalg.inv(precision).diagonal())))


def _terms(
    columns: np.ndarray, sources: Sequence[range], labels: int, allowed: np.ndarray
) -> Iterator[tuple[int, tuple[int, float]]]:
    """Each term's source, with its column and its knot. Knots are rounded, to reveal no value."""
    for source, run in compress(enumerate(sources), map(np.any, allowed)):
        yield from ((source, (column, STRAIGHT)) for column in run)
        if run[0] >= labels:
            values = finite(columns[:, run[0]])
            inner = np.quantile(values, KNOTS, method="lower")
            inner = inner[(inner > values.min()) & (inner < values.max())]
            knots = np.unique(inner.astype(float).round(1)).tolist()
            yield from ((source, (run[0], knot)) for knot in knots)
