"""Labelling a new domain with a model of the old one, in the view of it that the model understands best."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from mmda.data.images.pictures import Picture
from mmda.data.tiles import Region, cut_tiles
from mmda.deploy.detections import ScaledDetector
from mmda.deploy.found import LABEL, SCORE, moved
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor
from mmda.ops.boxes import clip, mirrored
from mmda.ops.fusion import fuse_views
from mmda.ops.stability import Found, box_masses, stability_score
from mmda.sampling import evenly

_PROBED_IMAGES, _FEWEST_IMAGES = 12, 3
_PROBING_SHARE = 1 / 3
_SCALES = (0.7, 1.5)
_SECOND_VIEW_SCALE = 1.2
_MARGIN = 1.1
"""A change must be this much more stable than none, since stability is only a stand-in for accuracy."""


def _stretched(pixels: np.ndarray) -> np.ndarray:
    low, high = np.percentile(pixels[::2, ::2], (1, 99))
    return ((pixels - low) * min(255 / max(high - low, 1), 4)).clip(0, 255).astype(np.uint8)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return (pixels @ np.array([0.299, 0.587, 0.114], np.float32))[..., None].repeat(3, 2)


LOOKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "unchanged": lambda pixels: pixels,
    "with more contrast": _stretched,
    "as a grey negative": lambda pixels: _stretched(255 - _grey(pixels)),
    "as a negative with more contrast": lambda pixels: 255 - _stretched(pixels),
}


class InputChange(NamedTuple):
    look: str = "unchanged"
    scale: float = 1.0

    def __str__(self) -> str:
        return f"{self.look}, at {self.scale:g} times the model's size"


def images_within(predictor: Predictor, images: Sequence[dict], seconds: float | None) -> tuple[list[dict], list[dict]]:
    """Those to give to `choose_change` and to `label_images`, so that both together take about ``seconds``."""
    if not seconds:
        return evenly(images, _PROBED_IMAGES), list(images)
    start = time.monotonic()
    label_images(predictor, images[:1], InputChange())
    turns, changes = seconds / (time.monotonic() - start), len(LOOKS) + len(_SCALES)
    probed = evenly(images, int(np.clip(_PROBING_SHARE * turns / changes, _FEWEST_IMAGES, _PROBED_IMAGES)))
    return probed, evenly(images, max(int(turns) - changes * len(probed), _FEWEST_IMAGES))


def choose_change(predictor: Predictor, images: Sequence[dict]) -> InputChange:
    """The look, and then the scale, under which the model finds most boxes again in a second view. No label is read."""
    detector, classes, masses = predictor.detector(), max(predictor.names) + 1, {}
    probed = [_one_field(predictor.picture(image), detector) for image in images]

    def best_of(changes: list[InputChange]) -> InputChange:
        for change in (change for change in changes if change not in masses):
            views = (_two_views(predictor, detector, *field, change) for field in probed)
            masses[change] = torch.stack([box_masses(first, second, classes) for first, second in views]).sum(0)
        most = torch.stack([masses[change][0] for change in changes]).amax(0)
        scores = [stability_score(masses[change], most) for change in changes]
        return changes[int(np.argmax([_MARGIN * scores[0], *scores[1:]]))]

    change = best_of([InputChange(look) for look in LOOKS])
    return best_of([change, *(change._replace(scale=scale) for scale in _SCALES)])


def label_images(predictor: Predictor, images: Sequence[dict], change: InputChange) -> list[Prediction]:
    """The boxes of two views of each changed image, merged by `fuse_views`."""
    predictions, detector = [], predictor.detector()
    for image in tqdm(images, desc="labelling", mininterval=1, disable=None):
        picture = predictor.picture(image)
        views = _two_views(predictor, detector, picture, detector.zoom_for(picture, [picture]), change)
        predictions.append(predictor.prediction(picture, np.column_stack([part.numpy() for part in fuse_views(views)])))
    return predictions


def _one_field(picture: Picture, detector: ScaledDetector) -> tuple[Picture, float | None]:
    """A picture and its zoom, or the middle tile of one that needs tiles."""
    if not (zoom := detector.zoom_for(picture, [picture])):
        return picture, None
    tiles = cut_tiles(picture.size_at(zoom), detector.tiled.tile, 0)
    return Picture.of_array(picture.read(tiles[len(tiles) // 2].window, zoom)), 1


def _two_views(
    predictor: Predictor, detector: ScaledDetector, picture: Picture, zoom: float | None, change: InputChange
) -> list[Found]:
    """What the model finds in the changed image and in a larger mirror image of it, both in the file's own pixels."""
    views, network = [], predictor.network
    for is_mirrored, scale in ((False, change.scale), (True, change.scale * _SECOND_VIEW_SCALE)):
        view = _changed(picture, LOOKS[change.look], is_mirrored)
        if zoom:
            found = detector.tiled(view, zoom * scale)
        elif network.resize["keep_ratio"]:
            fit = detector.finder.fit(picture) * scale
            rgb = view.whole(fit)
            found = moved(network.unscaled([rgb])[0], np.divide(picture.size, rgb.shape[1::-1]))
            if detector.tiled.is_crowded(found):
                found = detector.tiled(view, fit)
        else:  # Models such as SSD and RT-DETR take only their own size.
            (found,) = detector.at([view], [None])
        rows = torch.from_numpy(found[np.isin(found[:, LABEL], list(predictor.names))]).float()
        boxes = clip(rows[:, :4], torch.tensor(picture.size))
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
        boxes = mirrored(boxes, picture.size[0]) if is_mirrored else boxes
        views.append((boxes[has_area], rows[has_area, SCORE], rows[has_area, LABEL].long()))
    return views


def _changed(picture: Picture, look: Callable[[np.ndarray], np.ndarray], is_mirrored: bool) -> Picture:
    def decode(region: Region) -> np.ndarray:
        (x1, y1, x2, y2), width = region, picture.size[0]
        pixels = picture.decode((width - x2, y1, width - x1, y2))[:, ::-1] if is_mirrored else picture.decode(region)
        return np.ascontiguousarray(look(pixels))

    return Picture(picture.path, picture.size, decode)
