"""The development in batched torch operations, for any device and any order.

Time is cut into chunks, so memory does not grow with the length of the paths. Within a chunk all
steps are exponentiated at once and multiplied in a logarithmic number of calls.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lab.paths.approximations import (
    FLOAT32_NORM_LIMIT,
    SQUARINGS_PER_PROJECTION,
    exponential_rule,
    integral_rules,
)

CHUNK_ENTRIES = 2**22  # matrix entries worked on at once


class Saved(NamedTuple):
    paths: Tensor
    maps: Tensor
    developments: Tensor
    squarings: int


def forward(paths: Tensor, maps: Tensor, for_backward: bool) -> tuple[Tensor, Saved]:
    increments, hermitian = paths.diff(dim=1), -1j * maps
    norm = _largest_norm(increments, hermitian)
    if needs_float64(paths, norm):
        return forward(paths.double(), maps.to(torch.complex128), for_backward)
    reach = exponential_rule(paths.itemsize).reach
    squarings = math.frexp(norm / reach)[1] if reach < norm < math.inf else 0

    developments = _identity(maps).expand(len(paths), len(maps), -1, -1)
    for chunk in _chunks(increments, hermitian):
        e = _small_exponential(_apply(hermitian, chunk) * 0.5**squarings)
        for done in range(squarings):
            e = _square(e, done)
        developments = developments @ _product(e)
    return developments, Saved(paths, maps, developments, squarings)


def backward(
    saved: Saved, gradient: Tensor, for_paths: bool, for_maps: bool
) -> tuple[Tensor | None, Tensor | None]:
    """The adjoint L stays Hermitian and runs forward in time: L_t = E_t* L_(t-1) E_t."""
    if needs_float64(saved.paths):  # TF32 was switched on after the forward pass
        _, saved = forward(saved.paths, saved.maps, True)
    paths, maps, developments, squarings = saved
    increments, hermitian = paths.diff(dim=1), -1j * maps
    w = gradient.to(developments.dtype) @ dagger(developments)
    adjoint = (w - dagger(w)) / 2j
    at_increments, at_hermitian = [], torch.zeros_like(hermitian)
    for chunk in _chunks(increments, hermitian):
        h = _apply(hermitian, chunk) * 0.5**squarings
        small = e = _small_exponential(h)
        for done in range(squarings):
            e = _square(e, done)
        adjoints = torch.cat([adjoint[None], _conjugate(adjoint, running_products(e))])
        before, adjoint = adjoints[:-1], adjoints[-1]

        at_h = _integral(h, before, _conjugate(before, small) if squarings else adjoints[1:])
        for done in range(squarings):  # the mean over a step is that of its two halves
            at_h = (at_h + _conjugate(at_h, small)) / 2
            small = _square(small, done)
        if for_paths:
            at_increments.append(torch.einsum("tbkij,kcji->btc", at_h, hermitian).real)
        if for_maps:
            at_hermitian += torch.einsum("tbkij,btc->kcij", at_h, chunk.to(at_h.dtype))

    at_paths = None
    if for_paths:
        edge = torch.zeros_like(increments[:, :1])
        at_paths = -torch.cat([edge, *at_increments, edge], dim=1).diff(dim=1)
    return at_paths, 1j * at_hermitian if for_maps else None


def needs_float64(paths: Tensor, norm: float = 0.0) -> bool:
    """Whether float32 would lose the phase of a step, or have its products rounded to TF32.

    The TF32 switch is shared by every thread of the caller's program, so it is only read.
    """
    inexact = norm > FLOAT32_NORM_LIMIT or torch.backends.cuda.matmul.fp32_precision == "tf32"
    return inexact and paths.dtype == torch.float32 and not paths.is_mps


def _chunks(increments: Tensor, hermitian: Tensor) -> tuple[Tensor, ...]:
    entries_per_step = len(increments) * hermitian[:, 0].numel()
    return increments.split(max(1, CHUNK_ENTRIES // entries_per_step), dim=1)


def _apply(hermitian: Tensor, chunk: Tensor) -> Tensor:
    return torch.einsum("btc,kcij->tbkij", chunk.to(hermitian.dtype), hermitian)


def _largest_norm(increments: Tensor, hermitian: Tensor) -> float:
    """The largest |H|_F of any step: the one number that this back end reads from the device."""
    gram = torch.einsum("kcij,keji->kce", hermitian, hermitian)
    steps = increments.to(gram.dtype)  # autocast leaves complex products alone
    squares = [((steps @ one).real * increments).sum(-1).abs().max() for one in gram]
    return torch.stack(squares).max().nan_to_num(math.inf, math.inf).sqrt().item()


def dagger(matrices: Tensor) -> Tensor:
    """The conjugate transpose. The lazy `mH` can lose its conjugation inside a custom operator."""
    return matrices.conj_physical().mT


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _small_exponential(h: Tensor) -> Tensor:
    rule, one = exponential_rule(h.itemsize // 2), _identity(h)
    h2 = h @ h
    h4 = h2 @ h2
    tail = h4 @ (rule.t0 * one + rule.t1 * h2 + rule.t2 * h4)
    sine = h @ (one + rule.s1 * h2 + rule.s2 * h4 + rule.s3 * tail)
    return rule.c1 * h2 + tail + 1j * sine + one


def _square(e: Tensor, done: int) -> Tensor:
    e = e @ e
    return e if (done + 1) % SQUARINGS_PER_PROJECTION else 1.5 * e - 0.5 * e @ (dagger(e) @ e)


def _conjugate(y: Tensor, e: Tensor) -> Tensor:
    return dagger(e) @ y @ e


def _product(factors: Tensor) -> Tensor:
    while len(factors) > 1:
        paired = len(factors) // 2 * 2
        factors = torch.cat([factors[:paired:2] @ factors[1::2], factors[paired:]])
    return factors[0]


def running_products(factors: Tensor) -> Tensor:
    """The products of the first 1, 2, ..., n matrices, in 2 n products and 2 log n calls."""
    pairs, left_over = len(factors) // 2, len(factors) % 2
    if not pairs:
        return factors
    odd = running_products(factors[:-1:2] @ factors[1::2])
    even = torch.cat([factors[:1], odd[: pairs - 1 + left_over] @ factors[2::2]])
    return torch.cat([torch.stack([even[:pairs], odd], dim=1).flatten(0, 1), even[pairs:]])


def _integral(h: Tensor, before: Tensor, after: Tensor) -> Tensor:
    itemsize = h.itemsize // 2
    reach, weights = integral_rules(itemsize)
    degree = int(reach.searchsorted(exponential_rule(itemsize).reach))
    ends = before + after, before - after
    total = float(weights[degree, degree]) * ends[degree % 2]
    for power in reversed(range(degree)):
        hy = h @ total
        total = float(weights[degree, power]) * ends[power % 2] - 1j * (hy - dagger(hy))
    return total
