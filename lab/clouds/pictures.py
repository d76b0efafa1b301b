"""Points drawn from the dark pixels of a picture."""

from pathlib import Path

import numpy as np

from lab.checks import whole
from lab.errors import InputError
from lab.files import PathLike

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS = 50_000_000

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")
_WORKING_SIZE = (1024, 1024)


def picture_points(path: PathLike, count: int = 240, seed: int = 0) -> np.ndarray:
    """(count, 2) points spread evenly over a picture's dark pixels, upright, within [-1, 1]^2.

    Dark means nearer to the picture's darkest shade than to its lightest. Clear pixels are light.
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
