"""The PCF-GAN paper's Figure 2: how well the Ornstein-Uhlenbeck marginals are learnt."""

import numpy as np
import pandas as pd
from pydantic import PositiveFloat
from scipy.stats import ks_2samp

from lab.experiments.pcfgan.training import TrainingParameters

SHOWN_STEPS = (10, 20, 30, 40, 50, 60)


class OuParameters(TrainingParameters):
    """The process is dX = (mu t - theta X) dt + sigma dB. None stands for the paper's value."""

    mu: float | None = None
    theta: PositiveFloat | None = None
    sigma: PositiveFloat | None = None


def marginal_table(real: np.ndarray, generated: np.ndarray) -> pd.DataFrame:
    """Moments of (B, T) samples at each shown step, and the largest gap between their CDFs."""
    x, y = real[:, SHOWN_STEPS], generated[:, SHOWN_STEPS]
    columns = {
        "real mean": x.mean(0),
        "generated mean": y.mean(0),
        "real sd": x.std(0),
        "generated sd": y.std(0),
        "CDF gap": ks_2samp(x, y, method="asymp").statistic,
    }
    return pd.DataFrame(columns, pd.Index(SHOWN_STEPS, name="t"))
