"""Counts, points and boxes as one kind of label."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mmda.data.annotations import Annotations, Record, narrowed
from mmda.data.datasets import CountedImages
from mmda.errors import InputError
from mmda.registry import DATASETS


@DATASETS.register_module()
class MarkedImages(CountedImages):
    """`CountedImages` that keep what else their labels say. Each image may have another kind of label.

    Beside ``gt_count``, an image has ``marks`` if it has points or boxes: rows of x, y, the class's index and the root
    of the box's area, which is 0 for a point. It has ``class_counts`` if its labels tell ``classes`` apart.
    If some boxes are ``ignored``, it has their corners, and those of the ``counted`` ones.

    Args:
        classes: The names to count apart, in any letter case. Labels that have all of them lose their other classes.
            Any other labels give only the total.
        with_marks: ``False`` reduces points and boxes to counts.
        with_sizes: ``False`` reduces boxes to their centres.
    """

    def __init__(
        self, path: str, *, classes: Sequence[str] = (), with_marks: bool = True, with_sizes: bool = True, **kwargs: Any
    ) -> None:
        self.classes, self.with_marks, self.with_sizes = list(classes), with_marks, with_sizes
        super().__init__(path, **kwargs)

    def labels(self, annotations: Annotations) -> list[dict]:
        annotations = replace(annotations, records=narrowed(annotations.records, self.classes)[0])
        totals = super().labels(annotations)
        if negative := next((r for r in annotations.records if min([r.objects, *r.named_counts.values()]) < 0), None):
            raise InputError(
                f"{annotations.origin}: the count of {negative.path} is negative. For numbers that are not counts, "
                "use --method fine_tune."
            )
        self._metainfo["classes"] = tuple(self.classes)
        indices = {name.casefold(): index for index, name in enumerate(self.classes)}
        # A dataset that lacks one of the classes may have left it unlabelled, or under another name.
        if len(indices) < 2 or indices.keys() != {name.casefold() for name in counted_classes(annotations)}:
            indices = {}
        return [
            total | self._details(record, indices) | dict(pixel_size=annotations.headers[record.path].pixel_size)
            for record, total in zip(annotations.records, totals, strict=True)
        ]

    def _details(self, record: Record, indices: dict[str, int]) -> dict[str, Any]:
        details: dict[str, Any] = dict(size=record.size, marks=None, class_counts=None)
        named = record.named_counts
        if indices and math.isclose(sum(named.values()), record.objects):
            details["class_counts"] = [0.0] * len(indices)
            for name in filter(named.get, named):
                details["class_counts"][indices[name.casefold()]] += named[name]
        if any(box.ignore for box in record.boxes):
            details["ignored"], details["counted"] = (
                [box[1:5] for box in record.boxes if bool(box.ignore) == ignore] for ignore in (True, False)
            )
        if self.with_marks and record.count is None:
            marks = [(point.name, point.x, point.y, 0.0) for point in record.points]
            for name, x1, y1, x2, y2, *_ in (box for box in record.boxes if not box.ignore):
                marks.append((name, (x1 + x2) / 2, (y1 + y2) / 2, self.with_sizes * math.sqrt((x2 - x1) * (y2 - y1))))
            rows = [(x, y, indices.get(name.casefold(), 0), side) for name, x, y, side in marks]
            details["marks"] = np.array(rows, np.float32).reshape(-1, 4)
        return details


def counted_classes(annotations: Annotations) -> list[str]:
    """The classes of which the labels have at least one object, each under its first spelling."""
    present = {name for record in annotations.records for name, count in record.named_counts.items() if count}
    spellings: dict[str, str] = {}
    for name in (name for name in annotations.classes if name in present):
        spellings.setdefault(name.casefold(), name)
    return list(spellings.values())


def neighbour_distances(marks: np.ndarray | None) -> np.ndarray:
    """From each of an image's ``marks`` to the nearest other one."""
    return np.empty(0) if marks is None or len(marks) < 2 else KDTree(marks[:, :2]).query(marks[:, :2], 2)[0][:, 1]
