"""What the classifier makes of a sample, and whether the sample beats the baselines."""

from dataclasses import replace
from typing import Any

import numpy as np

from lab.scores.baselines import BOOTSTRAP
from lab.scores.report.calendar import Profiles
from lab.scores.report.measures import Measure, Status
from lab.scores.samples import REAL, SYNTHETIC, Pairs, Samples, read_both
from lab.scores.strict import MIN_WINDOWS, Score, blocked_auc, viewed_auc
from lab.scores.view import View

ENOUGH_WINDOWS = 50  # with fewer, an AUC of 0.7 cannot be told from chance
_NOTICEABLE, _EASY = 0.6, 0.85
_VAGUE = 0.05  # a standard error at which AUCs that look far apart count as level
_PRECISIONS = {SYNTHETIC: 0, REAL: 0.04}  # references stop at such a standard error


def strict_aucs(
    real: Any, synthetic: Any, window: int | None = None, seed: int = 0, *, references: bool = True
) -> dict[str, Score]:
    """The strict AUC of "synthetic", from two tables, frames, arrays or files.

    With `references`, also of "real against real", "resampled rows" and "Gaussian copula". If the
    real data has calendar patterns, its windows are those at dates like the sample's.
    """
    rng = np.random.default_rng(seed)
    samples = Samples.of(*read_both(real, synthetic), window, rng)
    samples = replace(samples, real=Profiles(samples).at_like_dates(samples.real, rng))
    own = {SYNTHETIC: (samples.real.viewed, samples.synthetic.viewed)}
    pairs = samples.pairs(rng) if references else own
    return {name: viewed_auc(*pair, samples.view, seed) for name, pair in pairs.items()}


def classifier_measure(
    view: View, pairs: Pairs, seed: int, data: str, in_order: tuple[np.ndarray, np.ndarray] | None
) -> Measure:
    """The strict AUC of each of `pairs`, on "real", "training" or "held-out" `data`.

    If the sample's pair is also given `in_order`, a high AUC counts only if it holds up when
    neighbouring windows are in the same fold.
    """
    scores = {
        name: viewed_auc(*pair, view, seed, _PRECISIONS.get(name, 0.03))
        for name, pair in pairs.items()
        if min(map(len, pair)) >= MIN_WINDOWS
    }
    size, own, finding = min(map(len, pairs[SYNTHETIC])), scores.get(SYNTHETIC), ""
    status: Status = "ok" if size >= ENOUGH_WINDOWS else "unknown"
    # A chance AUC has a standard error of about 0.6 / sqrt(size).
    if own and own.value > max(_NOTICEABLE, 0.5 + 1.8 / np.sqrt(size)):
        check = blocked_auc(*in_order, view, seed) if in_order else Score(own.value, 0)
        if check.value > 0.5 + 1.3 * check.spread:
            status = (
                "fails"
                if own.value > _EASY and check.value > max(0.7, 0.5 + 3 * check.spread)
                else "differs"
            )
            ease = "easily" if status == "fails" else "more often than not"
            finding = f"A classifier tells the sample from {data} data {ease}."
            if data == "held-out" and REAL in scores and _lead(scores[REAL], own) < 2:
                status = "differs"
                finding += " It tells the training data from that as well, so the data has changed."
    title = "Classifier AUC" if data == "real" else f"Classifier AUC, {data} data"
    meaning = f"How often a classifier picks the synthetic window from a pair with a {data} one."
    return Measure(title, meaning, scores, status, finding)


def against_baselines(scores: dict[str, Score]) -> str:
    """In words, which baselines the classifier finds more or less real than the sample."""
    standings: dict[str, list[str]] = {"beats": [], "is level with": [], "loses to": []}
    for name, score in scores.items():
        if name not in (SYNTHETIC, REAL) and SYNTHETIC in scores:
            lead = _lead(scores[SYNTHETIC], score)
            standing = "beats" if lead > 2 else "loses to" if lead < -2 else "is level with"
            article = "the " * name.endswith(("copula", BOOTSTRAP))
            standings[standing].append(f"{article}{name} ({score.value:.2f})")
    clauses = [f"{verb} {_listed(names)}" for verb, names in standings.items() if names]
    caveat = " The bootstrap replays real rows, so its paths could not be shared in their place."
    is_outdone = any(BOOTSTRAP in name for name in standings["loses to"])
    if not clauses:
        return ""
    summary = f"By that measure it {'; it '.join(clauses)}.{caveat * is_outdone}"
    if (spread := scores[SYNTHETIC].spread) > _VAGUE and standings["is level with"]:
        summary += f" With so few windows, an AUC may be off by {2 * spread:.2f} either way."
    return summary


def _lead(own: Score, rival: Score) -> float:
    """How much lower `own` is, in standard errors. An AUC under 0.5 is no better than chance."""
    gap = max(rival.value, 0.5) - max(own.value, 0.5)
    return gap / max(np.hypot(own.spread, rival.spread), 1e-3)


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
