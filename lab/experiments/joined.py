"""Both papers joined: the three divergences race on paths, and train a generator on minibatches.

These experiments are the lab's own, and are in neither paper.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go
import torch
from plotly.subplots import make_subplots

from lab.clouds import DIVERGENCES, flow, kale, kkl, mmd, path_shape, w2
from lab.clouds.flows.animation import curves, dense_at_start, playback_controls, spread
from lab.devices import resolve_device
from lab.experiments.notebook import Parameters, StepParameters, work_clock
from lab.style import DIVERGENCE_COLOURS, MUTED, styled

_MEASURED, _FRAMES, _DRAWN = 36, 12, 16


@dataclass(frozen=True)
class Lane:
    """One flow at some of its `steps`. `roughness` is a multiple of the target's."""

    steps: np.ndarray
    paths: np.ndarray
    w2: list[float]
    roughness: list[float]
    seconds: float


@dataclass(frozen=True)
class PathRace:
    """Each divergence's flow onto `target`, and the W2 of a fresh sample of the target's law."""

    target: np.ndarray
    lanes: dict[str, Lane]
    fresh_w2: float


def roughness(paths: np.ndarray) -> float:
    """The root mean square second difference of (n, T, d) paths."""
    return float(np.sqrt(np.square(np.diff(paths, 2, axis=1)).mean()))


def path_race(parameters: StepParameters) -> PathRace:
    """Move Brownian paths in the plane onto noisy circles, with `lab.flow`'s default settings."""
    count, steps = (128, None) if parameters.profile == "paper" else (40, 120)
    source, target, fresh = (
        path_shape(name, count, seed=3 * parameters.seed + at)
        for at, name in enumerate(["brownian", "circles", "circles"])
    )
    mmd(source, target)  # compiles the development, which no flow should be timed for
    lanes, clock = {}, work_clock(parameters.device)
    for name in DIVERGENCES:
        start = clock()
        result = flow(
            source,
            target,
            name,
            parameters.steps or steps,
            seed=parameters.seed,
            device=parameters.device,
        )
        seconds, kept = clock() - start, dense_at_start(len(result.trajectory), _MEASURED)
        paths = result.trajectory[kept]
        lanes[name] = Lane(
            steps=np.array(result.trajectory_steps)[kept],
            paths=paths,
            w2=[w2(now, target) for now in paths],
            roughness=[roughness(now) / roughness(target) for now in paths],
            seconds=seconds,
        )
    return PathRace(target, lanes, w2(fresh, target))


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


def race_animation(race: PathRace) -> go.Figure:
    """Some of each flow's paths in motion, side by side, over some of the target's."""
    longest = max((lane.steps for lane in race.lanes.values()), key=lambda steps: steps[-1])
    frames = [
        go.Frame(
            name=str(step),
            data=[
                curves(
                    lane.paths[np.searchsorted(lane.steps, step, "right") - 1, :_DRAWN],
                    DIVERGENCE_COLOURS[name],
                    name,
                )
                for name, lane in race.lanes.items()
            ],
            traces=[3, 4, 5],
        )
        for step in longest[spread(len(longest), _FRAMES)]
    ]
    figure = make_subplots(
        cols=3, subplot_titles=[name.upper() for name in race.lanes], horizontal_spacing=0.02
    )
    backdrop = curves(race.target[:_DRAWN], MUTED, "target")
    figure.add_traces([backdrop] * 3 + list(frames[-1].data), rows=1, cols=[1, 2, 3] * 2)
    figure.frames = frames
    square = {"range": [-1.5, 1.5], "showticklabels": False, "constrain": "domain"}
    figure.update_xaxes(square).update_yaxes(square)
    figure.for_each_yaxis(lambda axis: axis.update(scaleanchor=axis.anchor))
    figure.update_layout(showlegend=False, **playback_controls([frame.name for frame in frames]))
    return styled(figure, "Brownian paths move onto circles (the target is grey)", height=480)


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


def trained_spread(
    loss: Callable[..., torch.Tensor], dimension: int, reference: bool, parameters: Parameters
) -> float:
    """Train a linear generator on minibatches of a standard normal law, and return its spread.

    That is the root mean square standard deviation of its coordinates. It starts at 0.5.
    """
    steps, batch = (400, 64) if parameters.profile == "paper" else (120, 32)
    device = resolve_device(parameters.device)
    random = torch.Generator().manual_seed(parameters.seed)
    weight = (0.5 * torch.eye(dimension, device=device)).requires_grad_()
    bias = torch.zeros(dimension, device=device, requires_grad=True)
    optimizer = torch.optim.Adam([weight, bias], lr=0.1 / dimension**0.5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        draws = torch.randn(3, batch, dimension, generator=random).to(device)
        fake, second = draws[1:] @ weight + bias
        optimizer.zero_grad()
        loss(fake, draws[0], reference=second if reference else None).backward()
        optimizer.step()
        schedule.step()
    return float(weight.detach().norm()) / dimension**0.5


def spreads(parameters: Parameters) -> dict[tuple[str, int], tuple[float, float]]:
    """For each loss and dimension, the trained spread without a `reference` and with one."""
    dimensions = (2, 16, 128) if parameters.profile == "paper" else (2, 16)
    return {
        (loss.__name__.upper(), dimension): (
            trained_spread(loss, dimension, False, parameters),
            trained_spread(loss, dimension, True, parameters),
        )
        for loss in (kkl, kale, mmd)
        for dimension in dimensions
    }


def spread_table(found: dict[tuple[str, int], tuple[float, float]]) -> str:
    return "\n".join(
        f"{name:4} in {dimension:3} dimensions: plain ≈ {plain:.2f}, corrected ≈ {corrected:.2f}"
        for (name, dimension), (plain, corrected) in found.items()
    )
