"""The data sets by name: as tables in their own units, and as the paper's scaled windows."""

from collections.abc import Callable, Collection

import numpy as np

from lab.datasets import stocks, uci
from lab.datasets.simulators import ornstein_uhlenbeck, rough_volatility
from lab.errors import InputError
from lab.tables.table import Table

NAMES = ("ou", "rough_volatility", "sample", "stocks", "air", "eeg")

_LOADERS: dict[str, Callable[[], Table]] = {
    "sample": stocks.load_sample,
    "stocks": stocks.load_stocks,
    "air": uci.AIR.load,
    "eeg": uci.EEG.load,
}


def is_cached(name: str) -> bool:
    """Whether the data set `name` loads without a download."""
    _check_name(name, NAMES)
    files: dict[str, Collection] = {
        "stocks": stocks.FILES.values(),
        "air": [uci.AIR],
        "eeg": [uci.EEG],
    }
    return all(file.path.is_file() for file in files.get(name, ()))


def load_table(name: str) -> Table:
    """The table "sample", "stocks", "air" or "eeg" in its own units, with NaN for gaps.

    All but the sample are downloaded on first use.
    """
    _check_name(name, _LOADERS)
    return _LOADERS[name]()


def paper_windows(name: str, seed: int = 0) -> tuple[np.ndarray, tuple[str, ...]]:
    """Windows (B, T, d) in float32, scaled as the paper scales them, and the channels' names.

    Windows of real data are disjoint and in order of series and time. `seed` drives the simulators.
    """
    _check_name(name, NAMES)
    if name == "ou":
        return ornstein_uhlenbeck(10_000, seed=seed).astype(np.float32), ("X",)
    if name == "rough_volatility":
        return rough_volatility(20_000, seed=seed).astype(np.float32), ("log S", "log V")

    table = load_table(name)
    series = [one.values for one in table.series]
    if name == "air":
        windows = _to_unit_interval(_disjoint_windows(series, 24))
    elif name == "eeg":
        windows = _disjoint_windows([np.tanh((x - x.mean(0)) / (3 * x.std(0))) for x in series], 20)
    else:
        windows = _disjoint_windows([_to_unit_interval(values) for values in series], 20)
    return windows.astype(np.float32), table.channels


def _disjoint_windows(series: list[np.ndarray], length: int) -> np.ndarray:
    rows = np.concatenate([values[: len(values) - len(values) % length] for values in series])
    windows = rows.reshape(-1, length, rows.shape[1])
    return windows[~np.isnan(windows).any(axis=(1, 2))]


def _to_unit_interval(values: np.ndarray) -> np.ndarray:
    rows = values.reshape(-1, values.shape[-1])
    return (values - rows.min(axis=0)) / np.ptp(rows, axis=0)


def _check_name(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"There is no data set {name!r} here. Choose from: {', '.join(known)}.")
