"""The development and a training step on CUDA, each way that the lab offers and by autograd.

python -m tests.benchmarks.gpu
TRITON_INTERPRET=1 python -m tests.benchmarks.gpu --smoke    (on a CPU; the times mean nothing)
"""

import statistics
import sys
import time
from functools import partial
from importlib.metadata import version

import numpy as np
import torch

import lab
from lab.devices import device_name, resolve_device
from lab.paths import torch_backend
from lab.paths.development import develop_unchecked
from tests.paths.oracle import by_matrix_exp, problem

SMOKE = "--smoke" in sys.argv
# paths, steps, channels, maps, order
SIZES = [(1, 2, 2, 1, 3)] if SMOKE else [(128, 20, 6, 6, 10), (128, 200, 6, 6, 10)]
WARM_UP_STEPS, TIMED_STEPS = (0, 1) if SMOKE else (25, 200)


def milliseconds(work, device):
    """The median of five rounds, each of enough calls for 0.2 s. The first call has been made."""

    def each(calls):
        torch.get_device_module(device).synchronize()
        began = time.perf_counter()
        for _ in range(calls):
            work()
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - began) / calls

    if SMOKE:
        return 1000 * each(1)
    calls = 1 + int(0.2 / each(3))
    return 1000 * statistics.median(each(calls) for _ in range(5))


def by_autograd(develop, paths, maps, gradient):
    inputs = paths.detach().requires_grad_(), maps.detach().requires_grad_()
    u = develop(*inputs)
    return u.detach(), *torch.autograd.grad(u, inputs, gradient)


def compiled_torch_backend():
    # A smoke run traces the code, but leaves out the slow generation of kernels.
    compiler = partial(torch.compile, backend="eager" if SMOKE else "inductor", dynamic=False)
    forward, backward = compiler(torch_backend.forward), compiler(torch_backend.backward)

    def both(paths, maps, gradient):
        u, saved = forward(paths, maps, True)
        return u, *backward(saved, gradient, True, True)

    return both


def largest_error(found, right):
    """Of the value and both gradients. At the maps, only the anti-Hermitian part counts."""
    pairs = zip(*((u, x, a - a.mH) for u, x, a in (found, right)), strict=True)
    return max(float((ours - true).abs().max() / true.abs().max()) for ours, true in pairs)


def developments(device):
    ways = {
        "autograd through matrix_exp": partial(by_autograd, by_matrix_exp),
        "torch": partial(by_autograd, partial(develop_unchecked, backend="torch")),
        "torch under torch.compile": compiled_torch_backend(),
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
    try:
        from lab.gans import Training
    except ModuleNotFoundError as error:
        print(f"Training is not timed: it needs the package {error.name}.")
        return
    # Walks in the shape of the Stock windows. Values matter to the time only by their size.
    walks = (
        np.random.default_rng(0).standard_normal((8, 2, 5) if SMOKE else (3600, 20, 5)).cumsum(1)
    )
    tiny = {"batch": 2, "n_maps": 1, "order": 2, "critic_steps": 1} if SMOKE else {}
    print("| recipe | back end | a step | 30,000 steps |")
    print("| --- | --- | --- | --- |")
    for recipe in ("paper",) if SMOKE else ("paper", "features"):
        for backend in ("torch",) if SMOKE else ("torch", "triton"):
            steps = WARM_UP_STEPS + TIMED_STEPS
            run = Training(
                walks, recipe=recipe, steps=steps, device=device, backend=backend, **tiny
            )
            seconds = {0: 0.0} | {snapshot.step: snapshot.seconds for snapshot in run}
            step = (seconds[steps] - seconds[WARM_UP_STEPS]) / TIMED_STEPS
            print(f"| {recipe} | {backend} | {1000 * step:.2f} ms | {500 * step:.1f} min |")


if __name__ == "__main__":
    try:
        place = resolve_device("cpu" if SMOKE else "cuda")
    except lab.LabError as error:
        sys.exit(f"This benchmark needs CUDA. {error}")
    print(f"{device_name(place)}, torch {torch.__version__}, triton {version('triton')}\n")
    developments(place)
    print()
    training_steps(place)
