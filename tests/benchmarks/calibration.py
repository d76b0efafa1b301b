"""What the EPCFD stage does to a year's spread, where the truth is known.

python -m tests.benchmarks.calibration

Each history is 2,500 days of a GJR-GARCH with Student's errors. The reference is the spread that
its own variance implies, since its returns are uncorrelated.
"""

import numpy as np
from arch import arch_model
from arch.univariate import StudentsT

import lab
from tests.benchmarks.fits import by_seed, print_heading, print_row

DAYS, YEAR, HISTORIES = 2500, 252, 6


def daily_returns(seed: int) -> np.ndarray:
    garch = arch_model(None, mean="zero", o=1)
    garch.distribution = StudentsT(seed=seed)
    return garch.simulate([0.03, 0.04, 0.1, 0.89, 6], DAYS)["data"].to_numpy() / 100


if __name__ == "__main__":
    ratios: dict[str, list[float]] = {"likelihood, then EPCFD": [], "likelihood alone": []}
    for seed in range(HISTORIES):
        returns = daily_returns(seed)
        prices = 100 * np.exp(returns.cumsum())
        model = lab.fit(prices, kinds={"x0": "log_return"}, device="cpu", progress=False)
        for found in ratios.values():
            paths = np.log(model.sample_array(3000, YEAR + 1, seed)[..., 0])
            found.append((paths[:, -1] - paths[:, 0]).std() / (returns.std() * YEAR**0.5))
            model.objective.generator.log_gain.zero_()
    print_heading("trained by", "a year's spread over the history's", "mean error")
    for name, found in ratios.items():
        print_row(name, by_seed(found, ".2f"), f"{np.abs(np.subtract(found, 1)).mean():.1%}")
