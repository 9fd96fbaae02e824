"""The size at which a detector knows its objects, and how well a set of boxes fits that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from mmda.data.tiles import Zooms, fitting_zoom
from mmda.deploy.found import SCORE, confident, sides

FEWEST_BOXES = 3
_LEAST_SPREAD = 0.35
_USUAL_PURITY = 0.7


@dataclass
class ObjectScale:
    """What a detector was trained on, stored with it as the fact ``scale``. Lengths are in the network's pixels."""

    zooms: Zooms = field(default_factory=lambda: Zooms([]))
    """The sizes of those images, and how much they were enlarged."""
    pixel_zoom: float | None = None
    """The median of that."""
    field_side: float | None = None
    """The median longer side that it gave."""
    microns: float | None = None
    """Per pixel of the network, if the files said."""
    object_side: float | None = None
    """The median of the boxes' longer sides. An object that a window cuts loses area, but mostly keeps that side."""
    spread: float = _LEAST_SPREAD
    """The deviation of its logarithm."""
    largest: float | None = None
    """The longer side of nearly the largest box."""
    purity: float | None = None
    """That of the model's own boxes: see `Evidence`."""

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Self:
        stored = facts.get("scale", {})
        return cls(**{**stored, "zooms": Zooms(stored.get("zooms", []))})

    def as_facts(self) -> dict[str, Any]:
        return dict(scale={**asdict(self), "zooms": list(self.zooms)})

    @classmethod
    def of(cls, images: Sequence[Any], zooms: Zooms, resize: Mapping, boxes: np.ndarray) -> Self:
        """``images`` have a ``size`` and a ``pixel_size``, and ``boxes`` are their objects as the network saw them."""
        used = [zooms.of(image.size) or fitting_zoom(image.size, resize) for image in images]
        pairs = list(zip(images, used, strict=True))
        microns = [image.pixel_size / zoom for image, zoom in pairs if image.pixel_size]
        scale = cls(zooms, float(np.median(used)), float(np.median([max(image.size) * zoom for image, zoom in pairs])))
        scale.microns = float(np.median(microns)) if 2 * len(microns) > len(images) else None
        if len(boxes) >= FEWEST_BOXES:
            logs = np.log(sides(boxes).max(1).clip(min=1))
            scale.object_side, scale.spread = math.exp(np.median(logs)), max(float(logs.std()), _LEAST_SPREAD)
            scale.largest = float(np.percentile(sides(boxes).max(1), 99))
        return scale


class Evidence(NamedTuple):
    """A detector's boxes, in the network's pixels, in an ``area`` of so many of them."""

    found: np.ndarray
    area: float

    @property
    def purity(self) -> float:
        """``sum(score^4) / sum(score)``. At a wrong scale, a detector's scores are middling."""
        return float((self.found[:, SCORE] ** 4).sum() / max(self.found[:, SCORE].sum(), 1e-9))

    def likeness(self, scale: ObjectScale) -> float:
        """1 if the confident boxes have the usual median size. It falls as a Gaussian of the logarithms' difference."""
        if not scale.object_side or not len(boxes := confident(self.found)):
            return 1
        distance = math.log(max(np.median(sides(boxes).max(1)), 1) / scale.object_side) / scale.spread
        return math.exp(-(distance**2) / 2)

    def merit(self, scale: ObjectScale) -> float:
        """Purity, times likeness, times the root of the share of the area that sure boxes cover.

        A share of the area does not depend on the zoom, as a count of boxes would: fragments add to that.
        """
        cover = (self.found[:, SCORE] ** 4 * sides(self.found).prod(1)).sum() / self.area
        return self.purity * self.likeness(scale) * math.sqrt(max(cover, 0))

    def is_usual(self, scale: ObjectScale) -> bool:
        """True if the boxes are about as sure and as large as in the training images."""
        if not scale.purity or not len(confident(self.found)):
            return False
        return self.purity > _USUAL_PURITY * scale.purity and self.likeness(scale) > 0.6
