from xml.etree import ElementTree

import numpy as np
import pytest

from lab.sketch import Line, sketch


def drawn(panels, **options):
    """The first line's points, and the place of each text."""
    svg = ElementTree.fromstring(sketch(panels, **options))
    pairs = svg.find(".//{*}polyline").get("points").split()
    texts = {t.text: (float(t.get("x")), float(t.get("y"))) for t in svg.iterfind(".//{*}text")}
    return np.array([pair.split(",") for pair in pairs], float), texts


def test_a_point_lies_at_the_ticks_of_its_values():
    line = Line(np.array([[0, -0.43], [1000, 0.2], [2000, np.nan], [4100, 0.4]]), "red")
    points, texts = drawn({"<b>loss</b>": [line]})
    assert len(points) == 3
    assert points[1] == pytest.approx([texts["1,000"][0], texts["0.2"][1] - 4], abs=1)
    assert points[0, 1] > points[2, 1]  # SVG counts downward
    assert "<b>loss</b>" in texts


def test_a_plane_keeps_a_shapes_proportions():
    points, _ = drawn({"": [Line(np.array([[0, 0], [3, 2]]), "red")]}, plane=True)
    assert np.divide(*np.ptp(points, axis=0)) == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize("count", [0, 1])
def test_a_curve_that_has_hardly_begun_is_drawn_without_nan(count):
    assert "nan" not in sketch({"loss": [Line(np.ones((count, 2)), "red")]})
