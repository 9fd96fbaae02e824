"""Per-class AP at IoU 0.5, under the rules that the papers use and that of `mmda evaluate`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmdet.evaluation.functional.mean_ap import average_precision, tpfp_default
from mmengine.evaluator import BaseMetric

from mmda.data.annotations import Box
from mmda.data.matching import COCO_MOST_BOXES, Detection, Ranking, most_scored
from mmda.errors import InputError
from mmda.registry import METRICS

RULES = ("coco", "evaluate", "voc", "voc07")


class ClassBoxes(NamedTuple):
    """One class in one image. ``found`` has a fifth column of scores."""

    found: np.ndarray
    truth: np.ndarray
    ignored: np.ndarray


@METRICS.register_module()
class AP50Metric(BaseMetric):
    """``AP50`` and ``AP50/<class>``, in percent. Classes with no ground truth are left out.

    Args:
        rule: ``"coco"`` samples 101 recalls, with crowd regions. ``"evaluate"`` is the same, but scores all boxes
            if any image has over 100 objects of a class. ``"voc"`` is the area under the curve and ``"voc07"`` samples
            11 recalls; both add one pixel to box sizes and ignore difficult objects.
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
        classes = {
            name: [ClassBoxes(*(boxes[labels == label] for boxes, labels in image)) for image in results]
            for label, name in enumerate(self.dataset_meta["classes"])
        }
        truth = (_true_boxes(image) for images in classes.values() for image in images)
        most = most_scored(truth) if self.rule == "evaluate" else COCO_MOST_BOXES
        scores = {
            f"AP50/{name}": 100 * (_voc_ap(images, self.rule) if "voc" in self.rule else _coco_ap(images, most))
            for name, images in classes.items()
            if any(len(image.truth) for image in images)
        }
        return {"AP50": float(np.mean(list(scores.values()))), **scores} if scores else {}


def _voc_ap(images: list[ClassBoxes], rule: str) -> float:
    hits, misses = np.concatenate([tpfp_default(*image, use_legacy_coordinate=True) for image in images], axis=2)[:, 0]
    order = np.argsort(-np.concatenate([image.found[:, 4] for image in images]))
    hits, misses = hits[order].cumsum(dtype=float), misses[order].cumsum(dtype=float)
    recall = hits / sum(len(image.truth) for image in images)
    precision = hits / np.maximum(hits + misses, 1)
    return float(average_precision(recall, precision, "area" if rule == "voc" else "11points"))


def _coco_ap(images: list[ClassBoxes], most: int | None) -> float:
    ranked = (image.found[np.argsort(-image.found[:, 4], kind="stable")].tolist() for image in images)
    found = [[Detection("", score, tuple(box)) for *box, score in rows] for rows in ranked]
    return float(Ranking.of("", found, list(map(_true_boxes, images)), most=most).average_precisions()[0])


def _true_boxes(image: ClassBoxes) -> list[Box]:
    ignored = [Box("", *box)._replace(ignore=True) for box in image.ignored.tolist()]
    return [Box("", *box) for box in image.truth.tolist()] + ignored
