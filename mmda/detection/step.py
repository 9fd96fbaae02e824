"""One training iteration's shared work."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import clip_boxes_to_image

from mmda.engine.precision import autocast, replaced, to_fp32
from mmda.errors import InputError
from mmda.ops import project_boxes

if TYPE_CHECKING:
    from mmda.detection.detector import DomainAdaptiveDetector

# The names of mmdet's semi-supervised branches, so that its pipelines fit.
SOURCE, WEAK, STRONG = "sup", "unsup_teacher", "unsup_student"


class Features(NamedTuple):
    backbone: tuple[Tensor, ...]
    for_heads: tuple[Tensor, ...]


class Step:
    """Computes each feature map and the pseudo-labels at most once, when an objective first asks."""

    def __init__(self, model: DomainAdaptiveDetector, inputs: dict[str, Tensor], samples: dict[str, SampleList]):
        self.model, self.inputs, self.samples = model, inputs, samples
        self._features: dict[tuple[nn.Module, str], Features] = {}

    def features(self, network: nn.Module, view: str) -> Features:
        if view not in self.inputs:
            raise InputError(f"An objective needs the view {view!r}, but the training data has only {list(self.inputs)}.")
        if (network, view) not in self._features:
            images = self.inputs[view].contiguous(memory_format=torch.channels_last)
            with autocast(self.model.precision, images.device):
                maps = network.backbone(images)
                for_heads = network.neck(maps) if network.with_neck else maps
            self._features[network, view] = Features(maps, to_fp32(for_heads))
        return self._features[network, view]

    def student_losses(self, view: str, samples: SampleList) -> dict[str, Tensor]:
        """The detector's own losses on a view, against the labels of ``samples``."""
        student = self.model.student
        maps = self.features(student, view).for_heads
        with replaced(student, "extract_feat", lambda _: maps):
            losses = student.loss(self.inputs[view], samples)
        return {key: sum(value) if isinstance(value, list) else value for key, value in losses.items() if "loss" in key}

    @cached_property
    def pseudo_labels(self) -> list[InstanceData]:
        """Per target image: ``labels``, ``scores``, ``bboxes`` in the strong view and ``teacher_bboxes`` in the weak."""
        teacher = self.model.teacher
        with torch.no_grad():
            maps = self.features(teacher, WEAK).for_heads
            with replaced(teacher, "extract_feat", lambda _: maps):
                predictions = teacher.predict(self.inputs[WEAK], self.samples[WEAK], rescale=False)

        pseudo_labels = []
        for weak, strong in zip(predictions, self.samples[STRONG], strict=True):
            found = weak.pred_instances
            matrix = torch.from_numpy(view_to_view(weak, strong)).to(found.bboxes.device, torch.float32)
            found.teacher_bboxes = found.bboxes
            found.bboxes = clip_boxes_to_image(project_boxes(found.bboxes, matrix), strong.img_shape)
            visible = (found.bboxes[:, 2:] - found.bboxes[:, :2]).amin(1) >= 1
            pseudo_labels.append(found[visible & (found.scores > self.model.pseudo_threshold)])
        return pseudo_labels

    def statistics(self) -> dict[str, Tensor]:
        if "pseudo_labels" not in vars(self):
            return {}
        return {"pseudo_boxes": torch.tensor(sum(map(len, self.pseudo_labels)) / len(self.pseudo_labels))}


def view_to_view(start: DetDataSample, end: DetDataSample) -> np.ndarray:
    """The 3 x 3 map from the pixels of one view of an image to those of another."""
    if "homography_matrix" not in start or "homography_matrix" not in end:
        raise InputError("Pseudo-labels need 'homography_matrix' among the meta_keys of PackDetInputs, after a Resize.")
    return end.homography_matrix.astype(np.float64) @ np.linalg.inv(start.homography_matrix.astype(np.float64))
