"""Figure 6 of the PCF-GAN paper: Brownian motion against fractional Brownian motion."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
from plotly.subplots import make_subplots
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import embedding_bag

from lab.datasets import fractional_brownian
from lab.devices import resolve_device
from lab.experiments.notebook import StepParameters
from lab.paths import EPCFD, two_sample_test
from lab.paths.permutations import Relabelling, labellings, pvalue
from lab.paths.two_sample import ascend, features
from lab.style import MUTED, PALETTE, styled

LEVEL, PATHS, PERMUTATIONS = 0.05, 200, 500
CHANNELS, N_MAPS, ORDER, FREQUENCIES = 3, 10, 10, 64
FLATTENED, RANDOM, OPTIMISED = "flattened series", "random maps", "optimised maps"
DEFAULT = "lab.two_sample_test"
MEASURES = {
    "power": "Power",
    "overlap": "Overlap (the paper's “type I error”)",
    "false_alarms": "False alarms",
}


@dataclass(frozen=True)
class PowerStudy:
    """The sizes of the experiment. The defaults are the paper's.

    Each run draws its samples from a `pool` of paths of each law. It also makes `trials` complete
    tests, for the rates that the paper does not give.
    """

    hursts: tuple[float, ...] = tuple(h / 100 for h in range(20, 81, 5))
    runs: int = 5
    pool: int = 10_000
    training_paths: int = 5_000
    steps: int = 2_000
    rate: float = 0.002
    trials: int = 8


class FbmParameters(StepParameters):
    """`steps`, `rate` and `pool` replace the profile's settings, unless they are None."""

    rate: PositiveFloat | None = None
    pool: int | None = Field(default=None, ge=2 * PATHS)

    @property
    def study(self) -> PowerStudy:
        quick = PowerStudy((0.2, 0.4, 0.5, 0.6, 0.8), 1, 1_000, 1_000, steps=10, rate=0.1, trials=5)
        chosen = self.model_dump(include={"steps", "rate", "pool"}, exclude_none=True)
        return replace(quick if self.profile == "quick" else PowerStudy(), **chosen)


def compare_tests(hurst: float, parameters: FbmParameters) -> pd.DataFrame:
    """One row for each test and run at this Hurst index, with the columns in `MEASURES`."""
    study, device = parameters.study, resolve_device(parameters.device)
    random = np.random.default_rng([parameters.seed, round(hurst * 1000)])

    def simulate(count: int, index: float) -> Tensor:
        paths = fractional_brownian(count, index, channels=CHANNELS, seed=random)
        return torch.from_numpy(paths).float().to(device)

    def new_seed() -> int:
        return int(random.integers(2**63))

    def fresh_maps() -> EPCFD:
        return EPCFD(CHANNELS, N_MAPS, ORDER, seed=new_seed()).to(device)

    def rows() -> Iterator[dict[str, object]]:
        trained = fresh_maps()
        first, second = (simulate(study.training_paths, index) for index in (0.5, hurst))
        for _ in ascend(trained, first, second, study.steps, random, rate=study.rate):
            pass
        pools = simulate(study.pool, 0.5), simulate(study.pool, hurst)
        optimised = [features(trained, pool) for pool in pools]
        for _ in range(study.runs):
            frequencies = random.standard_normal((pools[0][0].numel(), FREQUENCIES))
            lifts: dict[str, Callable[[Tensor], Tensor]] = {
                FLATTENED: partial(_flattened_features, torch.from_numpy(frequencies).to(first)),
                RANDOM: partial(features, fresh_maps()),
            }
            lifted = {name: [lift(pool) for pool in pools] for name, lift in lifts.items()}
            for name, (x, y) in {**lifted, OPTIMISED: optimised}.items():
                yield {"test": name, **_rates(x, y, study.trials, random)}
            pvalues = [
                two_sample_test(simulate(PATHS, 0.5), simulate(PATHS, hurst), new_seed()).pvalue
                for _ in range(study.trials)
            ]
            yield {"test": DEFAULT, "power": np.mean(np.array(pvalues) <= LEVEL)}

    return pd.DataFrame(rows()).assign(hurst=hurst)[["hurst", "test", *MEASURES]]


def summarise(runs: pd.DataFrame) -> dict[str, float]:
    """For each test: mean power at H = 0.2 and 0.8 and at 0.4 and 0.6, and the false alarms."""
    figures = {}
    for test, rows in runs.groupby("test", sort=False):
        key = {DEFAULT: "default"}.get(str(test), str(test).split()[0])
        figures[f"{key}_power_far"] = rows.power[rows.hurst.isin([0.2, 0.8])].mean()
        figures[f"{key}_power_near"] = rows.power[rows.hurst.isin([0.4, 0.6])].mean()
        # The default test learns nothing from H, so its runs at H = 0.5 are all its null runs.
        alarms = rows.power[rows.hurst == 0.5] if test == DEFAULT else rows.false_alarms
        figures[f"{key}_false_alarms"] = alarms.mean()
    return {name: round(float(value), 4) for name, value in figures.items()}


def as_details(runs: pd.DataFrame) -> dict[str, Any]:
    """`runs` as plain lists, for a record. `pd.DataFrame` turns them back."""
    return {
        str(name): column.replace({np.nan: None}).tolist() for name, column in runs.round(3).items()
    }


def _flattened_features(frequencies: Tensor, paths: Tensor) -> Tensor:
    phases = paths.flatten(1) @ frequencies
    return torch.cat([phases.cos(), phases.sin()], dim=1) / FREQUENCIES**0.5


def _rates(x: Tensor, y: Tensor, trials: int, random: np.random.Generator) -> dict[str, float]:
    """The `MEASURES` of a test, from pools of features of Brownian (x) and fractional (y) paths.

    As the authors do, it compares the statistics of fresh draws with the permutations of one draw.
    """

    def draw(pool: Tensor, count: int) -> Tensor:
        return torch.from_numpy(random.choice(len(pool), count, replace=False)).to(pool.device)

    def permuted(pooled: Tensor) -> Tensor:
        weights = labellings(PATHS, PATHS, PERMUTATIONS, random, pooled.device)
        return torch.cat(list(map(Relabelling(pooled, PATHS).distances, weights)))

    def means(pool: Tensor) -> Tensor:
        return embedding_bag(torch.stack([draw(pool, PATHS) for _ in range(PERMUTATIONS)]), pool)

    null = permuted(torch.cat([x[draw(x, PATHS)], y[draw(y, PATHS)]]))[1:]
    alternative = (means(x) - means(y)).square().sum(1)
    one_law = (permuted(x[draw(x, 2 * PATHS)]) for _ in range(trials))
    return {
        "power": (alternative >= null.quantile(1 - LEVEL)).float().mean().item(),
        "overlap": (null > alternative.quantile(LEVEL)).float().mean().item(),
        "false_alarms": sum(pvalue(seen[0], seen) <= LEVEL for seen in one_law) / trials,
    }


def motion_paths(paths: Mapping[float, np.ndarray]) -> go.Figure:
    """One panel for each Hurst index, with the first channel of its paths (B, T, d)."""
    titles = [f"H = {hurst}" for hurst in paths]
    figure = make_subplots(1, len(paths), shared_yaxes=True, subplot_titles=titles)
    for column, sample in enumerate(paths.values(), start=1):
        times = np.linspace(0, 1, sample.shape[1], dtype=np.float32)
        for path, colour in zip(sample[..., 0].astype(np.float32), PALETTE, strict=False):
            line = {"color": colour, "width": 1.3}
            figure.add_scatter(x=times, y=path, line=line, showlegend=False, row=1, col=column)
    return styled(figure.update_xaxes(title="time"), "Fractional Brownian motion", height=320)


def power_curves(runs: pd.DataFrame, level: float, title: str) -> go.Figure:
    """Mean and standard error over runs, against the Hurst index, for each test.

    `runs` has the columns hurst, test, power, overlap and false_alarms.
    """
    figure = make_subplots(1, 3, shared_yaxes=True, subplot_titles=list(MEASURES.values()))
    for (test, rows), colour in zip(runs.groupby("test", sort=False), PALETTE, strict=False):
        for column, measure in enumerate(MEASURES, start=1):
            values = rows[measure].astype(float).groupby(rows.hurst).agg(["mean", "sem"])
            figure.add_scatter(
                x=values.index,
                y=values["mean"],
                error_y={"array": values["sem"], "thickness": 1, "width": 2},
                mode="lines+markers",
                line_color=colour,
                name=test,
                legendgroup=test,
                showlegend=column == 1,
                row=1,
                col=column,
            )
    for column in (1, 3):
        figure.add_hline(level, line={"color": MUTED, "dash": "dot"}, row=1, col=column)
    figure.update_xaxes(title="Hurst index").update_yaxes(range=[-0.04, 1.04])
    return styled(figure.update_layout(legend={"orientation": "h", "y": -0.22}), title, height=420)
