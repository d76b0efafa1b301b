"""The notebook on the development: its parameters, and its picture of a rolling ball."""

from typing import Any

import numpy as np
from ipywidgets import HTML, FloatSlider, VBox
from pydantic import PositiveInt

from lab.experiments.notebook import StepParameters
from lab.paths import develop
from lab.sketch import Line, sketch
from lab.style import GRID, MUTED, REAL, SYNTHETIC

# Moving along x turns a ball about the y axis, and moving along y turns it about the x axis.
ROLLING = np.array(
    [[[[0, 0, 1], [0, 0, 0], [-1, 0, 0]], [[0, 0, 0], [0, 0, 1], [0, -1, 0]]]], float
)


class DevelopmentParameters(StepParameters):
    """The settings of the maps that are trained, and of the samples that they tell apart."""

    order: PositiveInt = 10
    n_maps: PositiveInt = 6
    sample_size: PositiveInt = 128


def figure_of_eight(twist: float) -> np.ndarray:
    """A closed (120, 2) path: a circle at `twist` 0, and a figure of eight at 1."""
    angle = np.linspace(0, 2 * np.pi, 120)
    return 0.6 * np.column_stack(
        [1 - np.cos(angle), (1 - twist) * np.sin(angle) + twist * np.sin(2 * angle) / 2]
    )


def pole_track(path: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """The north pole's (T, 3) track under the development of each prefix of a (T, 2) path."""
    return develop(path[None], scale * ROLLING, prefixes=True)[0, :, 0, :, 2].real


def rolling_picture(path: np.ndarray, scale: float = 1.0) -> str:
    """A (T, 2) path beside its track on the sphere, as SVG."""
    angle = np.linspace(0, 2 * np.pi, 90)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    parallels = [
        Line(_projected(np.c_[np.cos(latitude) * circle, np.full(90, np.sin(latitude))]), GRID, 1.5)
        for latitude in np.radians(np.arange(-60, 90, 30))
    ]
    track = Line(_projected(pole_track(path, scale)), SYNTHETIC, marks_ends=True)
    panels = {
        "the path": [Line(path, REAL, marks_ends=True)],
        "its development, acting on the north pole": [*parallels, Line(circle, MUTED, 1), track],
    }
    return sketch(panels, plane=True)


class RollingBall(VBox):
    """`rolling_picture`, with sliders for the size of the map and the shape of the path."""

    def __init__(self) -> None:
        self.scale = FloatSlider(1.0, min=0.05, max=4, step=0.05, description="map size")
        self.twist = FloatSlider(0.0, min=0, max=1, step=0.02, description="figure of 8")
        self.picture = HTML()
        super().__init__([self.scale, self.twist, self.picture])
        for slider in (self.scale, self.twist):
            slider.observe(self._draw, "value")
        self._draw()

    def _draw(self, *_: object) -> None:
        self.picture.value = rolling_picture(figure_of_eight(self.twist.value), self.scale.value)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where no widget can run, the picture stands alone."""
        return super()._repr_mimebundle_(**options) | {"image/svg+xml": self.picture.value}


def _projected(points: np.ndarray) -> np.ndarray:
    """Project (n, 3) points to (n, 2), as seen from 35 degrees above the equator."""
    tilt = np.radians(35)
    return points @ np.array([[0, 1, 0], [-np.sin(tilt), 0, np.cos(tilt)]]).T
