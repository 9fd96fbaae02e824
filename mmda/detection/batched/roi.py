"""The RoI head's losses and detections."""

import math
from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models import StandardRoIHead
from torch import Tensor

from mmda.detection.batched.padded import Padded, Samples, box_loss, decoded, draw_samples
from mmda.detection.heads import ConsistentBBoxHead, class_deltas
from mmda.ops.boxes import clip, vote
from mmda.ops.nms import batch_nms, take
from mmda.ops.roi_align import pyramid_roi_align


def draw_rois(roi_head: StandardRoIHead, proposals: Padded, truth: Padded) -> Samples:
    rules = roi_head.bbox_assigner, roi_head.bbox_sampler
    return draw_samples(proposals.boxes, proposals.valid, truth, *rules, roi_head.bbox_head)


def outputs(roi_head: StandardRoIHead, features: tuple[Tensor, ...], boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The logits and deltas of ``(B, R, 4)`` boxes, one row for each."""
    return roi_head.bbox_head(_pooled(roi_head.bbox_roi_extractor, features, as_rois(boxes)))


def losses(
    roi_head: StandardRoIHead, features: tuple[Tensor, ...], proposals: Padded, truth: Padded
) -> dict[str, Tensor]:
    head, drawn = roi_head.bbox_head, draw_rois(roi_head, proposals, truth)
    logits, deltas = outputs(roi_head, features, drawn.priors)
    if isinstance(head, ConsistentBBoxHead):
        rois = as_rois(drawn.priors)
        return head.loss(logits, deltas, rois, drawn.labels, drawn.weights, drawn.deltas, drawn.delta_weights)
    count = drawn.weights.sum().clamp(min=1)
    return dict(
        loss_cls=head.loss_cls(logits, drawn.labels, drawn.weights, avg_factor=count),
        loss_bbox=box_loss(head, class_deltas(deltas, drawn.labels), drawn.deltas, drawn.delta_weights, count),
    )


def detections(
    roi_head: StandardRoIHead, features: tuple[Tensor, ...], proposals: Padded, sizes: Tensor, cfg: Any
) -> Padded:
    head = roi_head.bbox_head
    logits, deltas = outputs(roi_head, features, proposals.boxes)
    boxes, scores = class_boxes(head, proposals.boxes, logits, deltas, sizes)
    scores = scores.masked_fill(~proposals.valid[..., None] | (scores <= cfg.score_thr), -math.inf).flatten(1)
    labels = (torch.arange(scores.shape[1], device=scores.device) % head.num_classes).expand_as(scores)
    kept, valid = batch_nms(boxes, scores, labels, cfg.nms.iou_threshold, cfg.max_per_img)
    if kept.is_cpu:  # There, counting the boxes costs no wait, and voting on padding would cost time.
        most = int(valid.sum(1).max())
        kept, valid = kept[:, :most], valid[:, :most]
    found, labels = take(boxes, kept), take(labels, kept)
    return Padded(voted(found, labels, boxes, scores, head.num_classes, cfg), valid, labels, take(scores, kept))


def voted(found: Tensor, labels: Tensor, boxes: Tensor, scores: Tensor, classes: int, cfg: Any) -> Tensor:
    """If ``cfg`` has a ``vote_iou``, each box that NMS kept becomes the mean of its class's boxes that overlap it so.

    The best score seldom has the best corners, and the errors of several proposals cancel. Their weights are the
    squares of their ``(B, R * C)`` scores.
    """
    if not cfg.get("vote_iou"):
        return found
    weights = scores.where(scores > cfg.score_thr, 0).square()
    voters, weights = (take(part.unflatten(1, (-1, classes)).transpose(1, 2), labels) for part in (boxes, weights))
    return vote(found, voters, weights, cfg.vote_iou)


def class_boxes(head: Any, priors: Tensor, logits: Tensor, deltas: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """For ``(B, R, 4)`` priors, each class's boxes, ``(B, R * C, 4)``, and scores, ``(B, R, C)``."""
    batch, classes = len(priors), head.num_classes
    scores = head.loss_cls.get_activation(logits) if head.custom_cls_channels else logits.softmax(-1)
    boxes = decoded(priors[:, :, None], deltas.reshape(batch, -1, deltas.shape[1] // 4, 4), head)
    return clip(boxes.expand(-1, -1, classes, -1).reshape(batch, -1, 4), sizes), scores[:, :-1].reshape(
        batch, -1, classes
    )


def as_rois(boxes: Tensor) -> Tensor:
    images = torch.arange(len(boxes), device=boxes.device, dtype=boxes.dtype)[:, None, None]
    return torch.cat([images.expand(-1, boxes.shape[1], 1), boxes], -1).flatten(0, 1)


def _pooled(extractor: Any, features: tuple[Tensor, ...], rois: Tensor) -> Tensor:
    """The stock extractor waits for the device once a level; this does so once in all."""
    layers = extractor.roi_layers
    if rois.is_cpu and _is_a_fixed_sum(layers[0]):
        scales, levels = [layer.spatial_scale for layer in layers], extractor.map_roi_levels(rois, len(layers))
        grid = layers[0].output_size, layers[0].sampling_ratio
        return pyramid_roi_align(features[: len(layers)], scales, rois, levels, *grid)
    if len(layers) == 1:
        return layers[0](features[0], rois)
    levels, order = extractor.map_roi_levels(rois, len(layers)).sort(stable=True)
    counts = (levels[:, None] == torch.arange(len(layers), device=rois.device)).sum(0).tolist()
    pooled = [
        layer(level, part) for layer, level, part in zip(layers, features, rois[order].split(counts), strict=False)
    ]
    return torch.cat(pooled).index_select(0, order.argsort())


def _is_a_fixed_sum(layer: Any) -> bool:
    return type(layer) is RoIAlign and layer.aligned and layer.pool_mode == "avg" and layer.sampling_ratio > 0
