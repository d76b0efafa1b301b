"""How like the real data a model's windows are, and what its fit costs.

python -m tests.benchmarks.fidelity [stocks] [air] [eeg] [--held-out] [--seeds 0 1 2]
python -m tests.benchmarks.fidelity stocks --recipe features --seconds 15    (EPCFD alone)
"""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

import lab
from lab.gans import Model
from lab.scores.report import Report
from lab.scores.samples import REAL, SYNTHETIC
from lab.tables.table import Table
from tests.benchmarks import fits
from tests.benchmarks.fits import by_seed, print_heading, print_row

WINDOWS, WINDOW = 2000, 20
BLOCKS, HELD_OUT = 16, 4  # one block of time in four is held out
PROFILED, PROFILE_DAYS = ("TEMP", "O3"), 6000


def draw(model: Model) -> pd.DataFrame:
    return model.sample(WINDOWS, WINDOW, model.header.seed, start_time="any")


def judge(model: Model, real: Table, unseen: Table | None = None) -> Report:
    return lab.evaluate(real, draw(model), unseen, seed=model.header.seed, baselines=False)


def figures(reports: Sequence[Report], measure: str, rival: str = SYNTHETIC) -> list[float]:
    return [report.measures[measure].scores[rival].value for report in reports]


def copy_check(reports: Sequence[Report]) -> str:
    """Whether every sample passes, and the largest share of windows that look copied."""
    failed = sum(report.measures["copying"].status != "ok" for report in reports)
    outcome = f"{failed} of {len(reports)} fail" if failed else "passes"
    return f"{outcome} ({max(figures(reports, 'copying')):.1%})"


def in_sample(options: Namespace) -> None:
    print_heading("data", "strict AUC", "processor seconds", "steps", "copy check", "verdicts")
    air_models = []
    for name in options.data:
        table = fits.load(name, options)
        models, seconds = zip(
            *(fits.fit(name, table, seed, options) for seed in options.seeds), strict=True
        )
        reports = [judge(model, table) for model in models]
        print_row(
            name,
            by_seed(figures(reports, "auc")),
            by_seed(seconds, ".0f"),
            f"{np.mean([model.header.step for model in models]):,.0f}",
            copy_check(reports),
            ", ".join(report.verdict for report in reports),
        )
        air_models += models if name == "air" else []
    if air_models and (air_models[0].continues or air_models[0].objective.follows_seasons):
        profiles(air_models, fits.load("air", options))


def profiles(models: Sequence[Model], air: Table) -> None:
    """The largest gap between a sampled and a real mean, over the range of the real means."""

    def means(frame: pd.DataFrame, cycle: str) -> pd.DataFrame:
        return frame.groupby(getattr(frame["time"].dt, cycle))[list(PROFILED)].mean()

    samples = [m.sample(PROFILE_DAYS, 24, m.header.seed, start_time="any") for m in models]
    print_heading("worst mean, as a share of the range", *PROFILED)
    for cycle in ("month", "hour"):
        real = means(air.frame(), cycle)
        gaps = [(means(sample, cycle) - real).abs().max(skipna=False) for sample in samples]
        shares = pd.DataFrame(gaps) / (real.max() - real.min())
        print_row(f"by {cycle}", *(by_seed(shares[name], ".1%") for name in PROFILED))


def split(name: str, table: Table) -> tuple[Table, Table]:
    """Training and held-out rows. Air holds out a whole year, and the others blocks of time."""
    if name == "air":
        return fits.split_at(table, fits.AIR_HELD_OUT_FROM)
    rows = len(table.series[0].values)
    is_held = np.arange(rows)[:, None] * BLOCKS // rows % HELD_OUT == HELD_OUT // 2

    def without(hidden: np.ndarray) -> Table:
        series = (replace(s, values=np.where(hidden, np.nan, s.values)) for s in table.series)
        return replace(table, series=tuple(series))

    return without(is_held), without(~is_held)


def held_out(options: Namespace) -> None:
    print_heading(
        "data",
        "AUC against training rows",
        "against held-out rows",
        "training against held-out rows",
        "windows nearer to training rows",
        "by chance",
        "copy check",
    )
    for name in options.data:
        training, unseen = split(name, fits.load(name, options))
        models = [fits.fit(f"part of {name}", training, s, options).model for s in options.seeds]
        reports = [judge(model, training, unseen) for model in models]
        print_row(
            name,
            by_seed(figures(reports, "training_auc")),
            by_seed(figures(reports, "auc")),
            f"{np.mean(figures(reports, 'auc', REAL)):.3f}",
            by_seed(figures(reports, "closeness"), ".0%"),
            f"{np.mean(figures(reports, 'closeness', REAL)):.0%}",
            copy_check(reports),
        )


if __name__ == "__main__":
    parser = fits.parser(__doc__)
    parser.add_argument("data", nargs="*", default=["stocks", "air", "eeg"])
    parser.add_argument("--held-out", action="store_true", help="fit on three quarters of the time")
    options = parser.parse_args()
    (held_out if options.held_out else in_sample)(options)
