"""What the Training tab hands back: the model file, and a table of samples."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from lab.gans import Model
from lab.tables.writing import csv_text

MOST_PATHS = 1_000
_MOST_VALUES = 1_000_000  # about 20 MB of text


def model_file(model: Model) -> io.BytesIO:
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.safetensors")
        return io.BytesIO(path.read_bytes())


def sample_count(model: Model) -> int:
    return min(MOST_PATHS, _MOST_VALUES // (model.header.window * len(model.header.space.channels)))


def sample_file(model: Model) -> io.StringIO:
    """What `lab sample` writes for the model's own seed."""
    return io.StringIO(csv_text(model.sample(sample_count(model), seed=model.header.seed)))
