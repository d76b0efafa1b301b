"""The PCF-GAN paper's Figure 2: how well the Ornstein-Uhlenbeck marginals are learnt."""

import numpy as np
import pandas as pd
from pydantic import PositiveFloat
from scipy.stats import ks_2samp, kstest

from lab.datasets.simulators import ornstein_uhlenbeck_moments
from lab.experiments.pcfgan.training import TrainingParameters

SHOWN_STEPS = (10, 20, 30, 40, 50, 60)
JUDGED_PATHS = 4000


class OuParameters(TrainingParameters):
    """The process is dX = (mu t - theta X) dt + sigma dB. None stands for the paper's value."""

    mu: float | None = None
    theta: PositiveFloat | None = None
    sigma: PositiveFloat | None = None


def marginal_table(
    seen: np.ndarray, held_out: np.ndarray, generated: np.ndarray, **process: float
) -> pd.DataFrame:
    """At each shown step, the held-out and (B, T, 1) generated paths' moments and largest CDF gap.

    "real against real" is that gap with training paths in place of the generated ones. The last
    two columns are the gaps of those two samples to the process's own Gaussian law.
    """
    x, y = held_out[:, SHOWN_STEPS, 0], generated[:, SHOWN_STEPS, 0]
    seen = seen[:JUDGED_PATHS, SHOWN_STEPS, 0]
    mean, spread = ornstein_uhlenbeck_moments(np.array(SHOWN_STEPS), **process)
    columns = {
        "real mean": x.mean(0),
        "generated mean": y.mean(0),
        "real sd": x.std(0),
        "generated sd": y.std(0),
        "CDF gap": ks_2samp(x, y, method="asymp").statistic,
        "real against real": ks_2samp(x, seen, method="asymp").statistic,
        "generated against exact": kstest((y - mean) / spread, "norm", method="asymp").statistic,
        "real against exact": kstest((seen - mean) / spread, "norm", method="asymp").statistic,
    }
    return pd.DataFrame(columns, pd.Index(SHOWN_STEPS, name="t"))


def marginal_lines(table: pd.DataFrame) -> list[str]:
    """A line for each step, with the real paths' figures in brackets."""
    return [
        f"t = {t}: mean ≈ {row['generated mean']:.2f} (≈ {row['real mean']:.2f}), "
        f"sd ≈ {row['generated sd']:.2f} (≈ {row['real sd']:.2f}), "
        f"CDF gap ≈ {row['CDF gap']:.3f} (≈ {row['real against real']:.3f}), to the exact law "
        f"≈ {row['generated against exact']:.3f} (≈ {row['real against exact']:.3f})"
        for t, row in table.iterrows()
    ]
