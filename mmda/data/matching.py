"""Pairing a detector's boxes with the true ones, by COCO's rules."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from mmda.data.annotations import Box

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
FALSE, IGNORED = -1, -2
COCO_MOST_BOXES = 100
_PAIRS_AT_ONCE = 2**20


class Detection(NamedTuple):
    name: str
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in the pixels of the upright image."""


def most_scored(truth: Iterable[Sequence[Box]]) -> int | None:
    """As in COCO, an image's best 100 boxes of a class count. If an image has more objects than that, all do."""
    crowd = max(max(Counter(box.name for box in boxes).values(), default=0) for boxes in truth)
    return None if crowd > COCO_MOST_BOXES else COCO_MOST_BOXES


def _overlaps(found: np.ndarray, truth: np.ndarray, is_ignored: np.ndarray) -> np.ndarray:
    """``(D, G)`` IoUs. Against an ignored box, such as a crowd, it is the share of the detection that lies inside."""
    ours, theirs = found[:, None], truth[None]
    shared = (np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])).clip(0).prod(-1)
    our_areas, their_areas = ((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (ours, theirs))
    unions = np.where(is_ignored, our_areas, our_areas + their_areas - shared)
    return shared / np.maximum(unions, 1e-12)


def match(
    found: Sequence[Detection], truth: Sequence[Box], thresholds: Sequence[float] | np.ndarray = (0.5,)
) -> np.ndarray:
    """``(D, T)``: at each IoU threshold, the position of each detection's true box, or `FALSE` or `IGNORED`.

    ``found`` is best first. Each in turn takes the free box of its class that it overlaps most, so the pairs above any
    score do not depend on the detections below it.
    """
    needed, pairs = np.asarray(thresholds)[:, None], np.full((len(found), len(thresholds)), FALSE)
    if not found or not truth:
        return pairs
    is_ignored = np.array([box.ignore for box in truth])
    is_free = np.tile(~is_ignored, (len(needed), 1))
    for index, near, ious in _neighbours(found, truth, needed.min()):
        reaches = ious >= needed
        candidates = ious * (reaches & is_free[:, near])
        best, is_hit = near[candidates.argmax(1)], candidates.any(1)
        pairs[index] = np.where(is_hit, best, np.where((reaches & is_ignored[near]).any(1), IGNORED, FALSE))
        is_free[is_hit, best[is_hit]] = False
    return pairs


def _neighbours(
    found: Sequence[Detection], truth: Sequence[Box], least: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each detection that has any: its position, and the positions and IoUs of the near boxes of its class."""
    names, corners = np.array([box.name for box in truth]), np.array([box[1:5] for box in truth], float)
    is_ignored, step = np.array([box.ignore for box in truth]), _PAIRS_AT_ONCE // len(truth) + 1
    for start in range(0, len(found), step):
        block = found[start : start + step]
        ious = _overlaps(np.array([detection.box for detection in block], float), corners, is_ignored)
        ious *= np.array([detection.name for detection in block])[:, None] == names
        for row in np.flatnonzero(ious.max(1) >= least).tolist():
            near = np.flatnonzero(ious[row] >= least)[::-1]  # Of equal overlaps, pycocotools takes the last.
            yield start + row, near, ious[row, near]


class Outcome(NamedTuple):
    """One image's confident boxes and true objects, at an IoU of 0.5."""

    right: list[Detection]
    false: list[Detection]
    missed: list[Box]

    @classmethod
    def of(cls, found: Sequence[Detection], truth: Sequence[Box]) -> Self:
        pairs = match(found, truth)[:, 0].tolist()
        taken = set(pairs)
        return cls(
            [detection for detection, pair in zip(found, pairs, strict=True) if pair >= 0],
            [detection for detection, pair in zip(found, pairs, strict=True) if pair == FALSE],
            [box for index, box in enumerate(truth) if index not in taken and not box.ignore],
        )

    def confusions(self) -> list[tuple[str | None, str | None]]:
        """A true and a predicted class for each object and box. ``None`` is the background.

        A false box on a missed object of another class counts as one confusion of the two.
        """
        nameless = [found._replace(name="") for found in self.false], [box._replace(name="") for box in self.missed]
        pairs = match(*nameless)[:, 0].tolist()
        taken = set(pairs)
        return [
            *((found.name, found.name) for found in self.right),
            *((self.missed[i].name if i >= 0 else None, box.name) for box, i in zip(self.false, pairs, strict=True)),
            *((box.name, None) for index, box in enumerate(self.missed) if index not in taken),
        ]


class Ranking(NamedTuple):
    """One class's detections in a set of images, best first."""

    scores: np.ndarray
    images: np.ndarray
    """The position of each detection's image."""
    pairs: np.ndarray
    """``(D, T)``, as `match` gives them."""
    objects: np.ndarray
    """The number of true objects in each image."""

    @classmethod
    def of(
        cls,
        name: str,
        found: Sequence[Sequence[Detection]],
        truth: Sequence[Sequence[Box]],
        thresholds: Sequence[float] | np.ndarray = (0.5,),
        most: int | None = None,
    ) -> "Ranking":
        """Of each image's detections of the class ``name``, the best ``most`` take part."""
        ours = [[detection for detection in image if detection.name == name][:most] for image in found]
        theirs = [[box for box in image if box.name == name] for image in truth]
        scores = np.array([detection.score for image in ours for detection in image])
        images = np.repeat(np.arange(len(ours)), list(map(len, ours)))
        pairs = np.concatenate([match(*image, thresholds) for image in zip(ours, theirs, strict=True)])
        order = np.argsort(-scores, kind="stable")
        objects = np.array([sum(not box.ignore for box in image) for image in theirs])
        return cls(scores[order], images[order], pairs[order], objects)

    def curves(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """``(T, D)`` recall and precision, down to each detection. An image counts ``weights`` times."""
        weights = np.ones(len(self.objects)) if weights is None else weights
        hits, false = ((flags.T * weights[self.images]).cumsum(1) for flags in (self.pairs >= 0, self.pairs == FALSE))
        return hits / max(self.objects @ weights, 1), hits / np.maximum(hits + false, 1)

    def average_precisions(self, weights: np.ndarray | None = None) -> np.ndarray:
        """``(T,)``: the mean, over 101 recalls, of the best precision at or beyond each. NaN with no true object."""
        if not (self.objects.sum() if weights is None else self.objects @ weights):
            return np.full(self.pairs.shape[1], np.nan)
        recalls, precisions = self.curves(weights)
        envelopes = np.maximum.accumulate(np.pad(precisions, ((0, 0), (0, 1)))[:, ::-1], 1)[:, ::-1]
        steps = np.linspace(0, 1, 101)
        return np.array(
            [best[recall.searchsorted(steps)].mean() for recall, best in zip(recalls, envelopes, strict=True)]
        )

    def f1_at(self, cuts: np.ndarray) -> np.ndarray:
        """At the first IoU threshold, for each of ``cuts``."""
        passing = self.scores >= cuts[:, None]
        hits, false = (passing @ flags.astype(float) for flags in (self.pairs[:, 0] >= 0, self.pairs[:, 0] == FALSE))
        return 2 * hits / np.maximum(hits + false + self.objects.sum(), 1)
