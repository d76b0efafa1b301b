"""A map applied to an increment, H = M(dx) / i, and the two transposes that give its gradients."""

from typing import Any

from lab.paths.cpu.matrices import Matrix, P, complete_hermitian
from lab.paths.cpu.planes import GROUP, prefetch
from lab.simd.compiling import inner
from lab.simd.lanes import VECTORS_PER_LINE, splat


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
