"""The divergences, one to a file, on checked float64 clouds and for any kernel."""

from lab.checks import one_of
from lab.clouds.divergences.base import Divergence, DivergenceFunction, FunctionDivergence
from lab.clouds.divergences.kale import KALE, LAM
from lab.clouds.divergences.kkl import ALPHA, KKL
from lab.clouds.divergences.mmd import MMD
from lab.errors import InputError

DIVERGENCES = ("kkl", "kale", "mmd")
DivergenceLike = str | Divergence | DivergenceFunction


def make_divergence(
    divergence: DivergenceLike, alpha: float, lam: float, features: int | None, seed: int
) -> Divergence:
    """The divergence that a name, a function or a `Divergence` stands for."""
    if isinstance(divergence, type):
        raise InputError(f"`divergence` is a class. Pass an instance: {divergence.__name__}().")
    if isinstance(divergence, Divergence) or callable(divergence):
        if (alpha, lam, features) != (ALPHA, LAM, None):
            raise InputError("`alpha`, `lam` and `features` apply only to a divergence by name.")
        return divergence if isinstance(divergence, Divergence) else FunctionDivergence(divergence)
    ours = {one.name: one for one in (KKL(alpha, features, seed), KALE(lam, features, seed), MMD())}
    chosen = ours[one_of(divergence, "divergence", ours)]
    if chosen.features != features:
        raise InputError("`features` is for KKL and KALE. MMD is exact at any size.")
    return chosen
