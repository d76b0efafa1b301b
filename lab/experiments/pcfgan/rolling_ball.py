"""The development of a planar path, drawn as the track of a ball that rolls along it."""

import numpy as np
import plotly.graph_objects as go
from ipywidgets import FloatSlider, VBox
from plotly.subplots import make_subplots

from lab.experiments.pcfgan.development import figure_of_eight, rolled
from lab.style import REAL, SYNTHETIC, styled


def rolling_figure(path: np.ndarray, scale: float = 1.0) -> go.Figure:
    """A (T, 2) path beside its track on the sphere."""
    figure = make_subplots(
        1,
        2,
        column_titles=["the path", "its development, acting on the north pole"],
    )
    angle = np.linspace(0, 2 * np.pi, 90)
    for latitude in np.radians(np.arange(-60, 90, 30)):
        ring = np.cos(latitude) * np.exp(1j * angle)
        x, y = _seen(np.column_stack([ring.real, ring.imag, np.full(90, np.sin(latitude))]))
        figure.add_scatter(x=x, y=y, line={"color": "#DDE2E7", "width": 1}, row=1, col=2)
    figure.add_scatter(x=np.cos(angle), y=np.sin(angle), line_color="#C5CBD3", row=1, col=2)
    for column, colour in enumerate((REAL, SYNTHETIC), 1):
        ends = {"size": [9, *[0] * (len(path) - 2), 9], "opacity": 1, "line_width": 0}
        figure.add_scatter(mode="lines+markers", line_color=colour, marker=ends, row=1, col=column)
    _draw(figure, path, scale)
    figure.update_yaxes(scaleanchor="x", col=1).update_xaxes(visible=False, col=2)
    figure.update_yaxes(scaleanchor="x2", visible=False, col=2)
    return styled(figure, height=420).update_layout(showlegend=False, hovermode=False)


def rolling_sliders() -> VBox:
    """`rolling_figure`, with sliders for the path's shape and the size of the map."""
    scale = FloatSlider(1.0, min=0.05, max=4, step=0.05, description="map size")
    twist = FloatSlider(0.0, min=0, max=1, step=0.02, description="figure of 8")
    figure = go.FigureWidget(rolling_figure(figure_of_eight(twist.value), scale.value))
    for slider in (scale, twist):
        slider.observe(lambda _: _draw(figure, figure_of_eight(twist.value), scale.value), "value")
    return VBox([scale, twist, figure])


def _draw(figure: go.Figure, path: np.ndarray, scale: float) -> None:
    with figure.batch_update():
        figure.data[-2].x, figure.data[-2].y = path.T.tolist()
        figure.data[-1].x, figure.data[-1].y = _seen(rolled(path, scale)).tolist()


def _seen(points: np.ndarray) -> np.ndarray:
    """(n, 3) points as seen from 35 degrees above the equator: (2, n)."""
    tilt = np.radians(35)
    return np.array([[0, 1, 0], [-np.sin(tilt), 0, np.cos(tilt)]]) @ points.T
