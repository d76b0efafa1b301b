"""Joins the divergences' closed-form derivatives to torch's autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lab.clouds.cloud import Cloud
from lab.clouds.divergences.choice import Divergence
from lab.clouds.kernel import Kernel
from lab.errors import LabError


def differentiable_value(divergence: Divergence, p: Cloud, q: Cloud, kernel: Kernel) -> Tensor:
    """D(p || q), differentiable once in both clouds' points and weights, and in the kernel."""
    x, y = p.support(), q.support()
    comparison = divergence(x.copy(), y.copy(), kernel)
    term = kernel(x.points[:1].detach(), y.points[:1].detach())
    learnt, recording = term.requires_grad, torch.is_grad_enabled()
    with torch.no_grad():
        term = comparison.kernel_term() if learnt else term
        rules: list[tuple[Tensor, Callable[[], Tensor]]] = [
            (x.points, lambda: comparison.gradient(0)),
            (y.points, lambda: comparison.gradient(1)),
            (p.weights, lambda: comparison.first_variation(p.points, 0)),
            (q.weights, lambda: comparison.first_variation(q.points, 1)),
            (term, lambda: torch.ones_like(term)),
        ]
        # Gradients are taken now, so that the graph does not keep the features alive.
        gradients = [rule() if recording and arg.requires_grad else None for arg, rule in rules]
        value = comparison.value()
    return _WithGradients.apply(value, gradients, *(argument for argument, _ in rules))


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: list[Tensor | None], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # once_differentiable would let a second derivative through, with this term missing.
        if torch.is_grad_enabled():
            raise LabError(
                "mmd, kale and kkl have first derivatives only, so create_graph=True is refused."
            )
        return None, None, *(None if g is None else upstream * g for g in ctx.gradients)
