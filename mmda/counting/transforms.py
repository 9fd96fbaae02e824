"""The pipeline steps of counting (Litrico et al., section 3.4)."""

from functools import cache

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import BaseDataElement

from mmda.data.formats.matlab import read_roi
from mmda.errors import InputError
from mmda.ops.stretch import stretch_terms
from mmda.registry import TRANSFORMS

_cached_roi = cache(read_roi)


def masked(pixels: np.ndarray, image: dict) -> np.ndarray:
    """``pixels`` with what lies outside the ``roi_path`` of their data info blacked out."""
    mask = _cached_roi(image["roi_path"])
    if mask.shape != pixels.shape[:2]:
        raise InputError(f"{image['roi_path']}: the region's size differs from that of {image['img_path']}")
    return pixels * mask[..., None]


def without_ignored(pixels: np.ndarray, ignored: list, counted: list) -> np.ndarray:
    """``pixels`` with the ``ignored`` boxes in the image's median colour, except where a ``counted`` box lies."""
    is_hidden = np.zeros(pixels.shape[:2], bool)
    for boxes, hides in ((ignored, True), (counted, False)):
        for x1, y1, x2, y2 in np.round(boxes).astype(int).clip(0):
            is_hidden[y1:y2, x1:x2] = hides
    return np.where(is_hidden[..., None], np.median(pixels[::4, ::4], (0, 1)).astype(pixels.dtype), pixels)


@TRANSFORMS.register_module()
class MaskRoi(BaseTransform):
    """Blacks out what lies outside the region that an image's count covers, if its dataset has one."""

    def transform(self, results: dict) -> dict:
        if results.get("roi_path"):
            results["img"] = masked(results["img"], results)
        return results


@TRANSFORMS.register_module()
class StretchContrast(BaseTransform):
    """The paper's histogram normalisation: each channel is stretched to 0-255. A flat channel is left as it is.

    Args:
        together: All channels get one stretch. That keeps the colours, and the noise of an empty channel small.
        max_gain: Keeps the noise of an empty image small, where it would otherwise be counted.
    """

    def __init__(self, together: bool = False, max_gain: float = 255) -> None:
        self.together, self.max_gain = together, max_gain

    def transform(self, results: dict) -> dict:
        image = results["img"]
        parts = [image.reshape(len(image), -1)] if self.together else cv2.split(image)
        results["img"] = cv2.merge(list(map(self._stretched, parts))).reshape(image.shape)
        return results

    def _stretched(self, part: np.ndarray) -> np.ndarray:
        gain, offset = stretch_terms(np.float64(part.min()), np.float64(part.max()), self.max_gain)
        return cv2.convertScaleAbs(part, alpha=gain, beta=offset)


@TRANSFORMS.register_module()
class RandomTurn(BaseTransform):
    """Turns a square image by a random number of quarters and, with ``mirror``, flips half of them."""

    def __init__(self, mirror: bool = False) -> None:
        self.mirror = mirror

    def transform(self, results: dict) -> dict:
        image = np.rot90(results["img"], np.random.randint(4))
        results["img"] = np.ascontiguousarray(image[:, ::-1] if self.mirror and np.random.randint(2) else image)
        return results


@TRANSFORMS.register_module()
class PackCount(BaseTransform):
    """Packs the image, and ``gt_count`` as the real number that it is: mmpretrain's ``gt_label`` would truncate it."""

    def transform(self, results: dict) -> dict:
        sample = BaseDataElement(
            metainfo={key: results[key] for key in ("img_path", "ori_shape", "gt_count") if key in results}
        )
        return dict(inputs=torch.from_numpy(results["img"].transpose(2, 0, 1).copy()), data_samples=sample)


@TRANSFORMS.register_module()
class PackInfo(BaseTransform):
    """Packs a data info with no image, for `DensityCounter`, which reads each file a tile at a time."""

    def transform(self, results: dict) -> dict:
        return dict(data_samples=BaseDataElement(metainfo=results))
