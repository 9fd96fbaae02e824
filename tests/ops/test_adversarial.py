import itertools
import math
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmda import ops


def same_value_and_gradient(actual, expected, *inputs):
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in (actual, expected)))


@given(st.integers(1, 6), st.integers(1, 6), st.floats(0, 1000))
def test_mmd_is_equation_4(m, n, offset):
    first, second = torch.randn(m, 4) + offset, 2 * torch.randn(n, 4) + offset
    rows = first.tolist(), second.tolist()
    typical = statistics.mean(math.dist(a, b) ** 2 for a, b in itertools.permutations(rows[0] + rows[1], 2))

    def mean_kernel(one, other):
        widths = [typical * 2**power for power in range(-2, 3)]
        return statistics.mean(sum(math.exp(-(math.dist(a, b) ** 2) / w) for w in widths) for a in one for b in other)

    expected = mean_kernel(rows[0], rows[0]) + mean_kernel(rows[1], rows[1]) - 2 * mean_kernel(*rows)
    assert ops.squared_mmd(first, second).item() == pytest.approx(expected, abs=1e-3)


def test_mmd_of_collapsed_features_is_zero():
    assert ops.squared_mmd(torch.ones(3, 4), torch.ones(2, 4)) == 0


@pytest.mark.parametrize("kind", ["cross_entropy", "least_squares", "wasserstein"])
def test_losses_are_equations_1_and_2(kind):
    source, target = (torch.randn(5, dtype=torch.float64, requires_grad=True) for _ in range(2))
    real, fake = torch.empty_like(source).uniform_(0.7, 1.2), torch.empty_like(source).uniform_(0, 0.3)

    def towards(scores, labels, sign):
        terms = {
            "cross_entropy": lambda s, y: -y * torch.log(s.sigmoid()) - (1 - y) * torch.log(1 - s.sigmoid()),
            "least_squares": lambda s, y: (s - y) ** 2,
            "wasserstein": lambda s, y: -sign * s,
        }
        return sum(map(terms[kind], scores, labels)) / len(scores)

    expected = towards(source, real, 1) + towards(target, fake, -1)
    same_value_and_gradient(ops.discriminator_loss(source, target, kind, real, fake), expected, source, target)
    same_value_and_gradient(ops.generator_loss(target, kind, real), towards(target, real, 1), target)


def test_spread_is_the_standard_deviation_and_survives_collapse():
    predictions = torch.randn(7, requires_grad=True)
    same_value_and_gradient(ops.spread(predictions), predictions.std(), predictions)
    for collapsed in (torch.ones(4, requires_grad=True), torch.ones(1, requires_grad=True)):
        assert torch.autograd.grad(ops.spread(collapsed), collapsed)[0].isfinite().all()


def test_ggo_is_zero_only_for_a_confused_discriminator():
    source, target = torch.tensor([0.9, 0.6]), torch.tensor([0.2, 0.5, 0.8])
    expected = ((0.4 + 0.1) / 2 + (0.3 + 0 + 0.3) / 3) / 2
    assert ops.ggo(source.logit(), target.logit(), "cross_entropy").item() == pytest.approx(expected)
    assert ops.ggo(source, target, "least_squares").item() == pytest.approx(expected)
    assert ops.ggo(torch.full((3,), 50.0), torch.full((3,), -50.0), "cross_entropy") == 0.5
    assert ops.ggo(torch.full((3,), 7.0), torch.full((3,), 7.0), "wasserstein") == 0


def test_kl_equals_torchs():
    q, p = torch.rand(6), torch.rand(6, requires_grad=True)
    expected = torch.distributions.kl_divergence(*map(torch.distributions.Bernoulli, (q, p))).mean()
    same_value_and_gradient(ops.bernoulli_kl(q, p), expected, p)


def test_reversal_keeps_values_and_negates_gradients():
    features = torch.randn(3, requires_grad=True)
    reversed_features = ops.reverse_gradient(features, 0.5)
    assert torch.equal(reversed_features, features)
    assert torch.autograd.grad(reversed_features.sum(), features)[0].tolist() == [-0.5] * 3
