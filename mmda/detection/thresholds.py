"""The score above which a teacher's box becomes a label."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.logging import MessageHub
from torch import Tensor, nn

from mmda.ops.histograms import otsu_split
from mmda.registry import MODELS

_BINS = 50


class RampedThreshold(nn.Module):
    """One threshold for all classes, which moves in a straight line from ``start`` to ``end`` over the stage."""

    def __init__(self, start: float, end: float) -> None:
        super().__init__()
        self.start, self.end = start, end

    def forward(self, scores: Tensor, labels: Tensor) -> float:
        run = MessageHub.get_current_instance()
        return self.start + (self.end - self.start) * run.get_info("iter", 0) / run.get_info("max_iters", 1)


@MODELS.register_module()
class AdaptiveThreshold(nn.Module):
    """For each class, the score that best splits the teacher's recent boxes into a low and a high group.

    So a teacher that the new domain has made timid still gives labels, and a confident one gives only its best.

    Args:
        limits: The range that a threshold may take. The floor keeps a class that is absent from being invented.
        memory: The share of the histograms that outlasts a step.
    """

    histograms: Tensor

    def __init__(self, num_classes: int, limits: Sequence[float] = (0.3, 0.9), memory: float = 0.95) -> None:
        super().__init__()
        self.limits, self.memory = limits, memory
        self.register_buffer("histograms", torch.zeros(num_classes, _BINS))

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Takes in a batch's boxes, and returns the threshold of each."""
        bins = labels * _BINS + (scores * _BINS).long().clamp(0, _BINS - 1)
        seen = self.histograms.new_zeros(self.histograms.numel()).index_add_(0, bins, torch.ones_like(scores))
        all_reduce(seen)
        self.histograms.mul_(self.memory).add_(seen.view_as(self.histograms))
        return self.cuts()[labels]

    def cuts(self) -> Tensor:
        """``(C,)``: each class's threshold, from the boxes seen so far."""
        return (otsu_split(self.histograms) / _BINS).clamp(*self.limits)


@MODELS.register_module()
class BoundedThreshold(AdaptiveThreshold):
    """An `AdaptiveThreshold` that rises as far as it must to keep the number of pseudo-boxes near its starting value.

    A student learns the teacher's false boxes and hands them back with higher scores, so that no fixed score holds
    them off. The first ``warmup`` batches, labelled by a teacher that has not learnt from itself, set each class's
    boxes per batch. Later batches may average ``growth`` times that, plus one box.
    """

    batches: Tensor
    initial_boxes: Tensor

    def __init__(self, num_classes: int, growth: float = 1.25, warmup: int = 20, **kwargs: Any) -> None:
        super().__init__(num_classes, **kwargs)
        self.growth, self.warmup = growth, warmup
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("initial_boxes", torch.zeros(num_classes))

    def cuts(self) -> Tensor:
        cuts = super().cuts()
        self.batches += 1
        per_batch = self.histograms * (1 - self.memory) / (1 - self.memory**self.batches)
        at_least = per_batch.flip(1).cumsum(1).flip(1)
        passing = at_least.gather(1, (cuts * _BINS).round().long().clamp(max=_BINS - 1)[:, None])[:, 0]
        self.initial_boxes.copy_(passing.where(self.batches <= self.warmup, self.initial_boxes))
        too_low = at_least > self.growth * self.initial_boxes[:, None] + 1
        return torch.maximum(cuts, too_low.sum(1).clamp(max=_BINS - 1) / _BINS)


def build_threshold(setting: float | Sequence[float] | dict, num_classes: int) -> nn.Module:
    if isinstance(setting, dict):
        return MODELS.build(setting, default_args=dict(num_classes=num_classes))
    return RampedThreshold(*setting) if isinstance(setting, Sequence) else RampedThreshold(setting, setting)
