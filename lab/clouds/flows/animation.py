"""A flow as an animation, and the marks that every picture of two clouds shares."""

from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.style import DIVERGENCE_COLOURS, MUTED, PALETTE, plain, styled

if TYPE_CHECKING:
    from lab.clouds import FlowResult

PLAYBACK = {
    "mode": "immediate",
    "frame": {"duration": 90, "redraw": False},
    "transition": {"duration": 0},
}
_MOST_POINTS = 2000


def dots(points: np.ndarray, colour: str, name: str, size: float = 5) -> go.Scatter:
    """Markers at the first two coordinates of (n, d) points. Points on a line go up by rank."""
    shown = points[spread(len(points), _MOST_POINTS)]
    x = shown[:, 0]
    y = shown[:, 1] if shown.shape[1] > 1 else (x.argsort().argsort() + 0.5) / len(x)
    marker = {"color": colour, "size": size}
    return go.Scatter(x=_compact(x), y=_compact(y), mode="markers", marker=marker, name=name)


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced indices below `length`, with the first and the last."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(int)


def _dense_at_start(length: int, count: int) -> np.ndarray:
    """Like `spread`, but closer together at the start, where a flow moves fastest."""
    if length <= count:
        return np.arange(length)
    return np.arange(count) + (np.linspace(0, 1, count) ** 3 * (length - count)).round().astype(int)


def flow_animation(
    result: "FlowResult", frames: int = 60, columns: tuple[str, ...] = ()
) -> go.Figure:
    """The particles in motion beside the falling value. `columns` name the coordinates."""
    trajectory, target, values = map(_numpy, (result.trajectory, result.target, result.values))
    ours = result.divergence in DIVERGENCE_COLOURS
    name = result.divergence.upper() if ours else plain(result.divergence)
    colour = DIVERGENCE_COLOURS.get(result.divergence, PALETTE[3])
    chosen = _dense_at_start(len(trajectory), max(frames, 2))
    steps = np.asarray(result.trajectory_steps)[chosen]
    moments = [
        [dots(points, colour, "particles"), _marker(step, values[step], colour)]
        for points, step in zip(trajectory[chosen], steps, strict=True)
    ]
    dimensions, curve = target.shape[1], _dense_at_start(len(values), 500)
    view = "Particles" if dimensions < 3 else f"Particles (2 of {dimensions} coordinates)"
    narrows = len(set(result.bandwidths)) > 1
    figure = make_subplots(
        cols=2,
        column_widths=[0.58, 0.42],
        subplot_titles=[view, f"{name}, which jumps as the bandwidth narrows" if narrows else name],
    )
    backdrop = dots(target, MUTED, "target", size=8).update(opacity=0.55)
    line = go.Scatter(x=curve, y=values[curve], mode="lines", line_color=colour, showlegend=False)
    figure.add_traces([backdrop, line, *moments[-1]], rows=1, cols=[1, 2, 1, 2])
    figure.frames = [
        go.Frame(name=str(step), data=data, traces=[2, 3])
        for step, data in zip(steps, moments, strict=True)
    ]
    # Invisible ends hold the axes still, while plotly keeps the aspect ratio.
    ends = np.concatenate([target, trajectory[0], trajectory[-1]])
    corners = dots(np.stack([ends.min(0), ends.max(0)]), colour, "")
    figure.add_trace(corners.update(opacity=0, showlegend=False, hoverinfo="skip"), row=1, col=1)
    labels = [plain(column) for column in columns] or ["", ""]
    figure.update_layout(
        xaxis_title=labels[0],
        yaxis_title=labels[1] if dimensions > 1 else "quantile",
        yaxis_scaleanchor="x" if _similar_extents(ends) else None,
        xaxis2_title="step",
        yaxis2={"type": "linear" if values.min() < 0 else "log", "exponentformat": "power"},
        **_controls([str(step) for step in steps]),
    )
    return styled(figure, f"{name} flow. {result.message.split(':')[0].rstrip('.')}.", height=540)


def _controls(names: list[str]) -> dict[str, Any]:
    def go_to(frames: list[Any] | None) -> dict[str, Any]:
        return {"method": "animate", "args": [frames, PLAYBACK]}

    buttons = [{"label": "Play", **go_to(None)}, {"label": "Pause", **go_to([None])}]
    stops = [{"label": name, **go_to([name])} for name in names]
    menu = {"type": "buttons", "direction": "left", "xanchor": "left", "x": 0, "y": -0.24}
    slider = {"active": len(names) - 1, "currentvalue": {"prefix": "step "}, "y": -0.13}
    return {
        "updatemenus": [{**menu, "buttons": buttons, "showactive": False}],
        "sliders": [{**slider, "steps": stops, "x": 0.17, "len": 0.83}],
    }


def _marker(step: int, value: float, colour: str) -> go.Scatter:
    marker = {"color": colour, "size": 10}
    return go.Scatter(x=[step], y=[value], mode="markers", marker=marker, showlegend=False)


def _similar_extents(points: np.ndarray) -> bool:
    extents = np.ptp(points[:, :2], axis=0)
    return len(extents) == 2 and extents.max() < 10 * extents.min()


def _numpy(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().double().numpy()


def _compact(values: np.ndarray) -> np.ndarray:
    """float32 halves the page, where an offset does not use up its digits."""
    return values.astype(np.float32) if np.abs(values).max() < 1e3 * np.ptp(values) else values
