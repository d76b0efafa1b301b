"""Shapes, pictures and W2."""

import numpy as np
import pytest
from PIL import Image

import lab
from lab.clouds import SHAPES, picture_points, shape, w2


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("count", [1, 101])
def test_shapes_have_the_count_and_repeat(name, count):
    assert shape(name, count).shape == (count, 2)
    assert np.array_equal(shape(name, count), shape(name, count))


def test_the_rings_start_as_far_away_as_in_the_paper():
    assert w2(shape("blob"), shape("rings")) == pytest.approx(0.81, abs=0.01)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_w2_on_a_line_matches_sorted_points(scale):
    x, y = scale * np.random.default_rng(0).normal(size=(2, 50))
    assert w2(x, y) / np.sqrt(np.mean((np.sort(x) - np.sort(y)) ** 2)) == pytest.approx(1)


def corner(ink, paper, dtype=np.uint8):
    """An upright L: a bar down the left side and one along the bottom."""
    pixels = np.array([[paper] * 40] * 40, dtype=dtype)
    pixels[:, :8] = pixels[-8:] = ink
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("picture", "name"),
    [
        (corner(0, 255), "grey.jpg"),
        (corner((200, 40, 40), (255, 255, 255)), "red.gif"),
        (corner((0, 0, 0, 255), (0, 0, 0, 0)), "clear.png"),
        (corner((255, 255, 255, 255), (0, 0, 0, 0)), "white-on-clear.png"),
        (corner(9000, 60000, np.uint16), "deep.png"),
    ],
)
def test_points_fall_on_the_dark_pixels_upright(tmp_path, picture, name):
    picture.save(tmp_path / name)
    points = picture_points(tmp_path / name, 1000)
    assert (points.min(1) <= -0.6).all()
    assert 0.9 < points.max(0).min() <= 1


def test_unusable_pictures_are_refused(tmp_path, monkeypatch):
    Image.new("L", (9, 9)).save(tmp_path / "blank.png")
    (tmp_path / "text.png").write_text("not a picture")
    corner(0, 255).save(tmp_path / "large.png")
    monkeypatch.setattr("lab.clouds.shapes.MAX_PIXELS", 100)
    causes = {
        "blank": "one shade",
        "text": "cannot be read",
        "large": "pixels",
        "none": "not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(lab.InputError, match=cause):
            picture_points(tmp_path / f"{name}.png")
