"""What a model says about one image."""

from typing import NamedTuple


class Detection(NamedTuple):
    name: str
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in the pixels of the upright image."""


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
