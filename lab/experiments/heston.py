"""The parameters and figures of calibrating Heston's model, which is in neither paper."""

from typing import Annotated

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from pydantic import Field, PositiveFloat

from lab.experiments.notebook import StepParameters
from lab.style import DIVERGENCE_COLOURS, INK, PALETTE, styled

_COLOURS = DIVERGENCE_COLOURS | {"epcfd": PALETTE[2], "moments": PALETTE[3]}
_TARGET = {"color": INK, "dash": "dot", "width": 2}


class HestonParameters(StepParameters):
    kappa: PositiveFloat = 5.0
    theta: PositiveFloat = 0.06
    xi: PositiveFloat = 1.0
    rho: Annotated[float, Field(gt=-1, lt=1)] = -0.5
    sample_size: Annotated[int, Field(ge=50)] = 4096  # the moments' covariance must be invertible


def panels(frames: dict[str, pd.DataFrame], title: str) -> go.Figure:
    """A panel for each column, with a line from each frame. One that is no method's is dotted."""
    columns = next(iter(frames.values())).columns
    figure = make_subplots(cols=len(columns), subplot_titles=list(columns), horizontal_spacing=0.07)
    for name, frame in frames.items():
        colour = _COLOURS.get(name.lower())
        line = {"color": colour, "width": 1.6} if colour else _TARGET
        for at, column in enumerate(columns, 1):
            curve = go.Scatter(x=frame.index, y=frame[column], mode="lines", line=line, name=name)
            figure.add_trace(curve.update(legendgroup=name, showlegend=at == 1), 1, at)
    return styled(figure.update_xaxes(title=frame.index.name), title, height=360)
