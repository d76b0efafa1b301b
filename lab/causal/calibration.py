"""The last stage of training: EPCFD between long real and generated paths, seen coarsely.

Likelihood judges one step at a time, from real pasts. Over a long path the generator feeds on its
own errors: a bias of 1% in their size can become 10% in the spread of a price, and a slight bias in
their mean can carry a slow level far off. So each channel gets one number, which is set to bring
EPCFD down: a gain on the scale of a walk, or a shift in the errors of a level.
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
SHIFT = 4  # a level's errors move by so many scales for each unit of that
NEAR = 0.1  # the miss in a level's mean, in its spreads, that is not worth mending
_MAPS, _ORDER = 4, 3
_TURN = 0.2  # radians by which a usual path turns a development, so that rare storms still count


@torch.no_grad()
def calibrate(generator: Generator, rows: Rows, draws: Draws) -> None:
    """Set each channel's number, by Gauss-Newton steps with common random numbers."""
    stack, linear = rows.stack, generator.linear
    is_walk = linear.tied[:, 0].cpu()
    is_level = ((linear.bank.favour > 0) & ~linear.tied[:, 0]).cpu()
    block = min(BLOCK, int(np.median(stack.lengths)) // (2 * BLOCKS))
    if generator.space.short or not (is_walk | is_level).any() or block < 4:
        return
    length, seed = block * BLOCKS, int(draws.integers(2**31, 1))
    rng, firsts = np.random.default_rng(seed), np.arange(len(stack.step)) - stack.step
    count = int(np.clip(MOST_CELLS // generator.space.width, 200, PATHS if is_walk.any() else 200))
    begins = rng.integers(len(firsts), size=count)

    def along(begins: np.ndarray, time: int | np.ndarray) -> np.ndarray:
        """Real rows from these on, going round each series so that all its rows count equally."""
        return firsts[begins] + (stack.step[begins] + time) % stack.lengths[stack.series[begins]]

    spaced = np.linspace(0, len(firsts) - 1, PATHS).astype(int)
    real = stack.values[along(spaced[:, None], np.arange(length))]
    centre, spread = np.nanmean(real, axis=(0, 1)), np.nanstd(real, axis=(0, 1)) + 1e-6
    target = _characteristic((real - centre) / spread, is_walk)
    conditions = sampling.Conditions(count, lambda t, paths: rows.context[along(begins[paths], t)])

    def use(numbers: Tensor) -> None:
        generator.log_gain[:, 0] = (numbers * is_walk).to(generator.log_gain)
        generator.bias[:, 0] = (SHIFT * numbers * is_level).to(generator.bias)

    def drawn(numbers: Tensor) -> np.ndarray:
        use(numbers)
        same_noise = Draws(draws.device).seed(seed)
        paths, _ = sampling.draw_paths(generator, conditions, SETTLING + length, same_noise)
        return (paths[:, SETTLING:] - centre) / spread

    def miss(paths: np.ndarray) -> Tensor:
        return _characteristic(paths, is_walk) - target

    numbers = torch.zeros(len(is_walk))
    first = drawn(numbers)
    is_level &= torch.from_numpy(np.abs(first.mean(axis=(0, 1))) > NEAR)
    if not (is_walk | is_level).any():
        return
    # EPCFD^2 is the squared norm of the miss, so each step is a line's closest approach to zero.
    missed = miss(first)
    slope = (miss(drawn(numbers + FIRST_MOVE)) - missed) / FIRST_MOVE
    steepness = slope.square().sum(1).clamp(min=1e-12)

    def improved(numbers: Tensor, missed: Tensor) -> Tensor:
        return numbers - ((slope * missed).sum(1) / steepness).clamp(-LARGEST_MOVE, LARGEST_MOVE)

    numbers = improved(numbers, missed).nan_to_num()
    use(improved(numbers, miss(drawn(numbers))).nan_to_num())


def _characteristic(steps: np.ndarray, is_walk: Tensor) -> Tensor:
    """(D, features): the mean development of each channel's (n, T, D) standardised values.

    The path that is developed has two channels: the sum of the values, and of their squares.
    A walk's steps add up as the root of their number, and a level's values in proportion to it.
    """
    blocks = torch.from_numpy(steps).unflatten(1, (BLOCKS, -1))
    sums = blocks.nanmean(2).nan_to_num() * torch.where(
        is_walk, blocks.shape[2] / steps.shape[1] ** 0.5, 2 / BLOCKS
    )
    variances = blocks.square().nanmean(2).nan_to_num(1) / BLOCKS
    increments = _TURN / _ORDER**0.5 * torch.stack([sums, variances], dim=-1).movedim(2, 0)
    paths = torch.cat([torch.zeros_like(increments[:, :, :1]), increments.cumsum(2)], dim=2)
    maps = random_maps(_MAPS, 2, _ORDER, torch.Generator().manual_seed(0))
    means = [develop(own, maps, backend="torch").mean(0) for own in paths]
    return torch.view_as_real(torch.stack(means)).flatten(1)
