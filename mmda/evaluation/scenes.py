"""Parts of images at the scale that a detector works at, and changed views of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmda.data.images.pictures import Picture
from mmda.data.matching import Detection
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor

_WHOLE_UP_TO = 1.5
"""Times the network's own longer side."""


class Scene(NamedTuple):
    """An image as the network sees it, or one window of a large one, so that no image costs much more than another."""

    path: str
    pixels: np.ndarray

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def view(self, scale: float, is_mirrored: bool = False) -> "Scene":
        """Shrunk, or enlarged and cut back to its own size about the centre."""
        (width, height), share = self.size, min(1 / scale, 1)
        box = width * (1 - share) / 2, height * (1 - share) / 2, width * (1 + share) / 2, height * (1 + share) / 2
        size = max(round(width * share * scale), 1), max(round(height * share * scale), 1)
        pixels = np.asarray(Image.fromarray(self.pixels).resize(size, Image.Resampling.BILINEAR, box))
        return Scene(self.path, np.ascontiguousarray(pixels[:, ::-1]) if is_mirrored else pixels)


def scenes_of(predictor: Predictor, items: Sequence[dict]) -> list[Scene]:
    detector, side, scenes = predictor.detector(), max(predictor.network.resize["scale"]), []
    for picture in map(predictor.picture, items):
        zoom = detector.zoom_for(picture, [picture]) or detector.finder.fit(picture)
        size = np.array(picture.size_at(zoom))
        window = size if size.max() <= _WHOLE_UP_TO * side else size.clip(max=side)
        left, top = ((size - window) // 2).tolist()
        scenes.append(Scene(picture.path, picture.read((left, top, left + int(window[0]), top + int(window[1])), zoom)))
    return scenes


def predict(
    predictor: Predictor,
    scenes: Sequence[Scene],
    cuts: Mapping[str, float] | None = None,
    scale: float = 1,
    is_mirrored: bool = False,
) -> list[Prediction]:
    """What a detector finds in a view of each scene, in the scene's own pixels."""
    views = [scene.view(scale, is_mirrored) for scene in scenes]
    predictions = []
    for scene, view, found in zip(scenes, views, predictor.network.unscaled([v.pixels for v in views]), strict=True):
        prediction = predictor.prediction(Picture.of_array(scene.pixels, scene.path), found)
        detections = [_placed(detection, scene, view, scale, is_mirrored) for detection in prediction.detections or ()]
        predictions.append(prediction._replace(detections=detections, cuts=cuts))
    return predictions


def _placed(detection: Detection, scene: Scene, view: Scene, scale: float, is_mirrored: bool) -> Detection:
    corners = (np.reshape(detection.box, (2, 2)) - np.divide(view.size, 2)) / scale * (-1 if is_mirrored else 1, 1)
    x1, y1, x2, y2 = (np.sort(corners, 0) + np.divide(scene.size, 2)).ravel().tolist()
    return detection._replace(box=(x1, y1, x2, y2))
