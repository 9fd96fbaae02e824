"""Per-class AP at IoU 0.5, under the three rules that the papers use."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmdet.evaluation.functional.mean_ap import average_precision, tpfp_default
from mmengine.evaluator import BaseMetric
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmda.errors import InputError
from mmda.registry import METRICS

RULES = ("coco", "voc", "voc07")


class ClassBoxes(NamedTuple):
    """One class in one image. ``found`` has a fifth column of scores."""

    found: np.ndarray
    truth: np.ndarray
    ignored: np.ndarray


@METRICS.register_module()
class AP50Metric(BaseMetric):
    """``AP50`` and ``AP50/<class>``, in percent. Classes with no ground truth are left out.

    Args:
        rule: ``"coco"`` samples 101 recalls, with crowd regions. ``"voc"`` is the area under the curve and ``"voc07"``
            samples 11 recalls; both add one pixel to box sizes and ignore difficult objects.
    """

    def __init__(self, rule: str, prefix: str = "", **kwargs: Any) -> None:
        if rule not in RULES:
            raise InputError(f"Unknown AP rule {rule!r}. Choose from: {', '.join(RULES)}.")
        self.default_prefix = prefix
        super().__init__(**kwargs)
        self.rule = rule

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            parts = [sample["pred_instances"], sample["gt_instances"], sample["ignored_instances"]]
            boxes = [part["bboxes"].cpu().numpy() for part in parts]
            boxes[0] = np.column_stack([boxes[0], parts[0]["scores"].cpu().numpy()])
            self.results.append([(box, part["labels"].cpu().numpy()) for box, part in zip(boxes, parts, strict=True)])

    def compute_metrics(self, results: list) -> dict[str, float]:
        scores = {}
        for label, name in enumerate(self.dataset_meta["classes"]):
            images = [ClassBoxes(*(boxes[labels == label] for boxes, labels in image)) for image in results]
            if any(len(image.truth) for image in images):
                ap = _coco_ap(images) if self.rule == "coco" else _voc_ap(images, self.rule)
                scores[f"AP50/{name}"] = 100 * ap
        return {"AP50": float(np.mean(list(scores.values()))), **scores} if scores else {}


def _voc_ap(images: list[ClassBoxes], rule: str) -> float:
    hits, misses = np.concatenate([tpfp_default(*image, use_legacy_coordinate=True) for image in images], axis=2)[:, 0]
    order = np.argsort(-np.concatenate([image.found[:, 4] for image in images]))
    hits, misses = hits[order].cumsum(dtype=float), misses[order].cumsum(dtype=float)
    recall = hits / sum(len(image.truth) for image in images)
    precision = hits / np.maximum(hits + misses, 1)
    return float(average_precision(recall, precision, "area" if rule == "voc" else "11points"))


def _coco_ap(images: list[ClassBoxes]) -> float:
    truth = [(i, box, 0) for i, image in enumerate(images) for box in image.truth]
    crowds = [(i, box, 1) for i, image in enumerate(images) for box in image.ignored]
    found = [(i, box, 0) for i, image in enumerate(images) for box in image.found]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_as_coco(truth + crowds, len(images)), _as_coco(found, len(images)), "bbox")
        settings = evaluation.params
        settings.iouThrs, settings.maxDets, settings.areaRng = np.array([0.5]), [100], settings.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def _as_coco(boxes: list[tuple[int, np.ndarray, int]], num_images: int) -> COCO:
    annotations = []
    for number, (image_id, box, crowd) in enumerate(boxes, start=1):
        x1, y1, x2, y2, *score = box.tolist()
        geometry = dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
        annotations.append(
            dict(id=number, image_id=image_id, category_id=0, iscrowd=crowd, score=sum(score), **geometry)
        )
    coco = COCO()
    coco.dataset = dict(
        images=[dict(id=i) for i in range(num_images)], categories=[dict(id=0)], annotations=annotations
    )
    coco.createIndex()
    return coco
