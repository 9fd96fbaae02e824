"""Greedy non-maximum suppression of a whole batch."""

import math

import torch
import torchvision
from torch import Tensor

from mmda.ops.boxes import pairwise_iou

_BLOCK = 1024


def take(values: Tensor, indices: Tensor) -> Tensor:
    """``values[b, indices[b, i]]`` for ``(B, N, ...)`` values and ``(B, K)`` indices."""
    return values[torch.arange(values.shape[0], device=values.device)[:, None], indices]


def batch_nms(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float, limit: int) -> tuple[Tensor, Tensor]:
    """Per image, the best ``limit`` boxes that no better surviving box of their group overlaps by over ``threshold``.

    Args:
        boxes: ``(B, N, 4)``, with no negative coordinate.
        scores: ``(B, N)``, and ``-inf`` for padding.
        groups: ``(B, N)`` levels or classes.

    Returns:
        ``(B, min(N, limit))`` indices, best first, and which of them are real.
    """
    scores, order = scores.sort(dim=1, descending=True, stable=True)
    valid = scores > -math.inf
    # Groups are moved apart so that they cannot overlap.
    boxes = take(boxes + (groups * (boxes.amax((1, 2))[:, None] + 1))[..., None], order)
    if boxes.device.type == "cpu":
        keep = _one_by_one(boxes, valid, take(groups, order), threshold)
    else:
        keep = _in_blocks(boxes, valid, threshold, limit)
    ranks, real = _first(keep, limit)
    return take(order, ranks), real


def _first(mask: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    real, positions = mask.byte().sort(dim=1, descending=True, stable=True)
    return positions[:, :limit], real[:, :limit].bool()


def _one_by_one(boxes: Tensor, valid: Tensor, groups: Tensor, threshold: float) -> Tensor:
    """On a CPU nothing waits, and the serial algorithm does the least work: group by group, since it is quadratic."""
    keep = torch.zeros_like(valid)
    for image, count in enumerate(valid.sum(1).tolist()):
        members, order = groups[image, :count].sort(stable=True)
        for ranks in order.split(members.unique_consecutive(return_counts=True)[1].tolist()):
            keep[image, ranks[torchvision.ops.nms(boxes[image, ranks], -ranks.to(boxes), threshold)]] = True
    return keep


def _in_blocks(boxes: Tensor, valid: Tensor, threshold: float, limit: int, rounds: int = 16) -> Tensor:
    """The same result with no serial pass, and two waits for the device.

    Within a block of ranks, "keep what no kept, better box overlaps" has one fixed point, which is greedy NMS, and
    repeating the rule reaches it. Whether ``rounds`` sufficed is checked once, at the end.
    """
    keep, unsettled = valid.clone(), valid.new_zeros(())
    for start in range(0, int(valid.sum(1).max()), _BLOCK):
        block, free = boxes[:, start : start + _BLOCK], valid[:, start : start + _BLOCK]
        if start:
            # Once an image has `limit` boxes, later ones no longer matter.
            earlier, real = _first(keep[:, :start], limit)
            free = free & (pairwise_iou(take(boxes, earlier) * real[..., None], block).amax(1) <= threshold)
        suppresses = pairwise_iou(block, block).gt_(threshold).triu_(1)
        state = candidates = free[:, None].to(boxes.dtype)
        for _ in range(rounds):
            previous, state = state, torch.baddbmm(candidates, state, suppresses, alpha=-1).clamp_(min=0)
        unsettled |= (state != previous).any()
        keep[:, start : start + _BLOCK] = state[:, 0] > 0
    return _in_blocks(boxes, valid, threshold, limit, 4 * rounds) if unsettled else keep
