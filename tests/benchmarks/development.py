"""The CPU kernel against autograd through `matrix_exp`. Run on an idle machine:

python -m tests.benchmarks.development
"""

import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import load_file

import lab
from lab.datasets import paper_windows
from lab.devices import device_name
from lab.gans import Training
from lab.paths import epcfd
from lab.paths.approximations import exponential_rule, integral_rules
from lab.paths.cpu import forward
from lab.paths.operators import anti_hermitian
from tests.paths.oracle import by_matrix_exp, problem


def seconds(work, repeats, clock=time.perf_counter):
    work()
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return statistics.median(times)


def walks(batch, steps, scale):
    paths, maps = problem(batch, steps + 1, 6, 10, scale, n_maps=6)
    return paths.float(), maps.cfloat()


def both_passes(develop, paths, maps):
    inputs = paths.requires_grad_(), maps.requires_grad_()
    u = develop(*inputs)
    torch.autograd.grad(u, inputs, torch.ones_like(u))


def operations(paths, maps):
    """The floating-point operations in the kernel's matrix products, for short steps."""
    norms = torch.from_numpy(forward(paths, maps, False)[1].norms).double()
    squarings = (norms / exponential_rule(4).reach).log2().ceil().clamp(min=0)
    degree = torch.bucketize(norms, torch.from_numpy(integral_rules(4).reach))
    products = 8 + 3 * squarings + 3 + 5 + 3 * degree
    per_step = 2 * (products.mean() * 10**3 + 4 * 6 * 10**2)
    return per_step.item() * len(paths) * norms[0].numel()


def reference_rate():
    """Operations a second: the peak given on the command line, or else torch's own in a product."""
    if len(sys.argv) > 1:
        return "the peak", float(sys.argv[1]) * 1e9
    big = torch.randn(2048, 2048)
    return "torch.matmul", 2 * 2048**3 / seconds(lambda: big @ big, 5)


def compare_developments():
    windows = torch.from_numpy(paper_windows("sample")[0][:384:3])
    source, rate = reference_rate()
    cases = {f"random walks, step {scale}": walks(128, 20, scale) for scale in (0.02, 0.1, 0.3)}
    cases["stock windows"] = epcfd.with_time_and_origin(windows), walks(1, 1, 1)[1]
    reference = f"{source}, {rate / 1e9:.0f} GFLOP/s"
    print(f"| paths | matrix_exp, ms | ours, ms | ratio | share of {reference} |")
    print("| --- " * 5 + "|")
    for name, case in cases.items():
        slow = seconds(partial(both_passes, by_matrix_exp, *case), 3)
        fast = seconds(partial(both_passes, lab.develop, *case), 100)
        share = operations(*case) / fast / rate
        print(f"| {name} | {1e3 * slow:.0f} | {1e3 * fast:.1f} | {slow / fast:.0f} | {share:.0%} |")


def compare_training_steps():
    def training(recipe, **settings):
        windows = paper_windows("sample")[0]
        steps = iter(Training(windows, recipe=recipe, scaling="none", device="cpu", **settings))
        return lambda: next(steps)

    def by_autograd(paths, weight, _):
        developments = by_matrix_exp(paths.flatten(0, -3), anti_hermitian(weight))
        return torch.view_as_real(developments.unflatten(0, paths.shape[:-2]))

    step = training("paper")
    fast, rival = seconds(step, 40), seconds(training("timegan", pretraining=0), 40)
    with patch.object(epcfd, "develop_real", by_autograd):
        slow = seconds(step, 1)
    print(
        f"\nA Stock training step: {1e3 * fast:.0f} ms, against {1e3 * slow:.0f} through "
        f"matrix_exp ({slow / fast:.0f}x) and {1e3 * rival:.0f} for TimeGAN ({rival / fast:.2f}x)"
    )


def compare_late_steps():
    """Steps with fresh weights, and with those of the shipped run of 30,000 steps, in turns."""
    folder = Path(__file__).parents[2] / "data"
    file = load_file(folder / "checkpoints/sample.safetensors")
    trained = {name.removeprefix("kept."): weight for name, weight in file.items()}
    maps = {"distance.weight": trained["distance.weight"]}
    print("\n| recipe | scaling | early, ms | late, ms | ratio |\n" + "| --- " * 5 + "|")
    for recipe, scaling, data, weights in [
        ("paper", "none", paper_windows("sample")[0], trained),
        ("basic", "auto", folder / "stocks.csv", maps),
    ]:
        runs = [Training(data, recipe=recipe, scaling=scaling, device="cpu") for _ in range(2)]
        runs[1].loop.live.load_state_dict(weights, strict=False)
        steps = [partial(next, iter(run)) for run in runs]
        turns = [[seconds(step, 2, time.process_time) for step in steps] for _ in range(6)]
        early, late = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
        print(f"| {recipe} | {scaling} | {early:.0f} | {late:.0f} | {late / early:.2f} |")


def compare_shapes():
    print("\n| paths x steps, 3 channels and 2 maps | order | ratio to matrix_exp |")
    print("| --- " * 3 + "|")
    shapes = [(32, 20, order) for order in (2, 5, 20, 50)] + [(16, 10, 100), (2, 10, 100)]
    for batch, steps, order in [*shapes, (1, 20, 10), (1, 10_000, 2), (1, 10_000, 10)]:
        paths, maps = problem(batch, steps + 1, 3, order, 0.1, n_maps=2)
        slow, fast = (
            seconds(partial(both_passes, develop, paths.float(), maps.cfloat()), repeats)
            for develop, repeats in ((by_matrix_exp, 1), (lab.develop, 3))
        )
        print(f"| {batch} x {steps:,} | {order} | {slow / fast:.1f} |")


def show_growth():
    for steps in (20, 50, 100, 200, 400, 800):
        spent = seconds(partial(both_passes, lab.develop, *walks(128, steps, 0.1)), 5)
        print(f"{steps} steps: {1e3 * spent / steps:.3f} ms a step")
    code = (
        "import torch, lab; from lab.paths.development import random_maps;"
        "paths = torch.randn(10_000, 1001, 6).mul_(0.02).cumsum_(1).requires_grad_();"
        "lab.develop(paths, random_maps(6, 6, 10).requires_grad_()).real.sum().backward()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"10,000 paths x 1,000 steps, with both gradients: {peak / 1e9:.2f} GB for the process")


if __name__ == "__main__":
    print(f"{device_name(torch.device('cpu'))}, {torch.get_num_threads()} threads\n")
    show_growth()  # first, since a child process inherits its parent's peak memory
    compare_developments()
    compare_training_steps()
    compare_late_steps()
    compare_shapes()
