"""Merging what a detector finds in several views of one image."""

from collections.abc import Sequence

import torch
from torchvision.ops import batched_nms

from mmda.ops.boxes import pairwise_iou
from mmda.ops.stability import Found

_BAND = 512


def fuse_views(views: Sequence[Found], iou_threshold: float = 0.5) -> Found:
    """One box for each group that NMS would leave, at the score-weighted mean of the group's boxes.

    Its score is the mean, over the views, of each one's best score in the group. So a box that only one view finds is
    marked down, and agreement between views takes the place of a calibrated score.
    """
    boxes, scores, labels = (torch.cat(parts) for parts in zip(*views, strict=True))
    kept = batched_nms(boxes, scores, labels, iou_threshold)
    view_of = torch.arange(len(views)).repeat_interleave(torch.tensor([len(view[1]) for view in views]))
    fused, fused_scores = boxes[kept], scores[kept]
    # Band by band, so that the cost on a large image does not grow with the square of its objects.
    for rows in fused[:, 1].argsort().split(_BAND) if len(kept) else ():
        own = boxes[kept[rows]]
        (near,) = ((boxes[:, 1] < own[:, 3].max()) & (boxes[:, 3] > own[:, 1].min())).nonzero(as_tuple=True)
        is_member = (pairwise_iou(own, boxes[near]) > iou_threshold) & (labels[kept[rows], None] == labels[near])
        weights = is_member * scores[near]
        fused[rows] = weights @ boxes[near] / weights.sum(1, keepdim=True).clamp(min=1e-12)
        best = weights.new_zeros(len(rows), len(views)).scatter_reduce_(
            1, view_of[near].expand_as(weights), weights, "amax"
        )
        fused_scores[rows] = best.mean(1)
    return fused, fused_scores, labels[kept]
