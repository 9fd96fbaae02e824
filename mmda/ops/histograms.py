"""Splitting a histogram in two."""

import torch
from torch import Tensor

from mmda.ops.transfer import in_float64


def otsu_split(counts: Tensor) -> Tensor:
    """For ``(..., B)`` counts, the first bin of the upper group, such that the variance between the groups is largest.

    Empty bins between the groups are shared evenly, so the result may end in a half.
    """
    device, counts = counts.device, in_float64(counts)
    positions = torch.arange(counts.shape[-1], device=counts.device)
    sizes, sums = counts.cumsum(-1), (counts * positions).cumsum(-1)
    products = sizes * (sizes[..., -1:] - sizes)
    between = (sums[..., -1:] * sizes - sums * sizes[..., -1:]).square() / products.clamp(min=1e-9)
    best = between == between.amax(-1, keepdim=True)
    return ((best * positions).sum(-1) / best.sum(-1) + 1).float().to(device)
