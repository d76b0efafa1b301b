"""An LSTM's layers as autograd nodes. Products over all steps go to torch, the rest to `sweeps`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lab.gans.lstm import sweeps
from lab.gans.lstm.sweeps import LANES
from lab.simd.threads import in_threads

BLOCK = 32  # paths that a thread takes at a time
WIDEST = 128  # past this the weights leave the cache, and torch is as fast


def lstm_states(lstm: nn.LSTM, paths: Tensor, first: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """`lstm(paths, first)[0]`, for a plain LSTM with `batch_first`: (B, T, d) -> (B, T, width)."""
    width = lstm.hidden_size
    if not paths.is_cpu or paths.dtype != torch.float32 or width % LANES or width > WIDEST:
        return lstm(paths, first)[0]
    zeros = paths.new_zeros(lstm.num_layers, len(paths), width)
    first = first or (zeros, zeros)
    lstm.check_forward_args(paths, first, None)  # the sweeps check no bounds
    sequence = paths.transpose(0, 1).contiguous()
    for weights, hidden, cell in zip(lstm.all_weights, *first, strict=True):
        w, u, b, e = weights
        sequence = _Layer.apply(sequence, hidden, cell, w, u, b + e)
    return sequence.transpose(0, 1)


class _Layer(torch.autograd.Function):
    """(T, B, d) -> (T, B, width), from the first states `hidden` and `cell`."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, hidden: Tensor, cell: Tensor, w: Tensor, u: Tensor, b: Tensor
    ) -> Tensor:
        gates = nn.functional.linear(x, w, b)
        hiddens, cells = x.new_empty(2, len(x) + 1, *hidden.shape)
        hiddens[0], cells[0] = hidden, cell
        _sweep(sweeps.forward, _aligned_copy(u.T), gates, hiddens, cells)
        ctx.save_for_backward(x, w, u, gates, hiddens, cells)
        return hiddens[1:]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, w, u, gates, hiddens, cells = ctx.saved_tensors
        at_hiddens = torch.cat([torch.zeros_like(hiddens[:1]), gradient]).contiguous()
        at_gates, at_cell = torch.empty_like(gates), torch.zeros_like(cells[0])
        _sweep(sweeps.backward, _aligned_copy(u), gates, cells, at_gates, at_hiddens, at_cell)
        rows = at_gates.flatten(0, 1)
        at_w, at_u = ((inputs.flatten(0, 1).T @ rows).T for inputs in (x, hiddens[:-1]))
        at_x = at_gates @ w if ctx.needs_input_grad[0] else None
        return at_x, at_hiddens[0], at_cell, at_w, at_u, rows.sum(0)


def _aligned_copy(weights: Tensor) -> Tensor:
    return weights.clone(memory_format=torch.contiguous_format)  # torch aligns what it allocates


def _sweep(sweep: Callable[..., None], u: Tensor, gates: Tensor, *others: Tensor) -> None:
    arrays = [z.detach().unflatten(-1, (-1, LANES)).numpy() for z in (u, gates, *others)]
    batch = gates.shape[1]
    starts = range(0, batch, BLOCK)
    waiting = iter(starts)

    def take_blocks() -> None:
        for start in waiting:
            sweep(start, min(start + BLOCK, batch), *arrays)

    # Waking a large team of threads costs more than a few blocks take.
    in_threads(take_blocks, len(starts) if 4 * len(starts) >= torch.get_num_threads() else 1)
