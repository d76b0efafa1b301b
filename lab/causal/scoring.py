"""Scores of real rows, from one pass of the generator's inverse F.

A cell's quantile is its noise u = F(y | all that precedes it). If the model is right, these are
independent and uniform. So EPCFD between F(X) and true noise, which is PCF-GAN's regularisation
loss, is a test of the model whose null can be simulated.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from lab.causal.filtering import Filter
from lab.causal.generator import Generator
from lab.causal.network import POINTS
from lab.draws import Draws
from lab.errors import some
from lab.paths.epcfd import EPCFD
from lab.paths.two_sample import features
from lab.tables.space.warp import CELL
from lab.tables.table import Table

ROWS_AT_ONCE = 8192
REPLICATES = 199  # samples of true noise, so the least p-value is 0.005
MAPS, ORDER, WINDOW = 2, 3, 8
STEP = 0.1  # a path's step for noise of size 1; small enough that the maps see where it goes
BLOCK, MOST_BLOCKS = 64, 64  # each replicate costs a pass, so a long table is tested in blocks
MOST_PAIRS = 64  # of channels, nearest first


@dataclass(frozen=True)
class FitTest:
    """The outcome of `Model.test_fit`.

    `views` has a p-value for each channel's level, spread and memory, and for how pairs of channels
    move together. They are corrected for their number, and the least is `pvalue`.
    """

    pvalue: float
    views: dict[str, float]

    def __str__(self) -> str:
        if misfits := [name for name, pvalue in self.views.items() if pvalue <= 0.05]:
            return f"The data does not fit the model (p = {self.pvalue:.2g}), in {some(misfits)}."
        return f"No misfit between the data and the model was found (p = {self.pvalue:.2g})."


@torch.inference_mode()
def cell_scores(
    generator: Generator, table: Table, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, channels) quantiles and log densities. A cell that is not drawn has NaN.

    Within a grid's cell or a point mass, the quantile is drawn uniformly. Densities are in the
    data's units, and a point mass has its log probability.
    """
    space, cells = generator.space, generator.cells
    rows = space.rows(table)
    filter_ = Filter(generator.linear, rows, generator.levels)
    found = np.empty((5, *rows.stack.values.shape))
    begins, ends = filter_.segments()
    cuts = np.flatnonzero(np.diff(begins // ROWS_AT_ONCE)) + 1
    for part in np.split(np.arange(len(begins)), cuts):
        cases = filter_.cases(begins[part], ends[part])
        seen = generator.examples(cases, filter_.tensor(filter_.codes[cases.rows].T), rng)
        law = generator.law(seen._replace(scale=seen.scale * generator.log_gain.exp()))
        on_point = ((seen.points - cases.values).abs() < CELL / 2) & (cells.barred[-POINTS:] == 0)
        edges = seen.lower.double(), seen.upper.double()
        width = cells.width(*edges).masked_fill(on_point.any(0) & (cells.tick == 0), torch.inf)
        columns = *map(law.cdf, edges), law.log_mass(*edges), width, seen.known
        found[:, cases.rows] = torch.stack(columns).mT.cpu().numpy()
    below, above, log_mass, width, known = found
    stack = table.stack_of(space.names, may_be_empty=True)
    channels, units = space.owned_channels(stack)
    scores = np.full((2, *stack.values.shape), np.nan)
    quantiles = rng.uniform(below, above.clip(below)).clip(0, 1)
    quantiles = np.where(units < 0, 1 - quantiles, quantiles)  # as a long wick is a low Low
    log_widths = np.log(width * np.abs(units), out=np.zeros_like(width), where=np.isfinite(width))
    scores[..., channels] = np.where(known, [quantiles, log_mass - log_widths], np.nan)
    return scores[0], np.where(np.isnan(scores[0]), np.nan, scores[1])


@torch.inference_mode()
def fit_test(generator: Generator, table: Table, quantiles: np.ndarray, draws: Draws) -> FitTest:
    """Compare the (rows, channels) `quantiles` with true noise that has the same cells missing.

    As in `two_sample_test`, each view is the running sum of one quantity, cut into windows.
    """
    space, ties = generator.space, None
    channels = space.owned_channels(table.stack_of(space.names, may_be_empty=True))[0]
    channels = channels if space.system else sorted(channels)  # a copula has the model's order
    names, levels = [space.names[c] for c in channels], quantiles[:, channels]
    if space.system:  # its series stand side by side, as channels
        ties = generator.copula.among(space.system.members(table), generator.linear.tied)
        times, ticks = np.unique(table.times, return_inverse=True)
        grid = np.full((len(times), len(channels), ties.members), np.nan)
        grid[ticks, :, table.stack.series] = levels
        levels = grid.reshape(len(times), -1)
        names = [f"{name} of {series.name}" for name in names for series in table.series]
    blocks = np.arange(len(levels)) // BLOCK
    levels = levels[np.isin(blocks, np.linspace(0, blocks[-1], MOST_BLOCKS).round())]
    real = torch.special.ndtri(torch.tensor(levels, dtype=torch.float32, device=draws.device))
    pairs = sorted(combinations(range(len(names)), 2), key=np.ptp)[:MOST_PAIRS]
    left, right = ([pair[side] for pair in pairs] for side in (0, 1))
    views = [f"the {what} of {name}" for what in ("level", "spread", "memory") for name in names]
    views += [f"how {names[a]} moves with {names[b]}" for a, b in pairs]
    distance = EPCFD(1, MAPS, ORDER, scale=1, seed=int(draws.integers(2**31, 1))).to(draws.device)

    def characteristic_functions(noise: Tensor) -> Tensor:
        """(views, features), from (rows, channels) normal scores."""
        z = noise.clamp(-4, 4).masked_fill(real.isnan(), torch.nan)
        steps = torch.cat([z, z.square() - 1, z * z.roll(1, 0), z[:, left] * z[:, right]], dim=1)
        windows = pad(STEP * steps.nan_to_num().T, (0, -len(z) % WINDOW)).reshape(-1, WINDOW, 1)
        return features(distance, windows.cumsum(1)).unflatten(0, (len(views), -1)).mean(1)

    def true_noise() -> Tensor:
        if ties is None:
            return draws.normal(*real.shape)
        uniforms = ties.uniforms(ties.normals(len(real), draws)).unflatten(1, (len(real), -1))
        return torch.special.ndtri(uniforms.transpose(0, 1).flatten(1))

    null = (characteristic_functions(true_noise()) for _ in range(REPLICATES))
    functions = torch.stack([characteristic_functions(real), *null])
    # All are measured from their common mean, so under the null they are exchangeable.
    distances = (functions - functions.mean(0)).norm(dim=2)
    statistics = distances / (distances.mean(0) + 1e-5)
    pvalues = (statistics.amax(1, keepdim=True) >= statistics[0]).double().mean(0).tolist()
    return FitTest(min(pvalues), dict(zip(views, pvalues, strict=True)))
