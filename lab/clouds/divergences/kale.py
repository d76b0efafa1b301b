"""The KALE divergence of Glaser, Arbel and Gretton (2021).

    KALE = (1 + lam) max_f { 1 + E_p f - E_q exp f - (lam / 2) |f|^2 }

With f = theta . phi this is a concave problem in r unknowns, solved by Newton's method. Where r
nears the number of points, its dual is the cheaper, with one unknown for each point of q. At the
optimum, the unknowns can be held fixed while differentiating.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from lab.checks import positive, whole
from lab.clouds.cloud import Cloud
from lab.clouds.distances import blocks
from lab.clouds.divergences.base import (
    ClosedFormComparison,
    Comparison,
    Divergence,
    FeatureComparison,
    Side,
    second_moment,
)
from lab.clouds.divergences.mmd import MMDComparison
from lab.clouds.features import fit_features, suits_gram
from lab.clouds.kernels import Kernel
from lab.errors import DivergedError

LAM = 0.01
MAX_STEPS = 200

_FEW_POINTS = 1200  # the dual of so many is solved sooner than their Gram matrix is factored
_LEAST_DUAL_LAM = 1e-4  # the dual divides rounding errors by lam
_PROBE = 400  # points; the dual is the cheaper at any rank well above this
_DUAL_STEPS, _CONJUGATE_STEPS = 50, 200  # after which features take over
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
    ) -> ClosedFormComparison:
        guess = last.witness if isinstance(last, KALEByFeatures | KALEByGram) else None
        may_be_dual = self.features is None and self.lam >= _LEAST_DUAL_LAM
        if may_be_dual and suits_gram(kernel, torch.cat([p.points, q.points]), _FEW_POINTS, _PROBE):
            means = [kernel(q.points[part], p.points) @ p.weights for part in blocks(q.points, 128)]
            gram = torch.cat([kernel(q.points[part], q.points) for part in blocks(q.points, 128)])
            witness = _DualProblem(gram, torch.cat(means), q.weights, self.lam).solve(guess)
            if witness is not None:
                return KALEByGram(p, q, kernel, self.lam, witness)
        return KALEByFeatures(p, q, kernel, self, guess)

    def stable_step(self, bandwidth: float) -> float:
        return bandwidth**2 * self.lam / (1 + self.lam)


class KALEByFeatures(FeatureComparison):
    """`witness` is f at the points of q. `guess` is a nearby problem's witness, to start from."""

    def __init__(
        self, p: Cloud, q: Cloud, kernel: Kernel, divergence: KALE, guess: Tensor | None
    ) -> None:
        points = torch.cat([p.points, q.points])
        super().__init__(
            p, q, kernel, fit_features(kernel, points, divergence.features, divergence.seed)
        )
        self.lam = lam = divergence.lam
        gap = p.weights @ self.phi(0) - q.weights @ self.phi(1)
        self._problem = _WitnessProblem(gap, self.phi(1), q.weights, lam)
        self.theta = self._problem.solve(guess)
        self.witness = self.phi(1) @ self.theta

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
        pull = self.gap + (self.weights * _relative_entropy(f)) @ self.phi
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
            masses = self.weights * f.exp()
            hessian = second_moment((self.phi[i], masses[i]) for i in blocks(self.phi, 2048))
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


class KALEByGram(ClosedFormComparison):
    """KALE = (1 + lam) (KL(w || q) + MMD^2(p, w) / (2 lam)), for the masses w = q exp f.

    The `witness` f at the points of q minimises that, and elsewhere f is MMD's witness over lam.
    """

    def __init__(self, p: Cloud, q: Cloud, kernel: Kernel, lam: float, witness: Tensor) -> None:
        super().__init__(p, q, kernel)
        self.lam, self.witness, self._factor = lam, witness, (1 + lam) / (2 * lam)
        self._mmd = MMDComparison(p, Cloud(q.points, q.weights * witness.exp()), kernel)

    def value(self) -> Tensor:
        entropy = self.clouds[1].weights @ _relative_entropy(self.witness)
        return ((1 + self.lam) * entropy + self._factor * self._mmd.value()).clamp_min(0)

    def gradient(self, side: Side = 0) -> Tensor:
        return self._factor * self._mmd.gradient(side)

    def first_variation(self, points: Tensor, side: Side = 0) -> Tensor:
        f = self._mmd.first_variation(points) / (2 * self.lam)
        return (1 + self.lam) * (-_safe_expm1(f) if side else f)

    def velocity(self, points: Tensor) -> Tensor:
        return self._factor * self._mmd.velocity(points)

    def kernel_term(self) -> Tensor:
        with torch.enable_grad():
            return self._factor * self._mmd.kernel_term()


@dataclass
class _DualProblem:
    """Solve lam f = means - gram (weights exp f), where `means` (m,) is E_p k(., y) at q's points.

    `gram` (m, m) has few large eigenvalues, so conjugate gradients give each Newton step cheaply.
    """

    gram: Tensor
    means: Tensor
    weights: Tensor
    lam: float

    def solve(self, guess: Tensor | None) -> Tensor | None:
        """The witness f, or None if this does not converge quickly."""
        f = torch.zeros_like(self.means) if guess is None else guess
        value, error = self._at(f)
        for _ in range(_DUAL_STEPS):
            # An error matters little where f is far below zero, and would stay so.
            if (error.abs() * ((f + error.clamp_min(0)) / 2).exp().clamp_max(1)).max() < 1e-9:
                return f
            roots = (self.weights * f.clamp_min(-60).exp()).sqrt()
            solved = self._conjugate_gradients(roots, roots * error)
            if solved is None:
                return None
            step = error - self.gram @ (roots * solved) / self.lam
            # Far below zero exp f is flat, and says nothing of how steeply it will rise.
            highest, allowed = f.clamp_min(0) + 1, value + 1e-14 / self.lam
            for halvings in range(12):
                trial = f + step / 2**halvings
                trial = trial.minimum(highest + (trial - highest).clamp_min(0).log1p())
                value, error = self._at(trial)
                if value <= allowed:
                    break
            else:
                return None
            f = trial
        return None

    def _at(self, f: Tensor) -> tuple[float, Tensor]:
        """The dual's value, up to a constant, and the error of its equation."""
        masses = self.weights * f.exp()
        pushes = self.gram @ masses
        value = self.weights @ _relative_entropy(f) + masses @ (pushes / 2 - self.means) / self.lam
        return float(value), (self.means - pushes) / self.lam - f

    def _conjugate_gradients(self, roots: Tensor, target: Tensor) -> Tensor | None:
        """(I + R gram R / lam)^-1 target for R = diag(roots), to a small share of the target."""
        solved, residual, direction = torch.zeros_like(target), target.clone(), target.clone()
        size = float(target @ target)
        enough = 1e-3 * self.lam * size
        for _ in range(_CONJUGATE_STEPS):
            if size <= enough:
                return solved
            image = direction.addcmul(roots, self.gram @ (roots * direction), value=1 / self.lam)
            length, before = size / float(direction @ image), size
            solved.add_(direction, alpha=length)
            size = float(residual.sub_(image, alpha=length) @ residual)
            direction = residual.add(direction, alpha=size / before)
        return None


def _relative_entropy(f: Tensor) -> Tensor:
    """r log r - r + 1 for the ratio r = exp f."""
    return f * f.exp() - f.expm1()


def _safe_expm1(f: Tensor) -> Tensor:
    """exp f - 1, kept finite."""
    return f.clamp(-100, 600).expm1()
