"""The live dashboard: `panel serve apps/flows.py`. This file is its layout."""

import panel as pn
from panel.viewable import Viewable

from lab.dashboard.charts import framed
from lab.dashboard.flows.race import MAX_COUNT
from lab.dashboard.flows.tab import FlowsTab
from lab.dashboard.session import Session, admit
from lab.dashboard.training.run import MAX_CHANNELS, MAX_WINDOW, MOST_PATHS
from lab.dashboard.training.tab import TrainingTab
from lab.dashboard.uploads import MAX_MEGABYTES
from lab.dashboard.widgets import (
    LOOK,
    banner,
    card,
    column,
    device_select,
    explained,
    heading,
    row,
    words,
)
from lab.style import DIVERGENCE_COLOURS, REAL, SYNTHETIC

# The two rows of charts share what the window has left.
UPPER = "max(200px, (100vh - 330px) * 0.6)"
LOWER = "max(140px, (100vh - 330px) * 0.4)"
PAGE = {
    "color": "#22303c",
    "background": "#f4f6f8",
    "min-height": "100vh",
    "--bokeh-base-font": "system-ui, sans-serif",
    "--bokeh-font-size": "13px",
}


def beside(controls: list[Viewable], *results: Viewable) -> Viewable:
    sidebar = card(*controls, gap=11, flex="0 0 330px")
    return row(sidebar, column(*results, gap=0), gap=12, padding="6px 12px 12px")


def flows_page(tab: FlowsTab) -> Viewable:
    controls = [
        explained(
            row(tab.start, tab.pause, tab.step, tab.reset, gap=6),
            "Run, hold, take one step, or go back to the source.",
        ),
        explained(tab.source.view, "Where the particles begin. A new one starts afresh."),
        explained(
            tab.target.view,
            f"Where they go, in grey. Upload points or a picture, up to {MAX_MEGABYTES} MB.",
        ),
        row(
            explained(tab.count, f"Points in each cloud, up to {MAX_COUNT:,}."),
            explained(tab.bandwidth, "The kernel's reach. Empty starts wide and narrows."),
        ),
        row(
            explained(tab.alpha, "Regularises KKL. Between 0 and 1."),
            explained(tab.lam, "Takes KALE from KL (small) to MMD (large)."),
        ),
        row(
            explained(tab.optimizer, "L-BFGS is faster. Descent follows the field."),
            explained(tab.step_size, "Of descent. Empty has it searched for."),
        ),
        row(
            explained(tab.field, "Arrows show which way a particle would be pushed."),
            explained(tab.download, "The particles on show, as a CSV file."),
        ),
    ]
    arenas = [
        card(
            heading(name.upper(), DIVERGENCE_COLOURS[name]),
            tab.readings[name],
            framed(arena.plot, UPPER),
        )
        for name, arena in tab.arenas.items()
    ]
    values = words("Each flow's own, by step. It jumps when the bandwidth narrows.")
    distances = words("The exact transport distance, by step: one yardstick for all.")
    timeline = explained(tab.timeline, "Drag to look back. Settings can change at any step.")
    results = column(
        card(row(column(tab.status, flex="0 0 330px"), timeline), tab.notes),
        row(*arenas),
        row(
            card(heading("Divergence"), values, framed(tab.values.plot, LOWER)),
            card(heading("W2 to the target"), distances, framed(tab.distances.plot, LOWER)),
        ),
    )
    return beside(controls, tab.alert, results)


def training_page(tab: TrainingTab) -> Viewable:
    controls = [
        explained(
            row(tab.start, tab.pause, tab.reset, gap=6),
            "Train, hold, or discard the model to change its settings.",
        ),
        explained(
            tab.data.view,
            f"The series to learn. Upload a table of up to {MAX_MEGABYTES} MB and "
            f"{MAX_CHANNELS} channels.",
        ),
        row(
            explained(tab.day_first, "Of 01/02 in an upload."),
            explained(tab.decimal, "Of numbers in an upload."),
        ),
        explained(tab.recipe, "PCF-GAN, or one of the paper's baselines."),
        row(
            explained(tab.window, f"Rows in a path, up to {MAX_WINDOW}."),
            explained(tab.steps, "How long to train."),
        ),
        row(
            explained(tab.learning_rate, "The size of an update."),
            explained(tab.seed, "Makes a run repeatable."),
        ),
        explained(tab.channel, "Which one the paths and marginals show."),
        row(
            explained(tab.model_download, "Opens in lab sample."),
            explained(tab.sample_download, f"Up to {MOST_PATHS:,} paths, as CSV."),
        ),
    ]
    titles = heading("Real", REAL), heading("Generated", SYNTHETIC), heading("Marginals")
    plots = tab.comparison.real.plot, tab.comparison.generated.plot, tab.comparison.marginals
    compared = [
        card(title, caption, framed(plot, UPPER))
        for title, caption, plot in zip(titles, tab.captions, plots, strict=True)
    ]
    results = column(
        card(tab.status),
        row(*compared),
        row(*(chart.view for chart in tab.losses)),
        card(heading("How the data was read"), tab.notes),
    )
    return beside(controls, tab.alert, results)


def dashboard() -> Viewable:
    device = device_select()
    flows, training = FlowsTab(device), TrainingTab(device, LOWER)
    switch = pn.Tabs(("Flows", flows_page(flows)), ("Training", training_page(training)), **LOOK)
    session = Session([flows, training], switch)
    session.serve()
    hint = "Where to compute. Flows move at once, and training at its next run."
    header = banner("Divergence Lab", hint, device)
    return column(header, switch, session.marker, gap=2, **PAGE)


if admit(pn.state.curdoc):
    dashboard().servable(title="Divergence Lab")
