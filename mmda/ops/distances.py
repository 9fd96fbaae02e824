"""Distances between two sets of features."""

import torch
from torch import Tensor

from mmda.ops.transfer import in_float64

_BANDWIDTHS = (0.25, 0.5, 1, 2, 4)


def squared_mmd(first: Tensor, second: Tensor) -> Tensor:
    """Litrico et al., Eq. 4: the biased estimate between ``(M, D)`` and ``(N, D)`` samples.

    The kernel is a sum of five Gaussians, whose widths are 1/4 to 4 times the mean squared distance between two
    samples, so the features' scale has no effect.
    """
    pooled = torch.cat([first, second])
    pooled = pooled - pooled.mean(0)  # The expansion below loses digits far from the origin.
    gram = pooled @ pooled.T
    distances = (gram.diag()[:, None] + gram.diag() - 2 * gram).clamp(min=0)
    typical = (distances.sum() / (len(pooled) * (len(pooled) - 1))).clamp(min=torch.finfo(gram.dtype).tiny)
    kernel = torch.stack([torch.exp(-distances / typical / width) for width in _BANDWIDTHS]).sum(0)
    m = len(first)
    return kernel[:m, :m].mean() + kernel[m:, m:].mean() - 2 * kernel[:m, m:].mean()


def a_distance(first: Tensor, second: Tensor, folds: int = 5) -> float:
    """CCTF Eq. 10, ``2 (1 - 2 error)``, for the cross-validated error of a ridge classifier; never below 0."""
    features = in_float64(torch.cat([first, second]))
    features = (features - features.mean(0)) / features.std(0).clamp(min=1e-6)
    signs = torch.cat([torch.ones(len(first)), -torch.ones(len(second))]).to(features)
    fold = torch.cat([torch.arange(len(first)), torch.arange(len(second))]) % folds
    gram, wrong = features @ features.T / features.shape[1], torch.zeros_like(signs)
    for held_out in (fold == number for number in range(folds)):
        fitted = gram[~held_out][:, ~held_out]
        weights = torch.linalg.solve(fitted + torch.eye(len(fitted)).to(fitted), signs[~held_out])
        margins = signs[held_out] * (gram[held_out][:, ~held_out] @ weights)
        wrong[held_out] = (1 - margins.round(decimals=6).sign()) / 2
    error = (wrong[signs > 0].mean() + wrong[signs < 0].mean()).item() / 2
    return max(2 * (1 - 2 * error), 0.0)
