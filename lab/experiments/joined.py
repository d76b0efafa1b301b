"""The figures of a race on paths, which joins both papers and is in neither."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.clouds import FlowResult, w2
from lab.clouds.flows.animation import dense_at_start
from lab.style import DIVERGENCE_COLOURS, MUTED, styled

_MEASURED = 36


@dataclass(frozen=True)
class Lane:
    """One flow at some of its `steps`. `roughness` is a multiple of the target's."""

    steps: np.ndarray
    w2: list[float]
    roughness: list[float]
    seconds: float

    @classmethod
    def of(cls, result: FlowResult, seconds: float) -> Self:
        kept, target = dense_at_start(len(result.trajectory), _MEASURED), result.target
        paths = result.trajectory[kept]
        return cls(
            steps=np.array(result.trajectory_steps)[kept],
            w2=[w2(now, target) for now in paths],
            roughness=[roughness(now) / roughness(target) for now in paths],
            seconds=seconds,
        )


@dataclass(frozen=True)
class PathRace:
    """Each divergence's flow, and the W2 of a fresh sample of the target's law."""

    lanes: dict[str, Lane]
    fresh_w2: float


def roughness(paths: np.ndarray) -> float:
    """The root mean square second difference of (n, T, d) paths."""
    return float(np.sqrt(np.square(np.diff(paths, 2, axis=1)).mean()))


def race_table(race: PathRace) -> str:
    """Where the flows began and where each ended, beside a fresh sample of the target's law."""
    first = race.lanes["kkl"]
    ends = [
        f"after {name.upper():9} W2 ≈ {lane.w2[-1]:.3f}, roughness ≈ {lane.roughness[-1]:.2f}, "
        f"steps ≈ {lane.steps[-1]}, seconds ≈ {lane.seconds:.1f}"
        for name, lane in race.lanes.items()
    ]
    start = f"{'at the start':15} W2 ≈ {first.w2[0]:.3f}, roughness ≈ {first.roughness[0]:.2f}"
    return "\n".join([start, *ends, f"{'a fresh sample':15} W2 ≈ {race.fresh_w2:.3f}"])


def race_curves(race: PathRace) -> go.Figure:
    """W2 and roughness against the steps. Dotted lines mark a fresh sample of the target's law."""
    figure = make_subplots(
        cols=2, subplot_titles=["W2 to the target", "Roughness over the target's"]
    )
    for name, lane in race.lanes.items():
        for column, values in enumerate([lane.w2, lane.roughness], 1):
            line = go.Scatter(x=lane.steps, y=values, mode="lines", name=name.upper())
            line.update(line_color=DIVERGENCE_COLOURS[name], showlegend=column == 1)
            figure.add_trace(line, 1, column)
    for column, level in enumerate([race.fresh_w2, 1], 1):
        figure.add_hline(level, row=1, col=column, line={"dash": "dot", "color": MUTED})
    figure.update_xaxes(title="step").update_yaxes(rangemode="tozero")
    return styled(figure, "The dotted lines are a fresh sample of the target's law", height=360)
