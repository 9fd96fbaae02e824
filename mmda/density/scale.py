"""How much to enlarge an image, so that its objects are as large as those that a counter was trained on."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mmda.data.images.pictures import Picture
from mmda.data.tiles import Region, cut_tiles
from mmda.density.familiarity import novelty, window_descriptors
from mmda.density.tiling import Network

_SIZE_TOLERANCE = 1.15
_MOST_PIXEL_RATIO = 12
_PROBE_SIDE, _BLANK_SHARE = 384, 0.1
_MOST_REDUCTION, _LARGEST_FIELD = 8, 128e6
_HANDICAP = 1.3
"""How much better than the two natural readings a zoom between them must look."""
_CLEAR_LEAD = 1.15


class Scale(NamedTuple):
    """The size of a counter's training images, and the zoom at which it saw them."""

    zoom: float
    side: float
    """The median root of their areas."""
    sides: tuple[float, float]
    """The least and the greatest of those roots."""
    same_field: bool = False
    """True if the larger ones show the same field more finely, and not a wider one."""
    pixel_size: float | None = None
    """In microns, if all their files say."""

    def zoom_for(self, size: tuple[int, int], pixel_size: float | None = None) -> float | None:
        """The zoom that follows from an image's metadata or size. ``None`` if it is unlike the training images."""
        # A pixel size far from the training images' is more likely a placeholder, such as 72 dpi.
        if (
            pixel_size
            and self.pixel_size
            and 1 / _MOST_PIXEL_RATIO <= pixel_size / self.pixel_size <= _MOST_PIXEL_RATIO
        ):
            return self.zoom * pixel_size / self.pixel_size
        side = math.sqrt(size[0] * size[1])
        if not self.sides[0] / _SIZE_TOLERANCE <= side <= self.sides[1] * _SIZE_TOLERANCE:
            return None
        return self.zoom * self.side / side if self.same_field else self.zoom


class Reading(NamedTuple):
    """What a few windows of an image show at one zoom."""

    zoom: float
    novelty: float
    objects: float
    """Extrapolated to the whole image."""


def find_zoom(picture: Picture, network: Network, facts: Mapping[str, Any]) -> tuple[float, Reading | None]:
    """The zoom at which an image looks most like the training images, and any rival that cannot be ruled out.

    An image of another size may have the same pixel size as they, or show the same field. Those two readings are
    compared, with a few between them. A rival looks about as familiar as the best, but gives another count.
    """
    scale = Scale(**facts["scale"])
    if zoom := scale.zoom_for(picture.size, picture.pixel_size):
        return zoom, None
    area = picture.size[0] * picture.size[1]
    field = scale.zoom * scale.side / math.sqrt(area)
    furthest = max(field, scale.zoom / _MOST_REDUCTION)
    rungs = min(round(2 * abs(math.log2(furthest / scale.zoom))), 4)
    natural = [_reading(picture, z, network, facts) for z in (scale.zoom, field)[: 1 + (area <= _LARGEST_FIELD)]]
    between = (_reading(picture, z, network, facts) for z in np.geomspace(scale.zoom, furthest, rungs + 1)[1:-1])
    familiar = [other._replace(novelty=_HANDICAP * other.novelty) for other in between if other.novelty <= 1]
    best, *others = sorted(natural + familiar, key=lambda reading: reading.novelty)
    rivals = (other for other in others if other in natural and _is_rival(other, best))
    return float(best.zoom), next(rivals, None)


def _is_rival(other: Reading, best: Reading) -> bool:
    is_plausible = best.novelty > 1 or other.novelty <= min(_CLEAR_LEAD * best.novelty, 1)
    is_distinct = abs(math.log(other.zoom / best.zoom)) > math.log(1.6)  # Training varies the zoom about this much.
    return is_plausible and is_distinct and abs(other.objects - best.objects) > 1 + 0.15 * best.objects


def _reading(picture: Picture, zoom: float, network: Network, facts: Mapping[str, Any]) -> Reading:
    regions, share = _probes(picture, zoom)
    outputs = network(images := np.stack([picture.read(region, zoom) for region in regions]))
    windows = np.concatenate([window_descriptors(features) for features in outputs["features"]])
    objects = float(outputs["count"].mean()) * share * math.prod(picture.size_at(zoom)) / images[0, ..., 0].size
    return Reading(zoom, novelty(windows, facts["familiarity"]) if facts["familiarity"] else 1, objects)


def _probes(picture: Picture, zoom: float) -> tuple[list[Region], float]:
    """A few windows, and the share of the image that they stand for. Blank ones give way to those of most detail."""
    size = picture.size_at(zoom)
    width, height = (min(side, _PROBE_SIDE) for side in size)
    xs, ys = (_probe_starts(side, probe) for side, probe in zip(size, (width, height), strict=True))
    regions = [(x, y, x + width, y + height) for y, x in product(ys, xs)]
    if np.median(picture.detail_in(regions, zoom)) >= _BLANK_SHARE * picture.detail.mean():
        return regions, 1
    tiles = [tile.window for tile in cut_tiles(size, (width, height), 0)]
    details = picture.detail_in(tiles, zoom)
    best = [i for i in np.argsort(-details)[: len(regions)] if details[i] >= _BLANK_SHARE * details.max()]
    return [tiles[i] for i in best], float(details.mean() / details[best].mean())


def _probe_starts(length: int, probe: int) -> list[int]:
    """One window in the middle, or one in the middle of each half."""
    parts = min(length // probe, 2)
    return [(2 * part + 1) * length // (2 * parts) - probe // 2 for part in range(parts)]
