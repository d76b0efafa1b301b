"""The last stage of training: EPCFD between long real and generated paths, seen coarsely.

Likelihood judges one step at a time, from real pasts. Over a long path the generator feeds on its
own errors, and a bias of 1% in their size can become 10% in the spread of a price. So the scale of
each walk is multiplied by one gain, which is set to bring EPCFD down.
"""

import numpy as np
import torch
from torch import Tensor

from lab.causal import sampling
from lab.causal.generator import Generator
from lab.draws import Draws
from lab.paths.development import develop, random_maps
from lab.tables.space.smooth import Rows

BLOCKS, BLOCK = 8, 32  # a coarse path has so many points, each for up to so many rows
SETTLING = 64  # generated rows that are discarded, so that what is judged is the long run
PATHS, MOST_CELLS = 600, 6_000  # generated side by side; paths times channels
FIRST_MOVE, LARGEST_MOVE = 0.02, 0.05  # in the logarithm of a gain
_MAPS, _ORDER = 4, 3
_TURN = 0.2  # radians by which a usual path turns a development, so that rare storms still count


@torch.no_grad()
def calibrate(generator: Generator, rows: Rows, draws: Draws) -> None:
    """Set the gain of each tied walk, by Gauss-Newton steps with common random numbers."""
    stack, walks = rows.stack, np.flatnonzero(generator.linear.tied.cpu())
    block = min(BLOCK, int(np.median(stack.lengths)) // (2 * BLOCKS))
    if generator.space.short or not len(walks) or block < 4:
        return
    length, seed = block * BLOCKS, int(draws.integers(2**31, 1))
    rng, firsts = np.random.default_rng(seed), np.arange(len(stack.step)) - stack.step
    count = int(np.clip(MOST_CELLS // generator.space.width, 200, PATHS))
    begins = rng.integers(len(firsts), size=count)

    def along(begins: np.ndarray, time: int | np.ndarray) -> np.ndarray:
        """Real rows from these on, going round each series so that all its rows count equally."""
        return firsts[begins] + (stack.step[begins] + time) % stack.lengths[stack.series[begins]]

    spaced = np.linspace(0, len(firsts) - 1, PATHS).astype(int)
    real = stack.values[:, walks][along(spaced[:, None], np.arange(length))]
    centre, spread = np.nanmean(real, axis=(0, 1)), np.nanstd(real, axis=(0, 1))
    target = _characteristic((real - centre) / spread)
    conditions = sampling.Conditions(count, lambda t, paths: rows.context[along(begins[paths], t)])

    def miss(log_gain: Tensor) -> Tensor:
        generator.log_gain[walks, 0] = log_gain.to(generator.log_gain)
        same_noise = Draws(draws.device).seed(seed)
        drawn, _ = sampling.draw_paths(generator, conditions, SETTLING + length, same_noise)
        return _characteristic((drawn[:, SETTLING:, walks] - centre) / spread) - target

    # EPCFD^2 is the squared norm of the miss, so each step is a line's closest approach to zero.
    gains = torch.zeros(len(walks)), torch.full((len(walks),), FIRST_MOVE)
    misses = miss(gains[0]), miss(gains[1])
    slope = (misses[1] - misses[0]) / FIRST_MOVE
    steepness = slope.square().sum(1).clamp(min=1e-12)

    def improved(log_gain: Tensor, missed: Tensor) -> Tensor:
        return log_gain - ((slope * missed).sum(1) / steepness).clamp(-LARGEST_MOVE, LARGEST_MOVE)

    log_gain = improved(gains[0], misses[0])
    generator.log_gain[walks, 0] = improved(log_gain, miss(log_gain)).to(generator.log_gain)


def _characteristic(steps: np.ndarray) -> Tensor:
    """(walks, features): the mean development of each walk's (n, T, walks) standardised steps.

    The path that is developed has two channels: the walk itself, and its realised variance.
    """
    blocks = torch.from_numpy(steps).unflatten(1, (BLOCKS, -1))
    sums = blocks.nanmean(2).nan_to_num() * blocks.shape[2] / steps.shape[1] ** 0.5
    variances = blocks.square().nanmean(2).nan_to_num(1) / BLOCKS
    increments = _TURN / _ORDER**0.5 * torch.stack([sums, variances], dim=-1).movedim(2, 0)
    paths = torch.cat([torch.zeros_like(increments[:, :, :1]), increments.cumsum(2)], dim=2)
    maps = random_maps(_MAPS, 2, _ORDER, torch.Generator().manual_seed(0))
    means = [develop(own, maps, backend="torch").mean(0) for own in paths]
    return torch.view_as_real(torch.stack(means)).flatten(1)
