"""Prediction intervals for counts, whose error grows with their root."""

import torch
from scipy import stats
from torch import Tensor


def error_scale(counts: Tensor, typical: Tensor) -> Tensor:
    """``sqrt(count + typical / 4)``. The second term keeps an empty image from being certain."""
    return (counts.clamp(min=0) + typical / 4).sqrt()


def interval_factor(errors: Tensor, level: float) -> Tensor:
    """The half-width within which a further error falls with chance ``level``, if all are normal around 0.

    It is their root mean square times Student's quantile, which allows for how few of them there are.
    """
    return errors.square().mean().sqrt() * torch.tensor(stats.t.ppf((1 + level) / 2, len(errors)), dtype=errors.dtype)
