"""The loop over time of one LSTM layer, forward and backward, for the paths `start` to `stop`.

    (i, f, g, o) = (sigmoid, sigmoid, tanh, sigmoid) of W x + b + U h
    c' = f c + i g,    h' = o tanh c'

Every array's last axis is cut into vectors: (..., units / lanes, lanes).
"""

from typing import Any

from numpy import ndarray

from lab.simd.compiling import entry_point, inner
from lab.simd.lanes import VECTOR_BYTES, clipped, vectors

LANES = VECTOR_BYTES // 4  # of float32


@inner
def _tanh(x: Any) -> Any:
    """Doubles the angle of p / q, the [7/6] Padé approximant of tanh(x / 2). Errs by 3e-7."""
    y = clipped(0.5 * x, 4.97)  # where p / q reaches 1
    s = y * y
    p = y * (135135.0 + s * (17325.0 + s * (378.0 + s)))
    q = 135135.0 + s * (62370.0 + s * (3150.0 + s * 28.0))
    return (p + p) * q / (p * p + q * q)


@inner
def _sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * _tanh(0.5 * x)


@inner
def _add_product(out: Any, a: ndarray, b: Any) -> None:
    """out += a b, in tiles of four rows by two vectors. A tile at an edge repeats its last one."""
    last_row, last_column = out.shape[0] - 1, out.shape[1] - 1
    for r0 in range(0, last_row + 1, 4):
        r1, r2, r3 = min(r0 + 1, last_row), min(r0 + 2, last_row), min(r0 + 3, last_row)
        a0, a1, a2, a3 = a[r0], a[r1], a[r2], a[r3]
        for c0 in range(0, last_column + 1, 2):
            c1 = min(c0 + 1, last_column)
            s0, s1, s2, s3 = out[r0, c0], out[r1, c0], out[r2, c0], out[r3, c0]
            t0, t1, t2, t3 = out[r0, c1], out[r1, c1], out[r2, c1], out[r3, c1]
            for v in range(a.shape[1]):
                for lane in range(LANES):
                    left, right = b[v * LANES + lane, c0], b[v * LANES + lane, c1]
                    x0, x1, x2, x3 = a0[v, lane], a1[v, lane], a2[v, lane], a3[v, lane]
                    s0, s1, s2, s3 = s0 + x0 * left, s1 + x1 * left, s2 + x2 * left, s3 + x3 * left
                    t0, t1 = t0 + x0 * right, t1 + x1 * right
                    t2, t3 = t2 + x2 * right, t3 + x3 * right
            out[r0, c0], out[r1, c0], out[r2, c0], out[r3, c0] = s0, s1, s2, s3
            out[r0, c1], out[r1, c1], out[r2, c1], out[r3, c1] = t0, t1, t2, t3


@entry_point
def forward(
    start: int,
    stop: int,
    u: ndarray,  # (width, 4 width): U transposed
    gates: ndarray,  # (T, B, 4 width): W x + b before, and (i, f, g, o) after
    hiddens: ndarray,  # (T + 1, B, width): all but the first step are written
    cells: ndarray,  # likewise
) -> None:
    h, c, n = vectors(hiddens), vectors(cells), cells.shape[2]
    for t in range(len(gates)):
        now = vectors(gates)[t]
        _add_product(now[start:stop], hiddens[t][start:stop], vectors(u))
        for path in range(start, stop):
            z = now[path]
            for v in range(n):
                z[v], z[n + v] = _sigmoid(z[v]), _sigmoid(z[n + v])
                z[2 * n + v], z[3 * n + v] = _tanh(z[2 * n + v]), _sigmoid(z[3 * n + v])
        for path in range(start, stop):
            z = now[path]
            for v in range(n):
                c[t + 1, path, v] = cell = z[n + v] * c[t, path, v] + z[v] * z[2 * n + v]
                h[t + 1, path, v] = z[3 * n + v] * _tanh(cell)


@entry_point
def backward(
    start: int,
    stop: int,
    u: ndarray,  # (4 width, width)
    gates: ndarray,
    cells: ndarray,
    at_gates: ndarray,  # out: the gradient at W x + b
    at_hiddens: ndarray,  # (T + 1, B, width): what arrives at each step; added to
    at_cell: ndarray,  # (B, width): zero before, and the gradient at the first cell after
) -> None:
    c, at_h, at_c, n = vectors(cells), vectors(at_hiddens), vectors(at_cell), cells.shape[2]
    for t in range(len(gates) - 1, -1, -1):
        for path in range(start, stop):
            z, at_z = vectors(gates)[t, path], vectors(at_gates)[t, path]
            for v in range(n):
                i, f, g, o = z[v], z[n + v], z[2 * n + v], z[3 * n + v]
                squashed, through = _tanh(c[t + 1, path, v]), at_h[t + 1, path, v] * o
                cell = at_c[path, v] + through * (1.0 - squashed * squashed)
                at_z[v] = cell * g * i * (1.0 - i)
                at_z[n + v] = cell * c[t, path, v] * f * (1.0 - f)
                at_z[2 * n + v] = cell * i * (1.0 - g * g)
                at_z[3 * n + v] = through * squashed * (1.0 - o)
                at_c[path, v] = cell * f
        _add_product(at_h[t][start:stop], at_gates[t][start:stop], vectors(u))
