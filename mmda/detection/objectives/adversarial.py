"""Hiding the domain from the backbone's last map, as in Adaptive Teacher (Li et al., 2022)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.detection.step import SOURCE_WEAK, WEAK, Step
from mmda.engine.precision import arithmetic
from mmda.ops.adversarial import reverse_gradient
from mmda.registry import MODELS


@MODELS.register_module()
class AdversarialFeatureLoss(nn.Module):
    """``weight * (BCE(D(source), 0) + BCE(D(target), 1))`` at every cell of the student's maps of both weak views.

    The gradient is reversed between the backbone and the discriminator ``D``.
    """

    def __init__(self, in_channels: int, weight: float = 0.1) -> None:
        super().__init__()
        widths = pairwise((in_channels, 256, 128, 128))
        hidden = [layer for pair in widths for layer in (nn.Conv2d(*pair, 3, padding=1), nn.LeakyReLU(0.2))]
        self.discriminator = nn.Sequential(*hidden, nn.Conv2d(128, 1, 3, padding=1))
        self.weight = weight

    def forward(self, step: Step) -> dict[str, Tensor]:
        losses = []
        for domain, view in enumerate((SOURCE_WEAK, WEAK)):
            last = step.features(step.model.student, view).backbone[-1]
            with arithmetic(step.model.precision, last.device):
                logits = self.discriminator(reverse_gradient(last)).float()
            losses.append(F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, domain)))
        return {"loss": self.weight * (losses[0] + losses[1])}
