"""Speed and memory of KKL, KALE and MMD against dense baselines, as ratios within one run.

python tests/benchmarks/clouds.py [against_peers] [growth] [dense] [flows]
python tests/benchmarks/clouds.py features    # the error of random features instead

KeOps is no dependency of the lab. It is compared if `pykeops` is installed.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import torch
from dense_clouds import dense_kale, dense_kkl
from geomloss import SamplesLoss

import lab
from lab.clouds import shape, w2
from lab.devices import device_name

ALPHA, LAM, BANDWIDTH = 0.01, 0.001, 0.3
# On one thread, processor time is the same measure and is deaf to other programs.
clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter


def rings(count):
    """The rings, and particles partway through a flow onto them."""
    y = shape("rings", count)
    x = y + np.random.default_rng(0).normal(0, 0.1, y.shape)
    return torch.tensor(x), torch.tensor(y)


def gaussians(count, dimension, dtype=torch.float64):
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, count, dimension)), dtype=dtype)
    return x, y + 0.5


def with_gradient(loss, x, y, *settings):
    x = x.clone().requires_grad_()
    value = loss(x, y, *settings)
    return value.detach(), torch.autograd.grad(value, x)[0]


def timed(work, repeats):
    """The shortest time of `repeats` calls, and the answer."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        answer = work()
        seconds.append(clock() - start)
    return min(seconds), answer


def geomloss_mmd(x, y, bandwidth, backend):
    return 2 * SamplesLoss("gaussian", blur=bandwidth, backend=backend)(x, y)


def peak_megabytes():
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def measure_alone(loss, points, repeats, *settings):
    """Seconds, value, and peak megabytes before and after. It needs a process of its own."""
    x, y = points()
    with_gradient(loss, x[:30], y[:30], *settings)
    before = peak_megabytes()
    seconds, (value, _) = timed(partial(with_gradient, loss, x, y, *settings), repeats)
    return seconds, float(value), before, peak_megabytes()


def alone(*arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(measure_alone, *arguments).result()


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def against_dense(name, loss, dense, x, y, *settings, repeats=3):
    ours = theirs = float("inf")
    for _ in range(2):  # in turns, so that a change in the machine's pace falls on both
        seconds, (value, gradient) = timed(partial(with_gradient, loss, x, y, *settings), repeats)
        baseline, (true_value, true_gradient) = timed(partial(dense, x, y, *settings), 1)
        ours, theirs = min(ours, seconds), min(theirs, baseline)
    errors = f"{abs(value - true_value):.0e}, {(gradient - true_gradient).abs().max():.0e}"
    outcome = f"{theirs / ours:.2f}x as fast; value and gradient differ by {errors}"
    row(name, f"{ours:.3f} s", f"{theirs:.3f} s", outcome)


def against_peers():
    peers = {"GeomLoss, tensorized": "tensorized"}
    peers |= {"KeOps": "online"} if find_spec("pykeops") else {}
    for count, dimension in ((5000, 2), (5000, 10), (5000, 100), (25_000, 10), (50_000, 2)):
        points = partial(gaussians, count, dimension, torch.float32)
        bandwidth = (dimension / 2) ** 0.5
        ours, value, before, after = alone(lab.mmd, points, 2 if count <= 5000 else 1, bandwidth)
        for name, backend in peers.items():
            if backend == "tensorized" and count > 5000:  # it would need tens of GB
                continue
            theirs, other, first, peak = alone(geomloss_mmd, points, 1, bandwidth, backend)
            row(
                f"MMD, {count:,} a side, d = {dimension}, against {name}",
                f"{ours:.3f} s, {after - before:.0f} MB",
                f"{theirs:.3f} s, {peak - first:.0f} MB",
                f"{theirs / ours:.1f}x as fast; values differ by {abs(value - other):.0e}",
            )


def growth():
    small, _, _, _ = alone(lab.kkl, partial(rings, 100_000), 1)
    large, _, _, peak = alone(lab.kkl, partial(rings, 1_000_000), 1)
    outcome = f"{large / small:.1f}x the time; the whole process peaks at {peak / 1000:.2f} GB"
    row("KKL, a million a side, against 100,000", f"{large:.1f} s", f"{small:.1f} s", outcome)


def dense():
    x, y = rings(1000)
    against_dense("KKL, 1,000 a side, rings", lab.kkl, dense_kkl, x, y, ALPHA, BANDWIDTH)
    for count in (100, 1000, 2500):
        x, y = rings(count)
        starts = {"near the rings": x, "collapsed": torch.tensor(shape("blob", count))}
        for where, start in starts.items():
            name = f"KALE, {count:,} a side, {where}"
            against_dense(name, lab.kale, dense_kale, start, y, LAM, BANDWIDTH)
    for dimension in (10, 100):
        case, bandwidth = f"1,000 a side, d = {dimension}", (dimension / 2) ** 0.5
        x, y = gaussians(1000, dimension)
        against_dense(f"KKL, {case}", lab.kkl, dense_kkl, x, y, ALPHA, bandwidth, repeats=1)
        against_dense(f"KALE, {case}", lab.kale, dense_kale, x, y, 0.01, bandwidth)


def flows():
    for name in ("kkl", "kale"):
        seconds, result = timed(partial(lab.flow, shape("blob"), shape("rings"), name), 1)
        outcome = f"final W2 {w2(result.particles, result.target):.4f} in {result.steps} steps"
        row(f"{name.upper()} flow onto the rings, no settings", f"{seconds:.1f} s", "", outcome)
    for count in (500, 1000):
        seconds, result = timed(partial(lab.flow, *gaussians(count, 10), "kkl", 8), 1)
        row(f"KKL flow, {count:,} a side, d = 10", f"{seconds / result.steps:.2f} s a step", "", "")


def main(parts):
    print(f"{device_name(torch.device('cpu'))}, {torch.get_num_threads()} thread(s)\n")
    row("value and gradient", "ours", "baseline", "outcome")
    row(*["---"] * 4)
    # Memory comes first: a child process inherits its parent's peak.
    for part in (against_peers, growth, dense, flows):
        if part.__name__ in parts or not parts:
            part()


def feature_errors():
    """Relative errors of random features, as root mean squares over three seeds."""
    x, y = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 400, 10)))
    row("divergence", "features", "value", "gradient")
    row(*["---"] * 4)
    for loss in (lab.kkl, lab.kale):
        exact = with_gradient(loss, x + 0.5, y)
        for count in (64, 256, 1024):
            draws = [
                with_gradient(partial(loss, features=count, seed=s), x + 0.5, y) for s in range(3)
            ]
            errors = [
                (torch.stack(found) - true).norm() / (3**0.5 * true.norm())
                for true, *found in zip(exact, *draws, strict=True)
            ]
            row(loss.__name__.upper(), str(count), *(f"{error:.0%}" for error in errors))


if __name__ == "__main__":
    feature_errors() if sys.argv[1:] == ["features"] else main(sys.argv[1:])
