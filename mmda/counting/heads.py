"""Networks from a feature vector to a number."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from mmda.registry import MODELS


@MODELS.register_module()
class DenseHead(nn.Module):
    """Table 1 of Litrico et al.: the regressor, or with ``slope=0.01`` the discriminator: ``(N, D)`` to ``(N,)``."""

    def __init__(self, in_channels: int, widths: Sequence[int] = (1024, 512), slope: float = 0.0, units: int = 1):
        super().__init__()
        self.in_channels = in_channels
        sizes = [in_channels, *widths]
        hidden = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.LeakyReLU(slope))]
        self.layers = nn.Sequential(*hidden, nn.Linear(sizes[-1], units))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)[:, 0]

    def loss(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return dict(loss_mse=F.mse_loss(self(features), labels))


@MODELS.register_module()
class SigmoidSumHead(DenseHead):
    """After Giuffrida et al. (2019): sigmoid units that are pushed to 0 or 1 and added up.

    The output is their mean, so it cannot leave the label range that the model was trained on.
    """

    def __init__(
        self, in_channels: int, widths: Sequence[int] = (1024, 512), units: int = 64, saturation: float = 0.02
    ):
        super().__init__(in_channels, widths, units=units)
        self.saturation = saturation

    def unit_outputs(self, features: Tensor) -> Tensor:
        return self.layers(features).sigmoid()

    def forward(self, features: Tensor) -> Tensor:
        return self.unit_outputs(features).mean(1)

    def loss(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        outputs = self.unit_outputs(features)
        undecided = (outputs * (1 - outputs)).mean(1).square().mean()
        return dict(loss_mse=F.mse_loss(outputs.mean(1), labels), loss_saturation=self.saturation * undecided)
