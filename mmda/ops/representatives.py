"""Choosing a few points that stand for many."""

import torch
from torch import Tensor


def representatives(points: Tensor, k: int) -> list[int]:
    """``k`` of ``(N, D)`` points. Each in turn is the one that most lowers the summed distance of all points to their
    nearest chosen one, so a longer list starts with a shorter one.
    """
    distances = torch.cdist(points.double(), points.double())
    nearest, chosen = torch.full_like(distances[0], torch.inf), list[int]()
    for _ in range(k):
        costs = torch.minimum(distances, nearest).sum(1)
        costs[chosen] = torch.inf
        chosen.append(int(costs.argmin()))
        nearest = torch.minimum(nearest, distances[chosen[-1]])
    return chosen
