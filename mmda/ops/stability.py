"""Judging a detector without labels, by how much of what it finds it finds again in another view."""

import torch
from torch import Tensor

from mmda.ops.boxes import pairwise_iou

Found = tuple[Tensor, Tensor, Tensor]
"""One image's boxes, scores and labels."""


def box_masses(first: Found, second: Found, num_classes: int) -> Tensor:
    """``(2, C)``: for each class the stable mass and the whole mass of two views' boxes, averaged over the views.

    A box weighs its squared score. Of that, ``min(score, other score)^2 * IoU`` is stable, for its best match of the
    same class in the other view with an IoU of at least a half.
    """
    masses = torch.zeros(2, num_classes)
    overlaps = pairwise_iou(first[0], second[0]) * (first[2][:, None] == second[2])
    stable = torch.minimum(first[1][:, None], second[1]).square() * overlaps * (overlaps >= 0.5)
    for (_, scores, labels), matches in ((first, stable), (second, stable.T)):
        best = torch.cat([matches, matches.new_zeros(len(matches), 1)], 1).amax(1)
        masses.index_add_(1, labels, torch.stack([best, scores.square()]) / 2)
    return masses


def stability_score(masses: Tensor, most: Tensor) -> float:
    """``3 stable / (2 whole + most)``, averaged over the classes: an F score where stable boxes stand for true ones.

    ``most`` is the largest stable mass that any rival model has reached, and stands for the number of objects. So
    finding little scores badly, as finding at random does. It weighs half as much as the whole mass, since a model that
    floods the image inflates it. Classes with less than one stable box count for less.
    """
    weights = most.clamp(max=1)
    scores = 3 * masses[0] / (2 * masses[1] + most).clamp(min=1e-6)
    return float((scores * weights).sum() / weights.sum().clamp(min=1e-6))
