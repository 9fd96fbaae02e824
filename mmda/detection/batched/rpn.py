"""The region proposal network's losses and proposals."""

import math
from typing import Any, NamedTuple

import torch
from mmdet.models import RPNHead
from torch import Tensor

from mmda.detection.batched.padded import Padded, Samples, box_loss, decoded, draw_samples
from mmda.ops.boxes import clip
from mmda.ops.nms import batch_nms, take
from mmda.ops.transfer import upload


class Level(NamedTuple):
    logits: Tensor
    """``(B, N)``"""
    deltas: Tensor
    """``(B, N, 4)``"""
    anchors: Tensor
    """``(N, 4)``"""
    origins: Tensor
    """``(N, 2)``: the x and y at which each anchor's cell starts."""


def levels(head: RPNHead, features: tuple[Tensor, ...]) -> list[Level]:
    result, generator = [], head.prior_generator
    maps = head(features)
    for logits, deltas, shapes, stride in zip(*maps, generator.base_anchors, generator.strides, strict=True):
        batch, _, height, width = logits.shape
        x, y = (torch.arange(n, device=logits.device) * step for n, step in zip((width, height), stride, strict=True))
        cells = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).reshape(-1, 1, 2).to(logits.dtype)
        anchors = torch.cat([cells, cells], -1) + upload(shapes, logits)
        logits, deltas = logits.permute(0, 2, 3, 1).reshape(batch, -1), deltas.permute(0, 2, 3, 1).reshape(batch, -1, 4)
        result.append(Level(logits, deltas, anchors.reshape(-1, 4), cells.expand(-1, len(shapes), 2).reshape(-1, 2)))
    return result


def draw_anchors(head: RPNHead, pyramid: list[Level], truth: Padded, padded_sizes: Tensor) -> Samples:
    anchors, origins = torch.cat([level.anchors for level in pyramid]), torch.cat([level.origins for level in pyramid])
    usable = (origins[:, 0] < padded_sizes[..., 0]) & (origins[:, 1] < padded_sizes[..., 1])
    objects = truth._replace(labels=torch.zeros_like(truth.labels))
    return draw_samples(anchors[None], usable, objects, head.assigner, head.sampler, head)


def outputs(pyramid: list[Level], chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The logits and deltas of the ``(B, S)`` chosen anchors, one row for each."""
    logits, deltas = torch.cat([level.logits for level in pyramid], 1), torch.cat([lv.deltas for lv in pyramid], 1)
    return logits.gather(1, chosen).view(-1, 1), deltas.gather(1, chosen[..., None].expand(-1, -1, 4)).view(-1, 4)


def losses(head: RPNHead, pyramid: list[Level], truth: Padded, padded_sizes: Tensor) -> dict[str, Tensor]:
    drawn = draw_anchors(head, pyramid, truth, padded_sizes)
    # mmdet counts at least one foreground and one background anchor an image.
    positives = drawn.delta_weights[:, 0].view_as(drawn.chosen).sum(1)
    count = (positives.clamp(min=1) + (drawn.weights.view_as(drawn.chosen).sum(1) - positives).clamp(min=1)).sum()
    logits, deltas = outputs(pyramid, drawn.chosen)
    return dict(
        loss_rpn_cls=head.loss_cls(logits, drawn.delta_weights[:, :1], drawn.weights[:, None], avg_factor=count),
        loss_rpn_bbox=box_loss(head, deltas, drawn.deltas, drawn.delta_weights, count),
    )


@torch.no_grad()
def candidates(head: RPNHead, pyramid: list[Level], sizes: Tensor, cfg: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes, scores and levels that go into NMS."""
    best = [level.logits.topk(torch.sym_min(cfg.nms_pre, level.logits.shape[1]), dim=1) for level in pyramid]
    deltas = torch.cat([take(level.deltas, indices) for level, (_, indices) in zip(pyramid, best, strict=True)], 1)
    anchors = torch.cat([level.anchors[indices] for level, (_, indices) in zip(pyramid, best, strict=True)], 1)
    boxes = clip(decoded(anchors, deltas, head), sizes)
    large = (boxes[..., 2:] - boxes[..., :2]).amin(-1) > cfg.get("min_bbox_size", -1)
    scores = torch.cat([logits for logits, _ in best], 1).masked_fill(~large, -math.inf)
    return boxes, scores, torch.cat([torch.full_like(indices, i) for i, (_, indices) in enumerate(best)], 1)


def proposals(head: RPNHead, pyramid: list[Level], sizes: Tensor, cfg: Any) -> Padded:
    boxes, scores, groups = candidates(head, pyramid, sizes, cfg)
    kept, valid = batch_nms(boxes, scores, groups, cfg.nms.iou_threshold, cfg.max_per_img)
    return Padded(take(boxes, kept).where(valid[..., None], 0), valid, take(groups, kept), take(scores, kept))
