"""`lab.evaluate`: the measures of a synthetic sample, the verdict on it, and the report."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import pandas as pd

from lab.checks import spelled_out
from lab.files import PathLike, check_output, write_atomically
from lab.scores.baselines import BOOTSTRAP, GARCH, SIMPLE_BASELINES, hard_baselines
from lab.scores.report.calendar import Profiles
from lab.scores.report.classifier import ENOUGH_WINDOWS, against_baselines, classifier_measure
from lab.scores.report.copying import closeness, private_values_measure
from lab.scores.report.gaps import gap_measures
from lab.scores.report.horizons import horizon_measures, longest_horizon, risk_measure
from lab.scores.report.joint import joint_measures, shared_series
from lab.scores.report.levels import label_measures, level_measures
from lab.scores.report.measures import Measure, listed
from lab.scores.report.rows import TableRows
from lab.scores.report.rules import rules_measure
from lab.scores.samples import (
    REAL,
    SYNTHETIC,
    Pairs,
    Samples,
    Side,
    read_both,
    read_like,
    with_channels,
)
from lab.tables.reading import ReadKeywords, ReadOptions

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Verdict = Literal["good", "fair", "poor", "copied", "unsure"]
RIVALS = (SYNTHETIC, REAL, *SIMPLE_BASELINES, BOOTSTRAP, GARCH)
_DISCLOSURES = ("copying", "private_values")
_FEW_ROWS, _AMPLE_ROWS = 50, 200  # independent rows of a channel
_MORE_DATES = 'Longer paths, or `sample(start_time="any")`, would cover more of the calendar.'
_HEADLINES = {
    "good": "Good: the sample is hard to tell from the real data.",
    "fair": "Fair: the sample is close to the real data, but differs in {}.",
    "poor": "Poor: the sample is clearly unlike the real data.",
    "copied": "Copied: the sample repeats the real data.",
    "unsure": "Too little data to tell.",
}
_REMEDY = (
    "check with lab inspect that each channel is understood as you mean it, correct that with "
    "the option --kind, or train on more data."
)
_ADVICE = {
    "fair": f"It will do for a use that does not depend on what differs. Otherwise {_REMEDY}",
    "poor": f"Do not use it in place of the real data. To mend it, {_REMEDY}",
}


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """What `lab.evaluate` gives. Print it, or show it in a notebook.

    Attributes
    ----------
    verdict : {"good", "fair", "poor", "copied", "unsure"}
        The judgement in a word. "unsure" means that there is too little data to tell.
    summary : str
        A few sentences on what the verdict means, and what to do.
    measures : dict of str to Measure
        The measures behind the verdict, each with its `title`, `meaning`, `scores` and `status`.
    samples : Samples
        The windows that were compared, and `notes` on how they were cut.
    closeness : dict of str to ndarray
        How close the windows of the sample and its references are to real ones. Under 1 is a copy.
    horizon : int
        The steps over which whole paths were scored, or 0 if they were not.
    risk : DataFrame or None
        For prices, the losses over that horizon, as shares of the starting price.
    """

    verdict: Verdict
    summary: str
    measures: dict[str, Measure]
    samples: Samples
    closeness: dict[str, np.ndarray]
    horizon: int
    risk: pd.DataFrame | None

    @property
    def rivals(self) -> list[str]:
        """The sample, and the references that have a figure."""
        return [name for name in RIVALS if any(name in m.scores for m in self.measures.values())]

    @property
    def headline(self) -> str:
        """The verdict in a sentence."""
        differing = [f"“{m.title}”" for m in self.measures.values() if m.status == "differs"]
        return _HEADLINES[self.verdict].format(differing and listed(differing))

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
            "window": self.samples.window,
            "windows": {"real": len(self.samples.real), "synthetic": len(self.samples.synthetic)},
            "channels": list(self.samples.view.channels),
            "measures": {key: measure.to_dict() for key, measure in self.measures.items()},
            "horizon": self.horizon,
            "risk": []
            if self.risk is None
            else json.loads(self.risk.reset_index().to_json(orient="records")),
            "notes": list(self.samples.notes),
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each measure, and a column for the sample and for each reference."""
        rows = {
            measure.title: {name: score.value for name, score in measure.scores.items()}
            for measure in self.measures.values()
        }
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=self.rivals)

    def to_html(
        self, path: PathLike | None = None, *, overwrite: bool = False, real_rows: bool = False
    ) -> str:
        """Return the report as one HTML page that needs no network.

        Parameters
        ----------
        path : str or Path, optional
            A file to write the page to as well.
        overwrite : bool
            Replace that file if it exists.
        real_rows : bool
            Add real paths to the page. By default it shows the real data only in aggregate.
        """
        from lab.scores.report.page import page

        if path is not None:
            check_output(path, overwrite=overwrite)
        html = page(self, real_rows)
        if path is not None:
            write_atomically(path, html)
        return html

    def figures(self, *, real_rows: bool = True) -> dict[str, "Figure"]:
        """Return the page's plotly figures by title.

        Parameters
        ----------
        real_rows : bool
            Include real paths. Without them the figures are fit to share.
        """
        from lab.scores.report.figures import charts_of, combined

        return {title: combined(charts) for title, charts in charts_of(self, real_rows).items()}

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"- {text}" for text in self.findings), self.summary])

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
    holdout: Any = None,
    *,
    window: int | None = None,
    seed: int = 0,
    kinds: Mapping[str, str] | None = None,
    baselines: bool = True,
    options: ReadOptions | None = None,
    **reading: Unpack[ReadKeywords],
) -> Report:
    """Judge how like the real data a synthetic sample is, and whether it copies that data.

    Parameters
    ----------
    real, synthetic : str, Path, DataFrame or array (B, T, d)
        The data that the model learnt from, and its sample. Channels are matched by name.
    holdout : str, Path, DataFrame or array, optional
        Real data that the model never saw, against which the sample is then judged too.
    window : int, optional
        The steps in each window that is compared. By default 20, or whole paths if the real series
        are short.
    seed : int
        Fixes every random choice, so that the report repeats.
    kinds : dict of str to str, optional
        How channels behave, as for `lab.fit`.
    baselines : bool
        Score simple generators beside the sample. Without them the verdict is the same, and comes
        sooner.
    options : ReadOptions, optional
        How to read `real` and `holdout`.
    **reading
        Fields of `lab.tables.reading.ReadOptions`, which replace those of `options`.

    Returns
    -------
    Report
        The `verdict`, its `findings` and the `measures` behind them. `to_html` makes a page of it.

    Examples
    --------
    >>> real = np.random.default_rng(0).normal(size=(60, 8, 1))
    >>> lab.evaluate(real, real.copy(), baselines=False).verdict
    'copied'
    """
    rng, options = np.random.default_rng(seed), replace(options or ReadOptions(), **reading)
    tables = read_both(real, synthetic, options)
    samples = Samples.of(*tables, window, rng, kinds)
    unseen = None
    if holdout is not None:
        table = with_channels(read_like(holdout, tables[0], options), samples.view.channels)
        unseen = Side.cut(table, "held-out", samples.view, samples.window, rng)
    with np.errstate(all="ignore"), warnings.catch_warnings():  # a poor sample may hold anything
        warnings.simplefilter("ignore", RuntimeWarning)
        return _report(samples, unseen, baselines, seed)


def _report(samples: Samples, unseen: Side | None, baselines: bool, seed: int) -> Report:
    # Each part has a generator of its own, so that the baselines cannot change the verdict.
    for_dates, for_baselines = (np.random.default_rng([seed, part]) for part in (1, 2))
    profiles, in_all = Profiles(samples), len(samples.real)
    samples = replace(samples, real=profiles.at_like_dates(samples.real, for_dates))
    unseen = unseen and profiles.at_like_dates(unseen, for_dates)
    if has_few_dates := len(samples.real) < 0.8 * in_all:
        samples.notes.append(
            f"The data has calendar patterns, and the sample covers only part of them. So it is "
            f"compared with the {len(samples.real):,} of {in_all:,} real windows at like dates. "
            f"{_MORE_DATES}"
        )
    rivals = _baselines(samples, profiles, for_baselines) if baselines else {}
    nearness, measures = closeness(samples, rivals, unseen.table if unseen else None)
    measures |= {"private_values": private_values_measure(samples), "rules": rules_measure(samples)}

    real, sample, risk = profiles.real, profiles.sample, None
    labels = sample.table.labels.keys() - samples.analysis.time_labels.keys()
    measures |= profiles.measures | level_measures(profiles) | label_measures(real, sample, labels)
    measures |= joint_measures(profiles)
    if horizon := longest_horizon(real, sample, samples.window):
        if found := risk_measure(profiles, horizon, baselines, seed):
            measures["risk"], risk = found
        measures |= horizon_measures(profiles, horizon)
    measures |= _window_measures(samples, profiles, unseen, rivals, seed)

    verdict = _verdict(measures, min(len(samples.real), len(samples.synthetic)))
    summary = _summary(verdict, measures, samples, has_few_dates and in_all >= ENOUGH_WINDOWS)
    return Report(verdict, summary, measures, samples, nearness, horizon, risk)


def _baselines(
    samples: Samples, profiles: Profiles, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Viewed windows from each baseline, which learn from the training data as the model did."""
    prices = [channel.name for channel in profiles.channels if channel.is_price]
    simple = {
        name: made for name, (_, made) in samples.pairs(rng).items() if name in SIMPLE_BASELINES
    }
    real, count = samples.real, len(samples.synthetic)
    return simple | hard_baselines(samples.view, real.table, real.every, prices, count, rng)


def _window_measures(
    samples: Samples,
    profiles: Profiles,
    unseen: Side | None,
    baselines: dict[str, np.ndarray],
    seed: int,
) -> dict[str, Measure]:
    """The classifier and the gaps, against the `unseen` data if there is any."""
    view, rng, sizes = samples.view, np.random.default_rng([seed, 3]), profiles.independent_rows()
    training, sample = samples.real.viewed, samples.synthetic.viewed
    rivals, in_order = {SYNTHETIC: sample, **baselines}, profiles.real.in_order(samples.real)

    def classify(pairs: Pairs, data: str, real: np.ndarray) -> Measure:
        # A slow channel, or a sample that is one history too, differs from the data by chance.
        if sizes.min() > _AMPLE_ROWS and profiles.sample.has_many_paths:
            return classifier_measure(view, pairs, seed, data, None)
        # Where a very slow channel lies is left to the measure of level.
        sides = real, profiles.sample.in_order(samples.synthetic)
        x, y = (side - (sizes < _FEW_ROWS) * side.mean(axis=1, keepdims=True) for side in sides)
        return classifier_measure(view, pairs, seed, data, (x, y))

    real = unseen.viewed if unseen else training
    pairs = {name: (real, windows) for name, windows in rivals.items()}
    if unseen:
        samples.notes.append(f"The held-out data gives {len(unseen):,} windows.")
        held_out = TableRows(unseen.table, view).in_order(unseen)
        measures = {
            "auc": classify(pairs | {REAL: (real, training)}, "held-out", held_out),
            "training_auc": classify({SYNTHETIC: (training, sample)}, "training", in_order),
        }
        if len(unseen) >= ENOUGH_WINDOWS and len(training) >= 2:
            return measures | gap_measures(view, held_out, rivals | {REAL: in_order}, sizes, rng)
        samples.notes.append("They are so few that the gaps are those from the training data.")
    else:
        if baselines:
            half = np.random.default_rng(seed).permutation(len(real)) % 2 == 0
            pairs[REAL] = real[half], real[~half]
        measures = {"auc": classify(pairs, "real", in_order)}
    if len(training) < 2:
        return measures
    # What all real series share is noise if the sample is another such system, or has one season.
    # Across seasons, though, blocks of time differ for a good reason.
    is_joint = bool(shared_series(profiles.real, profiles.sample)) and not profiles.has("season")
    by_time = is_joint or profiles.real.in_season is not None
    return measures | gap_measures(view, in_order if by_time else training, rivals, sizes, rng)


def _verdict(measures: dict[str, Measure], windows: int) -> Verdict:
    statuses = {measure.status for measure in measures.values()}
    if any(measures[key].status == "fails" for key in _DISCLOSURES):
        return "copied"
    if "fails" in statuses:
        return "poor"
    if windows < ENOUGH_WINDOWS:
        return "unsure"
    return "fair" if "differs" in statuses else "good"


def _summary(
    verdict: Verdict, measures: dict[str, Measure], samples: Samples, few_dates: bool
) -> str:
    if verdict == "copied":
        return "Do not share it, and do not trust its other scores: a copy does well on them."
    if verdict == "unsure":
        count, scarce = len(samples.real), "real data"
        remedy = "Use more data, or a shorter window."
        if count >= ENOUGH_WINDOWS:
            count, scarce, remedy = len(samples.synthetic), "synthetic data", "Use a larger sample."
        elif few_dates:
            scarce, remedy = "real data, at dates like the sample's,", _MORE_DATES
        return (
            f"A verdict needs {ENOUGH_WINDOWS} disjoint windows of {samples.window} steps, and the "
            f"{scarce} has {count}. {remedy}"
        )
    sentences, is_held_out = [_ADVICE.get(verdict, "")], "closeness" in measures
    if own := measures["auc"].scores.get(SYNTHETIC):
        sentences.append(
            f"Against {'held-out' if is_held_out else 'real'} data the sample's AUC is "
            f"{own.value:.2f}, where 0.5 is chance and 1 is always told apart."
        )
        sentences.append(against_baselines(measures["auc"].scores, measures["copying"].scores))
    if is_held_out:
        share, chance = (measures["closeness"].scores[name].value for name in (SYNTHETIC, REAL))
        sentences.append(
            f"Of its windows, {share:.0%} are nearer to training data than to held-out data, "
            f"where chance gives {chance:.0%}."
        )
    return " ".join(filter(None, sentences)) or "There is too little data for the classifier."
