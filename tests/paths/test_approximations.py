import numpy as np
import pytest

from lab.paths.approximations import exponential_rule, integral_rules


@pytest.mark.parametrize(("itemsize", "tolerance"), [(4, 1.5e-6), (8, 1e-15)])
def test_the_exponential_rule_holds_over_its_reach(itemsize, tolerance):
    rule = exponential_rule(itemsize)
    x = np.linspace(-rule.reach, rule.reach, 999)
    tail = x**4 * (rule.t0 + rule.t1 * x**2 + rule.t2 * x**4)
    sine = x * (1 + rule.s1 * x**2 + rule.s2 * x**4 + rule.s3 * tail)
    assert np.abs(1 + rule.c1 * x**2 + tail + 1j * sine - np.exp(1j * x)).max() < tolerance


@pytest.mark.parametrize(("itemsize", "tolerance"), [(4, 2.5e-5), (8, 1e-13)])
def test_each_integral_rule_holds_over_the_widest_gap_within_its_reach(itemsize, tolerance):
    for reach, weights in zip(*integral_rules(itemsize), strict=True):
        z = 1j * np.linspace(1e-3, 1, 500) * 2 ** (7 / 8) * reach
        found = sum(w * z**j * (1 + (-1) ** j * np.exp(z)) for j, w in enumerate(weights))
        assert np.abs(found - np.expm1(z) / z).max() < tolerance
