"""A divergence by name, with its checked settings."""

from dataclasses import dataclass

import torch

from lab.checks import one_of, positive, whole
from lab.clouds.cloud import Cloud
from lab.clouds.divergences.comparison import Comparison
from lab.clouds.divergences.kale import KALE
from lab.clouds.divergences.kkl import KKL
from lab.clouds.divergences.mmd import MMD
from lab.clouds.kernel import Kernel
from lab.errors import InputError

DIVERGENCES = ("kkl", "kale", "mmd")
ALPHA, LAM = 0.01, 0.01


@dataclass
class Divergence:
    """KKL reads `alpha` and KALE reads `lam`. `seed` draws the random `features`, if any."""

    name: str
    alpha: float = ALPHA
    lam: float = LAM
    features: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.name = one_of(self.name, "divergence", DIVERGENCES)
        self.alpha = positive(self.alpha, "alpha", below=1)
        self.lam = positive(self.lam, "lam")
        self.seed = whole(self.seed, "seed", 0)
        if self.features is not None:
            self.features = whole(self.features, "features", 2)
            if self.name == "mmd":
                raise InputError("`features` is for KKL and KALE. MMD is exact at any size.")

    @torch.no_grad()
    def __call__(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> Comparison:
        """Compare p with q. `last`, from a nearby p and the same q, gives KALE a warm start."""
        if self.name == "kkl":
            return KKL(p, q, kernel, self.alpha, self.features, self.seed)
        if self.name == "kale":
            guess = last.witness if isinstance(last, KALE) else None
            return KALE(p, q, kernel, self.lam, self.features, self.seed, guess)
        return MMD(p, q, kernel)
