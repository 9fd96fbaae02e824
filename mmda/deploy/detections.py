"""A detector's boxes for pictures of any size, each at the scale that suits it."""

import math
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mmda.data.images.pictures import Picture
from mmda.deploy.found import confident, moved
from mmda.deploy.scale import Evidence, ObjectScale
from mmda.deploy.tiled_detection import Detector, TiledDetector
from mmda.deploy.zoom_search import ZoomFinder
from mmda.errors import InputError

type _Group = tuple[int, str | None]
"""Pictures that share a zoom: those of about one size, and for frames, of one video."""
_ODD_SHARE = 0.35
"""An image whose boxes have under this share of the merit that its size group showed gets a search of its own."""


class ScaledDetector:
    """Remembers the zoom that it found for each size of image, so one serves one stream of images."""

    def __init__(self, detector: Detector, facts: Mapping[str, Any], zoom: float | None, batch_size: int) -> None:
        self.detector, self.zoom, self.scale = detector, zoom, ObjectScale.from_facts(facts)
        self.finder = ZoomFinder(detector, self.scale)
        self.tiled = TiledDetector.for_objects(detector, self.scale.largest, batch_size)
        self.searched: dict[_Group, tuple[float | None, Evidence]] = {}
        """For each group of pictures: its zoom, and the evidence for that."""
        self.announced: set[str] = set()

    def __call__(self, pictures: Sequence[Picture]) -> list[np.ndarray]:
        """Each picture's boxes, in its own pixels."""
        # A search of its own would only repeat that of a new group which has no other picture.
        lone = {group for group, size in Counter(map(_group_of, pictures)).items() if size == 1} - set(self.searched)
        zooms = [self.zoom_for(picture, pictures) for picture in pictures]
        found = self.at(pictures, zooms)
        for index, (picture, zoom) in enumerate(zip(pictures, zooms, strict=True)):
            if _group_of(picture) not in lone and self._is_odd(picture, zoom, found[index]):
                zoom, found[index] = self._alone(picture, zoom, found[index])
            self._announce(picture, zoom)
        # A search in blank pictures, such as a video's first frames, says nothing about those that follow.
        self.searched = {group: own for group, own in self.searched.items() if len(confident(own[1].found))}
        return found

    def zoom_for(self, picture: Picture, among: Sequence[Picture]) -> float | None:
        """``None`` stands for the model's own resizing. Those of ``among`` that have about its size add evidence."""
        is_known, zoom = (True, self.zoom) if self.zoom else self.finder.known(picture)
        if is_known:
            return zoom
        if (group := _group_of(picture)) not in self.searched:
            alike = [other for other in among if _group_of(other) == group]
            self.searched[group] = self.finder.search(alike)
        return self.searched[group][0]

    def at(self, pictures: Sequence[Picture], zooms: Sequence[float | None]) -> list[np.ndarray]:
        """Each picture's boxes at its zoom."""
        plain = [picture for picture, zoom in zip(pictures, zooms, strict=True) if not zoom]
        images = [self._whole(picture) for picture in plain]
        fitted = iter(zip(images, self.detector.fitted(images), strict=True))
        results = []
        for picture, zoom in zip(pictures, zooms, strict=True):
            if not zoom:
                image, found = next(fitted)
                found = moved(found, np.divide(picture.size, image.shape[1::-1]))
                # A model that stores no scale keeps its predictions until its limit is in fact reached.
                if self.tiled.is_crowded(found) and (self.scale.zooms or len(found) >= self.detector.most_boxes):
                    zoom = self.finder.fit(picture)
            results.append(self.tiled(picture, zoom) if zoom else found)
        return results

    def _alone(self, picture: Picture, zoom: float | None, found: np.ndarray) -> tuple[float | None, np.ndarray]:
        """A zoom of the picture's own and the boxes there, if that is clearly better than its group's."""
        with suppress(InputError):  # Evidence that cannot tell does not overrule the group's.
            own, evidence = self.finder.search([picture])
            if own != zoom and _ODD_SHARE * evidence.merit(self.scale) > self._merit(picture, zoom, found):
                return own, self.at([picture], [own])[0]
        return zoom, found

    def _whole(self, picture: Picture) -> np.ndarray:
        """A picture that is larger than the training images is shrunk here, since ``Resize`` would alias it."""
        is_as_trained = self.finder.known(picture)[0] or not (self.scale.zooms or picture.by_region)
        return picture.whole(1 if is_as_trained and not picture.by_region else min(self.finder.fit(picture), 1))

    def _merit(self, picture: Picture, zoom: float | None, found: np.ndarray) -> float:
        zoom = zoom or self.finder.fit(picture)
        return Evidence(moved(found, zoom), math.prod(picture.size_at(zoom))).merit(self.scale)

    def _is_odd(self, picture: Picture, zoom: float | None, found: np.ndarray) -> bool:
        if self.zoom or picture.frame is not None or self.finder.known(picture)[0]:
            return False
        return self._merit(picture, zoom, found) < _ODD_SHARE * self.searched[_group_of(picture)][1].merit(self.scale)

    def _announce(self, picture: Picture, zoom: float | None) -> None:
        if self.zoom or (self.finder.known(picture) == (True, self.scale.zooms.of(picture.size))):
            return
        how = f"in tiles, at {zoom:.3g} times their size" if zoom else "whole, resized to the model's size"
        if (key := f"{_group_of(picture)} {how}") not in self.announced:
            self.announced.add(key)
            like = "{} x {}".format(*picture.size) + f", such as {picture.path}," * bool(picture.path)
            print(f"Note: images of {like} are read {how}. --zoom overrides that.", file=sys.stderr)


def _group_of(picture: Picture) -> _Group:
    return round(3 * math.log2(max(picture.size))), None if picture.frame is None else picture.path
