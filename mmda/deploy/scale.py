"""Finding, without labels, how much to enlarge an image so that a detector sees its objects at their usual size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmda.data.images import Header
from mmda.data.images.pictures import Picture
from mmda.data.tiles import Region, Zooms, cut_tiles, fitting_zoom
from mmda.deploy.found import NOTHING, SCORE, confident, sides
from mmda.deploy.tiled_detection import Detector
from mmda.errors import InputError

PROBES = 8
_PROBE_SIDE = 512
_LEAST_SPREAD = 0.35
_HEAD_START = 1.5
"""For the two natural readings of another size: the same field, and the same pixel size."""
_MOST_ZOOM, _MOST_REACH = 4, 8
_FEWEST_BOXES = 3
_USUAL_PURITY = 0.7
_TIE, _FAR_APART = 0.9, 2.5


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
    """The median of the square root of the boxes' areas."""
    spread: float = _LEAST_SPREAD
    """The deviation of its logarithm."""
    largest: float | None = None
    """The longer side of nearly the largest box."""
    purity: float | None = None
    """That of the model's own boxes: see `Evidence`."""

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> "ObjectScale":
        stored = facts.get("scale", {})
        return cls(**{**stored, "zooms": Zooms(stored.get("zooms", []))})

    def as_facts(self) -> dict[str, Any]:
        return dict(scale={**asdict(self), "zooms": list(self.zooms)})

    @classmethod
    def of(cls, images: Sequence[Any], zooms: Zooms, resize: Mapping, boxes: np.ndarray) -> "ObjectScale":
        """``images`` have a ``size`` and a ``pixel_size``, and ``boxes`` are their objects as the network saw them."""
        used = [zooms.of(image.size) or fitting_zoom(image.size, resize) for image in images]
        pairs = list(zip(images, used, strict=True))
        microns = [image.pixel_size / zoom for image, zoom in pairs if image.pixel_size]
        scale = cls(zooms, float(np.median(used)), float(np.median([max(image.size) * zoom for image, zoom in pairs])))
        scale.microns = float(np.median(microns)) if 2 * len(microns) > len(images) else None
        if len(boxes) >= _FEWEST_BOXES:
            logs = np.log(sides(boxes).prod(1).clip(min=1)) / 2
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
        distance = math.log(max(np.median(sides(boxes).prod(1)), 1) ** 0.5 / scale.object_side) / scale.spread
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


@dataclass(frozen=True)
class ZoomFinder:
    detector: Detector
    scale: ObjectScale

    def known(self, picture: Picture | Header) -> tuple[bool, float | None]:
        """Whether the zoom needs no search, and if so what it is. ``None`` stands for the model's own resizing."""
        scale = self.scale
        if scale.microns and picture.pixel_size:
            zoom = picture.pixel_size / scale.microns
            if not math.isclose(zoom, scale.zooms.of(picture.size) or self.fit(picture), rel_tol=0.1):
                return True, zoom
            return True, scale.zooms.of(picture.size)
        if scale.zooms:
            return scale.zooms.covers(picture.size), scale.zooms.of(picture.size)
        return self.fit(picture) > 1 / _HEAD_START, None

    def fit(self, picture: Picture | Header) -> float:
        return fitting_zoom(picture.size, self.detector.resize)

    def search(self, pictures: Sequence[Picture]) -> tuple[float | None, Evidence]:
        """The zoom of most merit for pictures of about one size. Raises `InputError` if two very different ones tie."""
        scale, fit = self.scale, float(np.median([self.fit(picture) for picture in pictures]))
        side = float(np.median([max(picture.size) for picture in pictures]))
        same_field = scale.field_side / side if scale.field_side and any(zoom for *_, zoom in scale.zooms) else fit
        natural = _distinct([same_field, *filter(None, [scale.pixel_zoom])])
        evidence = {zoom: self.probe(pictures, zoom) for zoom in natural}

        def merit(zoom: float) -> float:
            is_enough = zoom in natural or len(confident(evidence[zoom].found)) >= _FEWEST_BOXES
            return is_enough * evidence[zoom].merit(scale) * (_HEAD_START if zoom in natural else 1)

        if not evidence[max(natural, key=merit)].is_usual(scale):
            low, high = (min(natural) / 2, 2 * max(natural)) if scale.zooms else (fit, 2)
            ladder = (natural[-1] * 2.0**step for step in range(-12, 12))
            others = _distinct([*natural, *(z for z in ladder if low / 1.01 < z < 1.01 * min(high, _MOST_ZOOM))])
            evidence |= {zoom: self.probe(pictures, zoom) for zoom in others if zoom not in evidence}
            # The peak may lie beyond the ladder's end.
            while scale.object_side and (best := max(evidence, key=merit)) in (min(evidence), max(evidence)):
                further = best / 2 if best == min(evidence) else 2 * best
                if not merit(best) or not 1 / _MOST_REACH <= further / natural[-1] <= _MOST_REACH:
                    break
                evidence[further] = self.probe(pictures, further)
        best = max(evidence, key=merit)
        if not len(confident(evidence[best].found)):  # The probes were empty, so the finer view has more to show.
            best = max(natural)
        elif rival := _rival({zoom: merit(zoom) for zoom in evidence}, best):
            raise InputError(
                f"{pictures[0].path}: cannot tell the scale of its objects. The model does as well on it at {best:.3g} "
                f"times its size as at {rival:.3g} times. Give the right factor with --zoom."
            )
        return (None if best == fit else best), evidence[best]

    def probe(self, pictures: Sequence[Picture], zoom: float, most: int = PROBES) -> Evidence:
        """From at most so many windows, those with the most contrast among a few that are drawn at random."""
        side = min(_PROBE_SIDE, *self.detector.resize["scale"]) * (1 if self._has_small_objects else 2)
        pictures, windows = pictures[:most], []
        for picture in pictures:
            images = [
                picture.read(window, zoom) for window in _drawn_windows(picture, zoom, side, most // len(pictures))
            ]
            windows += sorted(images, key=lambda image: -image[::4, ::4].std((0, 1)).sum())[: most // len(pictures)]
        found = np.concatenate([NOTHING, *self.detector.unscaled(windows)])
        return Evidence(found, sum(image.shape[0] * image.shape[1] for image in windows))

    @property
    def _has_small_objects(self) -> bool:
        resize = self.detector.resize
        return not resize.get("keep_ratio") or (self.scale.object_side or 0) < min(_PROBE_SIDE, *resize["scale"]) / 3


def _drawn_windows(picture: Picture, zoom: float, side: int, needed: int) -> list[Region]:
    size = picture.size_at(zoom)
    tiles = cut_tiles(size, size if max(size) <= 1.5 * side else (side, side), side // 8)
    # Reading a window costs more the more it is shrunk, and then it is seldom blank.
    wanted = (3 if zoom > 0.25 else 1) * needed
    return [tiles[i].window for i in sorted(np.random.default_rng(0).permutation(len(tiles))[:wanted])]


def _distinct(zooms: Iterable[float]) -> list[float]:
    """Without those that lie near an earlier one."""
    kept: list[float] = []
    for zoom in zooms:
        if all(abs(math.log(zoom / other)) > math.log(1.3) for other in kept):
            kept.append(zoom)
    return kept


def _rival(merits: Mapping[float, float], best: float) -> float | None:
    """A very different zoom of nearly the same merit, on another peak. On one plateau, either would do."""
    for zoom, merit in merits.items():
        between = [other for place, other in merits.items() if min(zoom, best) < place < max(zoom, best)]
        is_apart = max(zoom / best, best / zoom) > _FAR_APART and not (between and min(between) > merit / 2)
        if is_apart and merit > _TIE * merits[best]:
            return zoom
    return None
