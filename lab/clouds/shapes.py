"""Named clouds of points and of paths, drawn from formulas, and the dark pixels of pictures."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator

from lab.checks import one_of, whole
from lab.errors import InputError
from lab.files import PathLike

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS = 50_000_000

Size = tuple[int, int, int]

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")
_WORKING_SIZE = (1024, 1024)


def shape(name: str, count: int = 240, seed: int = 0) -> np.ndarray:
    """Draw points of a named shape in the plane.

    Parameters
    ----------
    name : {"blob", "rings", "heart", "spiral", "moons", "gaussian", "mixture"}
        The shape. The KKL paper moves the blob onto the rings.
    count, seed : int
        The number of points, and the seed that draws them.

    Returns
    -------
    ndarray (count, 2)
        The points.

    Examples
    --------
    >>> lab.clouds.shape("heart", 100).shape
    (100, 2)
    """
    draw = SHAPES[one_of(name, "shape", SHAPES)]
    return draw(whole(count, "count"), np.random.default_rng(whole(seed, "seed", 0)))


def _rings(count: int, rng: Generator) -> np.ndarray:
    """The KKL paper's target: evenly spaced points on three circles of radius 0.3."""
    sizes = [len(part) for part in np.array_split(np.arange(count), 3)]
    circles = [_polar(0.3, np.linspace(0, 2 * np.pi, size, endpoint=False)) for size in sizes]
    return np.concatenate([circle - [0, 0.75 * index] for index, circle in enumerate(circles)])


def _blob(count: int, rng: Generator) -> np.ndarray:
    """The KKL paper's source: nearly a single point, on the first ring."""
    return rng.normal([0, -0.3], 0.01, (count, 2))


def _heart(count: int, rng: Generator) -> np.ndarray:
    """Uniform on u^2 + (v - |u|^(2/3))^2 <= 1: a disc, sheared in a way that preserves area."""
    u, v = _polar(np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)).T
    return np.column_stack([0.8 * u, 0.64 * (v + np.abs(u) ** (2 / 3) - 0.25)])


def _spiral(count: int, rng: Generator) -> np.ndarray:
    """A band of width 0.1 along two and a half turns of an Archimedean spiral."""
    along = np.sqrt(rng.uniform(0.01, 1, count))
    return _polar(0.95 * along + rng.uniform(-0.05, 0.05, count), 5 * np.pi * along)


def _moons(count: int, rng: Generator) -> np.ndarray:
    """Two interleaved half circles, with a little noise."""
    arcs = _polar(0.6, rng.uniform(0, np.pi, count)) - [0.3, 0.15]
    arcs[count // 2 :] *= -1
    return arcs + rng.normal(0, 0.03, (count, 2))


def _gaussian(count: int, rng: Generator) -> np.ndarray:
    return rng.normal(0, 0.35, (count, 2))


def _mixture(count: int, rng: Generator) -> np.ndarray:
    """Eight narrow Gaussians on a circle."""
    return rng.normal(_polar(0.8, np.arange(count) * np.pi / 4), 0.06)


def _polar(radius: float | np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


SHAPES: dict[str, Callable[[int, Generator], np.ndarray]] = {
    "blob": _blob,
    "rings": _rings,
    "heart": _heart,
    "spiral": _spiral,
    "moons": _moons,
    "gaussian": _gaussian,
    "mixture": _mixture,
}


def path_shape(
    name: str, count: int = 128, length: int = 24, channels: int = 2, seed: int = 0
) -> np.ndarray:
    """Draw paths of a named law.

    Parameters
    ----------
    name : {"brownian", "circles", "waves", "forks"}
        Brownian motion, noisy turns of a circle, damped oscillations, or paths that branch.
    count, length, channels : int
        The numbers of paths, of steps and of channels.
    seed : int
        Draws the paths.

    Returns
    -------
    ndarray (count, length, channels)
        The paths.

    Examples
    --------
    >>> lab.clouds.path_shape("circles", 8).shape
    (8, 24, 2)
    """
    draw = PATH_SHAPES[one_of(name, "shape", PATH_SHAPES)]
    size = whole(count, "count"), whole(length, "length", 2), whole(channels, "channels")
    return draw(size, np.random.default_rng(whole(seed, "seed", 0)))


def _brownian(size: Size, rng: Generator) -> np.ndarray:
    """Standard Brownian motion up to time 1."""
    return rng.normal(0, size[1] ** -0.5, size).cumsum(1)


def _circles(size: Size, rng: Generator) -> np.ndarray:
    """One turn from a random angle, with a little noise. Each channel lags by a quarter turn."""
    count, length, channels = size
    angles = np.linspace(0, 2 * np.pi, length)[:, None] - np.arange(channels) * np.pi / 2
    radii, starts = rng.uniform(0.6, 1, (count, 1, 1)), rng.uniform(0, 2 * np.pi, (count, 1, 1))
    return rng.normal(radii * np.cos(starts + angles), 0.01)


def _waves(size: Size, rng: Generator) -> np.ndarray:
    """A smooth, damped oscillation from zero in each channel, of one to two periods."""
    times, each = np.linspace(0, 1, size[1])[:, None], (size[0], 1, size[2])
    return (
        rng.uniform(0.7, 1.3, each)
        * np.sin(2 * np.pi * rng.uniform(1, 2, each) * times)
        * np.exp(-times)
    )


def _forks(size: Size, rng: Generator) -> np.ndarray:
    """Paths that leave zero together, and at half time branch to -1 or 1 in each channel."""
    ramp = np.linspace(-1, 1, size[1]).clip(0)[:, None]
    return rng.choice([-1, 1], (size[0], 1, size[2])) * ramp + 0.15 * _brownian(size, rng)


PATH_SHAPES: dict[str, Callable[[Size, Generator], np.ndarray]] = {
    "brownian": _brownian,
    "circles": _circles,
    "waves": _waves,
    "forks": _forks,
}


def picture_points(path: PathLike, count: int = 240, seed: int = 0) -> np.ndarray:
    """Spread points evenly over a picture's dark pixels.

    Dark means nearer to the picture's darkest shade than to its lightest. Clear pixels are light.

    Parameters
    ----------
    path : str or Path
        A PNG, JPEG, GIF, BMP, WebP or TIFF file of up to 50 million pixels.
    count, seed : int
        The number of points, and the seed that draws them.

    Returns
    -------
    ndarray (count, 2)
        The points, upright and within [-1, 1]^2.

    Examples
    --------
    >>> from PIL import Image
    >>> Image.radial_gradient("L").save("disc.png")
    >>> lab.clouds.picture_points("disc.png", 100).shape
    (100, 2)
    """
    count, rng = whole(count, "count"), np.random.default_rng(whole(seed, "seed", 0))
    shades = _shades(Path(path))
    rows, columns = np.nonzero(shades < (shades.min() + shades.max()) / 2)
    if len(rows) == 0:
        raise InputError(f"{Path(path).name} is all one shade. Use a dark shape on a light ground.")
    pixels = np.column_stack([columns, -rows])
    low, high = pixels.min(0) - 0.5, pixels.max(0) + 0.5
    chosen = rng.choice(pixels, count, replace=count > len(pixels))
    points = chosen + rng.uniform(-0.5, 0.5, (count, 2))
    return (2 * points - low - high) / (high - low).max()


def _shades(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    too_large = InputError(f"{path.name} has over {MAX_PIXELS:,} pixels. Scale it down first.")
    try:
        with Image.open(path, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            picture = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, SyntaxError) as error:
        kinds = ", ".join(_FORMATS)
        raise InputError(f"{path.name} cannot be read as a picture ({kinds}).") from error
    if picture.has_transparency_data:
        ink = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", ink.size, "white"), ink)
        if picture.convert("L").getextrema() == (255, 255):  # a white shape on a clear ground
            picture = ImageOps.invert(ink.getchannel("A"))
    grey = picture.convert("F")
    grey.thumbnail(_WORKING_SIZE, Image.Resampling.BOX)
    return np.asarray(grey)
