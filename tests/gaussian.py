"""A Gaussian vector autoregression, whose law given any of its cells has a closed form."""

import numpy as np
import pandas as pd

TRANSITION = np.array([[0.8, 0.1, 0.0], [0.0, 0.6, 0.3], [0.2, 0.0, 0.5]])
FACTOR = np.linalg.cholesky([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])


def simulate(rng, rows):
    values = rng.normal(size=(rows, 3)) @ FACTOR.T
    for row in range(1, rows):
        values[row] += TRANSITION @ values[row - 1]
    return pd.DataFrame(values, pd.RangeIndex(rows, name="step"), list("abc")).reset_index()


def conditional(last, known):
    """The means and spreads of the (T, 3) rows after `last`, given the cells that are not NaN."""
    length, is_known = len(known), np.isfinite(known).ravel()
    responses = np.linalg.inv(np.eye(3 * length) - np.kron(np.eye(length, k=-1), TRANSITION))
    mean, factor = responses[:, :3] @ TRANSITION @ last, responses @ np.kron(np.eye(length), FACTOR)
    covariance = factor @ factor.T
    gain = np.linalg.solve(covariance[is_known][:, is_known], covariance[is_known]).T
    mean = mean + gain @ (known.ravel() - mean)[is_known]
    variance = np.diag(covariance - gain @ covariance[is_known]).clip(0)
    return mean.reshape(-1, 3), np.sqrt(variance).reshape(-1, 3)


def errors(model, table, rows, cells, n, rng):
    """Over the unknown cells after `rows`: the root mean square error of the model's conditional
    means, in spreads, and the relative one of its spreads."""
    history, known = table[:rows], table[rows:].set_index("step")
    known = known.where(rng.permutation(known.size).reshape(known.shape) < cells)
    paths = model.sample_array(n, len(known), 0, history=history, known=known.reset_index())
    mean, spread = conditional(history.iloc[-1, 1:].to_numpy(), known.to_numpy())
    is_free = known.isna().to_numpy()
    assert (paths[:, ~is_free] == known.to_numpy()[~is_free]).all()
    misses = paths.mean(0) - mean, paths.std(0) - spread
    return [np.sqrt(np.mean((miss[is_free] / spread[is_free]) ** 2)) for miss in misses]
