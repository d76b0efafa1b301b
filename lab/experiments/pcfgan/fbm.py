"""Figure 6 of the PCF-GAN paper: Brownian motion against fractional Brownian motion."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import plotly.express as px
import plotly.graph_objects as go
import torch
from plotly.subplots import make_subplots
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import embedding_bag

from lab.experiments.notebook import Fraction, StepParameters
from lab.paths.permutations import Relabelling, labellings, pvalue
from lab.style import MUTED, PALETTE, styled

LEVEL, PERMUTATIONS = 0.05, 500
DEFAULT = "lab.two_sample_test"
MEASURES = {
    "power": "Power",
    "overlap": "Overlap (the paper's “type I error”)",
    "false_alarms": "False alarms",
}


@dataclass(frozen=True)
class PowerStudy:
    """The sizes of the experiment. The defaults are those of the authors' code.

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
    """None stands for the profile's setting."""

    hurst: Fraction | None = None  # one index to test, beside 0.5
    dimension: PositiveInt = 3
    sample_size: int = Field(default=200, ge=10)
    order: PositiveInt = 10
    n_maps: PositiveInt = 10
    rate: PositiveFloat | None = None
    pool: PositiveInt | None = None

    def model_post_init(self, _: object) -> None:
        if self.study.pool < 2 * self.sample_size:
            raise ValueError(f"`pool` must hold two samples, or {2 * self.sample_size} paths")

    @property
    def study(self) -> PowerStudy:
        quick = PowerStudy((0.2, 0.4, 0.5, 0.6, 0.8), 1, 1_000, 1_000, steps=10, rate=0.1, trials=5)
        study = quick if self.profile == "quick" else PowerStudy()
        study = replace(study, pool=max(study.pool, 5 * self.sample_size))
        if self.hurst:
            study = replace(study, hursts=tuple(sorted({self.hurst, 0.5})))
        return replace(study, **self.given({"steps", "rate", "pool"}))


def summarise(runs: pd.DataFrame, hurst: float | None = None) -> dict[str, float]:
    """Each test's false alarms, and its power at `hurst` or else far from and near to H = 0.5."""
    places = {"power": [hurst]} if hurst else {"power_far": [0.2, 0.8], "power_near": [0.4, 0.6]}
    figures = {}
    for test, rows in runs.groupby("test", sort=False):
        key = {DEFAULT: "default"}.get(str(test), str(test).split()[0])
        for name, hursts in places.items():
            figures[f"{key}_{name}"] = rows.power[rows.hurst.isin(hursts)].mean()
        # The default test learns nothing from H, so its runs at H = 0.5 are all its null runs.
        alarms = rows.power[rows.hurst == 0.5] if test == DEFAULT else rows.false_alarms
        figures[f"{key}_false_alarms"] = alarms.mean()
    return {name: round(float(value), 4) for name, value in figures.items()}


def as_details(runs: pd.DataFrame) -> dict[str, Any]:
    """`runs` as plain lists, for a record. `pd.DataFrame` turns them back."""
    return runs.round(3).replace({np.nan: None}).to_dict("list")


def rates(
    x: Tensor, y: Tensor, size: int, trials: int, random: np.random.Generator
) -> dict[str, float]:
    """The `MEASURES` of a test, from pools of features of Brownian (x) and fractional (y) paths.

    As the authors do, it compares the statistics of fresh draws with the permutations of one draw.
    """

    def draw(pool: Tensor, count: int) -> Tensor:
        return torch.from_numpy(random.choice(len(pool), count, replace=False)).to(pool.device)

    def permuted(pooled: Tensor) -> Tensor:
        weights = labellings(size, size, PERMUTATIONS, random, pooled.device)
        return torch.cat(list(map(Relabelling(pooled, size).distances, weights)))

    def means(pool: Tensor) -> Tensor:
        return embedding_bag(torch.stack([draw(pool, size) for _ in range(PERMUTATIONS)]), pool)

    null = permuted(torch.cat([x[draw(x, size)], y[draw(y, size)]]))[1:]
    alternative = (means(x) - means(y)).square().sum(1)
    one_law = (permuted(x[draw(x, 2 * size)]) for _ in range(trials))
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
    long = runs.rename(columns=MEASURES).melt(["hurst", "test"], list(MEASURES.values()))
    values = long.groupby(["variable", "test", "hurst"], sort=False).value.agg(["mean", "sem"])
    layout = {"facet_col": "variable", "color": "test", "color_discrete_sequence": PALETTE}
    figure = px.line(values.reset_index(), "hurst", "mean", error_y="sem", markers=True, **layout)
    figure.for_each_annotation(lambda title: title.update(text=title.text.partition("=")[2]))
    figure.update_traces(error_y={"thickness": 1, "width": 2})
    for column in (1, 3):
        figure.add_hline(level, line={"color": MUTED, "dash": "dot"}, row=1, col=column)
    figure.update_xaxes(title="Hurst index").update_yaxes(title=None, range=[-0.04, 1.04])
    figure.update_layout(legend={"title": None, "orientation": "h", "y": -0.22}, margin_t=None)
    return styled(figure, title, height=420)
