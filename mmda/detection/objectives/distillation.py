"""Soft targets for Faster R-CNN, as in ALDI++ (Kay et al., 2025)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.detection.batched import roi, rpn
from mmda.detection.batched.padded import ground_truth, image_sizes
from mmda.detection.heads import class_deltas
from mmda.detection.step import STRONG, WEAK, Step
from mmda.errors import InputError
from mmda.registry import MODELS


@MODELS.register_module()
class DistillationLoss(nn.Module):
    """Draws the student's outputs on the strong view towards the teacher's on the weak one, anchor by anchor and RoI
    by RoI. The pseudo-labels decide only which anchors and RoIs are sampled.

    Objectness and classes use cross-entropy. Deltas use L1: at foreground anchors, and at the RoIs and in the class
    that the teacher takes for an object. Each term is divided by the number of samples.
    """

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, step: Step) -> dict[str, Tensor]:
        student, teacher = step.model.student, step.model.teacher
        if getattr(student, "uncovered", True) or student.roi_head.bbox_head.custom_cls_channels:
            raise InputError("DistillationLoss needs a plain mmda.BatchedFasterRCNN with a softmax head.")
        if not np.allclose(step.weak_to_strong, np.eye(3), atol=1e-4):
            raise InputError("DistillationLoss needs weak and strong target views that differ only in appearance.")
        samples = step.pseudo_labelled_samples()
        ours, theirs = step.features(student, STRONG).for_heads, step.features(teacher, WEAK).for_heads
        truth = ground_truth(samples)
        sizes, padded_sizes = (image_sizes(samples, key, ours[0]) for key in ("img_shape", "pad_shape"))

        pyramid = rpn.levels(student.rpn_head, ours)
        anchors = rpn.draw_anchors(student.rpn_head, pyramid, truth, padded_sizes)
        proposals = rpn.proposals(student.rpn_head, pyramid, sizes, student.training_proposals)
        rois = roi.draw_rois(student.roi_head, proposals, truth)
        with torch.no_grad():
            rpn_targets = rpn.outputs(rpn.levels(teacher.rpn_head, theirs), anchors.chosen)
            roi_targets = roi.outputs(teacher.roi_head, theirs, rois.priors)
        losses = soft_rpn_losses(rpn.outputs(pyramid, anchors.chosen), rpn_targets, anchors.weights, anchors.labels)
        losses["loss_rpn_cls"] *= student.rpn_head.loss_cls.loss_weight
        losses["loss_rpn_bbox"] *= student.rpn_head.loss_bbox.loss_weight
        losses |= soft_roi_losses(roi.outputs(student.roi_head, ours, rois.priors), roi_targets, rois.weights)
        return {key: self.weight * value for key, value in losses.items()}


Outputs = tuple[Tensor, Tensor]
"""A head's logits and deltas, one row for each sample."""


def soft_rpn_losses(student: Outputs, teacher: Outputs, weights: Tensor, labels: Tensor) -> dict[str, Tensor]:
    shares = weights / weights.sum().clamp(min=1)
    objectness = F.binary_cross_entropy_with_logits(student[0], teacher[0].sigmoid(), reduction="none")[:, 0]
    distances = (student[1] - teacher[1]).abs().sum(1) * (labels == 0)
    return dict(loss_rpn_cls=(objectness * shares).sum(), loss_rpn_bbox=(distances * shares).sum())


def soft_roi_losses(student: Outputs, teacher: Outputs, weights: Tensor) -> dict[str, Tensor]:
    shares, labels = weights / weights.sum().clamp(min=1), teacher[0].argmax(1)
    classes = F.cross_entropy(student[0], teacher[0].softmax(1), reduction="none")
    distances = class_deltas(student[1] - teacher[1], labels).abs().sum(1) * (labels < teacher[0].shape[1] - 1)
    return dict(loss_cls=(classes * shares).sum(), loss_bbox=(distances * shares).sum())
