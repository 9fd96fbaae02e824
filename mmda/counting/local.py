"""Counting by adding up a map of local counts, which is learnt from whole-image counts alone."""

from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mmda.counting.regressor import ImageRegressor, Samples, with_predictions
from mmda.ops.intervals import error_scale
from mmda.registry import MODELS

_BLANK_NOISE = 0.12


def blank_image(images: Tensor) -> Tensor:
    """``(1, 3, H, W)`` of nothing but noise, for normalised ``(N, 3, H, W)`` ``images``.

    It is as large as they are, or a network would learn only that borders hold nothing. Its colour lies between the
    first image's darkest and as far past its median, since the contrast stretch moves an empty image's level.
    """
    colours, (height, width) = images[0, :, ::4, ::4].flatten(1), images.shape[2:]
    ground = torch.lerp(colours.amin(1), colours.median(1).values, 2 * torch.rand(1, device=images.device))
    strengths = _BLANK_NOISE * torch.rand(4, 1, 1, device=images.device).square()
    by_channel, shared = (strengths * torch.randn(4, height, width, device=images.device)).split([3, 1])
    return (ground[:, None, None] + by_channel + shared)[None]


@MODELS.register_module()
class LocalCounter(ImageRegressor):
    """Applies the head to each cell of the backbone's last map, and adds up the results, none of which is negative.

    Beside ``pred_count`` it sets ``pred_map`` and, once `IntervalHook` has run, ``pred_interval``. Batch norm keeps
    its pretrained statistics, since a handful of images cannot give better ones.

    Args:
        zoom: In training, each side of a batch is resized by a random factor of up to this, up or down.
        blank_weight: Of the term that teaches it to count nothing in an image with nothing in it. Few training sets
            have such images, and without them a little of each count is spread over the background.
        frozen_stages: For a backbone that has this setting.
    """

    unit: Tensor
    """The count of a cell whose output is 1."""
    typical: Tensor
    interval_factor: Tensor

    def __init__(
        self,
        backbone: dict,
        head: dict,
        *,
        zoom: float = 1.16,
        blank_weight: float = 0.1,
        frozen_stages: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(backbone, head, **kwargs)
        self.zoom, self.blank_weight = zoom, blank_weight
        for name, value in dict(unit=1.0, typical=1.0, interval_factor=0.0).items():
            self.register_buffer(name, torch.tensor(value))
        if hasattr(self.backbone, "frozen_stages"):
            self.backbone.frozen_stages = frozen_stages
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, _BatchNorm):
                module.eval()
        return self

    @property
    def floor(self) -> Tensor:
        """What an empty map stands for: 0, unless a training label was negative."""
        low, high = self.label_range
        return torch.where(low < 0, 2 * low - high, 0)

    def fit_labels(self, labels: Tensor) -> None:
        super().fit_labels(labels)
        self.typical.copy_((labels.mean() - self.floor).clamp(min=1e-6))

    def local_counts(self, inputs: Tensor, precision: str | None = None) -> Tensor:
        """``(N, h, w)``"""
        cells = self.extract_cells(inputs, precision)
        return self.unit * F.softplus(4 * self.head(cells.flatten(0, 2))).view(cells.shape[:3])

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        if mode == "loss":
            return self.loss(inputs, data_samples)
        maps = self.local_counts(inputs, "fp32")
        counts = self.floor + maps.sum((1, 2))
        if mode == "tensor":
            return counts
        samples = with_predictions(data_samples, counts)
        reach = self.interval_factor * self.error_scale(counts)
        bounds = torch.stack([torch.maximum(counts - reach, self.floor), counts + reach], 1).tolist()
        for sample, cells, (low, high) in zip(samples, maps.cpu(), bounds, strict=True):
            sample.pred_map = cells
            if high > low:
                sample.pred_interval = low, high
        return samples

    def loss(self, inputs: Tensor, samples: Samples) -> dict[str, Tensor]:
        """The squared error in units of `error_scale`, so that crowded images do not drown out the rest."""
        if self.zoom != 1:  # In steps of 16 pixels, since each new shape costs a choice of kernels.
            size = [16 * max(round(side / 16 * self.zoom ** np.random.uniform(-1, 1)), 1) for side in inputs.shape[2:]]
            inputs = F.interpolate(inputs, size, mode="bilinear")
        totals = self.local_counts(torch.cat([inputs, blank_image(inputs)]) if self.blank_weight else inputs).sum(
            (1, 2)
        )
        counts, in_blank = self.floor + totals[: len(inputs)], totals[len(inputs) :].sum()
        labels = counts.new_tensor([float(sample.gt_count) for sample in samples])
        return dict(
            loss_count=((counts - labels) / self.error_scale(labels)).square().mean() / self.typical,
            loss_blank=self.blank_weight * (self.floor == 0) * in_blank / self.typical,
        )

    def error_scale(self, counts: Tensor) -> Tensor:
        return error_scale(counts - self.floor, self.typical)
