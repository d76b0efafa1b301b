"""Several flows between the same two clouds, measured against steps and against seconds.

A label starts with its divergence, as in "KKL, L-BFGS". One that ends in "paper" has the settings
of the authors' code, and one that ends in "narrowing" has the lab's defaults. The authors step
along the gradient of MMD's witness, which is half of the velocity of MMD^2, so their MMD step sizes
are halved here.
"""

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, TypedDict

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from pydantic import Field, PositiveFloat
from scipy.spatial import KDTree

from lab.clouds import FlowResult, mmd, w2
from lab.clouds.flows.animation import curves, dense_at_start, dots, playback_controls, spread
from lab.clouds.flows.result import Snapshot
from lab.errors import DivergedError
from lab.experiments.kkl import rounded
from lab.experiments.notebook import Fraction, StepParameters, work_clock
from lab.style import DIVERGENCE_COLOURS, MUTED, styled

_DASHES = ("solid", "dot", "dash", "dashdot")
_FRAMES, _DRAWN_PATHS = 12, 16
_BARE = {"showgrid": False, "showticklabels": False, "showline": False, "constrain": "domain"}
_PICTURED = (0.08, 1.0)  # shares of a run's steps

Methods = dict[str, dict[str, Any]]  # the settings of each flow, by label


class RaceParameters(StepParameters):
    """None leaves each flow its own setting."""

    alpha: Fraction | None = None  # of every KKL flow
    lam: PositiveFloat | None = None  # of every KALE flow
    bandwidth: PositiveFloat | None = None  # of the flows that have the paper's settings
    sample_size: int | None = Field(default=None, ge=10)

    def applied_to(self, methods: Methods) -> Methods:
        """The flows with these parameters. One that they change is no longer labelled "paper"."""
        changed = {}
        for label, settings in methods.items():
            names = {"kkl": {"alpha"}, "kale": {"lam"}, "mmd": set()}[settings["divergence"]]
            names |= {"bandwidth"} if label.endswith("paper") else set()
            chosen = self.given(names)
            changed[label.replace("paper", "varied") if chosen else label] = settings | chosen
        return changed


class Trace(TypedDict):
    """One flow at a growing sequence of `steps`. It is stored as JSON."""

    divergence: str
    diverged: bool
    steps: list[int]
    seconds: list[float]
    w2: list[float]
    energy: list[float]
    strays: float  # the share of particles that end over 0.1 from every target point
    pictures: dict[str, str]  # the encoded particles, by step


Race = dict[str, Trace]


def narrowing(steps: int | None) -> Methods:
    """The lab's default flow for each divergence, by label."""
    return {
        f"{name.upper()}, L-BFGS, narrowing": {"divergence": name, "steps": steps}
        for name in ("kkl", "kale", "mmd")
    }


def encode_points(points: np.ndarray) -> str:
    """Encode points in the plane as short text that is precise enough to draw."""
    return base64.b64encode(points.astype("<f2").tobytes()).decode()


def decode_points(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, 2).astype(float)


def steps_to(trace: Trace, share: float) -> float:
    """The first measured step at which W2 was within `share` of its start, or infinity."""
    pairs = zip(trace["steps"], trace["w2"], strict=True)
    return next((step for step, value in pairs if value <= share * trace["w2"][0]), np.inf)


def race_table(traces: Race) -> str:
    """One line for each flow, saying where it ended."""
    return "\n".join(
        f"{label:26} W2 ≈ {trace['w2'][-1]:.4f}, energy ≈ {trace['energy'][-1]:.1e}, "
        f"strays ≈ {trace['strays']:.1%}, steps ≈ {trace['steps'][-1]}, "
        f"seconds ≈ {trace['seconds'][-1]:.1f}{', diverged' * trace['diverged']}"
        for label, trace in traces.items()
    )


def measured(flow: Iterable[Snapshot], target: np.ndarray, divergence: str, device: str) -> Trace:
    """Run a flow to its end, and measure it on the way. Its seconds leave out the measuring."""
    clock = work_clock(device)
    start, moments, due, diverged = clock(), {}, 0.0, False
    try:
        for snapshot in flow:
            moment = clock() - start, snapshot.particles
            if snapshot.step >= due:
                moments[snapshot.step], due = moment, 1.2 * snapshot.step
    except DivergedError:
        diverged = True
    moments[snapshot.step] = moment
    clouds = {step: particles.cpu().numpy() for step, (_, particles) in moments.items()}
    steps = np.array(list(moments))
    pictured = [int(steps[np.abs(steps - share * steps[-1]).argmin()]) for share in _PICTURED]
    return Trace(
        divergence=divergence,
        diverged=diverged,
        steps=steps.tolist(),
        seconds=rounded([seconds for seconds, _ in moments.values()]),
        w2=rounded([w2(cloud, target) for cloud in clouds.values()]),
        energy=rounded([mmd(cloud, target, kernel="energy") for cloud in clouds.values()]),
        strays=float((KDTree(target).query(clouds[snapshot.step])[0] > 0.1).mean()),
        pictures={str(step): encode_points(clouds[step]) for step in pictured},
    )


def race_pictures(target: np.ndarray, traces: Race, title: str, rows: int = 2) -> go.Figure:
    """Draw a column for each flow: its particles at its last `rows` pictured steps."""
    figure = make_subplots(
        rows,
        len(traces),
        column_titles=[label.replace(", ", "<br>") for label in traces],
        horizontal_spacing=0.005,
        vertical_spacing=0.05,
    )
    low, high = target.min(0) - 0.3, target.max(0) + 0.3
    for column, trace in enumerate(traces.values(), 1):
        colour = DIVERGENCE_COLOURS[trace["divergence"]]
        for row, (step, points) in enumerate([*trace["pictures"].items()][-rows:], 1):
            marks = [
                dots(target[spread(len(target), 240)], MUTED, "target", 3),
                dots(decode_points(points), colour, "particles", 3),
            ]
            figure.add_traces(marks, rows=row, cols=column)
            axes = figure.get_subplot(row, column)
            caption = {"text": f"step {int(step):,}", "font_size": 11, "standoff": 2}
            axes.xaxis.update(range=[low[0], high[0]], title=caption)
            axes.yaxis.update(range=[low[1], high[1]], scaleanchor=axes.yaxis.anchor)
    figure.update_xaxes(_BARE).update_yaxes(_BARE)
    aspect = (high - low)[1] / (high - low)[0]
    height = round(150 + rows * (30 + 920 / len(traces) * aspect))
    margin = {"l": 10, "r": 10, "t": 110, "b": 40}
    return styled(figure, title, height).update_layout(
        showlegend=False, margin=margin, title_y=0.98
    )


def race_animation(results: Mapping[str, FlowResult], title: str) -> go.Figure:
    """Flows of points or of paths in the plane, side by side and in motion, over their target."""
    longest = max(results.values(), key=lambda result: result.steps)
    steps = np.array(longest.trajectory_steps)[dense_at_start(len(longest.trajectory), _FRAMES)]
    count = len(results)

    def drawn(cloud: np.ndarray, colour: str) -> go.Scatter:
        is_points = cloud.ndim == 2
        return dots(cloud, colour, "") if is_points else curves(cloud[:_DRAWN_PATHS], colour, "")

    def moment(result: FlowResult, step: int) -> go.Scatter:
        latest = np.searchsorted(result.trajectory_steps, step, "right") - 1
        return drawn(result.trajectory[latest], DIVERGENCE_COLOURS[result.divergence])

    moving = [*range(count, 2 * count)]
    frames = [
        go.Frame(name=str(at), data=[moment(one, at) for one in results.values()], traces=moving)
        for at in steps
    ]
    figure = make_subplots(cols=count, subplot_titles=list(results), horizontal_spacing=0.02)
    backdrops = [drawn(longest.target, MUTED).update(marker_size=8, opacity=0.6)] * count
    figure.add_traces([*backdrops, *frames[-1].data], rows=1, cols=[*range(1, count + 1)] * 2)
    figure.frames = frames
    points = longest.target.reshape(-1, 2)
    (left, bottom), (right, top) = points.min(0) - 0.3, points.max(0) + 0.3
    figure.update_xaxes(_BARE, range=[left, right]).update_yaxes(_BARE, range=[bottom, top])
    figure.for_each_yaxis(lambda axis: axis.update(scaleanchor=axis.anchor))
    figure.update_layout(showlegend=False, **playback_controls([frame.name for frame in frames]))
    return styled(figure, title, height=460)


def race_curves(traces: Race, title: str) -> go.Figure:
    """W2 and the energy distance of each flow, against its steps and against its seconds."""
    figure = make_subplots(
        2, 2, shared_xaxes=True, shared_yaxes=True, vertical_spacing=0.05, horizontal_spacing=0.03
    )
    seen: Counter[str] = Counter()
    for label, trace in traces.items():
        name = trace["divergence"]
        line = {"color": DIVERGENCE_COLOURS[name], "dash": _DASHES[seen[name] % len(_DASHES)]}
        seen[name] += 1
        across: list[Sequence[float]] = [trace["steps"], trace["seconds"]]
        up = trace["w2"], trace["energy"]
        for (row, y), (col, x) in product(enumerate(up, 1), enumerate(across, 1)):
            curve = go.Scatter(x=x[1:], y=y[1:], mode="lines", line=line, name=label)
            figure.add_trace(curve.update(legendgroup=label, showlegend=row == col == 1), row, col)
    logarithmic = {"type": "log", "exponentformat": "power", "dtick": 1}
    figure.update_xaxes(logarithmic).update_yaxes(logarithmic)
    figure.update_layout(
        xaxis3_title="steps",
        xaxis4_title="seconds of computing",
        yaxis={"title": "W2", "tickvals": [0.01, 0.03, 0.1, 0.3, 1], "exponentformat": "none"},
        yaxis3_title="energy distance",
    )
    return styled(figure, title, height=470)
