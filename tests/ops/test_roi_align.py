import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from mmda.ops.roi_align import pyramid_roi_align


@given(st.integers(0, 12), st.integers(1, 3), st.tuples(st.integers(1, 4), st.integers(1, 4)), st.integers(0, 99))
def test_values_and_gradients_are_torchvisions(count, samples, size, seed):
    """Some boxes lie partly or wholly outside the image, and one is a point."""
    torch.manual_seed(seed)
    maps = [torch.randn(2, 3, *shape, dtype=torch.float64, requires_grad=True) for shape in ((9, 12), (5, 6), (1, 3))]
    scales, levels = (1 / 2, 1 / 4, 1 / 8), torch.randint(3, (count,))
    corners = torch.rand(count, 2, dtype=torch.float64) * 44 - 14
    rois = torch.cat([torch.randint(2, (count, 1)), corners, corners + 20 * torch.rand(count, 2)], 1)
    rois[:1] = 0
    ours = pyramid_roi_align(maps, scales, rois, levels, size, samples)
    theirs = sum(
        torchvision.ops.roi_align(level, rois, size, scale, samples, aligned=True) * (levels == i).view(-1, 1, 1, 1)
        for i, (level, scale) in enumerate(zip(maps, scales, strict=True))
    )
    grads = torch.randn_like(theirs)
    torch.testing.assert_close(*((found, *torch.autograd.grad(found, maps, grads)) for found in (ours, theirs)))


def test_a_box_that_is_no_number_pools_nothing():
    rois = torch.tensor([[0, torch.nan, 1, 2, 3]])
    assert not pyramid_roi_align([torch.ones(1, 2, 4, 4)], [1], rois, rois[:, 1].long(), (2, 2), 1).any()
