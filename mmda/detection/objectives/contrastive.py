"""Contrast between the student's and the teacher's features of the same objects."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import roi_align

from mmda.detection.step import STRONG, WEAK, Step
from mmda.ops.contrastive import changed_share, object_contrastive_loss
from mmda.ops.transfer import upload
from mmda.registry import MODELS


@MODELS.register_module()
class ObjectContrastiveLoss(nn.Module):
    """CCTF Eq. 8 on the mean feature of each pseudo-box, summed over the backbone's output levels.

    Args:
        weight: Lambda 2 of Eq. 9.
        temperature: Tau of Eq. 8.
        among_students: Contrast with the student's other objects too, as CMT does.
        cut_off_share: A box is left out if more than this share of its values differ between the two views, as when it
            was erased. ``None`` keeps all boxes.
        cut_off_difference: The difference, out of 255, above which a value counts as changed.
    """

    def __init__(
        self,
        weight: float = 0.001,
        temperature: float = 0.07,
        among_students: bool = False,
        cut_off_share: float | None = 0.5,
        cut_off_difference: float = 40,
    ) -> None:
        super().__init__()
        self.weight, self.temperature, self.among_students = weight, temperature, among_students
        self.cut_off_share, self.cut_off_difference = cut_off_share, cut_off_difference

    def forward(self, step: Step) -> dict[str, Tensor]:
        found = step.pseudo_labels
        strong, weak = (torch.cat([found.images[:, None], boxes], 1) for boxes in (found.boxes, found.teacher_boxes))
        labels = found.labels
        if self.cut_off_share is not None:
            (kept,) = (self.changed(step, weak) <= self.cut_off_share).nonzero(as_tuple=True)
            strong, weak, labels = strong[kept], weak[kept], labels[kept]
        student, teacher = (
            _pooled(step, step.model.student, STRONG, strong),
            _pooled(step, step.model.teacher, WEAK, weak),
        )
        levels = [
            object_contrastive_loss(*pair, labels, self.temperature, self.among_students)
            for pair in zip(student, teacher, strict=True)
        ]
        return {"loss": self.weight * torch.stack(levels).sum()}

    def changed(self, step: Step, rois: Tensor) -> Tensor:
        weak, strong = step.inputs[WEAK], step.inputs[STRONG]
        if weak.shape != strong.shape or not np.allclose(step.weak_to_strong, np.eye(3), atol=1e-4):
            strong = _resampled(strong, upload(step.weak_to_strong, rois), *weak.shape[2:])
        std = getattr(step.model.data_preprocessor.data_preprocessor, "std", 1.0)
        return changed_share(weak, strong, rois, self.cut_off_difference / std)


def _pooled(step: Step, network: nn.Module, view: str, rois: Tensor) -> list[Tensor]:
    maps = step.features(network, view).backbone
    strides = [2 ** round(math.log2(step.inputs[view].shape[-1] / level.shape[-1])) for level in maps]
    return [
        roi_align(level.float(), rois, 1, 1 / stride, aligned=True).flatten(1)
        for level, stride in zip(maps, strides, strict=True)
    ]


def _resampled(images: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """The pixels of ``images`` that ``matrices`` map each pixel of another view to."""
    y, x = (torch.arange(n, device=images.device) + 0.5 for n in (height, width))
    columns = matrices[:, None, None].unbind(-1)
    points = x[:, None] * columns[0] + y[:, None, None] * columns[1] + columns[2]
    grid = points[..., :2] / points[..., 2:] / upload(images.shape[:1:-1], points) * 2 - 1
    return F.grid_sample(images, grid, mode="nearest", padding_mode="border", align_corners=False)
