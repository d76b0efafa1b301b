"""The live dashboard: `panel serve apps/flows.py`. This file is its layout."""

from typing import Any

import panel as pn
from panel.viewable import Viewable

from lab.dashboard.flows.scene import MAX_COUNT, MAX_LENGTH
from lab.dashboard.flows.tab import FlowsTab
from lab.dashboard.futures.tab import FuturesTab
from lab.dashboard.session import Session, admit
from lab.dashboard.tab import Tab
from lab.dashboard.tables import MAX_CHANNELS
from lab.dashboard.training.run import MAX_WINDOW, MOST_PATHS
from lab.dashboard.training.tab import TrainingTab
from lab.dashboard.transfers import MAX_MEGABYTES
from lab.dashboard.widgets import (
    LOOK,
    card,
    column,
    device_menu,
    explained,
    heading,
    row,
    words,
    wrapped,
)
from lab.style import DIVERGENCE_COLOURS, REAL, SYNTHETIC

# The two rows of charts share what the window has left.
UPPER = "max(230px, (100vh - 350px) * 0.62)"
LOWER = "max(160px, (100vh - 350px) * 0.38)"
WIDE = 280  # pixels, for a control that takes a whole line of the sidebar
LEVEL = {"padding-top": "19px"}  # puts a button level with a box that has a label
PAGE = {
    "color": "#22303c",
    "background": "#f4f6f8",
    "min-height": "100vh",
    "--bokeh-base-font": "system-ui, sans-serif",
    "--bokeh-font-size": "13px",
}


def page(
    tab: Tab, controls: list[Any], bar: list[Any], more: list[Any], *results: Viewable
) -> Viewable:
    """The controls beside the results, or above them in a narrow window."""
    tab.results.objects = list(results)
    # An error goes under the buttons, so that they stay where they are when it is mended.
    main = column(card(wrapped(*bar), tab.alert, *more), tab.results, flex="999 1 560px")
    sidebar = card(wrapped(*controls), width=330)
    return wrapped(sidebar, main, gap=12, padding="6px 12px 12px")


def buttons(*pressed: Any) -> Viewable:
    return row(*pressed, gap=6, flex=f"0 1 {84 * len(pressed)}px")


def flows_page(tab: FlowsTab) -> Viewable:
    setting = tab.controls
    controls = [
        explained(tab.kind, "Points in space, or whole time series."),
        explained(setting["window"], f"Steps in a path, up to {MAX_LENGTH}."),
        explained(tab.source.view, "Where the particles begin. A new one starts afresh.", WIDE),
        explained(
            tab.target.view,
            f"Where they go, in grey. Upload a table or a picture, up to {MAX_MEGABYTES} MB.",
            WIDE,
        ),
        explained(setting["count"], f"How many move: up to {MAX_COUNT:,} points."),
        explained(setting["bandwidth"], "The kernel's reach. Empty starts wide and narrows."),
        explained(setting["alpha"], "Regularises KKL. Between 0 and 1."),
        explained(setting["lam"], "Takes KALE from KL (small) to MMD (large)."),
        explained(setting["optimizer"], "L-BFGS is faster. Descent follows the field."),
        explained(setting["step_size"], "Of descent. Empty has it searched for."),
        explained(tab.across, "The horizontal axis."),
        explained(tab.up, "The vertical axis."),
        explained(tab.field, "Arrows show which way a particle would be pushed."),
        explained(tab.points_download, "The particles on show, as a CSV file."),
    ]
    hint = "Drag to look back. Charts pan and zoom, and a double click returns."
    bar = [
        buttons(tab.start_button, tab.pause_button, tab.step_button, tab.reset_button),
        column(tab.status, flex="1 1 200px"),
        explained(tab.timeline, hint, 400),
    ]
    more = [tab.notes, tab.source.form, tab.target.form]
    arenas = [
        card(heading(name.upper(), DIVERGENCE_COLOURS[name]), tab.readings[name], arena, width=185)
        for name, arena in tab.arenas.items()
    ]
    values = words("Each flow's own. It jumps when the bandwidth narrows.")
    distances = tab.distances_are
    curves = [
        card(heading("Divergence"), values, tab.values.framed(LOWER), width=280),
        card(heading("W2 to the target"), distances, tab.distances.framed(LOWER), width=280),
    ]
    return page(tab, controls, bar, more, wrapped(*arenas), wrapped(*curves))


def training_page(tab: TrainingTab) -> Viewable:
    setting = tab.controls
    limits = f"up to {MAX_MEGABYTES} MB and {MAX_CHANNELS} channels"
    controls = [
        explained(tab.data.view, f"The series to learn. Upload a table of {limits}.", WIDE),
        explained(setting["recipe"], "Ours, the paper's, or one of its baselines.", WIDE),
        explained(
            setting["joint"], "For series that share a clock: they then move together.", WIDE
        ),
        explained(setting["window"], f"Rows in a path, up to {MAX_WINDOW}."),
        explained(setting["steps"], "Raise it to extend a run."),
        explained(setting["learning_rate"], "The size of an update."),
        explained(setting["seed"], "Makes a run repeatable."),
        explained(tab.channel, "Which one the paths and marginals show.", WIDE),
        explained(tab.model_download, "At the step on show."),
        explained(tab.sample_download, f"Up to {MOST_PATHS:,} paths, as CSV."),
    ]
    bar = [
        buttons(tab.start_button, tab.pause_button, tab.reset_button),
        column(tab.status, flex="1 1 300px"),
    ]
    more = [
        tab.question,
        column(words("How the data was read", weight=600), padding="6px 0 0"),
        tab.notes,
        tab.data.form,
    ]
    compared = tab.comparison
    real = row(heading("Real", REAL), compared.key)
    titles = real, heading("Generated", SYNTHETIC), heading("Marginals")
    charts = compared.real, compared.generated, compared.marginals
    cards = [
        card(title, caption, chart.framed(LOWER), width=250)
        for title, caption, chart in zip(titles, compared.captions, charts, strict=True)
    ]
    progress = wrapped(*(one.view for one in tab.critics), *(one.view for one in tab.losses))
    return page(tab, controls, bar, more, wrapped(*cards), progress)


def futures_page(tab: FuturesTab) -> Viewable:
    setting = tab.controls
    controls = [
        explained(tab.model.view, "The one trained here, or a saved model file.", WIDE),
        explained(tab.history.view, "The real series to go on from.", WIDE),
        explained(setting["series"], "Which one to continue."),
        explained(setting["channel"], "Which one to draw."),
        explained(setting["origin"], "The last date seen. Or click the history."),
        explained(setting["length"], "Steps into the future."),
        explained(setting["n"], "How many futures."),
        explained(setting["seed"], "Makes a draw repeatable."),
        explained(tab.plan.view, "A table of what is known after From, with its dates.", WIDE),
        explained(tab.known_download, "The plan and pins, as CSV."),
        explained(tab.clear_button, "Takes them all away."),
        explained(tab.sample_download, "Every path and channel, as CSV."),
        explained(tab.report, "Judges the model's samples against the table."),
        explained(setting["few"], "How many stand for all."),
        column(tab.few_download, words("With weights.", size=11), gap=3, flex="1 1 135px", **LEVEL),
    ]
    what_if = words("What if? Click the fan to pin a value. Drag a pin, or click it to remove it.")
    fan = tab.caption, tab.fan.framed(UPPER), tab.fan.key, tab.chips, tab.warning
    tab.answers.objects = [
        heading("The other channels and series"),
        words("Click one to see it large. Under a scenario, each gives its mean's clearest move."),
        tab.sketches,
    ]
    whole = words("Click a date to start the futures there. Scroll to zoom, and drag to pan.")
    unusual, test = tab.unusual, tab.backtest
    actions = [
        column(part, flex="1 1 140px") for part in (test.run_button, test.stop_button, test.page)
    ]
    results = [
        card(heading("Futures, and what really happened"), what_if, *fan),
        tab.answers,
        card(
            heading("The whole series", REAL),
            whole,
            tab.whole.framed(LOWER),
            unusual.note,
            unusual.chips,
        ),
        card(
            heading("Can these futures be trusted?"),
            words("A backtest forecasts the table's later rows from many dates, with no scenario."),
            wrapped(*actions, gap=6, **{"max-width": "480px"}),
            test.bar,
            test.verdict,
            test.status,
            gap=4,
        ),
    ]
    return page(tab, controls, [tab.status], [tab.notes, tab.history.form, tab.plan.form], *results)


def dashboard() -> Viewable:
    device = device_menu()
    flows, training = FlowsTab(device, UPPER), TrainingTab(device, LOWER)
    futures = FuturesTab(device, training)
    switch = pn.Tabs(
        ("Flows", flows_page(flows)),
        ("Training", training_page(training)),
        ("Futures", futures_page(futures)),
        **LOOK,
    )
    session = Session([flows, training, futures], switch)
    session.serve()
    title = words("Divergence Lab", "white", size=18, weight=600)
    left = column(title, flex="999 1 150px", padding="3px 0")
    right = column(device.widget, flex="1 1 320px")
    banner = wrapped(left, right, gap=6, background="#22303c", padding="8px 16px")
    return column(banner, switch, session.marker, gap=2, **PAGE)


if admit(pn.state.curdoc):
    dashboard().servable(title="Divergence Lab")
