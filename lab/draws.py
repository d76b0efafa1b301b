"""The source of every random number in training and sampling. Torch's global state is not used."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from lab.checks import whole

_GLOBAL_STATE = Lock()


class Draws:
    """Seeded random tensors on one device. `generator` serves torch's other samplers."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device)

    def seed(self, *key: int) -> "Draws":
        """Restart from a key such as (seed, step), so that resuming needs no saved state."""
        self.generator.manual_seed(_mixed(*key))
        return self

    def normal(self, *shape: int) -> Tensor:
        """Standard normal numbers of this shape."""
        return torch.randn(shape, generator=self.generator, device=self.device)

    def uniform(self, *shape: int) -> Tensor:
        """Numbers of this shape, uniform between 0 and 1."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def integers(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self.generator, device=self.device)


@contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Torch's layers initialise from the global state, so seed it for them and then restore it."""
    with _GLOBAL_STATE, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_mixed(seed))
        yield


def checked_seed(seed: int | None) -> int:
    """`seed`, or a fresh one for None."""
    if seed is None:
        return int(np.random.default_rng().integers(2**32))
    return whole(seed, "seed", 0)


def _mixed(*key: int) -> int:
    return int(np.random.SeedSequence([len(key), *key]).generate_state(1, np.uint64)[0])
