"""The detector that joins the batched parts."""

from typing import Any

from mmdet.models import FasterRCNN
from mmdet.structures import SampleList
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from mmda.detection.batched import roi, rpn
from mmda.detection.batched.coverage import uncovered_parts
from mmda.detection.batched.padded import ground_truth, image_sizes
from mmda.ops.transfer import upload
from mmda.registry import MODELS


@MODELS.register_module()
class BatchedFasterRCNN(FasterRCNN):
    """mmdet's Faster R-CNN, with the same config, weights and results, computed for a whole batch at once.

    With parts or settings that the batched code does not cover, it says so and runs mmdet's own.
    ``test_cfg.rcnn.vote_iou``, which mmdet lacks, adds box voting.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.uncovered = next(uncovered_parts(self), None)
        self.skips_ignored_boxes = not self.uncovered
        if self.uncovered:
            how = "image by image" + " and without box voting" * bool(self.test_cfg.rcnn.get("vote_iou"))
            print_log(f"Faster R-CNN runs {how}, because of its {self.uncovered}.", "current")

    @property
    def training_proposals(self) -> Any:
        return self.train_cfg.get("rpn_proposal", self.test_cfg.rpn)

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        if self.uncovered:
            return super().loss(batch_inputs, batch_data_samples)
        features, truth = self.extract_feat(batch_inputs), ground_truth(batch_data_samples)
        sizes, padded_sizes = (image_sizes(batch_data_samples, key, batch_inputs) for key in ("img_shape", "pad_shape"))
        pyramid = rpn.levels(self.rpn_head, features)
        losses = rpn.losses(self.rpn_head, pyramid, truth, padded_sizes)
        proposals = rpn.proposals(self.rpn_head, pyramid, sizes, self.training_proposals)
        return losses | roi.losses(self.roi_head, features, proposals, truth)

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        if self.uncovered:
            return super().predict(batch_inputs, batch_data_samples, rescale)
        features, sizes = self.extract_feat(batch_inputs), image_sizes(batch_data_samples, "img_shape", batch_inputs)
        proposals = rpn.proposals(self.rpn_head, rpn.levels(self.rpn_head, features), sizes, self.test_cfg.rpn)
        found = roi.detections(self.roi_head, features, proposals, sizes, self.roi_head.test_cfg)
        boxes = found.boxes
        if rescale:
            boxes = (
                boxes
                * upload([[1 / s for s in sample.scale_factor] * 2 for sample in batch_data_samples], boxes)[:, None]
            )
        rows = zip(batch_data_samples, boxes, found.scores, found.labels, found.valid.sum(1).tolist(), strict=True)
        for sample, corners, scores, labels, n in rows:
            sample.pred_instances = InstanceData(bboxes=corners[:n], scores=scores[:n], labels=labels[:n])
        return batch_data_samples
