import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mmda.engine.precision import arithmetic
from mmda.ops import winograd

SIDES, FEW = st.integers(1, 13), st.integers(1, 3)


@given(FEW, FEW, FEW, SIDES, SIDES, st.booleans(), st.sampled_from([1, 10**6]))
def test_values_and_gradients_are_the_direct_convolutions(count, inputs, outputs, height, width, biased, chunk):
    shapes = [(count, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)][: 2 + biased]
    terms = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_CHUNK", chunk)
        ours, direct = winograd.conv3x3(*terms), F.conv2d(*terms, padding=1)
        grads = torch.randn_like(direct)
        torch.testing.assert_close(*((found, *torch.autograd.grad(found, terms, grads)) for found in (ours, direct)))


@pytest.mark.parametrize(
    ("precision", "settings", "taken"),
    [
        ("auto", {}, True),
        ("fp32", {}, False),
        *(("auto", {key: value}, False) for key, value in dict(stride=2, padding=0, dilation=2, kernel_size=5).items()),
    ],
)
def test_a_cpu_with_avx2_takes_it_where_it_fits(precision, settings, taken, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    monkeypatch.setattr("mmda.engine.precision.fastest_precision", lambda _: "fp32")
    layer, images = nn.Conv2d(128, 128, **dict(kernel_size=3, padding=1) | settings), torch.randn(2, 128, 25, 30)
    images = images.contiguous(memory_format=torch.channels_last)
    with arithmetic(precision, images.device):
        found = layer(images)
        assert layer(images.contiguous()).is_contiguous()
    assert ("_Convolution" in found.grad_fn.name()) == taken
    torch.testing.assert_close(found, layer(images), rtol=0, atol=5e-5)
