"""The scale at which a density counter sees a dataset, chosen from its labels."""

from collections.abc import Sequence

import numpy as np

from mmda.counting.labels import neighbour_distances
from mmda.density.scale import Scale

_FIELD_SIDE, _FIELD_SIDE_FOR_POINTS = 352, 512
_BOX_SIDE, _POINT_GAP, _SPACING = 16, 16, 28
"""In zoomed pixels, how small the small boxes, the short gaps between points and a crowded image's spacing may be."""
_MOST_ZOOM, _LEEWAY = 2, 1.5
_SIGMAS = (2, 12)
MIXED_SIZES = 1.3
"""Images differ in size if the longest side is over this many times the shortest."""


def scale_of(images: Sequence[dict], zoom: float | None = None, earlier_zoom: float | None = None) -> Scale:
    """For the data infos of `MarkedImages`. ``zoom`` overrides the choice for an image of the median size.

    Images are reduced to about 352 px unless that would make their objects too small, and enlarged only if those are
    tiny. Boxes give the objects' size. Points and counts only bound it, by how close together the objects are.
    The ``earlier_zoom`` of a counter that is being continued stays, unless it leaves the objects far too small.
    """
    sides = np.sqrt([np.prod(image["size"], dtype=float) for image in images])
    pixel_sizes = [image["pixel_size"] for image in images]
    scale = Scale(
        zoom=1,
        side=float(np.median(sides)),
        sides=(float(sides.min()), float(sides.max())),
        same_field=_shows_same_field(images, sides),
        pixel_size=float(np.median(pixel_sizes)) if all(pixel_sizes) else None,
    )
    if zoom:
        return scale._replace(zoom=zoom)
    relative = np.array([zoom_of(image, scale) for image in images])
    boxes, gaps = _box_sides(images, relative), _gaps(images, relative)
    field = _FIELD_SIDE
    if len(boxes):
        needed = _BOX_SIDE / np.percentile(boxes, 10)
    elif len(gaps):
        field, needed = _FIELD_SIDE_FOR_POINTS, _POINT_GAP / max(np.percentile(gaps, 10), 1)
    else:
        crowding = np.sqrt([image["gt_count"] for image in images]) / (sides * relative)
        needed = _SPACING * np.percentile(crowding, 90)
    chosen = min(max(field / scale.side, needed), np.clip(needed / 3, 1, _MOST_ZOOM))
    if earlier_zoom and _LEEWAY * earlier_zoom >= min(needed, chosen):
        return scale._replace(zoom=earlier_zoom)
    return scale._replace(zoom=float(f"{chosen:.2g}"))


def zoom_of(image: dict, scale: Scale) -> float:
    return scale.zoom_for(image["size"], image["pixel_size"]) or scale.zoom


def sigma_of(images: Sequence[dict], scale: Scale) -> float | None:
    """How far each object's density is spread, in zoomed pixels: a sixth of the usual gap, or less for small boxes."""
    zooms = [zoom_of(image, scale) for image in images]
    sizes = (_gaps(images, zooms) / 6, _box_sides(images, zooms) / 4)
    medians = [np.median(lengths) for lengths in sizes if len(lengths)]
    return float(np.clip(min(medians), *_SIGMAS)) if medians else None


def _shows_same_field(images: Sequence[dict], sides: np.ndarray) -> bool:
    """True if boxes grow with the image or, without boxes, if the counts vary less than the counts per pixel."""
    if sides.max() <= MIXED_SIZES * sides.min():
        return False
    boxes = np.array([np.median(own) if len(own := _box_sides([image], [1])) else 0 for image in images])
    if len(boxed := sides[boxes > 0]) and boxed.max() > MIXED_SIZES * boxed.min():
        logs = np.log(boxes[boxes > 0])
        return bool((logs - np.log(boxed)).var() < logs.var())
    counts = np.array([image["gt_count"] for image in images])
    logs, areas = np.log(counts[counts > 0]), 2 * np.log(sides[counts > 0])
    return bool(len(logs) > 1 and logs.var() < (logs - areas).var())


def _box_sides(images: Sequence[dict], zooms: Sequence[float] | np.ndarray) -> np.ndarray:
    marked = ((image["marks"], zoom) for image, zoom in zip(images, zooms, strict=True) if image["marks"] is not None)
    return np.concatenate([[], *(zoom * marks[marks[:, 3] > 0, 3] for marks, zoom in marked)])


def _gaps(images: Sequence[dict], zooms: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.concatenate([z * neighbour_distances(image["marks"]) for image, z in zip(images, zooms, strict=True)])
