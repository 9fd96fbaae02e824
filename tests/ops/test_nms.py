import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from mmda.ops import nms


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@given(n=st.integers(1, 90), limit=st.integers(1, 40), padding=st.floats(0, 1), threshold=st.sampled_from([0.3, 0.7]))
def test_equals_greedy_nms_image_by_image(as_on_a_gpu, n, limit, padding, threshold):
    torch.manual_seed(n)
    corners = 15 * torch.rand(3, n, 2)
    boxes, groups = torch.cat([corners, corners + 10 + 9 * torch.rand(3, n, 2)], -1), torch.randint(2, (3, n))
    scores = torch.rand(3, n).masked_fill(torch.rand(3, n) < padding, -math.inf)
    with pytest.MonkeyPatch.context() as patch:
        if as_on_a_gpu:
            patch.setattr(nms, "_one_by_one", lambda ranked, valid, *_: nms._in_blocks(ranked, valid, threshold, limit))
        patch.setattr(nms, "_BLOCK", 16)
        kept, real = nms.batch_nms(boxes, scores, groups, threshold, limit)
    for i in range(3):
        (valid,) = scores[i].isfinite().nonzero(as_tuple=True)
        expected = valid[batched_nms(boxes[i, valid], scores[i, valid], groups[i, valid], threshold)][:limit]
        assert kept[i, real[i]].tolist() == expected.tolist()


def test_a_long_chain_of_overlaps_still_settles():
    chain = torch.tensor([0.0, 0, 10, 10]) + torch.arange(200.0)[:, None] * torch.tensor([3, 0, 3, 0])
    keep = nms._in_blocks(chain[None], torch.ones(1, 200, dtype=torch.bool), 0.5, 200)
    assert keep[0].tolist() == [True, False] * 100
