"""Adversarial alignment (Litrico et al., Eq. 1-3 and 5). Scores are a discriminator's raw outputs, high for source."""

import torch
import torch.nn.functional as F
from torch import Tensor

GAN_LOSSES = ("cross_entropy", "least_squares", "wasserstein")


def discriminator_loss(source: Tensor, target: Tensor, kind: str, real: Tensor, fake: Tensor) -> Tensor:
    """Eq. 1: source scores towards the labels ``real``, and target scores towards ``fake``."""
    if kind == "wasserstein":
        return target.mean() - source.mean()
    return _distance(source, real, kind) + _distance(target, fake, kind)


def generator_loss(target: Tensor, kind: str, real: Tensor) -> Tensor:
    """Eq. 2: target scores towards the labels ``real``."""
    return -target.mean() if kind == "wasserstein" else _distance(target, real, kind)


def _distance(scores: Tensor, labels: Tensor, kind: str) -> Tensor:
    return F.mse_loss(scores, labels) if kind == "least_squares" else F.binary_cross_entropy_with_logits(scores, labels)


def spread(predictions: Tensor) -> Tensor:
    """The root of Eq. 3's variance (unbiased), with a gradient that stays finite when all predictions agree."""
    variance = (predictions - predictions.mean()).square().sum() / max(len(predictions) - 1, 1)
    return (variance + 1e-8).sqrt()


def ggo(source: Tensor, target: Tensor, kind: str) -> Tensor:
    """The size of Eq. 5, ``E |D - 1/2|``. Without the bars, a perfect discriminator would score 0 too.

    A Wasserstein critic has no fixed middle, so its scores are centred before they are read as logits.
    """
    if kind == "wasserstein":
        middle = (source.mean() + target.mean()) / 2
        source, target = source - middle, target - middle
    if kind != "least_squares":
        source, target = source.sigmoid(), target.sigmoid()
    return ((source - 0.5).abs().mean() + (target - 0.5).abs().mean()) / 2


def bernoulli_kl(q: Tensor, p: Tensor) -> Tensor:
    """The mean over units of ``KL(Bernoulli(q) || Bernoulli(p))``."""
    q, p = q.clamp(1e-6, 1 - 1e-6), p.clamp(1e-6, 1 - 1e-6)
    return (q * torch.log(q / p) + (1 - q) * torch.log((1 - q) / (1 - p))).mean()


def reverse_gradient(features: Tensor, strength: float | Tensor = 1.0) -> Tensor:
    """The same values, with the gradient multiplied by ``-strength``."""
    return features.detach() - strength * (features - features.detach())
