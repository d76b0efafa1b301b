"""TimeGAN's 24-step discriminative score on GOOG, beside the strict AUC and the copy check.

python -m tests.benchmarks.discriminative [--seeds 0 1 2] [--cache FOLDER]

The published Stocks set has the same six channels for 2004 to 2019, and ours covers 2013 to 2021.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import lab
from lab.datasets import load_table
from lab.draws import seeded_weights
from lab.scores.paper.networks import last_state
from lab.scores.samples import raw_windows, windows_table
from tests.benchmarks import fits
from tests.benchmarks.fidelity import copy_check, figures
from tests.benchmarks.fits import by_seed, print_heading, print_row

WINDOW, BATCH = 24, 128


def discriminative_score(real: np.ndarray, fake: np.ndarray, seed: int, iterations: int) -> float:
    """|accuracy - 1/2| on a fifth of the (B, T, d) windows, of a GRU of d/2 units trained on the
    rest. Each channel is scaled so that the real values span [0, 1]."""
    rng, (count, _, width) = np.random.default_rng(seed), real.shape
    sides = np.array([rng.permutation(real), rng.permutation(fake)])
    scaled = (sides - real.min(axis=(0, 1))) / np.ptp(real, axis=(0, 1))
    training, test = torch.tensor(scaled, dtype=torch.float32).tensor_split([count * 4 // 5], 1)
    with seeded_weights(seed):
        gru, head = nn.GRU(width, width // 2, batch_first=True), nn.Linear(width // 2, 1)

    def odds_of_fake(windows: torch.Tensor) -> torch.Tensor:
        return head(last_state(gru, windows.flatten(0, 1))).view(2, -1)

    is_fake = torch.tensor([[0.0], [1.0]])
    optimiser = torch.optim.Adam([*gru.parameters(), *head.parameters()], fused=True)
    for _ in range(iterations):
        odds = odds_of_fake(training[:, rng.choice(training.shape[1], BATCH, replace=False)])
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(odds, is_fake.expand_as(odds)).backward()
        optimiser.step()
    return abs(((odds_of_fake(test) > 0) == is_fake).float().mean().item() - 0.5)


if __name__ == "__main__":
    parser = fits.parser(__doc__)
    parser.add_argument("--iterations", type=int, default=2000)
    options = parser.parse_args()
    stocks = load_table("stocks")
    goog = replace(stocks, series=tuple(one for one in stocks.series if one.name == "GOOG"))
    every = raw_windows(goog, goog.channels, WINDOW)
    real = every.take(every.starts)
    sources = {
        "fitted on the table": goog,
        "fitted on the windows": windows_table(real, goog.channels),
        "the real windows, copied": None,
    }

    print_heading("sample", "discriminative score", "strict AUC", "copy check")
    for name, table in sources.items():
        scores, reports = [], []
        for seed in options.seeds:
            fake = real
            if table is not None:
                model = fits.fit(f"GOOG {name}", table, seed, options).model
                fake = model.sample_array(len(real), WINDOW, seed, start_time="any")
            scores.append(discriminative_score(real, fake, seed, options.iterations))
            reports.append(lab.evaluate(goog, fake, window=WINDOW, seed=seed, baselines=False))
        print_row(name, by_seed(scores), by_seed(figures(reports, "auc")), copy_check(reports))
