"""General pipeline steps. As in mmdet, ``results["img"]`` is a BGR array of shape ``(H, W, 3)``."""

import cv2
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose

from mmda.data.images import read_image
from mmda.registry import TRANSFORMS


@TRANSFORMS.register_module()
class Steps(Compose):
    """Transforms with names, so that a child config can change one by path or remove it with ``None``."""

    def __init__(self, **steps: dict | None) -> None:
        super().__init__([step for step in steps.values() if step])


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Like ``LoadImageFromFile``, for every kind of file that `read_image` takes."""

    def transform(self, results: dict) -> dict:
        results["img"] = cv2.cvtColor(read_image(results["img_path"]), cv2.COLOR_RGB2BGR)
        results["img_shape"] = results["ori_shape"] = results["img"].shape[:2]
        return results
