"""A researcher's objective, written against the public names alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import lab
from lab.gans import Objective, Recipe, Training
from lab.gans.objectives.rgan import RGAN


class Moments(Objective):
    """Independent normal rows, whose mean and spread are matched to the data's."""

    defaults = Recipe(scaling="none", learning_rate=0.05, average_from=None, extra={"start": 0.0})

    def __init__(self, recipe, shape):
        super().__init__(recipe, shape)
        self.mean = nn.Parameter(torch.full((shape.channels,), recipe.extra["start"]))
        self.spread = nn.Parameter(torch.ones(shape.channels))
        self.register_buffer("seen", torch.zeros((), dtype=torch.int64))

    def train_step(self, step):
        real, fake = step.real(), self.generate(64, self.shape.length, step.draws)
        loss = (real.mean() - fake.mean()).square() + (real.std() - fake.std()).square()
        step.descend(loss, "mean", "spread")
        self.seen += len(real)
        return (loss,)

    def generate(self, n, length, draws):
        return self.mean + self.spread * draws.normal(n, length, self.shape.channels)


def fit(data, objective=Moments, **options):
    return lab.fit(data, objective=objective, device="cpu", progress=False, **options)


def test_it_learns_with_its_own_settings_however_large_its_weights():
    data = np.random.default_rng(0).normal(52, 0.5, (200, 6, 1))
    model = fit(data, steps=200, extra={"start": 50.0})
    sample = model.sample(2000, seed=0)
    assert (sample.mean(), sample.std()) == pytest.approx((52, 0.5), abs=0.05)
    assert model.objective.seen == 200 * 64  # buffers reach the model that samples


def test_it_is_saved_opened_and_resumed_exactly(walks, tmp_path):
    fit(walks, steps=3, extra={"start": 1.0}, out=(out := tmp_path / "model"))
    fit(walks, steps=6, out=out, resume=True)
    opened, unbroken = (
        lab.load(out, "cpu", objective=Moments),
        fit(walks, steps=6, extra={"start": 1.0}),
    )
    torch.testing.assert_close(opened.tensors, unbroken.tensors, atol=0, rtol=0)
    np.testing.assert_array_equal(opened.sample(3, seed=0), unbroken.sample(3, seed=0))


def test_a_file_opens_only_with_the_class_that_it_was_trained_with(walks, tmp_path):
    namesake = type("rgan", (RGAN,), {})
    fit(walks, namesake, steps=1, out=(out := tmp_path / "model"))
    with pytest.raises(lab.InputError, match=r"holds no code.*`objective=rgan`"):
        lab.load(out)
    for other in (Moments, RGAN):
        with pytest.raises(lab.InputError, match=f"is 'rgan', not '{other.__name__}'"):
            lab.load(out, objective=other)


def test_ours_go_through_the_same_door(walks):
    by_class, by_name = fit(walks, RGAN, steps=2), fit(walks, None, recipe="rgan", steps=2)
    assert by_class.header.recipe == by_name.header.recipe
    torch.testing.assert_close(by_class.tensors, by_name.tensors, atol=0, rtol=0)


def test_it_can_end_its_own_run(walks):
    brief = type("Brief", (Moments,), {"finished": lambda self: self.seen >= 3 * 64})
    training = Training(walks, objective=brief, steps=9, device="cpu")
    assert [(snapshot.step, snapshot.steps) for snapshot in training] == [(1, 9), (2, 9), (3, 3)]
    assert not list(training)


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ({}, {"extra": {"stat": 1}}, "no use for `stat`"),
        ({}, {"objective": "Moments"}, "must be a subclass"),
        ({}, {"objective": None, "recipe": Moments}, "as `objective`"),
        ({"losses": ("one", "two")}, {}, "a loss for each of"),
        ({"train_step": lambda self, step: step.descend(self.mean, "men")}, {}, "'mean', 'spread'"),
        ({"generate": lambda self, n, *_: self.mean + self.spread.expand(n, 1)}, {}, "the shape"),
    ],
)
def test_a_slip_is_named(methods, options, message, walks):
    with pytest.raises(lab.InputError, match=message):
        fit(walks, **{"objective": type("Slip", (Moments,), methods)} | options, steps=1).sample(2)


class Persistence(Moments):
    """Every future repeats the last row of its past, in model space."""

    continues = True

    def continue_paths(self, past, length, draws):
        self.past = past
        return past[:, -1:].expand(-1, length, -1)


@pytest.mark.parametrize("scaling", ["auto", "minmax", "none"])
def test_it_goes_on_from_each_series_of_a_history_in_that_series_units(scaling, bars):
    closes = bars[["Ticker", "Date", "Close"]]
    model = fit(closes, Persistence, steps=1, scaling=scaling)
    history = closes.groupby("Ticker").tail(6)
    futures = model.sample(2, 3, seed=0, history=history)
    assert model.continues and list(futures) == ["path", "Ticker", "Date", "Close"]
    assert model.objective.past.shape == (4, 20, 1) and model.objective.past[:, :14].isnan().all()
    for ticker, own in history.groupby("Ticker"):
        before, last = own.Close.iloc[-2:]
        growth = last / before if scaling == "auto" else 1  # there, the last return repeats
        drawn = futures[futures.Ticker == ticker]
        np.testing.assert_allclose(
            drawn.Close, np.tile(last * growth ** np.arange(1, 4), 2), rtol=1e-3
        )
        assert drawn.Date.min() == own.Date.max() + pd.offsets.BDay()


def test_what_it_does_not_define_is_refused(walks):
    model = fit(walks, steps=1)
    assert not model.continues
    with pytest.raises(lab.InputError, match="cannot go on from a history"):
        model.sample(1, history=walks)
    with pytest.raises(lab.InputError, match="cannot take `given`"):
        model.sample(1, given={"x0": 1})
    with pytest.raises(lab.InputError, match="cannot fill gaps"):
        model.fill(walks)
