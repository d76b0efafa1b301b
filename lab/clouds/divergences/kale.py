"""The KALE divergence of Glaser, Arbel and Gretton (2021).

    KALE = (1 + lam) max_f { 1 + E_p f - E_q exp f - (lam / 2) |f|^2 }

With f = theta . phi this is a concave problem in r unknowns, solved by Newton's method. At the
maximum, theta can be held fixed while differentiating.
"""

import torch
from torch import Tensor

from lab.clouds.cloud import Cloud
from lab.clouds.divergences.comparison import FeatureComparison, Side, second_moment
from lab.clouds.kernel import Kernel
from lab.errors import DivergedError

MAX_NEWTON_STEPS = 100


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
        self._gap = p.weights @ self.phi[0] - q.weights @ self.phi[1]
        warm = None if guess is None else self._maximise(self._resume(guess), lam, steps=12)
        self.theta = self._from_cold() if warm is None else warm
        self.witness = self.phi[1] @ self.theta

    def value(self) -> Tensor:
        return (1 + self.lam) * self._objective(self.theta, self.lam).clamp_min(0)

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        f = phi @ self.theta
        return (1 + self.lam) * (-_expm1(f) if side else f)

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        slope = (1 + self.lam) * self.theta[None]
        return -(phi @ self.theta).exp()[:, None] * slope if side else slope

    def _objective(self, theta: Tensor, lam: float) -> Tensor:
        f = self.phi[1] @ theta
        return (
            self._gap @ theta - self.clouds[1].weights @ (_expm1(f) - f) - lam / 2 * theta @ theta
        )

    def _from_cold(self) -> Tensor:
        """Approach a small lam through larger ones, where the problem is nearly quadratic."""
        ladder = [10.0**-power for power in range(2, 16) if 10.0**-power > 3 * self.lam]
        theta = torch.zeros_like(self._gap)
        for lam in [*ladder, self.lam]:
            tolerance = 1e-12 if lam == self.lam else 1e-4
            solved = self._maximise(theta, lam, MAX_NEWTON_STEPS, tolerance)
            if solved is None:
                raise DivergedError(
                    f"KALE's inner solve did not converge at lam={self.lam:g}. Use a larger `lam`."
                )
            theta = solved
        return theta

    def _resume(self, witness: Tensor) -> Tensor:
        """The maximum with exp replaced by its parabola at `witness`, if that beats zero."""
        phi, weights = self.phi[1], self.clouds[1].weights
        mass = weights * witness.exp()
        pull = self._gap + (mass * witness - weights * witness.expm1()) @ phi
        theta = self._solve(mass, self.lam, pull)
        return torch.where(self._objective(theta, self.lam) > 0, theta, 0.0)

    def _maximise(
        self, theta: Tensor, lam: float, steps: int, tolerance: float = 1e-12
    ) -> Tensor | None:
        phi, weights = self.phi[1], self.clouds[1].weights
        lengths = 2.0 ** -torch.arange(24, device=phi.device, dtype=phi.dtype)
        for _ in range(steps):
            f = phi @ theta
            mass = weights * f.clamp_min(-100).exp()
            gradient = self._gap - (weights * f.expm1()) @ phi - lam * theta
            step = self._solve(mass, lam, gradient)
            promise = gradient @ step
            # All step lengths are tried at once, by their gain rather than a difference of values.
            change = lengths[:, None] * (phi @ step)
            bend = (
                torch.where(
                    change < 1,
                    mass * _expm1(change),
                    weights * (f + change).clamp(-100, 600).exp() - mass,
                )
                - mass * change
            )
            gains = lengths * promise - bend.sum(1) - lam / 2 * lengths**2 * (step @ step)
            theta = theta + lengths[gains.argmax()] * step
            if promise <= tolerance * (self._gap @ theta) + 1e-28 / lam:
                return theta
        return None

    def _solve(self, mass: Tensor, lam: float, vector: Tensor) -> Tensor:
        """(E_mass[phi phi'] + lam I)^-1 vector, or NaN if rounding has made that singular."""
        hessian = second_moment(self.phi[1], mass)
        hessian.diagonal().add_(lam)
        factor, failed = torch.linalg.cholesky_ex(hessian)
        return torch.cholesky_solve(vector[:, None], factor)[:, 0].where(failed == 0, torch.nan)


def _expm1(f: Tensor) -> Tensor:
    """exp f - 1, kept finite."""
    return f.clamp(-100, 600).expm1()
