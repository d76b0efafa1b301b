import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from lab.gans.lstm import lstm_states
from lab.gans.lstm.sweeps import LANES


def states_and_gradients(run, lstm, tensors, weights):
    paths, *first = inputs = [z.to(weights.dtype).requires_grad_() for z in tensors]
    states = run(lstm, paths, tuple(first) or None)
    return states, *torch.autograd.grad(states, [*inputs, *lstm.parameters()], weights)


@settings(max_examples=40)
@given(
    batch=st.integers(1, 70),
    length=st.integers(1, 9),
    channels=st.integers(1, 7),
    width=st.sampled_from([5, LANES, 3 * LANES, 32]),
    layers=st.integers(1, 2),
    scale=st.sampled_from([0.1, 3.0, 30.0]),
    has_first=st.booleans(),
)
def test_states_and_gradients_are_torchs(batch, length, channels, width, layers, scale, has_first):
    torch.manual_seed(0)
    lstm = nn.LSTM(channels, width, layers, batch_first=True)
    tensors = [scale * torch.randn(batch, length, channels)]
    tensors += list(torch.randn(2, layers, batch, width)) if has_first else []
    weights = torch.randn(batch, length, width)

    exact = states_and_gradients(
        lambda lstm, *given: lstm(*given)[0],
        copy.deepcopy(lstm).double(),
        tensors,
        weights.double(),
    )
    for ours, theirs in zip(
        states_and_gradients(lstm_states, lstm, tensors, weights), exact, strict=True
    ):
        assert (ours - theirs).abs().max() <= 1e-5 * (1 + theirs.abs().max())


def test_a_nan_stays_in_its_own_path_and_is_not_clipped_away():
    paths = torch.ones(5, 3, 2)
    paths[2, 1, 0] = torch.nan
    broken = lstm_states(nn.LSTM(2, 32, batch_first=True), paths).isnan().all(2)
    assert broken.nonzero().tolist() == [[2, 1], [2, 2]]


def test_a_first_state_of_another_batch_is_refused():
    first = torch.zeros(1, 2, 32)
    with pytest.raises(RuntimeError, match="size"):
        lstm_states(nn.LSTM(2, 32, batch_first=True), torch.ones(5, 3, 2), (first, first))


def test_a_second_derivative_is_refused():
    paths = torch.ones(2, 3, 2, requires_grad=True)
    loss = lstm_states(nn.LSTM(2, 32, batch_first=True), paths).square().sum()
    (gradient,) = torch.autograd.grad(loss, paths, create_graph=True)
    with pytest.raises(RuntimeError, match="twice"):
        gradient.sum().backward()
