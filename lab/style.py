"""The look that all figures share. Colours are from Okabe and Ito's colour-blind-safe set."""

import html

import plotly.graph_objects as go

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
REAL, SYNTHETIC = PALETTE[:2]
INK, MUTED, GRID = "#22303C", "#9AA3AD", "#ECEFF2"
DIVERGENCE_COLOURS = {"kkl": PALETTE[0], "kale": PALETTE[2], "mmd": PALETTE[1]}

_AXIS = {"gridcolor": GRID, "linecolor": "#C5CBD3", "zeroline": False, "automargin": True}
_TEMPLATE = go.layout.Template(
    layout={
        "colorway": PALETTE,
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "margin": {"l": 60, "r": 20, "t": 70, "b": 50},
        "title": {"x": 0.01, "font": {"size": 16}},
    }
)


def styled(figure: go.Figure, title: str | None = None, height: int = 380) -> go.Figure:
    """Give `figure` the lab's look, and return it."""
    figure.update_annotations(font_size=13)
    return figure.update_layout(template=_TEMPLATE, title=title, height=height)


def plain(text: object) -> str:
    """A user's text, made safe as a label: plotly would otherwise read tags in it."""
    return html.escape(str(text), quote=False)


def translucent(colour: str, opacity: float) -> str:
    """A "#rrggbb" colour with the given opacity."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
