"""Muon against its definition by singular values, and against torch's AdamW."""

import copy

import pytest
import torch
from simulated_device import DEVICE, simulated_device
from torch import nn

from mmda.engine.divergence import StepGuard
from mmda.engine.muon import Muon

SETTINGS = dict(lr=0.1, weight_decay=0.05)


def weight_of(*shape):
    weight = torch.randn(shape, dtype=torch.float64)
    return nn.Parameter(weight.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else weight)


def step(optimizer, weights, gradients):
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.clone()
    optimizer.step()


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (6, 4, 3, 3), (1, 7)])
def test_a_matrix_moves_by_its_momentum_with_flattened_singular_values(shape):
    weight = weight_of(*shape)
    optimizer, expected, average = Muon([weight], **SETTINGS), weight.detach().clone(), 0
    for _ in range(3):
        gradient = torch.randn_like(weight)
        step(optimizer, [weight], [gradient])
        average = 0.9 * average + 0.1 * gradient
        left, values, right = torch.linalg.svd((0.9 * average + 0.1 * gradient).flatten(1), full_matrices=False)
        values = values / values.norm()
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        assert 0.6 < values.min() <= values.max() < 1.25
        direction = left * values @ right
        expected = 0.995 * expected - 0.1 * 0.2 * max(direction.shape) ** 0.5 * direction.reshape(shape)
    torch.testing.assert_close(weight.detach(), expected)


@pytest.mark.parametrize("fused", [False, True])
def test_vectors_and_exempt_groups_follow_adamw(fused):
    ours = [weight_of(7), weight_of(3, 4, 1, 1)]
    theirs, settings = copy.deepcopy(ours), dict(SETTINGS, betas=(0.8, 0.9), eps=0.01, fused=fused)
    muon = Muon([dict(params=ours[:1]), dict(params=ours[1:], orthogonal=False)], **settings)
    adam = torch.optim.AdamW(theirs, **settings)
    for _ in range(3):
        gradients = [torch.randn_like(weight) for weight in ours]
        step(muon, ours, gradients)
        step(adam, theirs, gradients)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("bad_step", [0, 2])
def test_a_skipped_step_and_a_resume_leave_no_trace(fused, bad_step):
    weights = [weight_of(7), weight_of(6, 4, 3, 3)]
    undisturbed = copy.deepcopy(weights)
    optimizer, reference = (Muon(part, **SETTINGS, fused=fused) for part in (weights, undisturbed))
    for index in range(4):
        gradients = [torch.randn_like(weight) for weight in weights]
        state, optimizer = optimizer.state_dict(), Muon(weights, **SETTINGS, fused=fused)
        optimizer.load_state_dict(state)
        StepGuard(optimizer)
        if index == bad_step:
            step(optimizer, weights, [gradient / 0 for gradient in gradients])
        step(optimizer, weights, gradients)
        step(reference, undisturbed, gradients)
    torch.testing.assert_close(weights, undisturbed)


def test_a_guarded_step_of_a_matrix_does_not_wait_for_the_device():
    with simulated_device() as counts:
        weight = nn.Parameter(torch.randn(6, 4, 3, 3).to(DEVICE))
        StepGuard(optimizer := Muon([weight], **SETTINGS, fused=True))
        for _ in range(2):
            counts.waits.clear()
            step(optimizer, [weight], [weight.detach().sin()])
        assert optimizer.found_inf is not None and not counts.waits
