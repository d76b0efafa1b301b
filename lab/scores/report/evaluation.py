"""`lab.evaluate`: every score of a synthetic sample, and the verdict that follows from them."""

from dataclasses import replace
from typing import Any

import numpy as np

from lab.scores.report.baselines import BASELINES
from lab.scores.report.copying import closeness, copying_measure
from lab.scores.report.gaps import gap_measures
from lab.scores.report.measures import Measure, Status
from lab.scores.report.report import Report, Verdict
from lab.scores.report.rules import rules_measure
from lab.scores.report.statistics import Statistics
from lab.scores.samples import SYNTHETIC, Samples, read_both
from lab.scores.strict import MIN_WINDOWS, Score, viewed_auc
from lab.tables.reading import ReadOptions

ENOUGH_WINDOWS = 50  # with fewer, an AUC of 0.7 cannot be told from chance
_NOTICEABLE_AUC, _EASY_AUC = 0.6, 0.85


def evaluate(
    real: Any,
    synthetic: Any,
    *,
    window: int | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    **reading: Any,
) -> Report:
    """Judge `synthetic` against `real`. Each is a path, a DataFrame or a (B, T, d) array.

    Channels are matched by name, and both sides are cut into disjoint windows of `window` steps:
    by default 20, or whole paths if the real series are short. `options`, or their fields as
    keywords, say how to read `real`.
    """
    rng, options = np.random.default_rng(seed), replace(options or ReadOptions(), **reading)
    samples = Samples.of(*read_both(real, synthetic, options), window, rng)
    pairs, statistics = samples.pairs(rng), Statistics.fit(samples.view, samples.real)
    measures = {"auc": _auc_measure(samples, pairs, seed)}
    if len(samples.real) >= 2:
        measures |= gap_measures(statistics, pairs, rng)
    nearness = closeness(samples, pairs, rng)
    measures |= {"copying": copying_measure(nearness), "rules": rules_measure(samples)}
    verdict = _verdict(measures, min(len(samples.real), len(samples.synthetic)))
    return Report(verdict, _summary(verdict, measures, samples), measures, samples, nearness)


def _auc_measure(
    samples: Samples, pairs: dict[str, tuple[np.ndarray, np.ndarray]], seed: int
) -> Measure:
    scores = {
        name: viewed_auc(*pair, samples.view, seed)
        for name, pair in pairs.items()
        if min(map(len, pair)) >= MIN_WINDOWS
    }
    status: Status = "unknown"
    finding = ""
    if SYNTHETIC in scores:
        score, size = scores[SYNTHETIC], min(map(len, pairs[SYNTHETIC]))
        # A chance AUC has a standard error of about 0.6 / sqrt(size).
        stands_out = score.value > max(_NOTICEABLE_AUC, 0.5 + 1.8 / np.sqrt(size))
        if stands_out:
            status = "fails" if score.value > _EASY_AUC else "differs"
            ease = "easily" if status == "fails" else "more often than not"
            finding = f"A classifier tells the sample from real data {ease}."
        elif size >= ENOUGH_WINDOWS:
            status = "ok"
    return Measure(
        "Classifier AUC",
        "Boosted trees on disjoint windows. 0.5 is chance; 1 is always told apart.",
        scores,
        status,
        finding,
    )


def _verdict(measures: dict[str, Measure], windows: int) -> Verdict:
    statuses = {measure.status for measure in measures.values()}
    if measures["copying"].status == "fails":
        return "copied"
    if "fails" in statuses:
        return "poor"
    if windows < ENOUGH_WINDOWS:
        return "unsure"
    return "fair" if "differs" in statuses else "good"


def _summary(verdict: Verdict, measures: dict[str, Measure], samples: Samples) -> str:
    if verdict == "copied":
        return "Do not share it, and do not trust its other scores: a copy does well on them."
    if verdict == "unsure":
        scarce = "real" if len(samples.real) < ENOUGH_WINDOWS else "synthetic"
        count, length = len(getattr(samples, scarce)), samples.real_raw.shape[1]
        remedy = "more data, or a shorter window" if scarce == "real" else "a larger sample"
        return (
            f"A verdict needs {ENOUGH_WINDOWS} disjoint windows of {length} steps, and the "
            f"{scarce} data has {count}. Use {remedy}."
        )
    scores: dict[str, Score] = measures["auc"].scores
    if SYNTHETIC not in scores:
        return "There is too little data for the classifier, but these faults are clear."
    own, rival = scores[SYNTHETIC], min((scores[name] for name in BASELINES), key=float)
    if max(own.value, rival.value) <= _NOTICEABLE_AUC:
        return f"The classifier's AUC is {own.value:.2f}, where 0.5 is chance."
    lead = (rival.value - own.value) / max(np.hypot(own.spread, rival.spread), 1e-3)
    standing = "better than both cheap baselines, of which the best"
    if lead <= 2:
        standing = f"{'worse' if lead < -2 else 'no better'} than a cheap baseline, which"
    return (
        f"The classifier's AUC is {own.value:.2f}, where 0.5 is chance. "
        f"That is {standing} scores {rival.value:.2f}."
    )
