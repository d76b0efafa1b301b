"""The PCF-GAN paper's data sets by name: as tables in their own units, and as scaled windows."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lab.checks import one_of, whole
from lab.datasets import downloads, stocks
from lab.datasets.simulators import fractional_brownian, ornstein_uhlenbeck, rough_volatility
from lab.datasets.stocks import stock_sample_path
from lab.errors import InputError
from lab.tables.table import Table

__all__ = [
    "NAMES",
    "data_files",
    "fractional_brownian",
    "is_cached",
    "load_table",
    "ornstein_uhlenbeck",
    "paper_windows",
    "rough_volatility",
    "stock_sample_path",
]

NAMES = ("ou", "rough_volatility", "sample", "stocks", "air", "eeg")

_SIMULATORS: dict[str, tuple[Callable[..., np.ndarray], int, tuple[str, ...]]] = {
    "ou": (ornstein_uhlenbeck, 10_000, ("X",)),
    "rough_volatility": (rough_volatility, 20_000, ("log S", "log V")),
}
_LOADERS: dict[str, Callable[[], Table]] = {
    "sample": stocks.load_sample,
    "stocks": stocks.load_stocks,
    "air": downloads.AIR.load,
    "eeg": downloads.EEG.load,
}


def data_files(name: str) -> list[Path]:
    """The files that the data set `name` is read from. A simulated one has none."""
    return {
        "sample": [stock_sample_path()],
        "stocks": [file.path for file in stocks.FILES.values()],
        "air": [downloads.AIR.path],
        "eeg": [downloads.EEG.path],
    }.get(one_of(name, "name", NAMES), [])


def is_cached(name: str) -> bool:
    """Return whether a data set loads without a download.

    Parameters
    ----------
    name : str
        A name that `paper_windows` takes.

    Examples
    --------
    >>> lab.datasets.is_cached("sample")
    True
    """
    return all(path.is_file() for path in data_files(name))


def load_table(name: str) -> Table:
    """Load one of the real data sets, in its own units.

    Parameters
    ----------
    name : {"sample", "stocks", "air", "eeg"}
        The five stocks that ship with the lab, or the PCF-GAN paper's ten stocks, air quality or
        EEG. All but the sample are downloaded on first use.

    Returns
    -------
    Table
        Its `series` and `channels`, with NaN for gaps. `lab.fit` takes it as it is.

    Examples
    --------
    >>> lab.datasets.load_table("sample").channels
    ('Open', 'High', 'Low', 'Close', 'Volume')
    """
    return _LOADERS[one_of(name, "name", _LOADERS)]()


def paper_windows(
    name: str, seed: int = 0, *, count: int | None = None, process: Mapping[str, Any] | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Windows of a data set, cut and scaled as the PCF-GAN paper does.

    Windows of real data are disjoint and in order of series and time.

    Parameters
    ----------
    name : {"ou", "rough_volatility", "sample", "stocks", "air", "eeg"}
        A simulated process, or a table of `load_table`.
    seed : int
        Draws the simulation, or the choice of windows.
    count : int, optional
        Simulate this many, or keep a random choice of the real ones. By default there are 10,000 of
        "ou", 20,000 of "rough_volatility", and all the real ones.
    process : dict, optional
        Arguments of the simulator, such as `{"hurst": 0.1}`.

    Returns
    -------
    windows : ndarray (B, T, d)
        The windows, in float32.
    channels : tuple of str
        The channels' names.

    Examples
    --------
    >>> windows, channels = lab.datasets.paper_windows("ou", count=8)
    >>> windows.shape, channels
    ((8, 64, 1), ('X',))
    """
    name = one_of(name, "name", NAMES)
    if name in _SIMULATORS:
        simulate, usual, channels = _SIMULATORS[name]
        # BLAS rounds by its number of threads, and a checkpoint resumes only on the same values.
        with threadpool_limits(1, "blas"):
            paths = simulate(usual if count is None else count, seed=seed, **process or {})
        return paths.astype(np.float32), channels
    if process:
        raise InputError(f"`process` is for simulated data, and {name!r} is real.")

    table = load_table(name)
    series = [one.values for one in table.series]
    if name == "air":
        windows = _to_unit_interval(_disjoint_windows(series, 24))
    elif name == "eeg":
        windows = _disjoint_windows([np.tanh((x - x.mean(0)) / (3 * x.std(0))) for x in series], 20)
    else:
        windows = _disjoint_windows([_to_unit_interval(values) for values in series], 20)
    if count is not None:
        if whole(count, "count") > len(windows):
            raise InputError(f"{name!r} has {len(windows):,} windows, fewer than {count:,}.")
        windows = windows[np.sort(np.random.default_rng(seed).permutation(len(windows))[:count])]
    return windows.astype(np.float32), table.channels


def _disjoint_windows(series: list[np.ndarray], length: int) -> np.ndarray:
    rows = np.concatenate([values[: len(values) - len(values) % length] for values in series])
    windows = rows.reshape(-1, length, rows.shape[1])
    return windows[~np.isnan(windows).any(axis=(1, 2))]


def _to_unit_interval(values: np.ndarray) -> np.ndarray:
    rows = values.reshape(-1, values.shape[-1])
    return (values - rows.min(axis=0)) / np.ptp(rows, axis=0)
