"""How rough the samples of a Stock model are, and how little its own loss minds.

python tests/benchmarks/roughness.py runs/03*/data=stocks*/checkpoint.safetensors
"""

import sys

import numpy as np
import torch

import lab
from lab.datasets import paper_windows
from lab.experiments.pcfgan.training import split

WINDOWS, BATCHES = 5000, 500

real, channels = paper_windows("stocks")


def runs_away(windows):
    return ((windows < -0.1) | (windows > 1.1)).any(axis=(1, 2))


def describe(name, windows):
    steps, away = np.diff(windows[..., channels.index("Close")]), runs_away(windows)
    print(
        f"{name}: the close's steps have a spread of {steps.std():.4f} and a median size of "
        f"{np.median(abs(steps)):.4f}; {(windows < 0).any(axis=(1, 2)).mean():.0%} of windows go "
        f"negative, and {away.mean():.1%} run away, with "
        f"{(steps[away] ** 2).sum() / (steps**2).sum():.0%} of the squared steps"
    )


@torch.no_grad()
def generator_losses(model, windows):
    """The final critic's loss on batches of `windows`. The real batches are always the same."""
    objective, batch = model.objective, model.header.recipe.batch
    embed = getattr(objective, "embedding", torch.nn.Identity())
    sides = split(real, model.header.seed)[0], windows
    x, y = (
        torch.from_numpy(np.random.default_rng(seed).choice(side, (BATCHES, batch))).float()
        for seed, side in enumerate(sides)
    )
    return np.array([objective.distance(embed(a), embed(b)) for a, b in zip(x, y, strict=True)])


describe("real", real)
for file in sys.argv[1:]:
    model = lab.load(file, "cpu")
    samples = model.sample_array(WINDOWS, seed=0)
    describe(file, samples)
    if not hasattr(model.objective, "distance"):  # a baseline
        continue
    for name, windows in {
        "as drawn": samples,
        "without runaways": samples[~runs_away(samples)],
        "clipped at zero": samples.clip(0),
    }.items():
        losses = generator_losses(model, windows)
        print(f"  generator loss {name}: {losses.mean():.2f}, varying by {losses.std():.2f}")
