"""The default recipe's strict AUC on the paper's real data, beside both cheap baselines.

python tests/benchmarks/recipe.py [DATA...] [--seeds 0 1 2] [--longer]
"""

import argparse
import tempfile
from pathlib import Path

import lab
from lab.datasets import load_table
from lab.gans import RECIPES

parser = argparse.ArgumentParser()
parser.add_argument("data", nargs="*", default=["stocks", "air", "eeg"])
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--longer", action="store_true", help="also train four times as long")
arguments = parser.parse_args()

print("| data | seed | steps | CPU s | AUC | real | rows | copula | copying | rules | verdict |")
print("| --- " * 11 + "|")
for name in arguments.data:
    table = load_table(name)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "model.safetensors"
            for times in (1, 4) if arguments.longer else (1,):
                steps = times * RECIPES["default"].steps
                model = lab.fit(
                    table, 20, seed, steps=steps, out=out, resume=times > 1, progress=False
                )
                report = lab.evaluate(table, model.sample(2000, seed=seed), seed=seed)
                aucs = [f"{score.value:.3f}" for score in report.measures["auc"].scores.values()]
                checks = [report.measures[key].status for key in ("copying", "rules")]
                cells = name, seed, steps, round(model.header.cpu_seconds), *aucs, *checks
                print("", *cells, report.verdict, "", sep=" | ", flush=True)
