"""Choosing a few points that stand for many."""

import torch
from torch import Tensor


def representatives(points: Tensor, k: int, weights: Tensor | None = None) -> list[int]:
    """``k`` of ``(N, D)`` points. Each in turn is the one that most lowers the summed distance of all points to their
    nearest chosen one, so a longer list starts with a shorter one. ``weights`` are the points' shares in that sum.
    """
    distances = torch.cdist(points.double(), points.double())
    weights = torch.ones_like(distances[0]) if weights is None else weights.double()
    nearest, chosen = torch.full_like(distances[0], torch.inf), list[int]()
    for _ in range(k):
        costs = torch.minimum(distances, nearest) @ weights
        costs[chosen] = torch.inf
        chosen.append(int(costs.argmin()))
        nearest = torch.minimum(nearest, distances[chosen[-1]])
    return chosen
