"""Labelling a new domain with a model of the old one, in the view of it that the model understands best."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.dataset import pseudo_collate
from tqdm import tqdm

from mmda.deploy.prediction import Detection, Prediction
from mmda.deploy.predictor import Predictor
from mmda.engine.precision import mixed_precision
from mmda.ops.boxes import clip, mirrored
from mmda.ops.fusion import fuse_views
from mmda.ops.stability import Found, box_masses, stability_score

_PROBED_IMAGES = 12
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


def choose_change(predictor: Predictor, images: Sequence[dict]) -> InputChange:
    """The look, and then the scale, under which the model finds most boxes again in a second view. No label is read."""
    probed = [images[i] for i in np.linspace(0, len(images) - 1, min(len(images), _PROBED_IMAGES)).round().astype(int)]
    classes, masses = max(predictor.names) + 1, {}

    def best_of(changes: list[InputChange]) -> InputChange:
        for change in (change for change in changes if change not in masses):
            views = (_two_views(predictor, image, predictor.read(image), change) for image in probed)
            masses[change] = torch.stack([box_masses(first, second, classes) for first, second in views]).sum(0)
        most = torch.stack([masses[change][0] for change in changes]).amax(0)
        scores = [stability_score(masses[change], most) for change in changes]
        return changes[int(np.argmax([_MARGIN * scores[0], *scores[1:]]))]

    change = best_of([InputChange(look) for look in LOOKS])
    return best_of([change, *(change._replace(scale=scale) for scale in _SCALES)])


def label_images(predictor: Predictor, images: Sequence[dict], change: InputChange) -> list[Prediction]:
    """The boxes of two views of each changed image, merged by `fuse_views`."""
    predictions = []
    for image in tqdm(images, desc="labelling", mininterval=1, disable=None):
        rgb = predictor.read(image)
        boxes, scores, labels = (part.tolist() for part in fuse_views(_two_views(predictor, image, rgb, change)))
        found = [Detection(predictor.names[c], s, tuple(box)) for box, s, c in zip(boxes, scores, labels, strict=True)]
        predictions.append(Prediction(image["img_path"], rgb.shape[1::-1], found))
    return predictions


@torch.inference_mode()
def _two_views(predictor: Predictor, image: dict, rgb: np.ndarray, change: InputChange) -> list[Found]:
    """What the model finds in the changed image and in a larger mirror image of it, both in the file's own pixels."""
    rgb, network, views = LOOKS[change.look](rgb), predictor.network, []
    dense = network.dense_parts() if hasattr(network, "dense_parts") else [network.backbone]
    is_fixed = not predictor.keeps_ratio  # Models such as SSD and RT-DETR take only their own size.
    with mixed_precision(dense, "auto", network.data_preprocessor.device):
        for is_mirrored, scale in ((False, change.scale), (True, change.scale * _SECOND_VIEW_SCALE)):
            packed = predictor.pipeline(dict(image, rgb=np.ascontiguousarray(rgb[:, ::-1]) if is_mirrored else rgb))
            found = network.test_step(pseudo_collate([packed if is_fixed else _rescaled(packed, scale)]))[0]
            found = found.pred_instances.cpu()
            found.bboxes = clip(found.bboxes, torch.tensor(rgb.shape[1::-1]))
            has_area = (found.bboxes[:, 2:] > found.bboxes[:, :2]).all(1)
            found = found[has_area & torch.isin(found.labels, torch.tensor(list(predictor.names)))]
            boxes = mirrored(found.bboxes, rgb.shape[1]) if is_mirrored else found.bboxes
            views.append((boxes, found.scores, found.labels))
    return views


def _rescaled(packed: dict, scale: float) -> dict:
    sample, (_, height, width) = packed["data_samples"], packed["inputs"].shape
    size = round(height * scale), round(width * scale)
    factors = sample.scale_factor[0] * size[1] / width, sample.scale_factor[1] * size[0] / height
    sample.set_metainfo(dict(img_shape=size, scale_factor=factors))
    pixels = F.interpolate(packed["inputs"][None].float(), size, mode="bilinear", antialias=True)[0]
    return dict(inputs=pixels, data_samples=sample)
