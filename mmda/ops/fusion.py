"""Merging what a detector finds in several views of one image."""

from collections.abc import Sequence

import torch
from torchvision.ops import batched_nms

from mmda.ops.boxes import pairwise_iou
from mmda.ops.stability import Found


def fuse_views(views: Sequence[Found], iou_threshold: float = 0.5) -> Found:
    """One box for each group that NMS would leave, at the score-weighted mean of the group's boxes.

    Its score is the mean, over the views, of each one's best score in the group. So a box that only one view finds is
    marked down, and agreement between views takes the place of a calibrated score.
    """
    boxes, scores, labels = (torch.cat(parts) for parts in zip(*views, strict=True))
    kept = batched_nms(boxes, scores, labels, iou_threshold)
    is_member = (pairwise_iou(boxes[kept], boxes) > iou_threshold) & (labels[kept, None] == labels)
    weights = is_member * scores
    by_view = weights.split([len(view[1]) for view in views], 1)
    best = [torch.cat([part, part.new_zeros(len(kept), 1)], 1).amax(1) for part in by_view]
    return weights @ boxes / weights.sum(1, keepdim=True).clamp(min=1e-12), torch.stack(best).mean(0), labels[kept]
