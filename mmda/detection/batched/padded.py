"""A batch's boxes as one tensor, and mmdet's assigners, samplers and coders applied to it."""

from typing import Any, NamedTuple

import torch
from mmdet.structures import SampleList
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmda.detection.ignored import has_ignored
from mmda.ops import boxes, matching
from mmda.ops.nms import take
from mmda.ops.transfer import upload


class Padded(NamedTuple):
    boxes: Tensor
    """``(B, N, 4)``. Padding is all zero."""
    valid: Tensor
    labels: Tensor
    scores: Tensor
    ignored: Tensor | None = None
    """``(B, M, 4)`` regions of the ground truth that are neither object nor background, if the batch has any."""


class Samples(NamedTuple):
    """The priors that a head trains on, flattened over the batch."""

    chosen: Tensor
    """``(B, S)`` indices of priors."""
    priors: Tensor
    labels: Tensor
    """The number of classes stands for background."""
    weights: Tensor
    """0 for padding."""
    deltas: Tensor
    """0 for background."""
    delta_weights: Tensor


def ground_truth(samples: SampleList) -> Padded:
    """Every image gets at least one row of padding, so that no dimension is empty."""
    corners, labels = (
        pad_sequence([sample.gt_instances[key] for sample in samples], batch_first=True) for key in ("bboxes", "labels")
    )
    corners = torch.cat([corners, corners.new_zeros(len(samples), 1, 4)], 1)
    labels = torch.cat([labels, labels.new_zeros(len(samples), 1)], 1)
    counts = upload([len(sample.gt_instances) for sample in samples], labels)
    valid = torch.arange(labels.shape[1], device=labels.device) < counts[:, None]
    regions = [sample.ignored_instances.bboxes if has_ignored(sample) else corners[0, :0] for sample in samples]
    ignored = pad_sequence(regions, batch_first=True) if any(map(len, regions)) else None
    return Padded(corners, valid, labels, valid.float(), ignored)


def image_sizes(samples: SampleList, key: str, like: Tensor) -> Tensor:
    """``(B, 1, 2)`` widths and heights."""
    return upload([sample.get(key)[1::-1] for sample in samples], like)[:, None]


def draw_samples(priors: Tensor, usable: Tensor, truth: Padded, assigner: Any, sampler: Any, head: Any) -> Samples:
    rescue = assigner.min_pos_iou if assigner.match_low_quality else None
    thresholds = dict(positive=assigner.pos_iou_thr, negative=assigner.neg_iou_thr, rescue=rescue)
    matches = matching.assign(priors, usable, truth.boxes, **thresholds)
    priors = priors.expand(len(matches), -1, -1)
    if truth.ignored is not None:
        matches = matching.without_ignored(matches, priors, truth.ignored)
    if sampler.add_gt_as_proposals:
        own = torch.arange(truth.valid.shape[1], device=matches.device).where(truth.valid, matching.IGNORED)
        priors, matches = torch.cat([truth.boxes, priors], 1), torch.cat([own, matches], 1)
    chosen, matches = matching.sample(matches, sampler.num, sampler.pos_fraction)

    priors, foreground, matched = take(priors, chosen), matches >= 0, matches.clamp(min=0)
    labels = take(truth.labels, matched).where(foreground, head.num_classes)
    deltas = boxes.encode(priors, take(truth.boxes, matched)) / upload(head.bbox_coder.stds, priors)
    return Samples(
        chosen,
        priors,
        labels.flatten(),
        (matches != matching.IGNORED).flatten().float(),
        deltas.where(foreground[..., None], 0).flatten(0, 1),
        foreground.view(-1, 1).expand(-1, 4).float(),
    )


def decoded(priors: Tensor, deltas: Tensor, head: Any) -> Tensor:
    return boxes.decode(priors, deltas * upload(head.bbox_coder.stds, deltas))


def box_loss(head: Any, deltas: Tensor, targets: Tensor, mask: Tensor, count: Tensor) -> Tensor:
    """Masks the inputs, because mmdet's losses wait for the device to inspect any weights that they are given."""
    return head.loss_bbox(deltas * mask, targets * mask, avg_factor=count)
