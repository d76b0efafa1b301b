"""The `kkl` recipe beside EPCFD, with one generator and equal processor time.

python tests/benchmarks/kkl_recipe.py [DATA...] [--seconds 20] [--seed 0]
"""

import argparse

import lab
from lab.datasets import load_table
from lab.gans import Draws, Training
from lab.gans.objectives.kkl import KKLGAN
from lab.scores import strict_auc


class SameKernel(KKLGAN):
    """The squared MMD of the path kernel, which is EPCFD, in place of KKL."""

    def divergence(self, fake, real, reference):
        return lab.mmd(fake, real, kernel=self.kernel, reference=reference)


MODELS = {
    "kkl": {"recipe": "kkl"},
    "EPCFD, same kernel": {"objective": SameKernel},
    "features": {"recipe": "features"},
}

parser = argparse.ArgumentParser()
parser.add_argument("data", nargs="*", default=["stocks", "air"])
parser.add_argument("--seconds", type=float, default=20)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

print("| data | model | steps | strict AUC in model space |\n" + "| --- " * 4 + "|")
for data in arguments.data:
    table = load_table(data)
    for name, choice in MODELS.items():
        training = Training(table, 20, arguments.seed, steps=10**6, device="cpu", **choice)
        snapshots = iter(training)
        next(snapshots)  # this one may compile
        deadline = training.loop.cpu_seconds + arguments.seconds
        while training.loop.cpu_seconds < deadline:
            next(snapshots)
        real, model = training.windows.take(training.windows.disjoint()), training.model()
        sample = model.objective.sample(1000, 20, Draws(model.device).seed(arguments.seed))
        print("", data, name, training.step, strict_auc(real, sample), "", sep=" | ", flush=True)
