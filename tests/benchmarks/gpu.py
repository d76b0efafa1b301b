"""The development, a training step and a flow on CUDA, each way that the lab offers.

python -m tests.benchmarks.gpu
TRITON_INTERPRET=1 python -m tests.benchmarks.gpu --smoke    (on a CPU; the times mean nothing)
"""

import statistics
import sys
import time
from functools import partial
from importlib.metadata import version
from itertools import pairwise

import torch

import lab
from lab.clouds import DIVERGENCES, flow_steps, shape
from lab.datasets import paper_windows
from lab.devices import device_name, resolve_device
from lab.gans import RECIPES, Training
from lab.paths.development import develop_unchecked
from tests.paths.oracle import by_matrix_exp, problem

SMOKE = "--smoke" in sys.argv
# paths, steps, channels, maps, order
SIZES = [(1, 2, 2, 1, 3)] if SMOKE else [(128, 20, 6, 6, 10), (128, 200, 6, 6, 10)]
WARM_UP_STEPS, TIMED_STEPS = (1, 1) if SMOKE else (25, 50)
FLOW_POINTS, FLOW_STEPS = ((20,), 2) if SMOKE else ((240, 10_000), 40)


def milliseconds(work, device):
    """The median of five rounds, each of enough calls for 0.1 s. The first call has been made."""

    def each(calls):
        torch.get_device_module(device).synchronize()
        began = time.perf_counter()
        for _ in range(calls):
            work()
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - began) / calls

    if SMOKE:
        return 1000 * each(1)
    calls = 1 + int(0.1 / each(3))
    return 1000 * statistics.median(each(calls) for _ in range(5))


def by_autograd(develop, paths, maps, gradient):
    inputs = paths.detach().requires_grad_(), maps.detach().requires_grad_()
    u = develop(*inputs)
    return u.detach(), *torch.autograd.grad(u, inputs, gradient)


def largest_error(found, right):
    """Of the value and both gradients. At the maps, only the anti-Hermitian part counts."""
    pairs = zip(*((u, x, a - a.mH) for u, x, a in (found, right)), strict=True)
    return max(float((ours - true).abs().max() / true.abs().max()) for ours, true in pairs)


def developments(device):
    ways = {
        "autograd through matrix_exp": partial(by_autograd, by_matrix_exp),
        "torch": partial(by_autograd, partial(develop_unchecked, backend="torch")),
        "triton": partial(by_autograd, partial(develop_unchecked, backend="triton")),
    }
    print("| paths x steps | way | forward and backward | against autograd | error |")
    print("| --- | --- | --- | --- | --- |")
    for batch, steps, channels, n_maps, order in SIZES:
        paths, maps = problem(batch, steps + 1, channels, order, 0.1, n_maps=n_maps)
        generator = torch.Generator().manual_seed(1)
        gradient = torch.randn(batch, n_maps, order, order, dtype=maps.dtype, generator=generator)
        exact = [part.to(device) for part in (paths, maps, gradient)]
        inputs = exact[0].float(), exact[1].cfloat(), exact[2].cfloat()
        right, times = by_autograd(by_matrix_exp, *exact), []
        for name, way in ways.items():
            error = largest_error(way(*inputs), right)
            times.append(milliseconds(partial(way, *inputs), device))
            cells = f"{times[-1]:.2f} ms | {times[0] / times[-1]:.1f}x | {error:.0e}"
            print(f"| {batch} x {steps} | {name} | {cells} |", flush=True)


def training_steps(device):
    windows = paper_windows("sample")[0][:, : 2 if SMOKE else None]
    tiny = {"batch": 2, "n_maps": 1, "order": 2, "critic_steps": 1} if SMOKE else {}
    ways = [("paper", "torch"), *((recipe, "auto") for recipe in ([] if SMOKE else RECIPES))]
    print("| recipe | back end | a step |\n| --- | --- | --- |")
    for name, backend in ways:
        steps = WARM_UP_STEPS + TIMED_STEPS
        recipe = RECIPES[name].with_(steps=steps, pretraining=0, **tiny)
        run = Training(windows, recipe=recipe, device=device, backend=backend)
        seconds = {snapshot.step: snapshot.seconds for snapshot in run}
        step = (seconds[steps] - seconds[WARM_UP_STEPS]) / TIMED_STEPS
        print(f"| {name} | {backend} | {1000 * step:.2f} ms |", flush=True)


def flows(device):
    """A blob goes onto the rings, as in the dashboard's race, whose frame is one step of each."""
    print("| points | device | divergence | a step |\n| --- | --- | --- | --- |")
    for points, place in [*((n, device) for n in FLOW_POINTS), (FLOW_POINTS[0], "cpu")]:
        for name in DIVERGENCES:
            steps = flow_steps(shape("blob", points), shape("rings", points), name, device=place)
            times = [time.perf_counter() for _ in zip(range(FLOW_STEPS + 1), steps, strict=False)]
            step = statistics.median(after - before for before, after in pairwise(times))
            print(f"| {points:,} | {place} | {name} | {1000 * step:.1f} ms |", flush=True)


if __name__ == "__main__":
    try:
        gpu = resolve_device("cpu" if SMOKE else "cuda")
    except lab.LabError as error:
        sys.exit(f"This benchmark needs CUDA. {error}")
    print(f"{device_name(gpu)}, torch {torch.__version__}, triton {version('triton')}")
    for part in developments, training_steps, flows:
        print()
        part(gpu)
