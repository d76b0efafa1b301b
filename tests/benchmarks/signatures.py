"""EPCFD beside pysiglib's signatures and signature kernel, as losses of equal power.

python tests/benchmarks/signatures.py

Each loss gets the smallest batch at which its unbiased estimate tells two laws apart four times in
five, at the level 5% and at its best scale. Its value and gradient are then timed at that batch.
pysiglib is no dependency of the lab: `pip install pysiglib`.
"""

import timeit
from functools import partial

import numpy as np
import torch
from pysiglib import torch_api as pysiglib

import lab
from lab.datasets import fractional_brownian
from lab.paths.epcfd import with_time_and_origin
from lab.paths.two_sample import ascend, features

POOL, STEPS, CHANNELS, TRIALS = 300, 20, 3, 300
BATCHES, SCALES = (8, 16, 32, 64, 128), (0.1, 0.2, 0.4, 0.8, 1.6)
THREADS = torch.get_num_threads()
rng = np.random.default_rng(0)


def walks(shocks):
    return torch.from_numpy(shocks.cumsum(1) / STEPS**0.5).float()


def normal(count):
    return rng.normal(size=(count, STEPS, CHANNELS))


def rougher(count):
    paths = fractional_brownian(count, 0.35, steps=STEPS, channels=CHANNELS, seed=rng)
    return torch.as_tensor(paths[:, -STEPS:]).float()


def lagging(count):
    shocks = normal(count)
    shocks[:, 1:, 1] = 0.6 * shocks[:, :-1, 0] + 0.8 * shocks[:, 1:, 1]
    return walks(shocks)


LAWS = {
    "a drift": lambda count: walks(normal(count) + 0.12),
    "Hurst index 0.35": rougher,
    "one channel lags another": lagging,
}


class ByFeatures:
    def __init__(self, lift):
        self.lift = lift

    def gram(self, paths):
        lifted = self.lift(paths)
        return lifted @ lifted.T

    def __call__(self, x, y):
        return (self.lift(x).mean(0) - self.lift(y).mean(0)).square().sum()


class Development:
    def __init__(self, scale, law=None):
        self.scale, self.distance = scale, lab.EPCFD(CHANNELS, scale=1, seed=0)
        if law:
            samples = scale * walks(normal(2000)), scale * law(2000)
            ascend(self.distance, *samples, 100, rng, rate=0.03)
        self.distance.requires_grad_(False)

    def gram(self, paths):
        lifted = features(self.distance, self.scale * paths)
        return lifted @ lifted.T

    def __call__(self, x, y):
        return self.distance(self.scale * x, self.scale * y)


def signature(depth, scale):
    return ByFeatures(
        lambda x: pysiglib.sig(with_time_and_origin(scale * x), depth, n_jobs=THREADS)
    )


class SignatureKernel:
    def __init__(self, scale):
        self.scale = 4 * scale
        self.options = {"dyadic_order": 0, "static_kernel": pysiglib.RBFKernel(1.0)}

    def gram(self, paths):
        seen = with_time_and_origin(self.scale * paths)
        return pysiglib.sig_kernel_gram(seen, seen, n_jobs=THREADS, max_batch=32, **self.options)

    def __call__(self, x, y):
        seen = (with_time_and_origin(self.scale * paths) for paths in (x, y))
        return pysiglib.sig_mmd(*seen, n_jobs=THREADS, **self.options)


def power(gram, batch):
    """From the Gram matrix of POOL paths of each law, by drawing batches from both or from one."""
    gram = gram.double() - gram.diagonal().diag()

    def estimates(second):
        orders = [rng.permutation(POOL) for _ in range(TRIALS)]
        x, y = torch.zeros(2, TRIALS, 2 * POOL, dtype=torch.float64)
        for trial, order in enumerate(orders):
            x[trial, order[:batch]] = y[trial, second + order[batch : 2 * batch]] = 1
        at_x, at_y = x @ gram, y @ gram
        return (at_x * x + at_y * y).sum(1) / (batch - 1) - 2 * (at_x * y).sum(1) / batch

    return (estimates(POOL) > estimates(0).quantile(0.95)).double().mean().item()


def smallest_batch(losses, x, y):
    grams = [loss.gram(torch.cat([x, y])) for loss in losses]
    for batch in BATCHES:
        powers = [power(gram, batch) for gram in grams]
        if max(powers) >= 0.8:
            return losses[np.argmax(powers)], batch
    return None, None


def milliseconds(loss, x, y):
    x = x.clone().requires_grad_()
    return 1000 * min(timeit.repeat(lambda: loss(x, y).backward(), number=1, repeat=2))


if __name__ == "__main__":
    print("| Brownian motion against | loss | batch | ms |\n| --- | --- | --- | --- |")
    for name, law in LAWS.items():
        x, y = walks(normal(POOL)), law(POOL)
        rivals = {
            "EPCFD, random maps": Development,
            "EPCFD, trained maps": partial(Development, law=law),
            "signature of depth 4": partial(signature, 4),
            "signature kernel": SignatureKernel,
        }
        for rival, make in rivals.items():
            loss, batch = smallest_batch([make(scale) for scale in SCALES], x, y)
            spent = f"{milliseconds(loss, x[:batch], y[:batch]):.1f}" if loss else ""
            print(f"| {name} | {rival} | {batch or f'over {BATCHES[-1]}'} | {spent} |", flush=True)
