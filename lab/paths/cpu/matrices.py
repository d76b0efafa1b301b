"""Complex matrix algebra on vectors of paths, in three real products instead of four.

A complex matrix is three consecutive planes: P = Re + Im, Q = Re - Im and R = Re. Then

    P(AB) = 2 R(A) R(B) - Q(A) Q(B),      Q(AB) = 2 R(A) R(B) - P(A) P(B).

For a Hermitian matrix Q is the transpose of P, and is not stored. A product that is known to be
Hermitian therefore takes two real products. No output may overlap an input.
"""

from typing import Any

from lab.paths.cpu.planes import GROUP, prefetch, subtract_product, twice_product
from lab.paths.cpu.simd import VECTORS_PER_LINE, inner, splat

P, Q, R = 0, 1, 2
Matrix = Any  # `Planes` exist only in compiled code


@inner
def slot(work: Any, index: int) -> Matrix:
    """Matrix number `index` of the scratch space."""
    return work[3 * index]


@inner
def set_pair(out: Matrix, i: int, j: int, upper: Any, lower: Any) -> None:
    """Set entries (i, j) and (j, i) of a Hermitian matrix from those of its plane P."""
    out[P, i, j], out[P, j, i] = upper, lower
    out[R, i, j] = out[R, j, i] = 0.5 * (upper + lower)


@inner
def set_entry(out: Matrix, i: int, j: int, p: Any, q: Any) -> None:
    out[P, i, j], out[Q, i, j], out[R, i, j] = p, q, 0.5 * (p + q)


@inner
def complete(out: Matrix) -> None:
    """Fill plane R from P and Q."""
    for i in range(out.m):
        for j in range(out.m):
            out[R, i, j] = 0.5 * (out[P, i, j] + out[Q, i, j])


@inner
def complete_hermitian(out: Matrix) -> None:
    """Fill plane R from P."""
    for i in range(out.m):
        for j in range(i + 1):
            out[R, i, j] = out[R, j, i] = 0.5 * (out[P, i, j] + out[P, j, i])


@inner
def copy(out: Matrix, source: Matrix) -> None:
    for i in range(out.m):
        for j in range(out.m):
            set_entry(out, i, j, source[P, i, j], source[Q, i, j])


@inner
def store_compact(out: Any, source: Matrix) -> None:
    """Copy planes P and Q alone, from which `copy` restores the matrix."""
    for e in range(out.m * out.m):
        out[P, e], out[Q, e] = source[P, e], source[Q, e]


@inner
def multiply(out: Matrix, a: Matrix, b: Matrix) -> None:
    """out = a b."""
    twice_product(out[R], a[R], b[R])
    subtract_product(out[P], a[Q], b[Q], out[R])
    subtract_product(out[Q], a[P], b[P], out[R])
    complete(out)


@inner
def multiply_commuting(out: Matrix, a: Matrix, b: Matrix) -> None:
    """Plane P of a b, for Hermitian matrices that commute."""
    twice_product(out[R], a[R], b[R])
    subtract_product(out[P], a[P].T, b[P].T, out[R])


@inner
def multiply_hermitian(out: Matrix, a: Matrix, b: Matrix) -> None:
    """Planes P and Q of a b, for Hermitian a and b."""
    multiply_commuting(out, a, b)
    subtract_product(out[Q], a[P], b[P], out[R])


@inner
def conjugate(out: Matrix, y: Matrix, e: Matrix, scratch: Matrix) -> None:
    """out = e* y e, for Hermitian y."""
    twice_product(scratch[R], y[R], e[R])
    subtract_product(scratch[P], y[P].T, e[Q], scratch[R])
    subtract_product(scratch[Q], y[P], e[P], scratch[R])
    complete(scratch)
    twice_product(out[R], e[R].T, scratch[R])
    subtract_product(out[P], e[P].T, scratch[Q], out[R])
    complete_hermitian(out)


@inner
def make_unitary(out: Matrix, e: Matrix, scratch: Matrix) -> None:
    """out = e (3 - e* e) / 2: a Newton step from a nearly unitary e to the nearest unitary."""
    twice_product(out[R], e[R].T, e[R])
    subtract_product(out[P], e[P].T, e[Q], out[R])
    for i in range(e.m):
        for j in range(e.m):
            diagonal = splat(e, 1.5 if i == j else 0.0)
            set_entry(scratch, i, j, diagonal - 0.5 * out[P, i, j], diagonal - 0.5 * out[P, j, i])
    multiply(out, e, scratch)


@inner
def apply_map(h: Matrix, planes: Any, increment: Any, soon: Matrix) -> None:
    """h = sum over c of increment[c] H_c, given each H_c's flat plane P in `planes`.

    This loop leaves the memory bus idle, so it also fetches two planes that are needed `soon`.
    """
    for group in range(planes.shape[1] // GROUP):
        e = group * GROUP
        for ahead in range(2 * e, 2 * (e + GROUP), VECTORS_PER_LINE):
            prefetch(soon, ahead)
        s0 = s1 = s2 = s3 = splat(h, 0.0)
        for c in range(len(increment)):
            s0 += planes[c, e] * increment[c]
            s1 += planes[c, e + 1] * increment[c]
            s2 += planes[c, e + 2] * increment[c]
            s3 += planes[c, e + 3] * increment[c]
        h[P, e], h[P, e + 1], h[P, e + 2], h[P, e + 3] = s0, s1, s2, s3
    complete_hermitian(h)


@inner
def add_increment_gradient(out: Any, at_h: Matrix, planes: Any) -> None:
    """The transpose of `apply_map` in the increment."""
    for c in range(len(out)):
        s0 = s1 = s2 = s3 = splat(at_h, 0.0)
        for group in range(planes.shape[1] // GROUP):
            e = group * GROUP
            s0 += planes[c, e] * at_h[P, e]
            s1 += planes[c, e + 1] * at_h[P, e + 1]
            s2 += planes[c, e + 2] * at_h[P, e + 2]
            s3 += planes[c, e + 3] * at_h[P, e + 3]
        out[c] += (s0 + s1) + (s2 + s3)


@inner
def add_map_gradient(out: Any, at_h: Matrix, increment: Any) -> None:
    """The transpose of `apply_map` in the map, lane by lane."""
    for c in range(len(increment)):
        weight = increment[c]
        for e in range(at_h.m * at_h.m):
            out[c, e] += weight * at_h[P, e]
