"""A report as HTML, with its figures. The templates escape all of the user's text."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from plotly.subplots import make_subplots

from lab import style
from lab.scores.report import Report
from lab.scores.report.copying import HELD_OUT
from lab.scores.report.gaps import Statistics, autocorrelations
from lab.scores.report.measures import STATUSES, Panel, Status
from lab.scores.samples import REAL, SYNTHETIC

MAX_PANELS = 12
_LAGS = 10
Place = dict[str, int]
COLOURS = {"real": style.REAL, "synthetic": style.SYNTHETIC}

_BAND = "The band is what one history leaves open."
# For each figure: its caption, and the measures that it shows.
_CAPTIONS = {
    "Whole paths": ("Long stretches of each kind, drawn at random.", "level", "range"),
    "Example windows": ("Eight windows of each kind, drawn at random.",),
    "Calendar": (f"The sample's mean, and the real one at the same dates. {_BAND}", "calendar"),
    "Marginals": ("The share of rows at each value.", "distribution"),
    "Labels": ("The share of rows in each category.", "labels"),
    "Autocorrelation": ("How much each step resembles the ones before it.", "autocorrelation"),
    "Cross-correlation": ("How the channels move together at the same step.", "cross_correlation"),
    "Correlation between series": ("How the series move together.", "series_correlation"),
    "Tails and volatility clustering": (
        "How often large moves occur, and whether they come in spells.",
        "volatility",
        "tails",
        "clustering",
    ),
    "Spread against horizon": (f"The usual size of a change over so many steps. {_BAND}", "spread"),
    "Slow autocorrelation": (f"How much lasts for so many steps. {_BAND}", "slow_autocorrelation"),
    "Copying": (
        "A fresh window is no closer to the real data than real windows are to each other.",
        "copying",
        "closeness",
    ),
}
_TEMPLATES = Environment(
    loader=PackageLoader("lab.scores.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


class Section(NamedTuple):
    """A figure of the page, with the worst status of the measures that it shows."""

    title: str
    caption: str
    figure: go.Figure
    status: Status


def overview(report: Report) -> str:
    """The verdict and the table of scores: light enough to keep in a notebook."""
    return _TEMPLATES.get_template("overview.html").render(report=report)


def page(report: Report) -> str:
    """The whole report, with its figures and the library that draws them."""
    shown, config = sections(report), {"displayModeBar": False, "responsive": True}
    drawn = [
        one.figure.to_html(
            full_html=False, include_plotlyjs=False, div_id=f"figure-{n}", config=config
        )
        for n, one in enumerate(shown)
    ]
    template = _TEMPLATES.get_template("page.html")
    return template.render(report=report, figures=shown, drawn=drawn, plotly=get_plotlyjs())


def sections(report: Report) -> list[Section]:
    """The figures that apply, beginning with those that show a fault."""
    made = []
    for title, figure in _figures(report):
        caption, *keys = _CAPTIONS[title]
        shown = [report.measures[key].status for key in keys if key in report.measures]
        worst = max((STATUSES.index(status) for status in shown if status in STATUSES), default=0)
        made.append(Section(title, caption, figure, STATUSES[worst]))
    return sorted(made, key=lambda section: -STATUSES.index(section.status))


def _figures(report: Report) -> Iterator[tuple[str, go.Figure]]:
    samples = report.samples
    statistics = Statistics(samples.view, samples.real.viewed)
    sides = {"real": samples.real.viewed, "synthetic": samples.synthetic.viewed}
    names = [style.plain(column.name) for column in samples.view.columns]

    def of_panels(
        key: str, draw: Callable[[list[Panel]], go.Figure]
    ) -> list[tuple[str, go.Figure]]:
        measure = report.measures.get(key)
        return [(measure.title, draw(measure.panels[:6]))] if measure else []

    if report.horizon:
        yield "Whole paths", _examples(report, report.horizon + 1)
    yield "Example windows", _examples(report, samples.window)
    yield from of_panels("calendar", _curves)
    yield "Marginals", _marginals(sides, names, _worst(report, "distribution"))
    yield from of_panels("labels", _bars)
    yield "Autocorrelation", _memory(statistics, sides, names, _worst(report, "autocorrelation"))
    if len(names) > 1:
        columns = [column.name for column in samples.view.columns]
        real, synthetic = map(statistics.cross_correlation, sides.values())
        yield "Cross-correlation", _heat_maps([Panel("", columns, real, synthetic)])
    yield from of_panels("series_correlation", _heat_maps)
    if samples.view.price_names:
        yield "Tails and volatility clustering", _prices(statistics, sides)
    yield from of_panels("spread", _by_horizon)
    yield from of_panels("slow_autocorrelation", _by_horizon)
    yield "Copying", _copying(report.closeness)


def _worst(report: Report, key: str) -> list[int]:
    """The columns to draw: all of them, or those with the largest gaps."""
    columns, measure = report.samples.view.columns, report.measures.get(key)
    gaps = [measure.by_channel[column.name] if measure else 0 for column in columns]
    return sorted(np.argsort(gaps)[-MAX_PANELS:].tolist())


def _examples(report: Report, length: int) -> go.Figure:
    """Paths of the three channels that lie furthest off. A price starts at 100."""
    samples, rng, level = report.samples, np.random.default_rng(0), report.measures.get("level")
    view, gaps = samples.view, level.by_channel if level else {}
    parts = {view.channels[c.part.channel]: c.part for c in view.columns if c.part.summed}
    names = sorted(parts, key=lambda name: -gaps.get(name, 0))[:3]
    paths = {}
    for side, own in (("real", samples.real), ("synthetic", samples.synthetic)):
        starts = own.starts
        if length > samples.window:  # a missing cell shows as a break in the line
            stack = own.table.stack
            starts = np.flatnonzero(stack.step + length <= stack.lengths[stack.series])
            starts = starts[np.isfinite(own.every.rows[starts]).all(axis=1)]
        paths[side] = own.every.rows[rng.permutation(starts)[:8, None] + np.arange(length)]
    titles, shown = [], []
    for name in names:
        part = parts[name]
        for side, drawn in paths.items():
            # A few long paths of a level already fill the panel.
            values = drawn[: 8 if part.wanders else max(1, 500 // length), :, part.channel]
            unit = ""
            if part.scales and not part.wanders:
                unit, values = ", over its mean", values / np.nanmean(values + 1e-300, 1)[:, None]
            elif part.wanders and part.log and name not in gaps:
                unit, values = ", from 100", 100 * values / np.where(values, values, np.nan)[:, :1]
            titles.append(f"{style.plain(name)}{unit}: {side}")
            shown.append((side, values))
    figure, places = _grid(titles, 2, 220)
    for place, (side, values) in zip(places, shown, strict=True):
        for path in values:
            _draw(figure, place, side, np.arange(length), path, line_width=1.2, opacity=0.7)
    for row, place in enumerate(places[1::2]):
        figure.update_yaxes(matches=f"y{2 * row + 1 if row else ''}", **place)
    return figure.update_xaxes(title="step", row=len(names))


def _curves(panels: list[Panel]) -> go.Figure:
    figure, places = _grid(
        [style.plain(panel.title) for panel in panels], 2 if len(panels) == 4 else 3, 230
    )
    for place, (_, x, real, synthetic, band) in zip(places, panels, strict=True):
        x = np.array([label[:3] if str(label).isalpha() else label for label in x])
        if band is not None:
            outline = go.Scatter(
                x=np.r_[x, x[::-1]], y=np.r_[band[0], band[1, ::-1]], fill="toself", mode="none"
            )
            fill = style.translucent(style.REAL, 0.15)
            figure.add_trace(
                outline.update(fillcolor=fill, showlegend=False, hoverinfo="skip"), **place
            )
        for side, curve in (("real", real), ("synthetic", synthetic)):
            _draw(figure, place, side, x, curve, mode="lines+markers", marker_size=4)
    return figure.update_xaxes(nticks=5, tickangle=0)


def _by_horizon(panels: list[Panel]) -> go.Figure:
    return _curves(panels).update_xaxes(title="steps", title_standoff=4, rangemode="tozero")


def _bars(panels: list[Panel]) -> go.Figure:
    figure, places = _grid([style.plain(panel.title) for panel in panels], 2, 230)
    for place, (_, x, *shares, _) in zip(places, panels, strict=True):
        for (side, colour), y in zip(COLOURS.items(), shares, strict=True):
            bars = go.Bar(x=list(map(style.plain, x)), y=y, name=side, marker_color=colour)
            figure.add_trace(bars.update(legendgroup=side, showlegend=place == places[0]), **place)
    return figure.update_xaxes(type="category").update_yaxes(tickformat=".0%")


def _marginals(sides: dict[str, np.ndarray], names: list[str], shown: list[int]) -> go.Figure:
    figure, places = _grid([names[index] for index in shown], 3)
    for place, index in zip(places, shown, strict=True):
        values = {side: windows[..., index].ravel() for side, windows in sides.items()}
        ends = np.array([np.quantile(v, [0.005, 0.995]) for v in values.values()])
        distinct = np.unique(values["real"].clip(ends.min(), ends.max()))
        edges = np.histogram_bin_edges(ends, 40)
        if 1 < len(distinct) < 200:  # whole ticks to a bin, or quantised data looks like a comb
            tick = np.median(np.diff(distinct))
            size = tick * np.ceil(np.ptp(edges) / 40 / tick)
            edges = np.arange(edges[0] - tick / 2, edges[-1] + size, size)
        for side, sample in values.items():
            shares = np.histogram(sample, edges)[0] / len(sample)
            fill = style.translucent(COLOURS[side], 0.15)
            look = {"line_shape": "hv", "line_width": 1.5, "fill": "tozeroy", "fillcolor": fill}
            _draw(figure, place, side, edges, np.append(shares, shares[-1]), **look)
    return figure.update_yaxes(tickformat=".0%", nticks=5)


def _memory(
    statistics: Statistics, sides: dict[str, np.ndarray], names: list[str], shown: list[int]
) -> go.Figure:
    figure, places = _grid([names[index] for index in shown], 3)
    curves = {side: autocorrelations(statistics.clipped(w), _LAGS) for side, w in sides.items()}
    for side, curve in curves.items():
        for place, index in zip(places, shown, strict=True):
            _by_lag(figure, place, side, curve[index])
    both = np.array(list(curves.values()))
    figure.update_yaxes(range=[min(both.min(), 0) - 0.1, max(both.max(), 0.2) + 0.1])
    return figure.update_xaxes(title="lag", row=places[-1]["row"])


def _heat_maps(matrices: list[Panel]) -> go.Figure:
    title, labels, real, synthetic, _ = matrices[0]
    names, of = [style.plain(label) for label in labels], title and f"{style.plain(title)}: "
    panels = {"real": real, "synthetic": synthetic, "synthetic − real": synthetic - real}
    figure, places = _grid([of + side for side in panels], 3, 290)
    for place, matrix in zip(places, panels.values(), strict=True):
        text = "%{z:.2f}" if len(names) <= 6 else ""
        heat = go.Heatmap(
            z=matrix.round(2) + 0.0, x=names, y=names, coloraxis="coloraxis", texttemplate=text
        )
        figure.add_trace(heat, **place)
        figure.update_yaxes(showticklabels=place["col"] == 1, **place)
    figure.update_xaxes(type="category").update_yaxes(type="category", autorange="reversed")
    scale = {"colorscale": "PuOr", "cmin": -1, "cmax": 1, "colorbar_thickness": 12}
    return figure.update_layout(coloraxis=scale, margin_t=35)


def _prices(statistics: Statistics, sides: dict[str, np.ndarray]) -> go.Figure:
    names = statistics.view.price_names[:3]
    kinds = "share of moves larger than x", "autocorrelation of absolute moves, by lag"
    figure, places = _grid([f"{style.plain(n)}: {kind}" for n in names for kind in kinds], 2, 260)
    for side, windows in sides.items():
        sizes = np.abs(statistics.view.price_returns(windows))
        clustering = statistics.clustering(windows, _LAGS)
        shares = np.geomspace(min(0.5, 3 / sizes[..., 0].size), 1, 60)
        for index in range(len(names)):
            tail = np.quantile(sizes[..., index], 1 - shares)
            _draw(figure, places[2 * index], side, tail, shares)
            _by_lag(figure, places[2 * index + 1], side, clustering[index])
    figure.update_yaxes(type="log", dtick=1, tickformat="~%", col=1)
    return figure.update_yaxes(rangemode="tozero", col=2)


def _copying(closeness: dict[str, np.ndarray]) -> go.Figure:
    figure, (place,) = _grid([""], 1, 200)
    edges = np.linspace(0, max(ratios.max() for ratios in closeness.values()) + 0.1, 60).clip(0, 5)
    for side, name in (("real", REAL), ("synthetic", SYNTHETIC), (HELD_OUT, HELD_OUT)):
        if name in closeness:
            shares = np.histogram(closeness[name].clip(0, 4.99), edges)[0] / len(closeness[name])
            _draw(figure, place, side, edges, np.append(shares, 0), line_shape="hv")
    figure.add_vrect(
        0, 1, fillcolor=style.MUTED, opacity=0.15, line_width=0, annotation_text="copies"
    )
    figure.update_xaxes(
        title="distance to the nearest real window, relative to the limit for a copy"
    )
    return figure.update_yaxes(tickformat=".0%").update_layout(margin_t=35)


def _grid(
    titles: Sequence[str], width: int, row_height: int = 200
) -> tuple[go.Figure, list[Place]]:
    """A grid with a panel for each title, and each panel's place in it."""
    width = min(width, len(titles))
    rows = -(-len(titles) // width)
    figure = make_subplots(
        rows,
        width,
        subplot_titles=titles,
        vertical_spacing=70 / row_height / rows,
        horizontal_spacing=0.07,
    )
    style.styled(figure, height=rows * row_height + 90)
    figure.update_xaxes(title_font_size=13).update_yaxes(ticklabelstandoff=4)
    figure.update_layout(
        legend={"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
        margin={"t": 65, "b": 40, "l": 40},
    )
    return figure, [{"row": i // width + 1, "col": i % width + 1} for i in range(len(titles))]


def _draw(
    figure: go.Figure, place: Place, side: str, x: np.ndarray, y: np.ndarray, **look: object
) -> None:
    is_first = all(trace.name != side for trace in figure.data)
    line = go.Scatter(x=x, y=y, name=side, legendgroup=side, showlegend=is_first, mode="lines")
    figure.add_trace(line.update(line_color=COLOURS.get(side, style.PALETTE[2]), **look), **place)


def _by_lag(figure: go.Figure, place: Place, side: str, curve: np.ndarray) -> None:
    _draw(figure, place, side, np.arange(len(curve)) + 1, curve, mode="lines+markers")
