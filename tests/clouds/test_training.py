"""`reference=`, which removes the bias of training on minibatches."""

import pytest
import torch

import lab
from lab.clouds import default_bandwidth

every_loss = pytest.mark.parametrize("loss", [lab.mmd, lab.kale, lab.kkl])


def normal(*size):
    return torch.randn(size, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@every_loss
def test_the_reference_term_shares_the_bandwidth_and_is_held_constant(loss):
    x, y, other = (batch.clone().requires_grad_() for batch in normal(3, 9, 2))
    h = default_bandwidth(x, y)
    value, expected = (
        loss(x, y, reference=other),
        loss(x, y, bandwidth=h) - loss(x, other, bandwidth=h),
    )
    torch.testing.assert_close(value, expected)
    *gradients, unused = torch.autograd.grad(value, (x, y, other), allow_unused=True)
    torch.testing.assert_close(tuple(gradients), torch.autograd.grad(expected, (x, y)))
    assert unused is None


@every_loss
@pytest.mark.parametrize("point", [(16,), (6, 2)], ids=["points", "paths"])
def test_at_the_targets_law_only_the_plain_loss_pulls_on_the_spread(loss, point):
    spread, slopes = torch.ones((), requires_grad=True), []
    for x, y, other in normal(40, 3, 6, *point):
        values = loss(spread * x, y), loss(spread * x, y, reference=other)
        slopes.append([torch.autograd.grad(value, spread)[0] for value in values])
    deviation, mean = torch.std_mean(torch.tensor(slopes), dim=0)
    plain, corrected = (mean / deviation * 40**0.5).abs()
    assert corrected < 3
    assert plain > 5 or loss is not lab.kkl


@pytest.mark.parametrize(
    ("size", "message"),
    [((7, 2), "as large as `y`.*7 and 5"), ((5, 3), "`x` and `reference` must have the same")],
)
def test_a_reference_that_cannot_cancel_the_bias_is_refused(size, message):
    with pytest.raises(lab.InputError, match=message):
        lab.kkl(normal(7, 2), normal(5, 2), reference=normal(*size))
