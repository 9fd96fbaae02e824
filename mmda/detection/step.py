"""One training iteration's shared work."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor

from mmda.detection.ignored import has_ignored, with_ignored_blanked
from mmda.engine.precision import arithmetic, to_fp32
from mmda.errors import InputError
from mmda.ops.boxes import clip, mostly_visible, overlaps_any, pairwise_iou, project_boxes
from mmda.ops.transfer import upload
from mmda.patching import replaced

if TYPE_CHECKING:
    from mmda.detection.detector import DomainAdaptiveDetector

# The names of mmdet's semi-supervised branches, so that its pipelines fit.
SOURCE, WEAK, STRONG = "sup", "unsup_teacher", "unsup_student"
SOURCE_WEAK = "sup_weak"
"""An optional second view of the source."""
LABELS = "labels"
"""The view of the few labelled target images."""


class Features(NamedTuple):
    backbone: tuple[Tensor, ...]
    for_heads: tuple[Tensor, ...]


class PseudoLabels(NamedTuple):
    """The teacher's confident boxes in a batch, or those that a model-labelled target brings, image after image."""

    images: Tensor
    boxes: Tensor
    """In the strong view."""
    teacher_boxes: Tensor
    """In the weak view."""
    labels: Tensor
    scores: Tensor
    counts: list[int]
    uncertain: list[Tensor] | None = None
    """For each image, the boxes of the strong view that are neither labels nor background."""


class Step:
    """Computes each feature map and the pseudo-labels at most once, when an objective first asks."""

    def __init__(self, model: DomainAdaptiveDetector, inputs: dict[str, Tensor], samples: dict[str, SampleList]):
        self.model, self.inputs, self.samples = model, inputs, samples
        self._features: dict[tuple[Any, str], Features] = {}

    def features(self, network: Any, view: str) -> Features:
        if view not in self.inputs:
            raise InputError(
                f"An objective needs the view {view!r}, but the training data has only {list(self.inputs)}."
            )
        if (network, view) not in self._features:
            images = self.inputs[view].contiguous(memory_format=torch.channels_last)
            with arithmetic(self.model.precision, images.device):
                maps, for_heads = self.model.extract(network, images)
            self._features[network, view] = Features(maps, to_fp32(for_heads))
        return self._features[network, view]

    def student_losses(self, view: str, samples: SampleList) -> dict[str, Tensor]:
        """The detector's own losses on a view, against the labels of ``samples``."""
        student = self.model.student
        if not getattr(student, "skips_ignored_boxes", False) and any(map(has_ignored, samples)):
            self.inputs[view] = with_ignored_blanked(self.inputs[view], samples)
            self._features.pop((student, view), None)
        with self._sharing_features(student, view):
            losses = student.loss(self.inputs[view], samples)
        return {
            key: torch.stack(value).sum() if isinstance(value, list) else value
            for key, value in losses.items()
            if "loss" in key
        }

    def _sharing_features(self, network: Any, view: str) -> AbstractContextManager:
        """Within this context, a detector that is made of a backbone and heads takes its maps from `features`."""
        if not hasattr(network, "backbone"):
            return nullcontext()
        maps = self.features(network, view).for_heads
        return replaced(network, "extract_feat", lambda _: maps)

    @cached_property
    def pseudo_labels(self) -> PseudoLabels:
        found = self._candidates()
        boxes, labels, scores, threshold = (
            torch.cat([part[key] for part in found]) for key in ("bboxes", "labels", "scores", "cuts")
        )
        images = upload(np.repeat(np.arange(len(found)), list(map(len, found))), labels)

        matrices = upload(self.weak_to_strong, boxes, torch.float32)[images]
        sizes = upload([sample.img_shape[1::-1] for sample in self.samples[STRONG]], matrices)[images]
        whole = project_boxes(boxes, matrices)
        projected = clip(whole, sizes)
        is_visible, uncertain = mostly_visible(whole, projected), None
        (kept,) = (is_visible & (scores > threshold)).nonzero(as_tuple=True)
        if self.model.uncertain_above is not None:
            unsure = is_visible & (scores > self.model.uncertain_above) & (scores <= threshold)
            unsure &= ~overlaps_any(projected, images, projected[kept], images[kept])
            (rows,) = unsure.nonzero(as_tuple=True)
            uncertain = list(projected[rows].split(np.bincount(images[rows].tolist(), minlength=len(found)).tolist()))
        images, labels = images[kept], labels[kept]
        if self.model.label_noise:
            noisy = torch.rand(len(labels), device=labels.device) < self.model.label_noise
            labels = torch.randint_like(labels, self.model.num_classes).where(noisy, labels)
        counts = np.bincount(images.tolist(), minlength=len(found)).tolist()
        return PseudoLabels(images, projected[kept], boxes[kept].float(), labels, scores[kept], counts, uncertain)

    def pseudo_labelled_samples(self) -> SampleList:
        """The samples of the strong view, with the pseudo-labels as their ground truth."""
        found = self.pseudo_labels
        rows = zip(self.samples[STRONG], found.boxes.split(found.counts), found.labels.split(found.counts), strict=True)
        samples = [
            DetDataSample(metainfo=view.metainfo, gt_instances=InstanceData(bboxes=boxes, labels=labels))
            for view, boxes, labels in rows
        ]
        for sample, boxes in zip(samples, found.uncertain or (), strict=False):
            sample.ignored_instances = InstanceData(bboxes=boxes, labels=boxes.new_zeros(len(boxes), dtype=torch.long))
        return samples

    def _candidates(self) -> list[InstanceData]:
        """Each weak view's boxes, with their ``scores`` and the ``cuts`` that make labels of them."""
        samples = self.samples.get(WEAK)
        if not samples or not samples[0].get("labelled"):
            return self._teachers_boxes()
        given = [_as_candidates(sample.gt_instances, score=1, cut=0) for sample in samples]
        if not self.model.second_teacher:
            if not any(sample.get("unlabelled_classes") for sample in samples):
                return given
            return [
                InstanceData.cat([theirs, ours[is_unlabelled(ours, sample)]])
                for sample, theirs, ours in zip(samples, given, self._teachers_boxes(), strict=True)
            ]
        joined, known = [], upload(list(self.model.second_teacher), given[0].labels)
        for sample, theirs, ours in zip(samples, given, self._teachers_boxes(), strict=True):
            is_same = pairwise_iou(ours.bboxes.float(), theirs.bboxes) >= 0.5
            # The second teacher calls a van a car, since it lacks that class. There the first one's label stands.
            is_finer = (ours.scores > ours.cuts) & ~torch.isin(ours.labels, known)
            stands = ~(is_same & is_finer[:, None]).any(0)
            is_new = ~(is_same & stands).any(1)
            unsure = _as_candidates(sample.ignored_instances, score=1, cut=1)
            joined.append(InstanceData.cat([theirs[stands], ours[is_new], unsure]))
        return joined

    @torch.no_grad()
    def teacher_predictions(self, view: str) -> list[InstanceData]:
        teacher = self.model.teacher
        with ExitStack() as stack:
            # Under teacher_norm="target", the statistics follow the weak view alone.
            for module in (module for module in teacher.modules() if module.training) if view != WEAK else ():
                stack.enter_context(replaced(module, "training", False))
            stack.enter_context(self._sharing_features(teacher, view))
            return [found.pred_instances for found in teacher.predict(self.inputs[view], self.samples[view], False)]

    def _teachers_boxes(self) -> list[InstanceData]:
        found = self.teacher_predictions(WEAK)
        scores, labels = (torch.cat([part[key] for part in found]) for key in ("scores", "labels"))
        cuts = (torch.zeros_like(scores) + self.model.threshold(scores, labels)).split(list(map(len, found)))
        return [
            InstanceData(bboxes=part.bboxes, labels=part.labels, scores=part.scores, cuts=own)
            for part, own in zip(found, cuts, strict=True)
        ]

    @cached_property
    def weak_to_strong(self) -> np.ndarray:
        """For each target image, the 3 x 3 map from the pixels of its weak view to those of its strong one."""
        weak, strong = ([sample.get("homography_matrix") for sample in self.samples[view]] for view in (WEAK, STRONG))
        if any(matrix is None for matrix in weak + strong):
            raise InputError("Pseudo-labels need 'homography_matrix' among PackDetInputs' meta_keys, after a Resize.")
        return np.array(strong, np.float64) @ np.linalg.inv(np.array(weak, np.float64))

    def statistics(self) -> dict[str, Tensor]:
        """Pseudo-boxes per image, in all and by class index."""
        if "pseudo_labels" not in vars(self):
            return {}
        labels = self.pseudo_labels.labels
        classes = torch.arange(self.model.num_classes, device=labels.device)
        by_class = (labels[:, None] == classes).sum(0) / len(self.pseudo_labels.counts)
        return {"pseudo_boxes": by_class.sum(), **{f"pseudo_boxes.{i}": n for i, n in enumerate(by_class)}}


def is_unlabelled(found: InstanceData, sample: DetDataSample) -> Tensor:
    """Which boxes are of the sample's ``unlabelled_classes``, and not on an object that it labels as another."""
    is_labelled = (pairwise_iou(found.bboxes.float(), sample.gt_instances.bboxes) >= 0.5).any(1)
    return torch.isin(found.labels, upload(sample.unlabelled_classes, found.labels)) & ~is_labelled


def _as_candidates(given: InstanceData, score: float, cut: float) -> InstanceData:
    scores, cuts = (given.bboxes.new_full((len(given),), value) for value in (score, cut))
    return InstanceData(bboxes=given.bboxes, labels=given.labels, scores=scores, cuts=cuts)


def extract(network: Any, images: Tensor) -> Features:
    maps = network.backbone(images)
    return Features(maps, network.neck(maps) if network.with_neck else maps)
