"""Live training in a notebook, with the browser's side left out."""

import plotly.graph_objects as go
import pytest

from lab.datasets import ornstein_uhlenbeck
from lab.gans import Training
from lab.gans.training import curves
from lab.gans.training.curves import train_live


@pytest.mark.parametrize("where", ["in a step", "between steps"])
def test_an_interrupt_gives_the_model_so_far_and_each_call_draws_all_steps(
    where, monkeypatch, capsys
):
    small = {"steps": 6, "batch": 4, "width": 4, "device": "cpu"}  # a GPU reports once in 25 steps
    training = Training(ornstein_uhlenbeck(20, length=5), recipe="rgan", **small)
    drawn = []
    monkeypatch.setattr(go.Figure, "show", lambda figure: drawn.append(len(figure.data[0].y)))
    monkeypatch.setattr("IPython.display.display", lambda _: None)
    monkeypatch.setattr("lab.gans.training.curves.REDRAW_SECONDS", -1)
    monkeypatch.setattr("lab.gans.training.curves.REDRAW_SHARE", -1)
    owner, name = (training.loop.live, "train_step") if where == "in a step" else (curves, "sketch")
    usual = getattr(owner, name)

    def interrupted(*given):
        if training.step == 3:
            raise KeyboardInterrupt
        return usual(*given)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, interrupted)
        assert train_live(training).header.step == 3
    assert "Stopped at step 3" in capsys.readouterr().out
    assert [train_live(training).header.step for _ in range(2)] == [6, 6]
    assert "Training had finished" in capsys.readouterr().out
    assert drawn == [3, 6, 6]
