"""Flows that descend a divergence written outside the package."""

import numpy as np
import pytest
import torch

import lab
from lab.clouds import Comparison, Divergence, flow_steps, shape

HEART, RINGS = shape("heart", 12), shape("rings", 15)


def plain_mmd(p, q, kernel):
    masses, points = torch.cat([p.weights, -q.weights]), torch.cat([p.points, q.points])
    return masses @ kernel(points, points) @ masses


def mean_gap(p, q, kernel):
    return (p.points.mean(0) - q.points.mean(0)).square().sum() - 1


class MeanGap(Divergence):
    name = "mean gap"

    def compare(self, p, q, kernel, last=None):
        return MeanGapComparison(p, q, kernel)


class MeanGapComparison(Comparison):
    def value(self):
        return mean_gap(*self.clouds, self.kernel)

    def gradient(self):
        p, q = self.clouds
        return 2 * p.weights[:, None] * (p.points.mean(0) - q.points.mean(0))


@pytest.mark.parametrize("options", [{}, {"noise": 0.05}])
def test_mmd_written_as_a_function_flows_as_ours_does(options):
    with torch.inference_mode():
        own, ours = (lab.flow(HEART, RINGS, d, steps=12, **options) for d in (plain_mmd, "mmd"))
    np.testing.assert_allclose(own.trajectory, ours.trajectory, atol=1e-8)
    assert own.divergence == "plain_mmd"


def test_a_function_gets_its_first_variation_and_velocity():
    own, ours = (next(flow_steps(HEART, RINGS, d, bandwidth=0.5)) for d in (plain_mmd, "mmd"))
    anywhere = shape("gaussian", 5)
    np.testing.assert_allclose(own.first_variation(anywhere), ours.first_variation(anywhere))
    np.testing.assert_allclose(own.velocity(anywhere), ours.velocity(anywhere))


@pytest.mark.parametrize(("divergence", "name"), [(mean_gap, "mean_gap"), (MeanGap(), "mean gap")])
def test_the_flow_descends_what_it_is_given_even_below_zero(divergence, name):
    result = lab.flow(HEART, RINGS, divergence)
    np.testing.assert_allclose(result.particles, HEART - HEART.mean(0) + RINGS.mean(0), atol=1e-6)
    layout = result.animate().layout
    assert layout.title.text.startswith(name)
    assert layout.yaxis2.type == "linear"


@pytest.mark.parametrize(
    ("divergence", "options", "message"),
    [
        ("sinkhorn", {}, "must be one of kkl, kale, mmd"),
        (MeanGap, {}, "Pass an instance"),
        (mean_gap, {"alpha": 0.5}, "only to a divergence by name"),
        (lambda p, q, kernel: p.points, {}, "finite scalar"),
        (lambda p, q, kernel: q.points.sum(), {}, "no finite gradient in p.points"),
        (mean_gap, {"noise": 0.1}, "no finite gradient in p.weights"),
        (MeanGap(), {"noise": 0.1}, "does not define its velocity"),
    ],
)
def test_what_cannot_be_descended_is_named(divergence, options, message):
    with pytest.raises(lab.InputError, match=message):
        lab.flow(HEART, RINGS, divergence, steps=3, **options)
