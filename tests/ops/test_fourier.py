import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmda.ops import fourier_mix


def reference(source, target, beta):
    """Eq. 2 and 3, bin by bin, in float64."""
    spectrum, other = np.fft.fft2(source.double().numpy()), np.fft.fft2(target.double().numpy())
    height, width = source.shape[-2:]
    mixed = spectrum.copy()
    for a in range(-int(beta * height), int(beta * height) + 1):
        for b in range(-int(beta * width), int(beta * width) + 1):
            at = (..., a % height, b % width)
            mixed[at] = np.abs(other[at]) * np.exp(1j * np.angle(spectrum[at]))
    return torch.from_numpy(np.fft.ifft2(mixed).real)


def images(*shape, seed=0):
    return 255 * torch.rand(2, *shape, generator=torch.Generator().manual_seed(seed))


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_equals_the_full_transform(height, width, beta, seed):
    source, target = images(2, 3, height, width, seed=seed)
    assert (fourier_mix(source, target, beta) - reference(source, target, beta)).abs().max() < 0.01


def test_equals_the_full_transform_at_the_papers_size():
    source, target = images(1, 3, 600, 1200)
    target = target / 2 + torch.linspace(0, 127, 1200)
    assert (fourier_mix(source, target, 0.01) - reference(source, target, 0.01)).abs().max() < 0.01


@pytest.mark.parametrize("level", [0.0, 117.0])
def test_zero_amplitudes_have_phase_zero(level):
    target = images(1, 3, 32, 64)[1]
    source = torch.full_like(target, level)
    assert (fourier_mix(source, target, 0.1) - reference(source, target, 0.1)).abs().max() < 0.01


@pytest.mark.parametrize("size", [(9, 200), (77, 31)])
def test_a_target_of_another_size_counts_as_resampled(size):
    def waves(height, width):
        y, x = torch.meshgrid(torch.arange(height) / height, torch.arange(width) / width, indexing="ij")
        return (100 + 40 * torch.cos(2 * torch.pi * (2 * y + x)) + 20 * torch.sin(6 * torch.pi * x)).expand(
            1, 3, -1, -1
        )

    source = images(2, 3, 45, 50)[0]
    assert (fourier_mix(source, waves(*size), 0.2) - reference(source, waves(45, 50), 0.2)).abs().max() < 0.01


def test_autocast_does_not_round_it():
    source, target = images(1, 3, 40, 40)
    with torch.autocast("cpu"):
        mixed = fourier_mix(source, target, 0.1)
    assert torch.equal(mixed, fourier_mix(source, target, 0.1))


def test_bad_arguments():
    source, target = images(2, 3, 8, 8)
    for arguments in [(source.byte(), target, 0.1), (source, target[:, :2], 0.1), (source, target, -0.1)]:
        with pytest.raises(ValueError):
            fourier_mix(*arguments)
