"""The KALE divergence of Glaser, Arbel and Gretton (2021).

    KALE = (1 + lam) max_f { 1 + E_p f - E_q exp f - (lam / 2) |f|^2 }

With f = theta . phi this is a concave problem in r unknowns, solved by Newton's method. At the
maximum, theta can be held fixed while differentiating.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from lab.checks import positive, whole
from lab.clouds.cloud import Cloud
from lab.clouds.divergences.base import (
    Comparison,
    Divergence,
    FeatureComparison,
    Side,
    second_moment,
)
from lab.clouds.features import fit_features
from lab.clouds.kernels import Kernel
from lab.errors import DivergedError

LAM = 0.01
MAX_STEPS = 200

_WARM_STEPS = 25
_STALE = 0.1  # a Hessian is reused until f has moved this far, which bounds its relative error


class KALE(Divergence):
    name = "kale"

    def __init__(self, lam: float = LAM, features: int | None = None, seed: int = 0) -> None:
        self.lam = positive(lam, "lam")
        self.features = None if features is None else whole(features, "features", 2)
        self.seed = whole(seed, "seed", 0)

    def compare(
        self, p: Cloud, q: Cloud, kernel: Kernel, last: Comparison | None = None
    ) -> "KALEComparison":
        guess = last.witness if isinstance(last, KALEComparison) else None
        return KALEComparison(p, q, kernel, self, guess)

    def stable_step(self, bandwidth: float) -> float:
        return bandwidth**2 * self.lam / (1 + self.lam)


class KALEComparison(FeatureComparison):
    """`witness` is f at the points of q. `guess` is a nearby problem's witness, to start from."""

    def __init__(
        self, p: Cloud, q: Cloud, kernel: Kernel, divergence: KALE, guess: Tensor | None
    ) -> None:
        points = torch.cat([p.points, q.points])
        super().__init__(
            p, q, kernel, fit_features(kernel, points, divergence.features, divergence.seed)
        )
        self.lam = lam = divergence.lam
        gap = p.weights @ self.phi[0] - q.weights @ self.phi[1]
        self._problem = _WitnessProblem(gap, self.phi[1], q.weights, lam)
        self.theta = self._problem.solve(guess)
        self.witness = self.phi[1] @ self.theta

    def value(self) -> Tensor:
        return (1 + self.lam) * self._problem.objective(self.theta).clamp_min(0)

    def potential(self, phi: Tensor, side: Side) -> Tensor:
        f = phi @ self.theta
        return (1 + self.lam) * (-_safe_expm1(f) if side else f)

    def slopes(self, phi: Tensor, side: Side) -> Tensor:
        slope = (1 + self.lam) * self.theta[None]
        return -(phi @ self.theta).exp()[:, None] * slope if side else slope


@dataclass
class _WitnessProblem:
    """Maximise gap . theta - E_q[exp f - 1 - f] - lam |theta|^2 / 2, where f = phi theta.

    `phi` (m, r) and `weights` (m,) describe q, and `gap` (r,) is E_p phi - E_q phi.
    """

    gap: Tensor
    phi: Tensor
    weights: Tensor
    lam: float
    _factored: tuple[Tensor, Tensor] | None = field(default=None, init=False)

    def objective(self, theta: Tensor) -> Tensor:
        f = self.phi @ theta
        return self.gap @ theta - self.weights @ (_safe_expm1(f) - f) - self.lam / 2 * theta @ theta

    def solve(self, guess: Tensor | None = None) -> Tensor:
        """The maximum. `guess` is f at the maximum of a nearby problem."""
        warm = None if guess is None else self._newton(self._warm_start(guess), _WARM_STEPS)
        if warm is not None:
            return warm
        # A tiny lam is approached through larger ones, where the problem is nearer a quadratic.
        theta: Tensor | None = torch.zeros_like(self.gap)
        for power in range(3, 16):
            if theta is not None and 10.0**-power > 3 * self.lam:
                theta = replace(self, lam=10.0**-power)._newton(theta, MAX_STEPS, tolerance=1e-4)
        theta = None if theta is None else self._newton(theta, MAX_STEPS)
        if theta is None:
            raise DivergedError(
                f"KALE's inner solve did not converge at lam={self.lam:g}. Use a larger `lam`."
            )
        return theta

    def _warm_start(self, f: Tensor) -> Tensor:
        """The maximum with exp replaced by its parabola at `f`, if that beats zero."""
        pull = self.gap + (self.weights * (f * f.exp() - f.expm1())) @ self.phi
        theta = self._newton_step(f, pull)
        return torch.where(self.objective(theta) > 0, theta, 0.0)

    def _newton(self, theta: Tensor, steps: int, tolerance: float = 1e-15) -> Tensor | None:
        for _ in range(steps):
            f = self.phi @ theta
            gradient = self.gap - (self.weights * f.expm1()) @ self.phi - self.lam * theta
            step = self._newton_step(f, gradient)
            decrement = float(gradient @ step)
            if not decrement >= 0:
                return None
            theta = theta + self._best_length(f, step, decrement) * step
            if decrement <= tolerance * float(self.gap @ theta) + 1e-28 / self.lam:
                return theta
        return None

    def _newton_step(self, f: Tensor, gradient: Tensor) -> Tensor:
        """(E_q[exp f phi phi'] + lam I)^-1 gradient, or NaN if rounding has made that singular."""
        f = f.clamp_min(-60)
        if self._factored is None or not (f - self._factored[0]).abs().max() < _STALE:
            hessian = second_moment(self.phi, self.weights * f.exp())
            hessian.diagonal().add_(self.lam)
            factor, failed = torch.linalg.cholesky_ex(hessian)
            self._factored = f, factor.where(failed == 0, torch.nan)
        factor = self._factored[1]
        half = torch.linalg.solve_triangular(factor, gradient[:, None], upper=False)
        return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]

    def _best_length(self, f: Tensor, step: Tensor, decrement: float) -> Tensor | float:
        """The best of 1, 1/2, 1/4, ... times `step`, all tried at once."""
        change = self.phi @ step
        if change.max() < _STALE:  # the full step is sure to gain
            return 1.0
        lengths = 2.0 ** -torch.arange(24, device=f.device, dtype=f.dtype)
        changes = lengths[:, None] * change
        bend = _safe_expm1(f + changes) - f.expm1() - f.exp() * changes
        gains = (
            lengths * decrement - bend @ self.weights - self.lam / 2 * lengths**2 * (step @ step)
        )
        return lengths[gains.argmax()]


def _safe_expm1(f: Tensor) -> Tensor:
    """exp f - 1, kept finite."""
    return f.clamp(-100, 600).expm1()
