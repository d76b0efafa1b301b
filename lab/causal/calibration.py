"""The last stage of training: EPCFD between whole real and generated paths, seen coarsely.

Likelihood judges one step at a time, from real pasts. Over a whole path the generator feeds on its
own errors: a bias of 1% in their size can become 10% in the spread of a price, and a slight bias in
their mean can carry a slow level far off. And a filter, which trusts a young series' every move,
lets short series spread too far. So each channel gets one or two numbers, which are set to bring
EPCFD down: a gain on the scale of a walk, or a shift of a level and a pull toward its own mean.
"""

import numpy as np
import torch
from torch import Tensor

from lab.causal import sampling
from lab.causal.generator import Generator
from lab.draws import Draws
from lab.paths.development import develop, random_maps
from lab.tables.space.smooth import Rows
from lab.tables.stack import Stack

BLOCKS, BLOCK = 8, 32  # a coarse path has so many points, each for up to so many rows
SETTLING = 64  # generated rows that are discarded, so that what is judged is the long run
PATHS, MOST_CELLS = 600, 6_000  # generated side by side; paths times channels
LEAST_MOVE, FIRST_MOVE, LARGEST_MOVE = 0.001, 0.02, 0.05  # in the logarithm of a gain
SHIFT = 4  # a level's errors move by so many scales for each unit of that
REVERSION, MOST_REVERSION = 30, 4  # the same for its pull; the most takes a third row to the mean
NEAR = 0.1  # in spreads: the miss in a long level's mean, or in a short one's spread, that may stay
ROUNDS = {False: 2, True: 6}  # for long series, and for short ones, which are quick to draw
_MAPS, _ORDER = 4, 3
_TURN = 0.2  # radians by which a usual path turns a development, so that rare storms still count


@torch.no_grad()
def calibrate(generator: Generator, rows: Rows, draws: Draws) -> None:
    """Set each channel's numbers, by Gauss-Newton steps with common random numbers."""
    stack, linear, short = rows.stack, generator.linear, generator.space.short
    is_walk = linear.tied[:, 0].cpu()
    is_level = (linear.bank.prior[1:].any(0) if short else linear.bank.favour > 0).cpu()
    is_level &= ~is_walk
    usual = int(np.median(stack.lengths))
    length = usual if short else BLOCKS * min(BLOCK, usual // (2 * BLOCKS))
    if not (is_walk | is_level).any() or length < (BLOCKS if short else 4 * BLOCKS):
        return
    seed, settling = int(draws.integers(2**31, 1)), 0 if short else SETTLING
    most = 3 * PATHS if short else PATHS if is_walk.any() else 200
    count = int(np.clip(MOST_CELLS // generator.space.width, 200, most))
    places = np.flatnonzero((stack.step == 0) & (stack.lengths[stack.series] >= length))
    places = places if short else np.arange(len(stack.step))
    begins = np.random.default_rng(seed).choice(places, count)
    spaced = places[np.linspace(0, len(places) - 1, max(count, PATHS)).astype(int)]
    real = stack.values[_along(stack, spaced[:, None], np.arange(length))]
    # Short series have a course, so each of their steps is compared with the same real one.
    centre, spread = _moments(real, 0 if short else (0, 1))
    spread = np.maximum(spread, _moments(real - centre, (0, 1))[1] / 4) + 1e-6
    target = _characteristic((real - centre) / spread, is_walk)
    conditions = sampling.Conditions(
        count, lambda time, paths: rows.context[_along(stack, begins[paths], time)]
    )

    def use(numbers: Tensor) -> None:
        gains, shifts = numbers[0] * is_walk, SHIFT * numbers[0] * is_level
        pulls = (REVERSION * numbers[1] * is_level).clamp(max=MOST_REVERSION)
        for name, values in {"log_gain": gains, "bias": shifts, "reversion": pulls}.items():
            generator.get_buffer(name)[:, 0] = values.to(draws.device)

    def drawn(numbers: Tensor) -> np.ndarray:
        use(numbers)
        same_noise = Draws(draws.device).seed(seed)
        paths, _ = sampling.draw_paths(generator, conditions, settling + length, same_noise)
        paths = (paths[:, settling:] - centre) / spread
        # A walk's drift is shrunk on purpose, and no gain should try to make up for that.
        return paths if short else paths - paths.mean((0, 1)) * is_walk.numpy()

    def miss(paths: np.ndarray) -> Tensor:
        return _characteristic(paths, is_walk) - target

    numbers = torch.zeros(2, len(is_walk))
    first = drawn(numbers)
    off, width = map(torch.from_numpy, _moments(first, (0, 1)))
    chance = 2 * torch.from_numpy(_moments(first.mean(1), 0)[1]) / count**0.5
    is_level &= width > 1 + NEAR if short else off.abs() > NEAR + chance
    if not (is_walk | is_level).any():
        return
    # EPCFD^2 is the squared norm of the miss, so each step is a plane's closest approach to zero.
    missed = miss(first)
    slopes = torch.zeros(*missed.shape, 2)
    for row, is_free in enumerate([is_walk | is_level, is_level & short]):
        if is_free.any():
            moved = miss(drawn(FIRST_MOVE * torch.eye(2)[:, row, None].expand_as(numbers)))
            slopes[..., row] = ((moved - missed) / FIRST_MOVE * is_free[:, None]).nan_to_num()
    inverse, stride = torch.linalg.pinv(slopes, atol=1e-6), torch.ones(len(is_walk))
    for _ in range(ROUNDS[short]):
        step = (inverse @ missed[..., None].float())[..., 0].T.nan_to_num()
        tried = numbers - stride * step.clamp(-LARGEST_MOVE, LARGEST_MOVE)
        tried[1].clamp_(min=0)  # a push away from the mean could make a longer path explode
        if (tried - numbers).abs().max() < LEAST_MOVE:
            break
        found = miss(drawn(tried))
        is_better = found.norm(dim=1) < missed.norm(dim=1)
        numbers, missed = tried.where(is_better, numbers), found.where(is_better[:, None], missed)
        stride = stride.where(is_better, stride / 2)
    use(numbers)


def _along(stack: Stack, begins: np.ndarray, time: int | np.ndarray) -> np.ndarray:
    """Real rows from these on, going round each series so that all its rows count equally."""
    step = stack.step[begins]
    return begins - step + (step + time) % stack.lengths[stack.series[begins]]


def _moments(paths: np.ndarray, axis: int | tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of the known values, or NaN where there are none."""
    known = np.ma.masked_invalid(paths)
    return known.mean(axis).filled(np.nan), known.std(axis).filled(np.nan)


def _characteristic(steps: np.ndarray, is_walk: Tensor) -> Tensor:
    """(D, features): the mean development of each channel's (n, T, D) standardised values.

    The path that is developed has two channels: the sum of the values, and of their squares.
    A walk's steps add up as the root of their number, and a level's values in proportion to it.
    """
    blocks = torch.from_numpy(steps[:, steps.shape[1] % BLOCKS :]).unflatten(1, (BLOCKS, -1))
    sums = blocks.nanmean(2).nan_to_num() * torch.where(
        is_walk, blocks.shape[2] / steps.shape[1] ** 0.5, 2 / BLOCKS
    )
    variances = blocks.square().nanmean(2).nan_to_num(1) / BLOCKS
    increments = _TURN / _ORDER**0.5 * torch.stack([sums, variances], dim=-1).movedim(2, 0)
    paths = torch.cat([torch.zeros_like(increments[:, :, :1]), increments.cumsum(2)], dim=2)
    maps = random_maps(_MAPS, 2, _ORDER, torch.Generator().manual_seed(0))
    means = [develop(own, maps, backend="torch").mean(0) for own in paths]
    return torch.view_as_real(torch.stack(means)).flatten(1)
