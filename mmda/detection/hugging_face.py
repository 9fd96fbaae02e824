"""Any detector of the transformers library, behind mmdet's interface."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import SampleList
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import box_convert

from mmda.ops.boxes import clip
from mmda.ops.transfer import upload
from mmda.registry import MODELS

_LEAST_SCORE = 0.05


@MODELS.register_module()
class TransformersDetector(BaseDetector):
    """Wraps an ``AutoModelForObjectDetection``, such as DETR, RT-DETR or D-FINE. Building it downloads nothing.

    Args:
        config: The model's ``config.json``, as a dict, without its labels.
        num_classes: How many labels it has.
        processor: Its ``preprocessor_config.json``, which is only kept for `export`.
    """

    def __init__(self, config: dict, num_classes: int, data_preprocessor: dict, processor: dict | None = None) -> None:
        super().__init__(data_preprocessor)
        transformers = import_module("transformers")  # On first use, since it takes seconds.
        settings = ConfigDict(config).to_dict()
        built = transformers.AutoConfig.for_model(**dict(settings, num_labels=num_classes))
        self.model = transformers.AutoModelForObjectDetection.from_config(built, trust_remote_code=False)
        self.num_classes = num_classes
        self.takes_mask = "pixel_mask" in inspect.signature(self.model.forward).parameters

    def init_weights(self) -> None:
        """transformers has done so, and would overwrite loaded weights."""

    def dense_parts(self) -> Iterator[nn.Module]:
        """What may run in bf16. The decoder may not, since its boxes would be rounded to several pixels."""
        return (module for name, module in self.model.base_model.named_children() if name in ("backbone", "encoder"))

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        labels = [
            dict(class_labels=truth.labels, boxes=box_convert(truth.bboxes, "xyxy", "cxcywh") / frame)
            for truth, frame in zip(
                (sample.gt_instances for sample in batch_data_samples),
                self._frames(batch_inputs, batch_data_samples),
                strict=True,
            )
        ]
        return dict(loss_set=self._outputs(batch_inputs, batch_data_samples, labels=labels).loss)

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        outputs = self._outputs(batch_inputs, batch_data_samples)
        # The first DETRs end their logits with "no object"; the later ones have a sigmoid for each class.
        has_background = outputs.logits.shape[-1] > self.num_classes
        all_scores = outputs.logits.softmax(-1)[..., :-1] if has_background else outputs.logits.sigmoid()
        frames = self._frames(batch_inputs, batch_data_samples)
        for sample, by_query, fractions, frame in zip(
            batch_data_samples, all_scores, outputs.pred_boxes, frames, strict=True
        ):
            scores, indices = by_query.flatten().topk(len(by_query))
            scores, indices = scores[scores > _LEAST_SCORE], indices[scores > _LEAST_SCORE]
            boxes = box_convert(fractions[indices // self.num_classes] * frame, "cxcywh", "xyxy")
            boxes = clip(boxes, upload(sample.img_shape[1::-1], boxes))
            boxes = boxes / upload([*sample.scale_factor] * 2, boxes) if rescale else boxes
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=indices % self.num_classes)
        return batch_data_samples

    def extract_feat(self, batch_inputs: Tensor) -> Tensor:
        return self.model.base_model(pixel_values=batch_inputs).last_hidden_state

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None) -> tuple[Tensor, Tensor]:
        outputs = self.model(pixel_values=batch_inputs)
        return outputs.logits, outputs.pred_boxes

    def _outputs(self, images: Tensor, samples: SampleList, **arguments: Any) -> Any:
        if self.takes_mask:
            arguments["pixel_mask"] = mask = torch.zeros_like(images[:, 0], dtype=torch.long)
            for unpadded, sample in zip(mask, samples, strict=True):
                unpadded[: sample.img_shape[0], : sample.img_shape[1]] = 1
        return self.model(pixel_values=images, **arguments)

    def _frames(self, images: Tensor, samples: SampleList) -> Tensor:
        """``(B, 4)``: what a box's fractions refer to. That includes the padding, for a model that cannot mask it."""
        shapes = [sample.img_shape if self.takes_mask else images.shape[2:] for sample in samples]
        return upload([[shape[1], shape[0]] * 2 for shape in shapes], images)
