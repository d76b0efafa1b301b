"""Record the lab's two recipes under the PCF-GAN paper's protocol, for notebook 07's tables.

python -m tests.benchmarks.paper_table [stocks] [air] [eeg] [rough_volatility] --out data/results

Each seed draws its own split, trains on 80% of the windows, and is scored once at the paper's
effort. A run that has a record is not made again. Rough volatility gets no predictive score, which
is slow there and the same for nearly every model.
"""

import argparse
from itertools import product
from pathlib import Path

from lab.datasets import paper_windows
from lab.experiments.notebook import Recorder
from lab.experiments.pcfgan.tables import NOTEBOOKS
from lab.experiments.pcfgan.training import LAB_MODELS, GanParameters, measure, split
from lab.gans import Training
from lab.scores.paper import NAMES

FEWER_STEPS = {("features", "rough_volatility"): 1000}  # so that no fit takes over five minutes

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=list(NOTEBOOKS))
    parser.add_argument("--models", nargs="+", choices=LAB_MODELS, default=LAB_MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for seed, model, data in product(options.seeds, options.models, options.data):
        file = options.out / NOTEBOOKS[data] / f"model={model},seed={seed}.json"
        if file.exists():
            continue
        steps = FEWER_STEPS.get((model, data))
        parameters = GanParameters(profile="paper", model=model, seed=seed, steps=steps, repeats=1)
        recorder, real = Recorder(NOTEBOOKS[data], parameters), paper_windows(data, seed)[0]
        training = Training(split(real, seed)[0], recipe=model, steps=steps, seed=seed)
        training.run(progress=False)
        fitting = recorder.finish({}).cpu_seconds  # with the closed-form part, which takes no step
        names = [name for name in NAMES if (name, data) != ("predictive", "rough_volatility")]
        metrics = measure(data, real, training, parameters, names) | {"fit_cpu_seconds": fitting}
        command = f"python -m tests.benchmarks.paper_table {data} --models {model} --seeds {seed}"
        record = recorder.finish(metrics).model_copy(update={"command": f"{command} --out results"})
        file.parent.mkdir(parents=True, exist_ok=True)
        record.save(file)
        shown = "discriminative", "strict_auc", "copied", "fit_cpu_seconds"
        print(data, model, seed, *(f"{name} {metrics[name]:.3f}" for name in shown), flush=True)
