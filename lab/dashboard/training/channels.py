"""Windows as they are compared on screen: a few paths and a histogram for each channel."""

from dataclasses import dataclass

import numpy as np

from lab.scores.view import View

PATHS_SHOWN = 16
_BINS = 40


@dataclass(frozen=True)
class Channel:
    """`paths` is (PATHS_SHOWN, T), and `values` is what the marginal counts."""

    paths: np.ndarray
    paths_are: str
    values: np.ndarray
    values_are: str


def channels(view: View, windows: np.ndarray) -> dict[str, Channel]:
    """By name, from (B, T, channels) in the data's units. A price is compared by its returns."""
    viewed, shown = view(windows), {}
    moving = [index for index in view.where("return", "walk") if view.columns[index].position == 0]
    all_moves = np.moveaxis(view.price_returns(viewed), -1, 0)
    for index, name, moves in zip(moving, view.price_names, all_moves, strict=True):
        column = view.columns[index]
        if column.kind == "walk":
            paths = viewed[:PATHS_SHOWN, :, index]
            shown[column.name] = Channel(paths, column.name, moves, f"changes of {column.name}")
        else:
            unit = "log return" if getattr(column.part, "log", True) else "change"
            paths = np.pad(moves[:PATHS_SHOWN].cumsum(1), ((0, 0), (1, 0)))
            shown[name] = Channel(paths, f"{name}, {unit} so far", moves, f"{unit}s of {name}")
    for index in view.where("level", "volume", "wick"):
        name, values = view.columns[index].name, viewed[..., index]
        shown[name] = Channel(values[:PATHS_SHOWN], name, values, name)
    return shown


def span(values: np.ndarray, tail: float = 0.0, margin: float = 0.1) -> tuple[float, float]:
    """A range that holds all of `values` but a share `tail` at each end, with a margin."""
    low, high = np.quantile(values, [tail, 1 - tail])
    room = margin * ((high - low) or abs(high) or 1.0)
    return float(low - room), float(high + room)


def bin_edges(real: np.ndarray) -> np.ndarray:
    return np.linspace(*span(real, tail=0.005), _BINS + 1)


def shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of `values` in each bin."""
    return np.histogram(values, edges)[0] / values.size
