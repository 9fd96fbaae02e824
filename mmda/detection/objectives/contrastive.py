"""Contrast between the student's and the teacher's features of the same objects."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from mmda.detection.step import STRONG, WEAK, Step, view_to_view
from mmda.ops import changed_share, object_contrastive_loss
from mmda.registry import MODELS


@MODELS.register_module()
class ObjectContrastiveLoss(nn.Module):
    """CCTF Eq. 8 on the mean feature of each pseudo-box, summed over the backbone's output levels.

    Args:
        weight: Lambda 2 of Eq. 9.
        temperature: Tau of Eq. 8.
        cut_off_share: A box is left out if more than this share of its values differ between the two views, as when it
            was erased. ``None`` keeps all boxes.
        cut_off_difference: The difference, out of 255, above which a value counts as changed.
    """

    def __init__(
        self,
        weight: float = 0.001,
        temperature: float = 0.07,
        cut_off_share: float | None = 0.5,
        cut_off_difference: float = 40,
    ) -> None:
        super().__init__()
        self.weight, self.temperature = weight, temperature
        self.cut_off_share, self.cut_off_difference = cut_off_share, cut_off_difference

    def forward(self, step: Step) -> dict[str, Tensor]:
        objects = step.pseudo_labels
        if self.cut_off_share is not None:
            objects = [found[self._changed(step, i) <= self.cut_off_share] for i, found in enumerate(objects)]
        labels = torch.cat([found.labels for found in objects])
        student = _pooled(step, step.model.student, STRONG, [found.bboxes for found in objects])
        teacher = _pooled(step, step.model.teacher, WEAK, [found.teacher_bboxes for found in objects])
        levels = [object_contrastive_loss(*pair, labels, self.temperature) for pair in zip(student, teacher, strict=True)]
        return {"loss": self.weight * torch.stack(levels).sum()}

    def _changed(self, step: Step, index: int) -> Tensor:
        weak, strong = step.inputs[WEAK][index], step.inputs[STRONG][index]
        matrix = view_to_view(step.samples[WEAK][index], step.samples[STRONG][index])
        if weak.shape != strong.shape or not np.allclose(matrix, np.eye(3), atol=1e-4):
            strong = _resampled(strong, matrix, *weak.shape[1:])
        std = getattr(step.model.data_preprocessor.data_preprocessor, "std", 1.0)
        return changed_share(weak, strong, step.pseudo_labels[index].teacher_bboxes, self.cut_off_difference / std)


def _pooled(step: Step, network: nn.Module, view: str, boxes: list[Tensor]) -> list[Tensor]:
    pooled = []
    for level in step.features(network, view).backbone:
        stride = 2 ** round(math.log2(step.inputs[view].shape[-1] / level.shape[-1]))
        pooled.append(roi_align(level.float(), boxes, 1, 1 / stride, aligned=True).flatten(1))
    return pooled


def _resampled(image: Tensor, matrix: np.ndarray, height: int, width: int) -> Tensor:
    """The pixels of ``image`` that ``matrix`` maps each pixel of another view to."""
    y, x = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
    points = torch.stack([x, y, torch.ones_like(x)], -1).double() @ torch.from_numpy(matrix).T
    x, y = (points[..., :2] / points[..., 2:]).long().to(image.device).unbind(-1)
    return image[:, y.clamp(0, image.shape[1] - 1), x.clamp(0, image.shape[2] - 1)]
