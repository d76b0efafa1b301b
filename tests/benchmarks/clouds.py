"""Speed and memory of KKL, KALE and MMD against dense baselines, as ratios within one run.

python tests/benchmarks/clouds.py
python tests/benchmarks/clouds.py features    # the error of random features instead
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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


def rings(count, dtype=torch.float64):
    """The rings, and particles partway through a flow onto them."""
    y = shape("rings", count)
    x = y + np.random.default_rng(0).normal(0, 0.1, y.shape)
    return torch.tensor(x, dtype=dtype), torch.tensor(y, dtype=dtype)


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


def geomloss_mmd(x, y, bandwidth):
    return 2 * SamplesLoss("gaussian", blur=bandwidth, backend="tensorized")(x, y)


def peak_megabytes():
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def measure_alone(loss, count, dtype, repeats, *settings):
    """Seconds, value, and peak megabytes before and after. It needs a process of its own."""
    with_gradient(loss, *rings(30, dtype), *settings)
    x, y = rings(count, dtype)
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


def main():
    print(f"{device_name(torch.device('cpu'))}, {torch.get_num_threads()} thread(s)\n")
    row("value and gradient", "ours", "baseline", "outcome")
    row(*["---"] * 4)
    # Memory comes first: a child process inherits its parent's peak.
    ours, value, before, after = alone(lab.mmd, 5000, torch.float32, 3, BANDWIDTH)
    theirs, other, other_before, other_after = alone(
        geomloss_mmd, 5000, torch.float32, 2, BANDWIDTH
    )
    row(
        "MMD, 5,000 a side, float32, against GeomLoss (tensorized)",
        f"{ours:.3f} s, {after - before:.0f} MB",
        f"{theirs:.3f} s, {other_after - other_before:.0f} MB",
        f"{theirs / ours:.2f}x as fast; values differ by {abs(value - other):.0e}",
    )
    large, _, _, peak = alone(lab.kkl, 100_000, torch.float64, 1, ALPHA, BANDWIDTH)
    small, _ = timed(partial(with_gradient, lab.kkl, *rings(10_000), ALPHA, BANDWIDTH), 2)
    row(
        "KKL, 100,000 a side, against 10,000",
        f"{large:.2f} s",
        f"{small:.2f} s",
        f"{large / small:.1f}x the time; the whole process peaks at {peak / 1000:.2f} GB",
    )
    x, y = rings(1000)
    against_dense("KKL, 1,000 a side, against dense", lab.kkl, dense_kkl, x, y, ALPHA, BANDWIDTH)
    for where, start in (("near the rings", x), ("collapsed", torch.tensor(shape("blob", 1000)))):
        name = f"KALE, 1,000 a side, {where}, against dense Newton"
        against_dense(name, lab.kale, dense_kale, start, y, LAM, BANDWIDTH)
    x, y = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 1000, 10)))
    name = "KKL at full rank (d = 10), against dense"
    against_dense(name, lab.kkl, dense_kkl, x, y + 0.5, ALPHA, 2.0, repeats=1)
    for name in ("kkl", "kale"):
        seconds, result = timed(partial(lab.flow, shape("blob"), shape("rings"), name), 1)
        outcome = f"final W2 {w2(result.particles, result.target):.4f} in {result.steps} steps"
        row(f"{name.upper()} flow onto the rings, no settings", f"{seconds:.1f} s", "", outcome)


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
    feature_errors() if sys.argv[1:] == ["features"] else main()
