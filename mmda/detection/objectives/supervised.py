"""Learning from a labelled stream."""

from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmda.detection.step import SOURCE, SOURCE_WEAK, Step, is_unlabelled
from mmda.errors import InputError
from mmda.registry import MODELS


@MODELS.register_module()
class SupervisedLoss(nn.Module):
    """``weight`` times the detector's own losses against a stream's labels, averaged over the ``views`` that exist.

    The objects of a sample's ``unlabelled_classes`` would be trained as background, so the teacher supplies their
    boxes: as labels above the score ``sure_above``, and as ignored boxes above ``uncertain_above``.
    """

    def __init__(
        self,
        views: Sequence[str] = (SOURCE, SOURCE_WEAK),
        weight: float = 1.0,
        sure_above: float = 0.7,
        uncertain_above: float = 0.3,
    ) -> None:
        super().__init__()
        self.views, self.weight = views, weight
        self.sure_above, self.uncertain_above = sure_above, uncertain_above

    def forward(self, step: Step) -> dict[str, Tensor]:
        views = [view for view in self.views if view in step.inputs]
        if not views or not all(step.samples[view][0].get("labelled", True) for view in views):
            raise InputError(f"SupervisedLoss needs one of the views {list(self.views)}, made of a labelled stream.")
        losses = [step.student_losses(view, self._samples(step, view)) for view in views]
        return {key: sum(part[key] for part in losses) * (self.weight / len(views)) for key in losses[0]}  # type: ignore[misc]

    def _samples(self, step: Step, view: str) -> SampleList:
        samples = step.samples[view]
        if not any(sample.get("unlabelled_classes") for sample in samples):
            return samples
        return list(map(self._completed, samples, step.teacher_predictions(view)))

    def _completed(self, sample: DetDataSample, found: InstanceData) -> DetDataSample:
        boxes, is_wanted = found.bboxes.float(), is_unlabelled(found, sample)
        is_sure = is_wanted & (found.scores > self.sure_above)
        is_unsure = is_wanted & ~is_sure & (found.scores > self.uncertain_above)

        def joined(given: InstanceData, added: Tensor) -> InstanceData:
            labels = torch.cat([given.labels, found.labels[added]])
            return InstanceData(bboxes=torch.cat([given.bboxes, boxes[added]]), labels=labels)

        return DetDataSample(
            metainfo=sample.metainfo,
            gt_instances=joined(sample.gt_instances, is_sure),
            ignored_instances=joined(sample.ignored_instances, is_unsure),
        )
