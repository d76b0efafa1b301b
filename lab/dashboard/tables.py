"""The tables of series that a menu can name: those that need no download, and uploads."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from lab.dashboard.transfers import Upload, check_columns, check_format
from lab.datasets import is_cached, load_table, ornstein_uhlenbeck, rough_volatility
from lab.gans import Model
from lab.scores.samples import windows_table
from lab.tables.options import ReadOptions
from lab.tables.reading import read_table
from lab.tables.table import Table

MAX_CHANNELS = 100
SAMPLE = "Stock sample"

_SIMULATED_PATHS = 2_000
_DOWNLOADS = {"stocks": "The paper's stocks", "air": "Beijing air quality", "eeg": "EEG eye state"}


def built_in() -> dict[str, Callable[[], Table]]:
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


def chosen_table(choice: str | Upload, model: Model | None = None) -> Table:
    """The same choice always gives the same object, so a table is read and analysed once.

    For a `model`, an upload's columns have the roles that they had in its training data.
    """
    if isinstance(choice, str):
        return _load(choice)
    if model is None:
        return choice.read(partial(_read_upload, None), key="no model")
    space = model.header.space
    roles = space.channels, space.calendar, model.objective.expected_columns()
    return choice.read(partial(_read_upload, model), key=repr(roles))


@cache
def _load(name: str) -> Table:
    return built_in()[name]()


def _read_upload(model: Model | None, path: Path, options: ReadOptions) -> Table:
    check_format(path)
    table = model.read(path, vars(options)) if model else read_table(path, options)
    check_columns(path, table.channels, MAX_CHANNELS)
    return table
