"""A flow as an animation, and the marks that every picture of two clouds shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.style import DIVERGENCE_COLOURS, MUTED, PALETTE, plain, styled, translucent

if TYPE_CHECKING:
    from lab.clouds.flows.result import FlowResult

PLAYBACK = {
    "mode": "immediate",
    "frame": {"duration": 90, "redraw": False},
    "transition": {"duration": 0},
}
_MOST_POINTS, _MOST_CURVES, _MOST_STEPS = 2000, 40, 200


def dots(points: np.ndarray, colour: str, name: str, size: float = 5) -> go.Scatter:
    """Markers at the first two coordinates of (n, d) points. Points on a line go up by rank."""
    shown = points[spread(len(points), _MOST_POINTS)]
    x = shown[:, 0]
    y = shown[:, 1] if shown.shape[1] > 1 else (x.argsort().argsort() + 0.5) / len(x)
    marker = {"color": colour, "size": size}
    return go.Scatter(x=_compact(x), y=_compact(y), mode="markers", marker=marker, name=name)


def curves(paths: np.ndarray, colour: str, name: str, channel: int | None = None) -> go.Scatter:
    """Some of (n, T, d) paths as lines: one `channel` over time, or the first two as a plane."""
    times = spread(paths.shape[1], _MOST_STEPS)
    shown = paths[spread(len(paths), _MOST_CURVES)][:, times]
    steps = np.broadcast_to(times.astype(float), shown.shape[:2])
    sides = (shown[..., 0], shown[..., 1]) if channel is None else (steps, shown[..., channel])
    # A NaN after each path lifts the pen, so that one trace draws them all.
    x, y = (np.pad(_compact(side), ((0, 0), (0, 1)), constant_values=np.nan) for side in sides)
    line = {"color": translucent(colour, 0.55), "width": 1.2, "simplify": False}
    return go.Scatter(
        x=x.ravel(), y=y.ravel(), mode="lines", line=line, name=name, hoverinfo="skip"
    )


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced indices below `length`, with the first and the last."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(int)


def dense_at_start(length: int, count: int) -> np.ndarray:
    """Like `spread`, but closer together at the start, where a flow moves fastest."""
    if length <= count:
        return np.arange(length)
    return np.arange(count) + (np.linspace(0, 1, count) ** 3 * (length - count)).round().astype(int)


@dataclass(frozen=True)
class _Panel:
    """One view of the particles. `draw` takes them, a colour and a name."""

    title: str
    draw: Callable[[np.ndarray, str, str], go.Scatter]
    x_title: str
    y_title: str
    is_plane: bool = False


def flow_animation(
    result: "FlowResult",
    frames: int = 60,
    columns: tuple[str, ...] = (),
    decode: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> go.Figure:
    """The particles in motion beside the falling value, as the `columns` that `decode` gives."""
    chosen = dense_at_start(len(result.trajectory), max(frames, 2))
    target, *trajectory = (decode(_numpy(at)) for at in (result.target, *result.trajectory[chosen]))
    steps, values = np.asarray(result.trajectory_steps)[chosen], _numpy(result.values)
    ours = result.divergence in DIVERGENCE_COLOURS
    name = result.divergence.upper() if ours else plain(result.divergence)
    colour = DIVERGENCE_COLOURS.get(result.divergence, PALETTE[3])
    panels = _panels(target, [plain(column) for column in columns])
    moments = [
        [
            *(panel.draw(now, colour, "particles") for panel in panels),
            _marker(step, values[step], colour),
        ]
        for now, step in zip(trajectory, steps, strict=True)
    ]
    narrows, count = len(set(result.bandwidths)) > 1, len(panels) + 1
    titles = [panel.title for panel in panels]
    figure = make_subplots(
        cols=count,
        column_widths=[0.58] * len(panels) + [0.42],
        subplot_titles=[*titles, f"{name} (jumps as the kernel narrows)" if narrows else name],
    )
    curve = dense_at_start(len(values), 500)
    line = go.Scatter(x=curve, y=values[curve], mode="lines", line_color=colour, showlegend=False)
    backdrops = [
        panel.draw(target, MUTED, "target").update(marker_size=8, line_width=2.5, opacity=0.7)
        for panel in panels
    ]
    figure.add_traces([*backdrops, line, *moments[-1]], rows=1, cols=[*range(1, count + 1)] * 2)
    figure.frames = [
        go.Frame(name=str(step), data=data, traces=[*range(count, 2 * count)])
        for step, data in zip(steps, moments, strict=True)
    ]
    for column, panel in enumerate(panels, 1):
        ends = [panel.draw(one, colour, "") for one in (target, trajectory[0], trajectory[-1])]
        _fix_axes(figure, column, panel, np.hstack([[end.x, end.y] for end in ends]))
    figure.update_traces(showlegend=False, col=2, row=1)
    figure.update_xaxes(title="step", col=count)
    figure.update_yaxes(
        type="linear" if values.min() < 0 else "log", exponentformat="power", col=count
    )
    figure.update_layout(**playback_controls([str(step) for step in steps]))
    return styled(figure, f"{name} flow. {result.message.split(':')[0].rstrip('.')}.", height=540)


def _panels(target: np.ndarray, columns: list[str]) -> list[_Panel]:
    """Points are drawn in a plane. Paths are drawn over time, and in a plane if they lie in one."""
    size = target.shape[-1]
    if target.ndim == 2:
        first, second = [*columns, "", ""][:2]
        title = "Particles" if size < 3 else f"Particles (2 of {size} coordinates)"
        return [_Panel(title, dots, first, second if size > 1 else "quantile", size > 1)]
    names = columns or [f"channel {at + 1}" for at in range(size)]
    over_time = [
        _Panel(f"Channel {at + 1} of {size}", partial(curves, channel=at), "time step", name)
        for at, name in enumerate(names[:2])
    ]
    if size == 2:
        return [_Panel("Paths", curves, names[0], names[1], True), over_time[0]]
    return over_time


def _fix_axes(figure: go.Figure, column: int, panel: _Panel, drawn: np.ndarray) -> None:
    """Invisible corners around the (2, k) `drawn` hold the axes still, at a true aspect ratio."""
    low, high = np.nanmin(drawn, 1), np.nanmax(drawn, 1)
    corners = dots(np.stack([low, high]), MUTED, "")
    figure.add_trace(corners.update(opacity=0, showlegend=False, hoverinfo="skip"), 1, column)
    axes, similar = figure.get_subplot(1, column), max(high - low) < 10 * min(high - low)
    axes.xaxis.title, axes.yaxis.title = panel.x_title, {"text": panel.y_title, "standoff": 4}
    axes.yaxis.scaleanchor = axes.yaxis.anchor if panel.is_plane and similar else None


def playback_controls(names: list[str]) -> dict[str, Any]:
    """The layout of Play and Pause buttons, and of a slider over the frames with these names."""

    def go_to(frames: list[Any] | None) -> dict[str, Any]:
        return {"method": "animate", "args": [frames, PLAYBACK]}

    buttons = [{"label": "Play", **go_to(None)}, {"label": "Pause", **go_to([None])}]
    stops = [{"label": name, **go_to([name])} for name in names]
    menu = {"type": "buttons", "direction": "left", "xanchor": "right", "x": 0.16, "y": -0.24}
    slider = {"active": len(names) - 1, "currentvalue": {"prefix": "step "}, "y": -0.13}
    return {
        "updatemenus": [{**menu, "buttons": buttons, "showactive": False}],
        "sliders": [{**slider, "steps": stops, "x": 0.17, "len": 0.83}],
    }


def _marker(step: int, value: float, colour: str) -> go.Scatter:
    marker = {"color": colour, "size": 10}
    return go.Scatter(x=[step], y=[value], mode="markers", marker=marker, showlegend=False)


def _numpy(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().double().numpy()


def _compact(values: np.ndarray) -> np.ndarray:
    """float32 halves the page, where an offset does not use up its digits."""
    return values.astype(np.float32) if np.abs(values).max() < 1e3 * np.ptp(values) else values
