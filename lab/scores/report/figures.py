"""A report's figures. Each is a few charts, which the page lays out to fit the screen."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab import style
from lab.scores.report import Report
from lab.scores.report.aggregates import shared_edges, shared_range
from lab.scores.report.copying import HELD_OUT
from lab.scores.report.gaps import Statistics, autocorrelations
from lab.scores.report.measures import Panel
from lab.scores.samples import REAL, SYNTHETIC, Side
from lab.tables.space.rounding import significant
from lab.tables.stack import finite
from lab.tables.windows import Windows

_MOST_CHARTS, _LAGS, _BINS = 12, 10, 40
_COLOURS = {"real": style.REAL, SYNTHETIC: style.SYNTHETIC, HELD_OUT: style.PALETTE[2]}
_SHARES = {"tickformat": ".0%", "nticks": 5, "rangemode": "tozero"}
_DOTS = {"mode": "lines+markers", "marker_size": 4}


class Chart(NamedTuple):
    """One pair of axes. The `title` is plain text."""

    title: str
    traces: list[Any]
    xaxis: dict[str, Any] | None = None
    yaxis: dict[str, Any] | None = None

    def figure(self) -> go.Figure:
        """The chart by itself, with neither title nor legend."""
        figure = go.Figure(self.traces, {"xaxis": self.xaxis, "yaxis": self.yaxis})
        figure.update_xaxes(title_font_size=13, title_standoff=2)
        margin = {"t": 8, "b": 30, "l": 45, "r": 12}
        return style.styled(figure, height=220).update_layout(showlegend=False, margin=margin)


def combined(charts: list[Chart]) -> go.Figure:
    """The charts in a grid, as one figure."""
    width = min(len(charts), 3 if len(charts) % 3 == 0 else 2)
    rows, titles = -(-len(charts) // width), [style.plain(chart.title) for chart in charts]
    figure = make_subplots(rows, width, subplot_titles=titles, vertical_spacing=0.38 / rows)
    for number, chart in enumerate(charts):
        place = {"row": number // width + 1, "col": number % width + 1}
        for trace in chart.traces:
            is_new = trace.name not in {None, *(drawn.name for drawn in figure.data)}
            figure.add_trace(trace.update(showlegend=is_new, legendgroup=trace.name), **place)
        figure.update_xaxes(chart.xaxis, **place).update_yaxes(chart.yaxis, **place)
    figure.update_xaxes(title_font_size=13, title_standoff=2)
    figure.update_yaxes(showticklabels=False, selector={"type": "category"})
    figure.update_yaxes(showticklabels=True, col=1)
    return style.styled(figure, height=220 * rows + 90)


def band(x: Any, one: Any, other: Any, colour: str, opacity: float) -> go.Scatter:
    """The shaded area between two curves over `x`."""
    outline = go.Scatter(x=np.r_[x, x[::-1]], y=np.r_[one, other[::-1]], mode="none")
    fill = style.translucent(colour, opacity)
    return outline.update(fill="toself", fillcolor=fill, hoverinfo="skip")


def charts_of(report: Report, real_rows: bool) -> dict[str, list[Chart]]:
    """The charts of each figure that applies, by its title.

    Without `real_rows` no path is drawn, not even a synthetic one, which may be a copy.
    """
    samples, measures = report.samples, report.measures
    sides = {"real": samples.real, SYNTHETIC: samples.synthetic}
    statistics = Statistics(samples.view, samples.real.viewed)
    # Where real rows may be shown, no series needs to hide among the others.
    series = {name: s.table.stack.series[s.starts] * (not real_rows) for name, s in sides.items()}
    found = {}
    if real_rows and report.horizon:
        found["Whole paths"] = list(_examples(report, sides, report.horizon + 1))
    if real_rows:
        found["Example windows"] = list(_examples(report, sides, samples.window))
    viewed = {side: own.viewed for side, own in sides.items()}
    found["Marginals"] = [
        _marginal(name, {side: _pooled(viewed[side][..., at], series[side]) for side in sides})
        for at, name in _worst(report, "distribution")
    ]
    curves = np.array([autocorrelations(statistics.clipped(x), _LAGS) for x in viewed.values()])
    scale = {"range": [min(curves.min(), 0) - 0.1, max(curves.max(), 0.2) + 0.1]}
    found["Autocorrelation"] = [
        _by_lag(name, curves[0, at], curves[1, at], scale)
        for at, name in _worst(report, "autocorrelation")
    ]
    if len(names := [column.name for column in samples.view.columns]) > 1:
        real, synthetic = map(statistics.cross_correlation, viewed.values())
        found["Cross-correlation"] = _heat_maps(Panel("", names, real, synthetic))
    found["Tails and volatility clustering"] = list(_prices(statistics, viewed, series))
    for key, measure in measures.items():
        draw = {"labels": _bars, "series_correlation": _heat_maps}.get(key, _curves)
        if charts := [chart for panel in measure.panels[:6] for chart in draw(panel)]:
            found[measure.title] = charts[:6]
    found["Copying"] = [_copying(report.closeness)]
    return {title: charts for title, charts in found.items() if charts}


def _line(side: str, x: Any, y: Any, **look: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y, name=side, mode="lines", marker_color=_COLOURS[side]).update(look)


def _worst(report: Report, key: str) -> list[tuple[int, str]]:
    """The places and names of the columns to draw: all of them, or those with the largest gaps."""
    names, measure = [c.name for c in report.samples.view.columns], report.measures.get(key)
    gaps = [measure.by_channel[name] if measure else 0 for name in names]
    return [(at, names[at]) for at in sorted(np.argsort(gaps)[-_MOST_CHARTS:])]


def _pooled(windows: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All values of (B, T) `windows` that come from (B,) `series`, and the series of each."""
    return windows.ravel(), np.repeat(series, windows.shape[1])


def _examples(report: Report, sides: Mapping[str, Side], length: int) -> Iterator[Chart]:
    """Paths of the three channels that lie furthest off. A price starts at 100."""
    view, rng, level = report.samples.view, np.random.default_rng(0), report.measures.get("level")
    gaps, paths = level.by_channel if level else {}, {}
    parts = {view.channels[c.part.channel]: c.part for c in view.columns if c.part.summed}
    for side, own in sides.items():
        starts = own.starts
        if length > own.every.length:  # a missing cell shows as a break in the line
            starts = Windows.with_gaps(own.table.stack, length).starts
            starts = starts[np.isfinite(own.every.rows[starts]).all(axis=1)]
        paths[side] = own.every.rows[rng.permutation(starts)[:8, None] + np.arange(length)]
    for name in sorted(parts, key=lambda name: -gaps.get(name, 0))[:3]:
        part, unit = parts[name], ""
        count = 8 if part.wanders else max(1, 500 // length)  # a few long levels fill a chart
        shown = {side: drawn[:count, :, part.channel] for side, drawn in paths.items()}
        for side, values in shown.items():
            if part.scales and not part.wanders:
                unit, values = ", over its mean", values / np.nanmean(values + 1e-300, 1)[:, None]
            elif part.wanders and part.log and name not in gaps:
                unit, values = ", from 100", 100 * values / np.where(values, values, np.nan)[:, :1]
            shown[side] = values
        both = finite(np.vstack([*shown.values()]))
        scale = {"range": [both.min(), both.max()]} if len(both) else None
        for side, values in shown.items():
            lines = [_line(side, None, path, line_width=1.2, opacity=0.7) for path in values]
            yield Chart(f"{name}{unit}: {side}", lines, {"title": "step"}, scale)


def _marginal(name: str, sides: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Chart:
    """Histograms on one grid of round numbers. A merged bin has the mean height of its parts."""
    ends = np.array([shared_range(*side, 0.005) for side in sides.values()])
    low, high = ends.min(), ends.max()
    real = sides["real"][0]
    distinct, size = np.unique(real[(low <= real) & (real <= high)]), (high - low) / _BINS or 1
    # Whole ticks go to a bin, or quantised data would look like a comb.
    is_quantised = 1 < len(distinct) < min(200, len(real) / 2)
    tick = significant(np.median(np.diff(distinct)), 3) if is_quantised else significant(size, 1)
    size = tick * max(round(size / tick), 1)
    grid = size * (low // size + np.arange((high - low) // size + 4)) - is_quantised * tick / 2
    lines = []
    for side, (values, series) in sides.items():
        if len(edges := shared_edges(values, series, grid)):
            shares = np.diff(np.searchsorted(np.sort(values), edges)) / len(values)
            heights = shares * size / np.diff(edges)
            look = {"fill": "tozeroy", "fillcolor": style.translucent(_COLOURS[side], 0.15)}
            lines.append(_line(side, edges, np.r_[heights, heights[-1]], line_shape="hv", **look))
    return Chart(name, lines, None, _SHARES)


def _by_lag(title: str, real: np.ndarray, synthetic: np.ndarray, yaxis: dict[str, Any]) -> Chart:
    (chart,) = _curves(Panel(title, np.arange(len(real)) + 1, real, synthetic))
    return chart._replace(yaxis=yaxis)


def _prices(
    statistics: Statistics, viewed: Mapping[str, np.ndarray], series: Mapping[str, np.ndarray]
) -> Iterator[Chart]:
    view = statistics.view
    for at, name in enumerate(view.price_names[:3]):
        tails = []
        for side, windows in viewed.items():
            sizes, holders = _pooled(np.abs(view.price_returns(windows)[..., at]), series[side])
            grid = np.linspace(0, significant(shared_range(sizes, holders)[1], 1), _BINS + 1)
            edges = shared_edges(sizes, holders, grid)[:-1]
            tails.append(_line(side, edges, np.mean(sizes[:, None] >= edges, axis=0)))
        yaxis = {"type": "log", "dtick": 1, "tickformat": "~%"}
        yield Chart(f"{name}: share of moves over a size", tails, {"title": "size"}, yaxis)
        real, own = (statistics.clustering(windows, _LAGS)[at] for windows in viewed.values())
        yield _by_lag(f"{name}: autocorrelation of their sizes", real, own, {"rangemode": "tozero"})


def _curves(panel: Panel) -> list[Chart]:
    """Curves over the bins of a cycle, such as the months, or over numbers of steps."""
    title, x, real, synthetic, ends = panel
    xaxis: dict[str, Any] = {"nticks": 5, "tickangle": 0}
    if isinstance(x, list):
        x = np.array([label[:3] if label.isalpha() else label for label in x])
    else:
        xaxis |= {"title": "steps", "rangemode": "tozero"}
    lines = [_line("real", x, real, **_DOTS), _line(SYNTHETIC, x, synthetic, **_DOTS)]
    if ends is not None:
        lines.insert(0, band(x, ends[0], ends[1], style.REAL, 0.15))
    return [Chart(title, lines, xaxis)]


def _bars(panel: Panel) -> list[Chart]:
    labels = list(map(style.plain, panel.x))
    bars = [
        go.Bar(x=labels, y=shares, name=side, marker_color=_COLOURS[side])
        for side, shares in (("real", panel.real), (SYNTHETIC, panel.synthetic))
    ]
    return [Chart(panel.title, bars, {"type": "category"}, _SHARES)]


def _heat_maps(panel: Panel) -> list[Chart]:
    title, labels, real, synthetic, _ = panel
    names = list(map(style.plain, labels))
    look = {"colorscale": "PuOr", "zmin": -1, "zmax": 1, "showscale": False}
    look["texttemplate"] = "%{z:.2f}" if len(names) <= 6 else ""
    matrices = {"real": real, SYNTHETIC: synthetic, "synthetic − real": synthetic - real}
    return [
        Chart(
            f"{title}: {side}" if title else side,
            [go.Heatmap(z=matrix.round(2) + 0.0, x=names, y=names, **look)],
            {"type": "category"},
            {"type": "category", "autorange": "reversed"},
        )
        for side, matrix in matrices.items()
    ]


def _copying(closeness: Mapping[str, np.ndarray]) -> Chart:
    edges = np.linspace(0, min(max(ratios.max() for ratios in closeness.values()) + 0.1, 5), 60)
    lines = []
    for side, name in (("real", REAL), (SYNTHETIC, SYNTHETIC), (HELD_OUT, HELD_OUT)):
        if name in closeness:
            shares = np.histogram(closeness[name].clip(0, 4.99), edges)[0] / len(closeness[name])
            lines.append(_line(side, edges, np.append(shares, 0), line_shape="hv"))
    top = max(line.y.max() for line in lines)
    copies = go.Bar(x=[0.5], y=[top], width=1, text="copies", hoverinfo="skip")
    copies.update(marker_color=style.translucent(style.MUTED, 0.15))
    title = "Share of windows, by their distance to the nearest real one"
    return Chart(title, [copies, *lines], {"title": "distance, where under 1 is a copy"}, _SHARES)
