"""A report as HTML, with its figures. The templates escape all of the user's text."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from plotly.subplots import make_subplots

from lab import style
from lab.scores.report import RIVALS, Report
from lab.scores.report.gaps import Statistics, autocorrelations
from lab.scores.samples import REAL, SYNTHETIC, Samples

MAX_PANELS = 12
_LAGS = 10
Place = dict[str, int]
COLOURS = {"real": style.REAL, "synthetic": style.SYNTHETIC}

_TEMPLATES = Environment(
    loader=PackageLoader("lab.scores.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def overview(report: Report) -> str:
    """The verdict and the table of scores: light enough to keep in a notebook."""
    return _TEMPLATES.get_template("overview.html").render(report=report, rivals=RIVALS)


def page(report: Report) -> str:
    """The whole report, with its figures and the library that draws them."""
    drawn = {
        title: figure.to_html(
            full_html=False,
            include_plotlyjs=False,
            div_id=f"figure-{number}",
            config={"displayModeBar": False, "responsive": True},
        )
        for number, (title, figure) in enumerate(figures(report).items())
    }
    return _TEMPLATES.get_template("page.html").render(
        report=report, rivals=RIVALS, figures=drawn, plotly=get_plotlyjs(), max_panels=MAX_PANELS
    )


def figures(report: Report) -> dict[str, go.Figure]:
    samples = report.samples
    statistics = Statistics(samples.view, samples.real)
    sides = {"real": samples.real, "synthetic": samples.synthetic}
    names = [style.plain(column.name) for column in samples.view.columns]
    made = {
        "Example windows": _examples(samples),
        "Marginals": _marginals(sides, names, _worst(report, "distribution")),
        "Autocorrelation": _memory(statistics, sides, names, _worst(report, "autocorrelation")),
    }
    if len(names) > 1:
        made["Cross-correlation"] = _correlations(statistics, sides, names)
    if samples.view.price_names:
        made["Tails and volatility clustering"] = _prices(statistics, sides)
    made["Copying"] = _copying(report.closeness)
    return made


def _worst(report: Report, key: str) -> list[int]:
    """The columns to draw: all of them, or those with the largest gaps."""
    columns, measure = report.samples.view.columns, report.measures.get(key)
    gaps = [measure.by_channel[column.name] if measure else 0 for column in columns]
    return sorted(np.argsort(gaps)[-MAX_PANELS:].tolist())


def _examples(samples: Samples) -> go.Figure:
    view, rng = samples.view, np.random.default_rng(0)
    parts = list({column.part.channel: column for column in view.columns}.values())[:3]
    raws = {"real": samples.real_raw, "synthetic": samples.synthetic_raw}
    raws = {side: raw[rng.permutation(len(raw))[:8]] for side, raw in raws.items()}
    labels = {"return": ", from its start", "wick": ", from its start", "volume": ", over its mean"}
    titles = [
        f"{style.plain(view.channels[c.part.channel])}{labels.get(c.kind, '')}: {side}"
        for c in parts
        for side in raws
    ]
    figure, places = _grid(titles, 2, 220)
    for row, column in enumerate(parts):
        for place, (side, raw) in zip(places[2 * row :], raws.items(), strict=False):
            for path in raw[..., column.part.channel]:
                if column.kind == "volume":
                    path = path / (path.mean() or 1)
                elif column.kind in labels:
                    path = 100 * path / (path[0] or 1) if column.part.log else path - path[0]
                _draw(figure, place, side, np.arange(len(path)), path, line_width=1.3, opacity=0.75)
        figure.update_yaxes(matches=f"y{2 * row + 1 if row else ''}", **places[2 * row + 1])
    return figure.update_xaxes(title="step", row=len(parts))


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


def _correlations(
    statistics: Statistics, sides: dict[str, np.ndarray], names: list[str]
) -> go.Figure:
    real, synthetic = (statistics.cross_correlation(windows) for windows in sides.values())
    panels = {"real": real, "synthetic": synthetic, "synthetic − real": synthetic - real}
    figure, places = _grid(list(panels), 3, 290)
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
    for side, name in (("real", REAL), ("synthetic", SYNTHETIC)):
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
    figure.add_trace(line.update(line_color=COLOURS[side], **look), **place)


def _by_lag(figure: go.Figure, place: Place, side: str, curve: np.ndarray) -> None:
    _draw(figure, place, side, np.arange(len(curve)) + 1, curve, mode="lines+markers")
