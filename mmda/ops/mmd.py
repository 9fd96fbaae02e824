"""Maximum mean discrepancy (Litrico et al., Eq. 4)."""

import torch
from torch import Tensor

_BANDWIDTHS = (0.25, 0.5, 1, 2, 4)


def squared_mmd(first: Tensor, second: Tensor) -> Tensor:
    """The biased estimate between ``(M, D)`` and ``(N, D)`` samples, under a sum of five Gaussian kernels.

    Their widths are 1/4 to 4 times the mean squared distance between two samples, so the features' scale has no effect.
    """
    pooled = torch.cat([first, second])
    pooled = pooled - pooled.mean(0)  # The expansion below loses digits far from the origin.
    gram = pooled @ pooled.T
    distances = (gram.diag()[:, None] + gram.diag() - 2 * gram).clamp(min=0)
    typical = (distances.sum() / (len(pooled) * (len(pooled) - 1))).clamp(min=torch.finfo(gram.dtype).tiny)
    kernel = torch.stack([torch.exp(-distances / typical / width) for width in _BANDWIDTHS]).sum(0)
    m = len(first)
    return kernel[:m, :m].mean() + kernel[m:, m:].mean() - 2 * kernel[:m, m:].mean()
