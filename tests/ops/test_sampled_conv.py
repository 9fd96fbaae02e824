import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmda.ops.sampled_conv import sampled_conv3x3

SIDES, FEW = st.integers(1, 7), st.integers(1, 3)


@given(FEW, FEW, FEW, SIDES, SIDES, st.sampled_from([0, 0.1, 1]))
def test_gradients_are_the_dense_convolutions(count, inputs, outputs, height, width, share):
    shapes = (count, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    terms = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    ours, dense = sampled_conv3x3(*terms), F.conv2d(*terms, padding=1)
    grads = torch.randn_like(dense) * (torch.rand_like(dense) < share)
    torch.testing.assert_close(*((found, *torch.autograd.grad(found, terms, grads)) for found in (ours, dense)))


def test_under_autocast_it_is_bf16_forwards_and_fp32_backwards():
    terms = [torch.randn(shape, requires_grad=True) for shape in ((2, 3, 5, 6), (4, 3, 3, 3), (4,))]
    with torch.autocast("cpu", torch.bfloat16):
        ours = sampled_conv3x3(*terms)
    assert ours.dtype == torch.bfloat16
    dense = F.conv2d(*terms, padding=1)
    torch.testing.assert_close(*(torch.autograd.grad(found.sum(), terms) for found in (ours, dense)))
