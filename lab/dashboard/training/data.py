"""The tables that can be trained on without a download."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab.datasets import is_cached, load_table, ornstein_uhlenbeck, rough_volatility
from lab.errors import InputError
from lab.scores.samples import windows_table
from lab.tables.reading import ReadOptions, read_table
from lab.tables.table import Table

MAX_CHANNELS = 100
MAX_WINDOW = 500
SAMPLE = "Stock sample"

_SIMULATED_PATHS = 2_000
_DOWNLOADS = {"stocks": "The paper's stocks", "air": "Beijing air quality", "eeg": "EEG eye state"}

Load = Callable[[], Table]


@dataclass(frozen=True, eq=False)
class Uploaded:
    table: Table

    def __call__(self) -> Table:
        return self.table


def built_in() -> dict[str, Load]:
    """The shipped sample, the simulators, and whichever downloads are already here."""
    cached = {title: partial(load_table, n) for n, title in _DOWNLOADS.items() if is_cached(n)}
    return {
        SAMPLE: partial(load_table, "sample"),
        "Ornstein–Uhlenbeck": lambda: windows_table(
            ornstein_uhlenbeck(_SIMULATED_PATHS, seed=0), ("X",)
        ),
        "Rough volatility": lambda: windows_table(
            rough_volatility(_SIMULATED_PATHS, seed=0), ("log S", "log V")
        ),
        **cached,
    }


def read_upload(path: Path, options: ReadOptions) -> Load:
    table = read_table(path, options)
    if len(table.channels) > MAX_CHANNELS:
        raise InputError(
            f"{path.name} has {len(table.channels):,} channels, and the dashboard's limit is "
            f"{MAX_CHANNELS}. `lab fit` takes more."
        )
    return Uploaded(table)
