"""Complex matrices on chip, each padded with zeros to one 16 x 16 tile.

A general matrix is a pair of tiles (real part, imaginary part). A Hermitian matrix A is packed in
the one tile P = Re A + Im A, which halves the cost of a product that is known to be Hermitian.
The pair (P', P) is then (1 + i) A, so the imaginary part of (P', P) B is AB, packed.
"""

from typing import TypeAlias

import triton
import triton.language as tl

Tile: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Pointer: TypeAlias = tl.tensor
Pair: TypeAlias = tl.tuple

SIZE = tl.constexpr(16)


@triton.jit
def entries(order: Scalar) -> Pair:
    """Where a tile's entries lie in a row-major matrix of this order, and which of them exist."""
    rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    return rows * order + columns, (rows < order) & (columns < order)


@triton.jit
def load(matrices: Pointer, index: Scalar, order: Scalar, dtype: tl.constexpr) -> Pair:
    """One of a run of complex matrices, in the precision `dtype`."""
    offsets, inside = entries(order)
    real = matrices + 2 * index * order * order + 2 * offsets
    return tl.load(real, inside, 0.0).to(dtype), tl.load(real + 1, inside, 0.0).to(dtype)


@triton.jit
def identity(dtype: tl.constexpr) -> Tile:
    return (tl.arange(0, SIZE)[:, None] == tl.arange(0, SIZE)[None, :]).to(dtype)


@triton.jit
def unpack(a: Tile) -> Pair:
    return 0.5 * (a + a.T), 0.5 * (a - a.T)


@triton.jit
def two_products(a: Tile, b: Tile, c: Tile, d: Tile) -> Tile:
    """ab + cd. Triton's default for float32 is TF32, which keeps three digits."""
    first = tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)
    return tl.dot(c, d, first, input_precision="ieee", out_dtype=a.dtype)


@triton.jit
def multiply(a: Pair, b: Pair) -> Pair:
    return two_products(a[0], b[0], -a[1], b[1]), two_products(a[1], b[0], a[0], b[1])


@triton.jit
def multiply_commuting(a: Tile, b: Pair) -> Tile:
    """AB, packed, for Hermitian matrices that commute."""
    return two_products(a, b[0], a.T, b[1])


@triton.jit
def conjugate(y: Tile, e: Pair) -> Tile:
    """E* Y E, packed."""
    q, p = multiply((y.T, y), e)
    return two_products(e[0].T, p, e[1].T, -q)


@triton.jit
def commutator(h: Pair, y: Tile) -> Tile:
    """-i(HY - YH), packed. It costs one product, because HY = (YH)*."""
    q, p = multiply((y.T, y), h)
    return q - p.T


@triton.jit
def make_unitary(e: Pair) -> Pair:
    """One Newton step toward the nearest unitary matrix: E (3 - E* E) / 2."""
    gram = two_products(e[0].T, e[0] + e[1], e[1].T, e[1] - e[0])
    return multiply(e, unpack(1.5 * identity(gram.dtype) - 0.5 * gram))
