"""Box geometry. Boxes are ``(..., 4)``: x1, y1, x2, y2. Nothing here waits for the device."""

import math

import torch
from torch import Tensor

_MAX_LOG_GROWTH = math.log(1000 / 16)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of boxes whose leading shapes broadcast. It is 0 for empty boxes."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = (boxes.movedim(-1, 0).contiguous() for boxes in (first, second))
    overlap = torch.minimum(ax2, bx2).sub_(torch.maximum(ax1, bx1)).clamp_(min=0)
    overlap.mul_(torch.minimum(ay2, by2).sub_(torch.maximum(ay1, by1)).clamp_(min=0))
    return overlap.div_(((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1)).sub_(overlap).clamp_(min=1e-6))


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """``(..., M, N)`` for ``(..., M, 4)`` and ``(..., N, 4)``."""
    return iou(first.unsqueeze(-2), second.unsqueeze(-3))


def vote(boxes: Tensor, voters: Tensor, weights: Tensor, least_iou: float) -> Tensor:
    """Move each of ``(..., 4)`` boxes to the weighted mean of those of its ``(..., R, 4)`` voters that overlap it."""
    weights = weights * (iou(boxes.unsqueeze(-2), voters) >= least_iou)
    total = weights.sum(-1, keepdim=True)
    return ((weights[..., None] * voters).sum(-2) / total).where(total > 1e-30, boxes)


def share_inside(boxes: Tensor, regions: Tensor) -> Tensor:
    """``(..., N)``: the largest share of each of ``(..., N, 4)`` boxes that lies in one of ``(..., M, 4)`` regions."""
    boxes, regions = boxes.unsqueeze(-3), regions.unsqueeze(-2)
    width, height = (
        (torch.minimum(boxes[..., i + 2], regions[..., i + 2]) - torch.maximum(boxes[..., i], regions[..., i])).relu_()
        for i in (0, 1)
    )
    areas = (boxes[..., 2:] - boxes[..., :2]).prod(-1).clamp(min=1e-6)
    return width.mul_(height).div_(areas).amax(-2)


def overlaps_any(boxes: Tensor, groups: Tensor, others: Tensor, their_groups: Tensor) -> Tensor:
    """``(N,)``: which boxes lie half inside one of the ``others`` of their group, or hold half of one."""
    corners = torch.maximum(boxes[:, None, :2], others[:, :2]), torch.minimum(boxes[:, None, 2:], others[:, 2:])
    shared = (corners[1] - corners[0]).clamp_(min=0).prod(-1)
    ours, theirs = ((part[:, 2:] - part[:, :2]).prod(-1) for part in (boxes, others))
    return ((2 * shared >= torch.minimum(ours[:, None], theirs)) & (groups[:, None] == their_groups)).any(1)


def peer_iou(boxes: Tensor, groups: Tensor) -> Tensor:
    """Each box's largest IoU with another box of its group (the target of CCTF Eq. 7); 0 for a lone box."""
    if len(boxes) == 0:
        return boxes.new_zeros(0)
    return pairwise_iou(boxes, boxes).mul_(groups[:, None] == groups).fill_diagonal_(0).amax(1)


def encode(priors: Tensor, boxes: Tensor) -> Tensor:
    """Faster R-CNN's deltas from ``priors`` to ``boxes``: the centre's shift in prior sizes, and the log growth."""
    size = priors[..., 2:] - priors[..., :2]
    shift = ((boxes[..., :2] + boxes[..., 2:]) * 0.5 - (priors[..., :2] + priors[..., 2:]) * 0.5) / size
    return torch.cat([shift, torch.log((boxes[..., 2:] - boxes[..., :2]) / size)], -1)


def decode(priors: Tensor, deltas: Tensor) -> Tensor:
    size = priors[..., 2:] - priors[..., :2]
    centre = (priors[..., :2] + priors[..., 2:]) * 0.5 + size * deltas[..., :2]
    half = size * deltas[..., 2:].clamp(-_MAX_LOG_GROWTH, _MAX_LOG_GROWTH).exp() * 0.5
    return torch.cat([centre - half, centre + half], -1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Clip to images whose ``(..., 2)`` sizes are width and height."""
    return torch.minimum(boxes.clamp(min=0), torch.cat([sizes, sizes], -1))


def mirrored(boxes: Tensor, width: int) -> Tensor:
    """The boxes in the left-right mirror image of an image that is ``width`` wide."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    return torch.stack([width - x2, y1, width - x1, y2], -1)


def project_boxes(boxes: Tensor, homography: Tensor) -> Tensor:
    """The upright boxes around ``(N, 4)`` boxes after a 3 x 3 map, or one map for each, in fp32.

    There is no matrix product, because autocast would round it to several pixels.
    """
    x1, y1, x2, y2 = boxes.float().unbind(-1)
    x, y = torch.stack([x1, x2, x2, x1])[..., None], torch.stack([y1, y1, y2, y2])[..., None]
    homography = homography.float()
    corners = x * homography[..., 0] + y * homography[..., 1] + homography[..., 2]
    corners = corners[..., :2] / corners[..., 2:]
    return torch.cat([corners.amin(0), corners.amax(0)], -1)


def mostly_visible(boxes: Tensor, clipped: Tensor) -> Tensor:
    """Which boxes keep a quarter of their area, and a pixel each way, when they are clipped."""
    whole, left = boxes[..., 2:] - boxes[..., :2], clipped[..., 2:] - clipped[..., :2]
    return (left.amin(-1) >= 1) & (4 * left.prod(-1) >= whole.prod(-1))
