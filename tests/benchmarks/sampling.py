"""The time and peak memory of 1,000 paths of 252 steps, from a model of the shipped stock sample.

python -m tests.benchmarks.sampling [--seeds 0 1 2] [--cache FOLDER]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import lab
from tests.benchmarks import fits
from tests.benchmarks.fits import by_seed, print_heading, print_row

PATHS, STEPS = 1000, 252


def peak_megabytes() -> float:
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def first_sample(file: Path) -> tuple[float, float, float]:
    """The processor time of a process's first sample, and its peak memory after and before it."""
    model = lab.load(file, "cpu")
    before, began = peak_megabytes(), time.process_time()
    model.sample(PATHS, STEPS, model.header.seed)
    return time.process_time() - began, peak_megabytes(), before


if __name__ == "__main__":
    options = fits.parser(__doc__).parse_args()
    table, measured = fits.load("sample", options), []
    # A spawned process would inherit this one's peak, which training has raised.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder, context.Pool(1) as pool:
            file = Path(folder) / "model.safetensors"
            fits.fit("sample", table, seed, options).model.save(file)
            measured.append(pool.apply(first_sample, [file]))
    seconds, peaks, idle = zip(*measured, strict=True)
    print_heading("sample", "processor seconds", "peak MB of the process", "before sampling")
    size = f"{PATHS:,} paths x {STEPS} steps x {len(table.channels)} channels"
    print_row(size, by_seed(seconds, ".2f"), by_seed(peaks, ".0f"), by_seed(idle, ".0f"))
