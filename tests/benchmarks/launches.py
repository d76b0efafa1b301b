"""The torch operations in one step of each recipe and flow. On a GPU each is about one launch.

python tests/benchmarks/launches.py

Views are not counted. The development runs on the torch back end, as on a GPU without Triton.
"""

from torch.utils._python_dispatch import TorchDispatchMode

from lab.clouds import DIVERGENCES, flow_steps, shape
from lab.datasets import load_table
from lab.gans import RECIPES, Training

STEPS = 3


class Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.count += not operation.is_view
        return operation(*arguments, **(keywords or {}))


def per_step(steps):
    next(steps), next(steps)
    with Counter() as counter:
        for _ in range(STEPS):
            next(steps)
    return counter.count // STEPS


if __name__ == "__main__":
    print("| step | operations |\n| --- | --- |")
    for name, recipe in RECIPES.items():
        light = recipe.with_(batch=8, pretraining=0)
        training = Training(load_table("sample"), recipe=light, device="cpu", backend="torch")
        print(f"| the recipe `{name}` | {per_step(iter(training)):,} |", flush=True)
    for name in DIVERGENCES:
        steps = flow_steps(shape("blob", 1000), shape("rings", 1000), name)
        print(f"| a {name.upper()} flow of 1,000 points | {per_step(steps):,} |", flush=True)
