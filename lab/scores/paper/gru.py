"""torch's GRU with its gradient written out, for the CPU.

There torch records a dozen small operations for each step and layer, and at width 16 their
overhead is most of the classifier's cost. Sequences are (T, features, B), so gates are contiguous.
"""

from typing import Any

import torch
from torch import Tensor, nn


def last_state(gru: nn.GRU, windows: Tensor) -> Tensor:
    """`gru(windows)[0][:, -1]`, for windows (B, T, d)."""
    sequence = windows.permute(1, 2, 0).contiguous()
    for weights in gru.all_weights:
        sequence = _Layer.apply(sequence, *weights)
    return sequence[-1].T


class _Layer(torch.autograd.Function):
    """With a = W x + b and c = U h + e, each split in three:

    r = sigmoid(a_r + c_r),  z = sigmoid(a_z + c_z),  n = tanh(a_n + r c_n),  h' = n + z (h - n).
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, u: Tensor, b: Tensor, e: Tensor) -> Tensor:
        steps, width = len(x), u.shape[1]
        # Rows 0-3 begin as (a_n, a_r + e_r, a_z + e_z, e_n), and end as (n, r, z, c_n).
        weights = torch.cat([w.roll(width, 0), w.new_zeros(width, w.shape[1])])
        biases = torch.cat([b[-width:], (b + e)[:-width], e[-width:]])
        gates = torch.baddbmm(biases[:, None], weights.expand(steps, -1, -1), x)
        n, r, z, c_n = gates.chunk(4, dim=1)
        states = x.new_zeros(steps + 1, width, x.shape[2])
        h = states[0]
        parts = (gates[:, width:], gates[:, width:-width], n, r, z, c_n, states[1:])
        for c_t, rz_t, n_t, r_t, z_t, c_n_t, out in zip(*parts, strict=True):
            c_t.addmm_(u, h)
            rz_t.sigmoid_()
            h = torch.lerp(n_t.addcmul_(r_t, c_n_t).tanh_(), h, z_t, out=out)
        ctx.save_for_backward(x, w, u, gates, states)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, w, u, gates, states = ctx.saved_tensors
        steps, width, batch = gradient.shape
        n, r, z, c_n = gates.chunk(4, dim=1)
        # The derivatives of h' by (a_n, c_r, c_z, c_n). The loop multiplies in the loss's by h'.
        slopes = x.new_empty(steps, 4, width, batch)
        by_n, by_r, by_z, by_c_n = slopes.unbind(1)
        torch.mul(1 - z, 1 - n * n, out=by_n)
        torch.mul(by_n, r, out=by_c_n)
        torch.mul(by_c_n, c_n * (1 - r), out=by_r)
        torch.mul(states[1:] - n, 1 - z, out=by_z)
        by_a, by_c = slopes[:, :3].flatten(1, 2), slopes[:, 1:].flatten(1, 2)

        total, u_t = gradient.clone(memory_format=torch.contiguous_format).unbind(), u.T
        for t, slope, by_c_t, z_t in reversed(
            list(zip(range(steps), slopes, by_c, z, strict=True))
        ):
            slope.mul_(total[t])
            if t:
                total[t - 1].addcmul_(total[t], z_t).addmm_(u_t, by_c_t)

        sums = slopes.sum(0).sum(-1).flatten()
        return (
            w.roll(width, 0).T.expand(steps, -1, -1) @ by_a if ctx.needs_input_grad[0] else None,
            (by_a @ x.mT).sum(0).roll(-width, 0),
            (by_c @ states[:-1].mT).sum(0),
            sums[:-width].roll(-width),
            sums[width:],
        )
