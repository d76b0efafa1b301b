"""Mean absolute errors on unseen Stock windows: one pass beside the search, after a short training.

python tests/benchmarks/reconstruction.py
"""

import time

import numpy as np

import lab
from lab.datasets import paper_windows

MODELS = {
    "PCF-GAN": {"recipe": "paper", "n_maps": 3, "first_state": "fresh"},
    "PCF-GAN, tied first state": {"recipe": "paper", "n_maps": 3},
    "TimeGAN": {"recipe": "timegan", "pretraining": 140},
}

windows = np.random.default_rng(0).permutation(paper_windows("stocks")[0])
seen, unseen = np.split(windows, [len(windows) * 4 // 5])
flat = np.abs(unseen - unseen.mean(1, keepdims=True)).mean()
print(f"{len(unseen)} windows; a flat line at each one's mean errs by {flat:.4f}\n")
print("| model | one pass | search | CPU s of the search |\n" + "| --- " * 4 + "|")
for name, settings in MODELS.items():
    model = lab.fit(seen, steps=300, batch=32, scaling="none", progress=False, **settings)
    once, began = model.reconstruct(unseen, steps=0), time.process_time()
    searched, spent = model.reconstruct(unseen), time.process_time() - began
    errors = (f"{np.abs(rebuilt - unseen).mean():.4f}" for rebuilt in (once, searched))
    print("", name, *errors, f"{spent:.0f}", "", sep=" | ", flush=True)
