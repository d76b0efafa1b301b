"""The processor time of the default model's samples, on 17,000 hours of seven channels of the air.

python -m tests.benchmarks.sampling [--beside CHECKOUT] [--chronos]

Each time is the least of a few calls, so it leaves out loading numba and tracing the model. Those
are in the first call, which has a row of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch

import lab
from lab.datasets import load_table
from tests.benchmarks.fits import print_heading, print_row

CHANNELS = ["PM2.5", "PM10", "NO2", "O3", "TEMP", "PRES", "DEWP"]
FUTURES = "200 paths of 24 steps, from that history"


def air() -> pd.DataFrame:
    table = load_table("air")
    station = table.series[0]
    frame = pd.DataFrame(station.values, station.times.rename("time"), table.channels)
    return frame[CHANNELS].tail(17_000)


def seconds(call, repeats: int) -> float:
    found = []
    while len(found) < repeats and sum(found) < 3:
        began = time.process_time()
        call()
        found.append(time.process_time() - began)
    return min(found)


def sample_times(file: str) -> dict[str, float]:
    model, past = lab.load(file, "cpu"), air()
    calls = {
        "a process's first call, for one path of 100 steps": (1, 100, None, 1),
        "one path of 5,000 steps": (1, 5000, None, 5),
        "2,000 paths of 250 steps": (2000, 250, None, 1),
        "ten paths of one step, from a history of 17,000 rows": (10, 1, past, 5),
        FUTURES: (200, 24, past, 5),
    }
    return {
        name: seconds(lambda n=n, t=length, h=history: model.sample(n, t, 0, history=h), repeats)
        for name, (n, length, history, repeats) in calls.items()
    }


def times_in(checkout: Path, folder: str) -> dict[str, float]:
    """Those of the code in `checkout`, which fits a model of its own in another process."""
    file, environment = f"{folder}/model.safetensors", os.environ | {"PYTHONPATH": str(checkout)}
    for task in ("--fit", "--time"):
        done = subprocess.check_output([sys.executable, __file__, task, file], env=environment)
    return json.loads(done)


def chronos_seconds() -> float:
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-tiny", device_map="cpu")
    context = torch.tensor(air().to_numpy().T).float()
    return seconds(lambda: pipeline.predict_quantiles(context, 24), 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, help="a checkout of another commit, to compare with")
    parser.add_argument("--chronos", action="store_true", help="needs chronos-forecasting")
    parser.add_argument("--fit", help=argparse.SUPPRESS)
    parser.add_argument("--time", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fit:
        # The network's size does not depend on how long it has trained.
        model = lab.fit(air(), steps=200, seed=0, device="cpu", progress=False)
        model.save(options.fit, overwrite=True)
    elif options.time:
        print(json.dumps(sample_times(options.time)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            ours = times_in(Path(__file__).parents[2], folder)
            others = times_in(options.beside, folder) if options.beside else ours
        print_heading("", "seconds", "the other checkout's", "times faster")
        for name, own in ours.items():
            print_row(name, f"{own:.3f}", f"{others[name]:.3f}", f"{others[name] / own:.1f}")
        if options.chronos:
            peer = chronos_seconds()
            print(
                f"\nChronos-Bolt tiny takes {peer:.3f} s; ours is {ours[FUTURES] / peer:.2f} of it."
            )
