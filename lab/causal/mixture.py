"""The law of one cell given all that precedes it: a mixture of logistics and of point masses.

A point mass is a logistic far narrower than a cell, so one formula serves both.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

POINT = 2e-6  # the scale of a point mass, in model space
_BISECTIONS = {torch.float32: 14, torch.float64: 50}


@dataclass(frozen=True)
class Tail:
    """A draw that lies x beyond a knee, `low` or `high`, is moved in to log(1 + rate x) / rate.

    A warp is undone by sinh(rate y), which would give a power tail in the data's units, and no
    variance. This keeps the tail exponential there too. It is invertible, and no limit.
    """

    low: Tensor
    high: Tensor
    rate: Tensor

    def thinned(self, y: Tensor) -> Tensor:
        knee = y.clamp(self.low, self.high)
        return knee + ((self.rate * (y - knee).abs()).log1p() / self.rate).copysign(y - knee)

    def restored(self, y: Tensor) -> Tensor:
        knee = y.clamp(self.low, self.high)
        beyond = (self.rate * (y - knee).abs()).clamp(max=30).expm1() / self.rate
        return knee + beyond.copysign(y - knee)


@dataclass(frozen=True)
class Mixture:
    """F(y) = sum over k of w_k sigmoid((y - location_k) / scale_k). Each tensor is (K, ...).

    That is the law before the `tail` is thinned.
    """

    log_weights: Tensor
    locations: Tensor
    scales: Tensor
    tail: Tail

    def log_mass(self, lower: Tensor, upper: Tensor) -> Tensor:
        """log(F(upper) - F(lower)), in a form that stays exact for the narrowest cell."""
        lower, upper = self.tail.restored(lower), self.tail.restored(upper)
        slopes = self.scales.reciprocal()
        below = logsigmoid((upper - self.locations) * slopes)
        above = logsigmoid((self.locations - lower) * slopes)
        # Beyond these limits nothing changes, except that denormal numbers slow the processor.
        between = (-torch.expm1(((lower - upper) * slopes).clamp(min=-30))).log()
        terms = self.log_weights + below + above + between
        return terms.clamp(min=terms.detach().amax(0) - 30).logsumexp(0)

    def cdf(self, y: Tensor) -> Tensor:
        y = self.tail.restored(y)
        return (self.log_weights.exp() * ((y - self.locations) / self.scales).sigmoid()).sum(0)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation, before the tail is thinned."""
        weights = self.log_weights.exp()
        mean = (weights * self.locations).sum(0)
        squares = (self.locations - mean).square() + (torch.pi * self.scales).square() / 3
        return mean, (weights * squares).sum(0).sqrt()

    def quantile(self, level: Tensor) -> Tensor:
        """The y at which F(y) = `level`, by bisection between the components' own quantiles."""
        weights, slopes = self.log_weights.exp(), self.scales.reciprocal()
        own = self.locations + self.scales * level.logit(torch.finfo(level.dtype).eps)
        lower, upper = own.amin(0), own.amax(0)
        for _ in range(_BISECTIONS[level.dtype]):
            middle = (lower + upper) / 2
            reached = (middle - self.locations).mul_(slopes).sigmoid_().mul_(weights).sum(0) > level
            lower, upper = lower.where(reached, middle), middle.where(reached, upper)
        middle = (lower + upper) / 2
        is_point = (self.scales <= POINT) & (self.log_weights > -30)
        on_point = is_point & ((self.locations - middle).abs() <= upper - lower)
        point = self.locations.where(on_point, -torch.inf).amax(0)
        return self.tail.thinned(middle.where(~on_point.any(0), point))

    def draw(self, uniform: Tensor) -> Tensor:
        """A draw from (2, ...) uniform numbers. It is cheaper than `quantile`, but not monotone."""
        chosen = (self.log_weights[:-1].exp().cumsum(0) < uniform[0]).sum(0, keepdim=True)
        location, scale = self.locations.gather(0, chosen)[0], self.scales.gather(0, chosen)[0]
        return self.tail.thinned(location + scale * uniform[1].logit(1e-7))
