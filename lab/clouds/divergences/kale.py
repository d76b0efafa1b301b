"""The KALE divergence of Glaser, Arbel and Gretton (2021).

    KALE = (1 + lam) max_f { 1 + E_p f - E_q exp f - (lam / 2) |f|^2 }

With f = theta . phi this is a concave problem in r unknowns, solved by Newton's method. At the
maximum, theta can be held fixed while differentiating.
"""

from torch import Tensor

from lab.clouds.cloud import Cloud
from lab.clouds.divergences.comparison import FeatureComparison, Side
from lab.clouds.divergences.newton import Problem, safe_expm1
from lab.clouds.kernel import Kernel


class KALE(FeatureComparison):
    """`guess` is `witness` from a nearby problem with the same q, to start the solve from."""

    def __init__(
        self,
        p: Cloud,
        q: Cloud,
        kernel: Kernel,
        lam: float,
        features: int | None,
        seed: int,
        guess: Tensor | None = None,
    ) -> None:
        super().__init__(p, q, kernel, features, seed)
        self.lam = lam
        gap = p.weights @ self.phi[0] - q.weights @ self.phi[1]
        self._problem = Problem(gap, self.phi[1], q.weights, lam)
        self.theta = self._problem.solve(guess)
        self.witness = self.phi[1] @ self.theta

    def value(self) -> Tensor:
        return (1 + self.lam) * self._problem.objective(self.theta).clamp_min(0)

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        f = phi @ self.theta
        return (1 + self.lam) * (-safe_expm1(f) if side else f)

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        slope = (1 + self.lam) * self.theta[None]
        return -(phi @ self.theta).exp()[:, None] * slope if side else slope
