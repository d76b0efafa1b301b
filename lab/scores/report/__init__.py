"""`lab.evaluate`: the measures of a synthetic sample, the verdict on it, and the report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import pandas as pd

from lab.checks import spelled_out
from lab.files import PathLike, atomic_path, check_output
from lab.scores.baselines import BASELINES
from lab.scores.report.copying import closeness, copying_measure, private_values_measure
from lab.scores.report.gaps import gap_measures
from lab.scores.report.measures import Measure, Status
from lab.scores.report.rules import rules_measure
from lab.scores.samples import REAL, SYNTHETIC, Pairs, Samples, read_both
from lab.scores.strict import MIN_WINDOWS, viewed_auc
from lab.tables.reading import ReadKeywords, ReadOptions

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Verdict = Literal["good", "fair", "poor", "copied", "unsure"]
RIVALS = (SYNTHETIC, REAL, *BASELINES)
ENOUGH_WINDOWS = 50  # with fewer, an AUC of 0.7 cannot be told from chance
_NOTICEABLE_AUC, _EASY_AUC = 0.6, 0.85
_DISCLOSURES = ("copying", "private_values")
_HEADLINES = {
    "good": "Good: the sample is hard to tell from the real data.",
    "fair": "Fair: the sample is close to the real data, with differences that may matter.",
    "poor": "Poor: the sample is clearly unlike the real data.",
    "copied": "Copied: the sample repeats the real data.",
    "unsure": "Too little data to tell.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A verdict, a sentence or two in `summary`, and the `measures` behind them."""

    verdict: Verdict
    summary: str
    measures: dict[str, Measure]
    samples: Samples
    closeness: dict[str, np.ndarray]

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict]

    @property
    def findings(self) -> list[str]:
        """What is wrong with the sample, in words, the gravest first."""
        ranked = sorted(
            self.measures.items(), key=lambda m: (m[0] not in _DISCLOSURES, m[1].status != "fails")
        )
        return [measure.finding for _, measure in ranked if measure.finding]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the figures, in types that JSON can hold."""
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "summary": self.summary,
            "findings": self.findings,
            "window": self.samples.real_raw.shape[1],
            "windows": {"real": len(self.samples.real), "synthetic": len(self.samples.synthetic)},
            "channels": list(self.samples.view.channels),
            "measures": {key: asdict(measure) for key, measure in self.measures.items()},
            "notes": list(self.samples.notes),
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each measure, and a column for the sample and for each reference."""
        rows = {
            measure.title: {name: score.value for name, score in measure.scores.items()}
            for measure in self.measures.values()
        }
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=list(RIVALS))

    def to_html(self, path: PathLike | None = None, *, overwrite: bool = False) -> str:
        """One page that needs no network. It is also written to `path`, if that is given."""
        from lab.scores.report.page import page

        if path is not None:
            check_output(path, overwrite=overwrite)
        html = page(self)
        if path is not None:
            with atomic_path(Path(path)) as scratch:
                scratch.write_text(html, encoding="utf-8")
        return html

    def figures(self) -> dict[str, "Figure"]:
        """The page's figures, by title."""
        from lab.scores.report.page import figures

        return figures(self)

    def __str__(self) -> str:
        return "\n".join([self.headline, self.summary, *(f"- {text}" for text in self.findings)])

    def __repr__(self) -> str:
        counts = f"{len(self.samples.synthetic)} synthetic and {len(self.samples.real)} real"
        return f"<Report on {counts} windows>"

    def _repr_html_(self) -> str:
        from lab.scores.report.page import overview

        return overview(self)


@spelled_out
def evaluate(
    real: Any,
    synthetic: Any,
    *,
    window: int | None = None,
    seed: int = 0,
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions | None = None,
    **reading: Unpack[ReadKeywords],
) -> Report:
    """Judge `synthetic` against `real`. Each is a path, a DataFrame or a (B, T, d) array.

    Channels are matched by name, and both sides are cut into disjoint windows of `window` steps:
    by default 20, or whole paths if the real series are short. `kinds` says how a channel behaves,
    as it does for `lab.fit`. `options`, or their fields as keywords, say how to read `real`.
    """
    rng, options = np.random.default_rng(seed), replace(options or ReadOptions(), **reading)
    samples = Samples.of(*read_both(real, synthetic, options), window, rng, kinds)
    pairs = samples.pairs(rng)
    measures = {"auc": _auc_measure(samples, pairs, seed)}
    if len(samples.real) >= 2:
        measures |= gap_measures(samples.view, pairs, rng)
    nearness = closeness(samples, pairs, rng)
    measures["copying"] = copying_measure(nearness)
    measures["private_values"] = private_values_measure(samples)
    measures["rules"] = rules_measure(samples)
    verdict = _verdict(measures, min(len(samples.real), len(samples.synthetic)))
    return Report(verdict, _summary(verdict, measures, samples), measures, samples, nearness)


def _auc_measure(samples: Samples, pairs: Pairs, seed: int) -> Measure:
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
    meaning = "Boosted trees on disjoint windows. 0.5 is chance; 1 is always told apart."
    return Measure("Classifier AUC", meaning, scores, status, finding)


def _verdict(measures: dict[str, Measure], windows: int) -> Verdict:
    statuses = {measure.status for measure in measures.values()}
    if any(measures[key].status == "fails" for key in _DISCLOSURES):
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
    scores = measures["auc"].scores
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
