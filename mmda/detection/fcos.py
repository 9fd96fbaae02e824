"""CCTF's consistent scores (Eq. 5-7) in a one-stage detector."""

from typing import Any

import torch
from mmdet.models import FCOSHead, VarifocalLoss
from torch import Tensor

from mmda.ops.boxes import iou, peer_iou
from mmda.patching import replaced
from mmda.registry import MODELS


@MODELS.register_module()
class ConsistentFCOSHead(FCOSHead):
    """An FCOS head whose class score estimates the IoU of its box, with the targets of `ConsistentBBoxHead`.

    That score ranks the boxes alone. Centerness is still trained, but no longer multiplies it.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.varifocal = VarifocalLoss()
        self.labels_are_pseudo = False

    def loss_by_feat(
        self, cls_scores: list[Tensor], bbox_preds: list[Tensor], centernesses: list[Tensor], truth: Any, *rest: Any
    ) -> dict[str, Tensor]:
        points = self.prior_generator.grid_priors(
            [level.shape[2:] for level in cls_scores], device=cls_scores[0].device
        )
        labels, distances = self.get_targets(points, truth)
        targets = self._quality(points, bbox_preds, torch.cat(labels), torch.cat(distances))

        def varifocal(logits: Tensor, _labels: Tensor, avg_factor: float) -> Tensor:
            return self.varifocal(logits, targets, avg_factor=avg_factor)

        with (
            replaced(self, "get_targets", lambda *_: (labels, distances)),
            replaced(self.loss_cls, "forward", varifocal),
        ):
            return super().loss_by_feat(cls_scores, bbox_preds, centernesses, truth, *rest)

    def predict_by_feat(self, cls_scores: list[Tensor], bbox_preds: list[Tensor], _: Any = None, **kwargs: Any) -> Any:
        return super().predict_by_feat(cls_scores, bbox_preds, **kwargs)

    @torch.no_grad()
    def _quality(self, points: list[Tensor], bbox_preds: list[Tensor], labels: Tensor, distances: Tensor) -> Tensor:
        """``(N, C)`` targets, in mmdet's order: level by level, and in each, image by image."""
        rows = []
        for centres, level, stride in zip(points, bbox_preds, self.strides, strict=True):
            images = torch.arange(len(level), device=level.device).repeat_interleave(len(centres))[:, None]
            units = torch.full_like(images, stride if self.norm_on_bbox else 1)
            rows.append(
                torch.cat([images, units, centres.repeat(len(level), 1), level.movedim(1, -1).flatten(0, 2)], 1)
            )
        (foreground,) = (labels < self.num_classes).nonzero(as_tuple=True)
        images, units, centres, predicted = torch.cat(rows)[foreground].split([1, 1, 2, 4], 1)
        boxes, truth = (self.bbox_coder.decode(centres, sides * units) for sides in (predicted, distances[foreground]))
        targets = boxes.new_zeros(len(labels), self.num_classes)
        quality = peer_iou(boxes, images[:, 0]) if self.labels_are_pseudo else iou(boxes, truth)
        targets[foreground, labels[foreground]] = quality
        return targets
