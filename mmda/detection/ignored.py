"""Ignored boxes, such as crowds: regions that must be trained neither as objects nor as background."""

import math

import torch
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor


def has_ignored(sample: DetDataSample) -> bool:
    return len(sample.get("ignored_instances", ())) > 0


def with_ignored_blanked(images: Tensor, samples: SampleList) -> Tensor:
    """A copy of normalised ``(B, 3, H, W)`` images in which the ignored boxes have the mean colour.

    Most of mmdet's heads cannot skip a region, and a blank one is true background. Labelled objects keep their pixels.
    """
    blank = torch.zeros_like(images[:, :1], dtype=torch.bool)
    for mask, sample in zip(blank, samples, strict=True):
        for instances, value in (("ignored_instances", True), ("gt_instances", False)) if has_ignored(sample) else ():
            for x1, y1, x2, y2 in get_box_tensor(sample.get(instances).bboxes).clamp(min=0).tolist():
                mask[:, int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] = value
    return images.masked_fill(blank, 0)
