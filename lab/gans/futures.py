"""A fan of futures: the quantiles of sampled paths, drawn after the history they go on from."""

from datetime import tzinfo
from typing import TYPE_CHECKING, Any

import pandas as pd

from lab.errors import InputError
from lab.frames import as_pandas
from lab.tables.reading import ReadOptions, read_table
from lab.tables.table import Table
from lab.tables.zones import local_times

if TYPE_CHECKING:
    import plotly.graph_objects as go

LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
PATHS_SHOWN = 4


def fan_bands(futures: pd.DataFrame, channel: str, series: str | None = None) -> pd.DataFrame:
    """The quantiles of sampled futures, at each of their times.

    Parameters
    ----------
    futures : DataFrame
        What `Model.sample` gave.
    channel : str
        The channel to take.
    series : str, optional
        The series to take, if each path holds several. By default, the first.

    Returns
    -------
    DataFrame
        A row for each time, and a column for each level from 1% to 99%.

    Examples
    --------
    >>> from lab.gans.futures import fan_bands
    >>> futures = pd.DataFrame({"path": [0, 1, 2], "step": 7, "load": [1.0, 2.0, 3.0]})
    >>> fan_bands(futures, "load")
          0.01  0.05  0.25  0.50  0.75  0.95  0.99
    step
    7     1.02   1.1   1.5   2.0   2.5   2.9  2.98
    """
    return channel_paths(futures, channel, series)[0].quantile(LEVELS, axis=1).T


def fan_figure(
    history: Any,
    futures: pd.DataFrame,
    channel: str,
    series: str | None = None,
    actual: Any = None,
    title: str | None = None,
) -> "go.Figure":
    """Draw the end of a history, and then the bands of its futures with a few single paths.

    Parameters
    ----------
    history : str, Path, DataFrame or Table
        The rows that the futures go on from.
    futures, channel, series
        As for `fan_bands`.
    actual : str, Path, DataFrame or Table, optional
        What happened, to draw over the bands.
    title : str, optional
        By default it counts the futures and names the channel.

    Returns
    -------
    plotly Figure
        The fan chart.

    Examples
    --------
    >>> from lab.gans.futures import fan_figure
    >>> history = pd.DataFrame({"step": [0, 1, 2], "load": [1.5, 2.5, 2.0]})
    >>> futures = pd.DataFrame({"path": [0, 1, 2], "step": 3, "load": [1.0, 2.0, 3.0]})
    >>> [line.name for line in fan_figure(history, futures, "load").data[-2:]]
    ['median', 'history']
    """
    import plotly.graph_objects as go

    from lab.style import INK, REAL, SYNTHETIC, plain, styled, translucent

    paths, series = channel_paths(futures, channel, series)
    zone = getattr(paths.index, "tz", None)
    paths.index = local_times(paths.index)

    def shown(source: Any) -> pd.Series:
        values = channel_of(read_table(source, ReadOptions(absent="none")), channel, series, zone)
        return values.set_axis(local_times(values.index))

    past = shown(history).iloc[-max(2 * len(paths), 50) :]
    figure, bands = go.Figure(), paths.quantile(LEVELS, axis=1).T

    def line(values: pd.Series, name: str, colour: str, width: float, **more: Any) -> None:
        values = pd.concat([past.iloc[-1:], values]) if values is not past else values
        style = {"color": colour, "width": width}
        figure.add_scatter(x=values.index, y=values, name=name, mode="lines", line=style, **more)

    for low, high, opacity in zip(LEVELS[:3], LEVELS[:3:-1], (0.1, 0.16, 0.24), strict=True):
        line(bands[low], "", SYNTHETIC, 0, showlegend=False, hoverinfo="skip")
        name, shade = f"{high - low:.0%} of futures", translucent(SYNTHETIC, opacity)
        line(bands[high], name, SYNTHETIC, 0, fill="tonexty", fillcolor=shade, hoverinfo="x+y")
    for number, (_, path) in enumerate(paths.iloc[:, :PATHS_SHOWN].items()):
        line(path, "single futures", translucent(SYNTHETIC, 0.5), 1, showlegend=number == 0)
    line(bands[0.5], "median", SYNTHETIC, 2)
    line(past, "history", REAL, 2)
    if actual is not None:
        later = shown(actual)
        is_ahead = (later.index >= bands.index[0]) & (later.index <= bands.index[-1])
        line(later[is_ahead], "what happened", INK, 2)
    figure.update_yaxes(title=plain(channel))
    subject = plain(f"{series}'s {channel}" if series else channel)
    return styled(figure, title or f"{paths.shape[1]:,} futures of {subject}")


def channel_paths(
    futures: pd.DataFrame, channel: str, series: str | None
) -> tuple[pd.DataFrame, str | None]:
    """One channel with a column for each path, and the name of its series if it has one."""
    futures = as_pandas(futures)
    path, second = futures.columns[:2]
    has_series = pd.api.types.is_string_dtype(futures[second])
    if has_series:
        series = futures[second].iloc[0] if series is None else series
        futures = futures[futures[second] == series]
    if futures.empty or channel not in futures:
        absent = f"series {series!r}" if futures.empty else f"channel {channel!r}"
        raise InputError(f"The futures have no {absent}.")
    time = futures.columns[1 + has_series]
    return futures.pivot(index=time, columns=path, values=channel), series


def channel_of(
    table: Table, channel: str, series: str | None, zone: tzinfo | None = None
) -> pd.Series:
    """The known values of one channel of one series, by their stamps in `zone` or their own."""
    stamps = table.zone.stamps(pd.Index(table.times), zone) if table.zone else table.stamps
    names = [one.name for one in table.series]
    if series not in names and len(names) > 1:
        raise InputError(f"Choose `series` from those of the table: {', '.join(names[:20])}.")
    own = table.stack.series == (names.index(series) if series in names else 0)
    return pd.Series(table.stack_of([channel]).values[own, 0], stamps[own]).dropna()
