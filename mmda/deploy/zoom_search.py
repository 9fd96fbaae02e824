"""Finding, without labels, how much to enlarge an image so that a detector sees its objects at their usual size."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mmda.data.images import Header
from mmda.data.images.pictures import Picture
from mmda.data.tiles import Region, cut_tiles, fitting_zoom
from mmda.deploy.found import NOTHING, confident
from mmda.deploy.scale import FEWEST_BOXES, Evidence, ObjectScale
from mmda.deploy.tiled_detection import Detector
from mmda.errors import InputError

PROBES = 8
_PROBE_SIDE = 512
_HEAD_START = 1.5
"""For the two natural readings of another size: the same field, and the same pixel size."""
_MOST_ZOOM, _MOST_REACH = 4, 8
_LEAST_PURITY = 0.3
_TIE, _FAR_APART = 0.9, 2.5


class _Window(NamedTuple):
    picture: Picture
    region: Region
    image: np.ndarray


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
        trials = _Trials(
            _distinct([same_field, *filter(None, [scale.pixel_zoom])]), scale, partial(self.probe, pictures)
        )
        if not trials.evidence[trials.best].is_usual(scale):
            trials.climb(*((min(trials.natural) / 2, 2 * max(trials.natural)) if scale.zooms else (fit, 2)))
            trials.refine()
            trials.replay(partial(self._probe_again, pictures))
        if rival := trials.rival():  # Perhaps only because nothing between them has been tried.
            trials.add([math.sqrt(rival * trials.best)])
        best = trials.best
        if not len(confident(trials.evidence[best].found)):  # If the probes are empty, the finer view may show more.
            best = max(trials.natural)
        elif rival := trials.rival():
            raise InputError(
                f"{pictures[0].path}: cannot tell the scale of its objects. The model does as well on it at {best:.3g} "
                f"times its size as at {rival:.3g} times. Give the right factor with --zoom."
            )
        return (None if best == fit else best), trials.evidence[best]

    def probe(self, pictures: Sequence[Picture], zoom: float, most: int = PROBES) -> Evidence:
        """From at most so many windows, those with the most contrast among a few that are drawn at random."""
        return self._evidence([image for *_, image in self._windows(pictures, zoom, most)])

    def _probe_again(self, pictures: Sequence[Picture], probed: float, zoom: float) -> Evidence:
        """The evidence at ``zoom`` from the parts of the pictures that the probe at another zoom has seen.

        Where it can, each stays in one piece, since a transformer's scores depend on what else is in view.
        """
        images, side = [], max(self._side, min(self.detector.resize["scale"]))
        for picture, window, _ in self._windows(pictures, probed, PROBES):
            factors = np.divide(picture.size_at(zoom), picture.size_at(probed))
            start, end = (np.reshape(window, (2, 2)) * factors).round().astype(int)
            for part in self._cut(tuple((end - start).clip(min=1).tolist()), side):
                images.append(picture.read(tuple((part + np.tile(start, 2)).tolist()), zoom))
        return self._evidence(images)

    def _windows(self, pictures: Sequence[Picture], zoom: float, most: int) -> Iterator[_Window]:
        if len(pictures) > most:
            pictures = sorted(pictures, key=lambda picture: -picture.detail.mean())[:most]
        for picture in pictures:
            needed = most // len(pictures)
            regions = _drawn_windows(picture, zoom, self._cut(picture.size_at(zoom), self._side), needed)
            windows = [_Window(picture, region, picture.read(region, zoom)) for region in regions]
            yield from sorted(windows, key=lambda window: -window.image[::4, ::4].std((0, 1)).sum())[:needed]

    def _cut(self, size: tuple[int, int], side: int) -> list[Region]:
        """What is a little larger than ``side`` stays whole, unless a network of a fixed size would shrink it."""
        resize = self.detector.resize
        is_whole = max(size) <= 1.5 * side and (resize.get("keep_ratio") or np.less_equal(size, resize["scale"]).all())
        return [tile.window for tile in cut_tiles(size, size if is_whole else (side, side), side // 8)]

    def _evidence(self, images: Sequence[np.ndarray]) -> Evidence:
        found = np.concatenate([NOTHING, *self.detector.unscaled(images)])
        return Evidence(found, sum(image.shape[0] * image.shape[1] for image in images))

    @property
    def _side(self) -> int:
        return min(_PROBE_SIDE, *self.detector.resize["scale"]) * (1 if self._has_small_objects else 2)

    @property
    def _has_small_objects(self) -> bool:
        resize = self.detector.resize
        return not resize.get("keep_ratio") or (self.scale.object_side or 0) < min(_PROBE_SIDE, *resize["scale"]) / 3


def _drawn_windows(picture: Picture, zoom: float, windows: list[Region], needed: int) -> list[Region]:
    # Reading a window costs more the more it is shrunk, and then it is seldom blank.
    wanted = (3 if zoom > 0.25 else 1) * needed
    if len(windows) <= wanted:
        return windows
    # In proportion to their detail, since a slide may be blank but for one small part.
    weights = picture.detail_in(windows, zoom) + 1e-6
    drawn = np.random.default_rng(0).choice(len(windows), wanted, replace=False, p=weights / weights.sum())
    return [windows[index] for index in sorted(drawn)]


def _distinct(zooms: Iterable[float]) -> list[float]:
    """Without those that lie near an earlier one."""
    kept: list[float] = []
    for zoom in zooms:
        if all(abs(math.log(zoom / other)) > math.log(1.3) for other in kept):
            kept.append(zoom)
    return kept


class _Trials:
    """The evidence at each zoom that has been tried, starting with the ``natural`` ones."""

    def __init__(self, natural: list[float], scale: ObjectScale, probe: Callable[[float], Evidence]) -> None:
        self.natural, self.scale, self.probe = natural, scale, probe
        self.evidence = {zoom: probe(zoom) for zoom in natural}

    @property
    def best(self) -> float:
        return max(self.evidence, key=self.merit)

    def merit(self, zoom: float) -> float:
        """Another zoom than a natural one needs sure boxes, or a model that is blind at every scale would wander."""
        evidence = self.evidence[zoom]
        if zoom in self.natural:
            return _HEAD_START * evidence.merit(self.scale)
        is_sure = evidence.purity >= (self.scale.purity or _LEAST_PURITY) / 2
        return evidence.merit(self.scale) if is_sure and len(confident(evidence.found)) >= FEWEST_BOXES else 0

    def add(self, zooms: Iterable[float]) -> None:
        self.evidence |= {
            zoom: self.probe(zoom) for zoom in _distinct([*self.evidence, *zooms]) if zoom not in self.evidence
        }

    def climb(self, low: float, high: float) -> None:
        """Try every factor of 2 between these, and go on while the best is at an end."""
        start = self.natural[-1]
        self.add(
            z for z in (start * 2.0**step for step in range(-12, 12)) if low / 1.01 < z < 1.01 * min(high, _MOST_ZOOM)
        )
        while (
            self.scale.object_side
            and self.merit(best := self.best)
            and best in (min(self.evidence), max(self.evidence))
        ):
            further = best / 2 if best == min(self.evidence) else 2 * best
            if not 1 / _MOST_REACH <= further / start <= _MOST_REACH:
                return
            self.add([further])

    def refine(self) -> None:
        """If the best zoom is not a natural one, try halfway to its better neighbour: the peak may lie between."""
        if (best := self.best) not in self.natural:
            zooms = sorted(self.evidence)
            neighbours = [zoom for zoom in zooms if abs(zooms.index(zoom) - zooms.index(best)) == 1]
            self.add([math.sqrt(best * max(neighbours, key=self.merit))])

    def replay(self, probe_again: Callable[[float, float], Evidence]) -> None:
        """Try the natural zooms near the best one on its windows: it may have won only since they held more objects."""
        best = self.best
        for zoom in self.natural:
            if 1 < max(zoom / best, best / zoom) < _FAR_APART:
                self.evidence[zoom] = probe_again(best, zoom)

    def rival(self) -> float | None:
        """A very different zoom of nearly the best merit, on another peak. On one plateau, either would do."""
        best = self.best
        for zoom in self.evidence:
            between = [self.merit(other) for other in self.evidence if min(zoom, best) < other < max(zoom, best)]
            is_one_plateau = between and _HEAD_START * min(between) > self.merit(zoom) / 2
            if (
                max(zoom / best, best / zoom) > _FAR_APART
                and not is_one_plateau
                and self.merit(zoom) > _TIE * self.merit(best)
            ):
                return zoom
        return None
