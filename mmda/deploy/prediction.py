"""What a model says about one image."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mmda.data.matching import Detection

USUAL_CUT = 0.5
"""For a class that has no cut of its own."""


class Point(NamedTuple):
    """A counted object, in the pixels of the upright image."""

    name: str
    x: float
    y: float


class ClassCount(NamedTuple):
    objects: float
    interval: tuple[float, float] | None = None


class Prediction(NamedTuple):
    path: str
    size: tuple[int, int]
    """Width and height."""
    detections: list[Detection] | None = None
    """Best first, down to a score of 0.05. ``None`` from a counting model."""
    count: float | None = None  # type: ignore[assignment]
    """Of all classes together. ``None`` from a detector."""
    interval: tuple[float, float] | None = None
    """The range that should hold the true count nine times in ten. Only from the recommended counter."""
    count_map: list[list[float]] | None = None
    """Rows of local counts, over the image, from the recommended counter. They add up to the count if no label was
    negative."""
    by_class: dict[str, ClassCount] | None = None
    """Each class's own count, from a counter of several classes."""
    points: list[Point] | None = None
    """Where the counted objects are. ``None`` from a detector, and from a counter that learnt from totals alone."""
    is_unfamiliar: bool = False
    """True if the image is unlike those that the counter was trained on. Its intervals are then wider."""
    frame: int | None = None
    """The number of a video's frame, from 0."""
    cuts: Mapping[str, float] | None = None
    """For each of a detector's classes, in the model's order, the score from which a box counts as an object."""

    def confident(self, min_score: float | None = None) -> list[Detection]:
        """The detections that reach their class's cut, or ``min_score`` if that is given."""
        cuts, usual = (self.cuts or {}, USUAL_CUT) if min_score is None else ({}, min_score)
        return [found for found in self.detections or () if found.score >= cuts.get(found.name, usual)]

    def at_cuts(self) -> "Prediction":
        """This prediction with only its `confident` detections."""
        return self if self.detections is None else self._replace(detections=self.confident())

    def to_supervision(self, min_score: float | None = None) -> Any:
        """The `confident` detections as ``supervision.Detections``. A counter's points become boxes of no size."""
        import supervision

        if self.detections is None and self.points is None:
            raise ValueError("This counter learnt from totals alone, so it has no objects to convert.")
        found = self.confident(min_score) + [Detection(name, 1, (x, y, x, y)) for name, x, y in self.points or ()]
        names = [detection.name for detection in found]
        classes = list(self.cuts or self.by_class or sorted(set(names)))
        return supervision.Detections(
            xyxy=np.array([detection.box for detection in found], np.float32).reshape(-1, 4),
            confidence=np.array([detection.score for detection in found], np.float32),
            class_id=np.array([classes.index(name) for name in names], int),
            data=dict(class_name=np.array(names, str)),
        )
