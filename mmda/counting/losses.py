"""The losses of a density map against whatever is known of an image."""

import torch
import torch.nn.functional as F
from torch import Tensor

_COUNT_OFFSET, _HUBER_WIDTH = 4, 3
_COUNT_WEIGHT_WITH_POINTS = 0.3


def count_loss(counts: Tensor, labels: Tensor) -> Tensor:
    """``sum s * huber((count - label) / s)`` over classes, with ``s = sqrt(label + 4)``.

    An error is thereby judged against the size of the count, and one wrong label pulls only so hard.
    """
    scale = (labels + _COUNT_OFFSET).sqrt()
    return (scale * F.smooth_l1_loss(counts / scale, labels / scale, reduction="none", beta=_HUBER_WIDTH)).sum()


def poisson_loss(density: Tensor, target: Tensor) -> Tensor:
    """``sum d - t + t log(t / d)`` over cells: half the Poisson deviance, which is least where the sums agree too."""
    return (density - target + torch.xlogy(target, target) - target * (density + 1e-8).log()).sum()


def part_losses(density: Tensor, counts: Tensor, target: Tensor | None) -> tuple[Tensor, Tensor]:
    """The count's and the map's loss for a ``(C, h, w)`` density, against the labels of a `Part`."""
    if len(counts) < len(density):
        density = density.sum(0, keepdim=True)
    if target is None:
        return count_loss(density.sum((1, 2)), counts), density.new_zeros(())
    density = density * (target >= 0)
    return _COUNT_WEIGHT_WITH_POINTS * count_loss(density.sum((1, 2)), counts), poisson_loss(density, target.relu())
