"""A dataset in a few numbers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmda.data.annotations import Annotations


def summarise(annotations: Annotations) -> dict[str, Any]:
    records = annotations.records
    boxes = [box for record in records for box in record.boxes if not box.ignore]
    per_image = [record.objects for record in records]
    sizes = Counter("{} x {}".format(*record.size) for record in records if record.size)
    summary: dict[str, Any] = dict(format=annotations.format, images=len(records), objects=_tidy(math.fsum(per_image)))
    summary["commonest_sizes"] = dict(sizes.most_common(3))
    if any(per_image):
        summary["objects_per_image"] = _spread(per_image)
    by_class: Counter[str] = Counter(box.name for box in boxes)
    for record in records:
        by_class.update(record.class_counts or [point.name for point in record.points if point.name])
    summary["classes"] = dict.fromkeys(annotations.classes, 0) | {name: _tidy(n) for name, n in by_class.items()}
    if boxes:
        summary["box_side_in_pixels"] = _spread(
            [round(math.sqrt(abs((b.x2 - b.x1) * (b.y2 - b.y1))), 1) for b in boxes if math.isfinite(sum(b[1:5]))]
        )
        summary["ignored_boxes"] = sum(len(record.boxes) for record in records) - len(boxes)
    return dict(summary, notes=annotations.notes, problems=annotations.problems)


def _spread(values: Sequence[float]) -> dict[str, float]:
    return dict(
        zip(("least", "median", "most"), map(_tidy, np.percentile(values or [0], (0, 50, 100)).tolist()), strict=True)
    )


def _tidy(number: float) -> float:
    return int(number) if number % 1 == 0 else round(number, 6)
