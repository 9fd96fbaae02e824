"""General pipeline steps. As in mmdet, ``results["img"]`` is a BGR array of shape ``(H, W, 3)``."""

from collections.abc import Mapping
from typing import Any

import cv2
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose

from mmda.data.images import read_image
from mmda.registry import TRANSFORMS


@TRANSFORMS.register_module()
class Steps(Compose):
    """Transforms with names, so that a child config can change one by path or remove it with ``None``.

    They run in their order, except that ``pack`` is last: a step that a child config adds still gets the image.
    """

    def __init__(self, **steps: dict | None) -> None:
        super().__init__([steps[name] for name in sorted(steps, key=lambda name: name == "pack") if steps[name]])


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Like ``LoadImageFromFile``, for every kind of file that `ImageReader` takes.

    Args:
        pixels: The reader's settings, for samples that do not bring those of their dataset.
    """

    def __init__(self, pixels: Mapping[str, Any] | None = None, to_float32: bool = False) -> None:
        self.pixels, self.dtype = pixels, "float32" if to_float32 else "uint8"

    def transform(self, results: dict) -> dict:
        if "rgb" in results:  # `Predictor` decodes for itself.
            rgb = results.pop("rgb")
        else:
            rgb = read_image(results["img_path"], results.get("pixels", self.pixels))
        results["img"] = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR).astype(self.dtype, copy=False)
        results["img_shape"] = results["ori_shape"] = rgb.shape[:2]
        return results


def without_resizing(step: dict) -> dict:
    """``step``, unless it resizes images. Then one that records the same entries and leaves them at their size."""
    is_resizing = step["type"].split(".")[-1] in ("Resize", "FixShapeResize")
    return dict(type="Resize", scale_factor=1.0, keep_ratio=True) if is_resizing else step
