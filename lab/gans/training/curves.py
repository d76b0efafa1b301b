"""Training curves: finished ones, and ones that grow in a notebook while the model trains."""

import time
from collections.abc import Mapping
from contextlib import closing

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from lab.gans import Model, Training
from lab.sketch import Line, sketch
from lab.style import PALETTE, styled

REDRAW_SECONDS = 0.5
REDRAW_SHARE = 0.005  # of the time so far: a long run's curves change slowly


def thinned(history: pd.DataFrame, points: int = 150) -> pd.DataFrame:
    """The mean of the losses over each of at most `points` runs of steps."""
    size = -(-max(len(history), 1) // points)
    runs = history.reset_index().groupby(np.arange(len(history)) // size)
    return runs.mean().set_index(history.index.name or "index")


def loss_curves(histories: Mapping[str, pd.DataFrame], title: str = "Training losses") -> go.Figure:
    """A panel for each loss, and a line for each run. A history has a row for each step."""
    losses = list(dict.fromkeys(loss for history in histories.values() for loss in history))
    figure = make_subplots(1, len(losses) or 1, subplot_titles=losses)
    for (name, history), colour in zip(histories.items(), PALETTE, strict=False):
        for position, (loss, values) in enumerate(thinned(history).items()):
            figure.add_scatter(
                x=values.index.to_numpy(np.float32),
                y=values.to_numpy(np.float32),
                mode="lines",
                line_color=colour,
                name=name,
                showlegend=position == 0 and len(histories) > 1,
                row=1,
                col=losses.index(loss) + 1,
            )
    return styled(figure.update_xaxes(title="step"), title, 320)


def train_live(training: Training) -> Model:
    """Train in a notebook under growing curves, which make way for a plain figure at the end.

    Interrupting the kernel returns the model so far, and calling this again goes on from there.
    """
    from IPython.display import clear_output

    if training.finished:
        note = f"Training had finished: it stopped by itself at step {training.step:,}."
    elif training.step == training.header.recipe.steps:
        note = "Training had finished. To train longer, raise `steps` and run the notebook again."
    else:
        try:
            _follow(training)
            note = ""
        except KeyboardInterrupt:
            note = f"Stopped at step {training.step:,}. Run this cell again to go on from there."
        clear_output()
    loss_curves({"": training.history}).show()
    if note:
        print(note)
    return training.model()


def _follow(training: Training) -> None:
    from IPython.display import display
    from ipywidgets import HTML

    picture, drawn = HTML(_sketched(training.history)), 0.0
    display(picture)
    with closing(training.with_progress_bar()) as snapshots:
        for snapshot in snapshots:
            if time.monotonic() - drawn > max(REDRAW_SECONDS, REDRAW_SHARE * snapshot.seconds):
                picture.value, drawn = _sketched(training.history), time.monotonic()


def _sketched(history: pd.DataFrame) -> str:
    curves = thinned(history).items()
    return sketch({loss: [Line(np.c_[one.index, one], PALETTE[0])] for loss, one in curves})
