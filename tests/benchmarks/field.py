"""The model beside the report's baselines and MOSTLY AI's TabularARGN, on the ten stocks.

python -m tests.benchmarks.field [model] [mostlyai] [--peer-seconds S] [--seeds 0 1 2]

TabularARGN trains for as much processor time as the model's whole fit takes, unless told otherwise.
It is no dependency of the lab: `pip install mostlyai-engine` in an environment of its own.
"""

import time
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd

import lab
from lab.scores.report import Report
from lab.scores.samples import SYNTHETIC, raw_windows
from lab.tables.table import Table
from tests.benchmarks import fits
from tests.benchmarks.fidelity import WINDOW, copy_check, draw, figures
from tests.benchmarks.fits import by_seed, print_heading, print_row


def to_ratios(bars: np.ndarray) -> np.ndarray:
    """Windows of bars as a quant would prepare them, in logs: the gap from the last close, the
    wicks, the body, the adjustment, and the volume about its mean. A window opens with no gap."""
    opening, high, low, close, adjusted, volume = np.moveaxis(np.log(bars), -1, 0)
    gap = opening - np.hstack([opening[:, :1], close[:, :-1]])
    wicks = high - np.maximum(opening, close), np.minimum(opening, close) - low
    dividends = np.diff(adjusted - close, axis=1, prepend=(adjusted - close)[:, :1])
    volume = volume - volume.mean(axis=1, keepdims=True)
    return np.stack([gap, *wicks, close - opening, dividends, volume], axis=-1)


def to_bars(ratios: np.ndarray) -> np.ndarray:
    gap, upper, lower, body, dividends, volume = np.moveaxis(ratios, -1, 0)
    close = np.cumsum(gap + body, axis=1)
    opening, adjusted = close - body, close + dividends.cumsum(axis=1)
    high, low = np.maximum(opening, close) + upper, np.minimum(opening, close) - lower
    return np.exp(np.stack([opening, high, low, close, adjusted, volume], axis=-1))


def tabular_argn(windows: np.ndarray, seconds: float, seed: int) -> tuple[np.ndarray, float]:
    """New windows like the (B, T, d) ones, and the processor time of the whole fit."""
    from mostlyai.engine import TabularARGN

    count, length, width = windows.shape
    columns = [f"channel {index}" for index in range(width)]
    frame = pd.DataFrame(windows.reshape(-1, width), columns=columns)
    frame["path"] = np.arange(count).repeat(length)
    peer = TabularARGN(
        tgt_context_key="path", max_training_time=seconds / 60, device="cpu", random_state=seed
    )
    # Its limit goes by the wall clock, which would cheat it on a busy machine.
    clock = SimpleNamespace(time=time.process_time)
    with peer, patch("mostlyai.engine._tabular.training.time", clock):
        began = time.process_time()
        peer.fit(frame)
        spent = time.process_time() - began
        # `sample` sorts its rows by an unstable sort, which would shuffle each path's steps.
        peer.sample(count)
        drawn = pd.read_parquet(f"{peer.workspace_path_}/SyntheticData")
    paths = [rows[columns].to_numpy(float) for _, rows in drawn.groupby("path")]
    return np.array([path for path in paths if len(path) == length]), spent


def print_scores(name: str, reports: Sequence[Report], seconds: Sequence[float]) -> None:
    print_row(name, by_seed(figures(reports, "auc")), by_seed(seconds, ".0f"), copy_check(reports))


def model_rows(stocks: Table, options: Namespace) -> None:
    made = {seed: fits.fit("stocks", stocks, seed, options) for seed in options.seeds}
    reports = [lab.evaluate(stocks, draw(fit.model), seed=seed) for seed, fit in made.items()]
    print_scores("the model", reports, [fit.seconds for fit in made.values()])
    for name in reports[0].rivals:
        if name != SYNTHETIC:
            copied = f"({max(figures(reports, 'copying', name)):.1%})"
            print_row(name, by_seed(figures(reports, "auc", name)), "", copied)


def peer_rows(stocks: Table, options: Namespace) -> None:
    if find_spec("mostlyai") is None:
        print_row("TabularARGN", "skipped: mostlyai-engine is not installed", "", "")
        return
    every = raw_windows(stocks, stocks.channels, WINDOW)
    bars = every.take(every.disjoint())
    reports, seconds = [], []
    for seed in options.seeds:
        allowed = options.peer_seconds or fits.fit("stocks", stocks, seed, options).seconds
        drawn, spent = tabular_argn(to_ratios(bars), allowed, seed)
        reports.append(lab.evaluate(stocks, to_bars(drawn), seed=seed, baselines=False))
        seconds.append(spent)
    print_scores("TabularARGN", reports, seconds)


if __name__ == "__main__":
    parts = {"model": model_rows, "mostlyai": peer_rows}
    parser = fits.parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--peer-seconds", type=float)
    options = parser.parse_args()
    print_heading("generator", "strict AUC", "processor seconds", "copy check")
    for part in options.parts:
        parts[part](fits.load("stocks", options), options)
