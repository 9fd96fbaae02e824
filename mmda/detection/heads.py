"""The consistent RoI head (CCTF Eq. 5-7), and the neck of single-level detectors."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import Shared2FCBBoxHead, VarifocalLoss
from torch import Tensor, nn

from mmda.detection.batched.padded import box_loss, decoded
from mmda.errors import InputError
from mmda.ops.boxes import iou, peer_iou
from mmda.registry import MODELS


@MODELS.register_module()
class RoIVarifocalLoss(VarifocalLoss):
    """Eq. 5, ``y BCE(p, y)`` for ``y > 0`` and ``alpha p^gamma BCE(p, 0)`` for ``y = 0``, on one sigmoid a class."""

    custom_cls_channels = True

    def get_cls_channels(self, num_classes: int) -> int:
        return num_classes

    def get_activation(self, logits: Tensor) -> Tensor:
        # mmdet's NMS drops the last column as background.
        return F.pad(logits.sigmoid(), (0, 1))


@MODELS.register_module()
class ConsistentBBoxHead(Shared2FCBBoxHead):
    """A two-layer RoI head whose class score estimates the IoU of the box that it regresses.

    The target is that box's IoU with its label (Eq. 6) or, under `on_pseudo_labels`, its largest IoU with the other
    foreground boxes of its image (Eq. 7). The sum is divided by the number of foreground RoIs.
    """

    def __init__(self, *, loss_cls: dict | None = None, prior: float = 0.01, **kwargs: Any) -> None:
        super().__init__(loss_cls={"type": "mmda.RoIVarifocalLoss", **(loss_cls or {})}, **kwargs)
        if not isinstance(self.loss_cls, RoIVarifocalLoss):
            raise InputError("ConsistentBBoxHead brings its own classification loss: remove the type from loss_cls.")
        if self.reg_decoded_bbox or any(self.bbox_coder.means):
            raise InputError("ConsistentBBoxHead regresses deltas with zero means, not decoded boxes.")
        self.prior = prior
        self.labels_are_pseudo = False

    def init_weights(self) -> None:
        super().init_weights()
        nn.init.constant_(self.fc_cls.bias, -math.log(1 / self.prior - 1))

    def loss(
        self,
        cls_score: Tensor,
        bbox_pred: Tensor,
        rois: Tensor,
        labels: Tensor,
        label_weights: Tensor,
        bbox_targets: Tensor,
        bbox_weights: Tensor,
        reduction_override: str | None = None,
    ) -> dict[str, Tensor]:
        """Rows with a label weight of 0 are padding. Nothing here waits for the device."""
        foreground, deltas = labels < self.num_classes, class_deltas(bbox_pred, labels)
        quality = self._quality(rois, deltas.detach(), bbox_targets, foreground)
        targets = (labels[:, None] == torch.arange(self.num_classes, device=labels.device)) * quality[:, None]
        positives, count = foreground.sum().clamp(min=1), (label_weights > 0).sum().clamp(min=1)
        return dict(
            loss_cls=self.loss_cls(cls_score, targets, label_weights[:, None], avg_factor=positives),
            loss_bbox=box_loss(self, deltas, bbox_targets, bbox_weights, count),
        )

    def _quality(self, rois: Tensor, deltas: Tensor, true_deltas: Tensor, foreground: Tensor) -> Tensor:
        boxes = decoded(rois[:, 1:], deltas, self) * foreground[:, None]
        return (
            peer_iou(boxes, rois[:, 0])
            if self.labels_are_pseudo
            else iou(boxes, decoded(rois[:, 1:], true_deltas, self))
        )


def class_deltas(deltas: Tensor, labels: Tensor) -> Tensor:
    """Of ``(N, 4 C)`` deltas, those of each row's class; any for background."""
    deltas = deltas.unflatten(1, (-1, 4))
    return deltas.gather(1, labels.clamp(max=deltas.shape[1] - 1).view(-1, 1, 1).expand(-1, 1, 4))[:, 0]


@contextmanager
def on_pseudo_labels(detector: nn.Module) -> Iterator[None]:
    """Within this context, a detector's consistent heads use Eq. 7."""
    heads: list[Any] = [module for module in detector.modules() if hasattr(module, "labels_are_pseudo")]
    try:
        for head in heads:
            head.labels_are_pseudo = True
        yield
    finally:
        for head in heads:
            head.labels_are_pseudo = False


@MODELS.register_module()
class LastLevel(nn.Module):
    """A neck that shows the heads only the last map, so that the backbone may expose earlier ones to objectives."""

    def forward(self, maps: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return maps[-1:]
