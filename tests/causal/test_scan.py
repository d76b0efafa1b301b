"""A compiled scan against torch running the same step, from single functions to whole samples."""

from typing import NamedTuple

import holidays
import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import silu

import lab
from lab.causal import scan
from tests.markets import stock, weather

WEIGHTS = torch.randn(11, 5, generator=torch.Generator().manual_seed(0))


class Sums(NamedTuple):
    total: torch.Tensor
    lags: torch.Tensor


def compiled(step, *inputs, model=None, name=None):
    state, columns = Sums(torch.zeros(1), torch.zeros(3, 1)), np.zeros(inputs[0].shape[-1], int)
    made = scan.Scan(step, state, columns, 1000, model or torch.nn.Module(), name)
    return made.run(*inputs), made.state


@pytest.mark.parametrize(
    "function",
    [
        *(torch.exp, torch.expm1, torch.log, torch.log1p, torch.asinh, torch.sqrt, torch.rsqrt),
        *(torch.sigmoid, torch.round, torch.sign, torch.isfinite, torch.isnan, torch.neg),
        lambda x: x.clamp(-80, 80).sinh(),
        lambda x: silu(x.clamp(-80, 80)),
        lambda x: x.nan_to_num().clamp(-1e30, 1e30),
        lambda x: x.clamp(-2, 2) ** 3,
        lambda x: (x <= 1) & (x >= -1) | (x > 9),
        lambda x: torch.where(x != 1, x, 7),
    ],
)
def test_a_function_is_as_accurate_as_float32_at_every_size(function):
    sizes = torch.cat([torch.logspace(-30, 30, 2001), torch.linspace(0, 87, 2001), torch.ones(1)])
    x = torch.cat([sizes, -sizes, torch.tensor([torch.nan])])
    [found], _ = compiled(lambda state, x: (state, (function(x),)), x[None])
    expected = function(x.double()).float()
    is_told = (x != -1) & ((x != 0) | expected.isfinite())  # the poles, whose sign is arbitrary
    torch.testing.assert_close(
        found[0, is_told], expected[is_told], rtol=5e-7, atol=2e-38, equal_nan=True
    )


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x, way=way: getattr(x, way)(0) for way in ("sum", "mean", "amax", "amin")),
        *(lambda x, way=way: getattr(x, way)(0) for way in ("cumsum", "softmax", "log_softmax")),
        lambda x: x.gather(0, (x[1:] > 0).sum(0, keepdim=True)),
        lambda x: torch.addmm(WEIGHTS[:, :1], WEIGHTS, x),
        lambda x: WEIGHTS[0, :, None].expand_as(x) - x,
        lambda x: WEIGHTS[:, (x[1:] > 0).sum(0)],
        lambda x: (x * (WEIGHTS[0, :, None] > 0)).lerp(x.flip(0), 0.3),
    ],
)
def test_an_operation_across_rows_agrees_with_torch(function):
    x = torch.randn(5, 37, generator=torch.Generator().manual_seed(1))
    [found], _ = compiled(lambda state, x: (state, (function(x),)), x[None])
    torch.testing.assert_close(found[0], function(x))


def test_the_state_is_carried_along_and_a_changed_model_is_traced_again():
    model, x = torch.nn.Module(), torch.arange(6.0 * 19).view(6, 19)
    model.register_buffer("gain", torch.ones(1))

    def step(state, x):
        lags = torch.cat([x[None], state.lags[:-1]])
        return Sums(state.total + model.gain * x, lags), (state.total,)

    for gain in (2, 3):
        model.gain.fill_(gain)
        [before], state = compiled(step, x, model=model, name="sums")
        assert torch.equal(before + gain * x, gain * x.cumsum(0))
        assert torch.equal(state.total, gain * x.sum(0))
        assert torch.equal(state.lags, x.flip(0)[:3])


def test_threads_share_the_paths_without_losing_any():
    x, threads = torch.arange(50.0 * 999).view(50, 999), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        _, state = compiled(lambda state, x: (state._replace(total=state.total + x), (x,)), x)
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(state.total, x.sum(0))


@pytest.mark.parametrize("function", [lambda x: x if x.any(0) else -x, torch.lgamma])
def test_a_branch_on_values_or_an_unknown_function_is_refused(function):
    with pytest.raises(NotImplementedError, match="no rule"):
        compiled(lambda state, x: (state, (function(x),)), torch.ones(1, 2, 3))


def shop():
    """Hourly, with gaps, a flag and a label."""
    frame, rng = weather(0, 400), np.random.default_rng(0)
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    return frame.assign(sale=rng.integers(2, size=400), wind=rng.choice(list("NES"), 400))


def exchange():
    """Bars of three stocks that move together, without the market's holidays."""
    shut = holidays.financial_holidays("NYSE", years=[2018, 2019])
    days = pd.bdate_range("2018", periods=300, freq="C", holidays=list(shut), name="Date")
    market = stock(9, 300).Close.to_numpy()[:, None] / 100
    bars = {n: (stock(s, 300) * market).set_axis(days) for s, n in enumerate("ABC")}
    return pd.concat(bars, names=["Ticker"]).drop(columns="Adj Close").reset_index()


@pytest.mark.parametrize(
    ("data", "joint"),
    [
        (shop, False),
        (exchange, True),
        (lambda: exchange().pivot(index="Date", columns="Ticker", values="Close"), False),
        (lambda: np.random.default_rng(0).normal(size=(40, 9, 2)).cumsum(1), False),
    ],
    ids=["shop", "joint", "wide", "short"],
)
def test_the_same_noise_gives_the_same_paths_either_way(data, joint, monkeypatch):
    data = data()
    model = lab.fit(data, steps=20, joint=joint, progress=False, device="cpu")
    past = data[:3, :5] if data.ndim == 3 else data.drop(data.index[40:-31])

    def samples(worth_tracing):
        monkeypatch.setattr(scan, "WORTH_TRACING", worth_tracing)
        asked = (3, None), (1, past), (9, past)
        return [model.sample_array(30, length, 0, history=past) for length, past in asked]

    for found, expected in zip(samples(0), samples(np.inf), strict=True):
        # Now and then, rounding tips a draw into the next cell of a grid, and the paths part.
        assert np.isclose(found, expected, 1e-3, 1e-3).all((1, 2)).mean() >= 0.95
