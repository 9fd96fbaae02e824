"""Making any of mmdet's detectors fit for adaptation on boxes alone."""

from typing import Any

from torch import nn

from mmda.engine.config import without_keys
from mmda.errors import InputError

_MASK_PARTS = ("mask_head", "mask_roi_extractor", "mask_iou_head", "point_head")
_BOX_TYPES = dict.fromkeys(("FasterRCNN", "MaskRCNN", "MaskScoringRCNN", "PointRend"), "mmda.BatchedFasterRCNN")
_PYRAMID_STRIDE = 32


def as_box_detector(detector: dict[str, Any]) -> dict[str, Any]:
    """A detector's config without what `fit_for_views` removes, its mask branch and the weights that it started from.

    A Faster R-CNN becomes `BatchedFasterRCNN`, which has the same weights and results.
    """
    detector = _with_complete_weights(fit_for_views(detector))
    return dict(detector, type=_BOX_TYPES.get(detector["type"].split(".")[-1], detector["type"]))


def fit_for_views(detector: dict[str, Any]) -> dict[str, Any]:
    """A detector's config that trains on boxes, in images of any size, and leaves them where the views put them.

    Batch augmentations, such as YOLOX's random resize, would move the pixels but not the pseudo-boxes. Some configs
    leave padding to their pipeline, without which a pyramid's levels do not line up.
    """
    detector = dict(detector)
    if "mask_head" in detector or "RTMDetIns" in repr(detector.get("bbox_head")):
        raise InputError("This detector learns its boxes together with masks, so boxes alone cannot train it.")
    if "roi_head" in detector:
        head = {key: value for key, value in detector["roi_head"].items() if key not in _MASK_PARTS}
        if head.get("semantic_head"):
            raise InputError("This detector's boxes depend on a semantic head, which boxes alone cannot train.")
        refines_masks = detector["roi_head"].keys() & {"mask_iou_head", "point_head"}
        detector["roi_head"] = head | (dict(type="StandardRoIHead") if refines_masks else {})
    if preprocessor := detector.get("data_preprocessor"):
        preprocessor = {key: value for key, value in preprocessor.items() if key not in ("batch_augments", "pad_mask")}
        if "PAFPN" in repr(detector.get("neck")) and preprocessor.get("pad_size_divisor", 1) == 1:
            preprocessor["pad_size_divisor"] = _PYRAMID_STRIDE
        detector["data_preprocessor"] = preprocessor
    return detector


def _with_complete_weights(value: Any) -> Any:
    """Trained weights need no download to start from, and no other process to synchronise batch norm with."""
    if isinstance(value, list | tuple):
        return type(value)(map(_with_complete_weights, value))
    if not isinstance(value, dict):
        return "BN" if value == "SyncBN" else value
    value = without_keys(value, ["_scope_"]) if value.get("_scope_") == "mmdet" else value
    starts = [key for key in ("init_cfg", "pretrained") if "Pretrained" in repr(value.get(key)) or key == "pretrained"]
    return {key: _with_complete_weights(item) for key, item in value.items() if key not in starts}


def count_classes(detector: nn.Module) -> int:
    """The classes of a built detector. A region proposal network has one of its own, and a backbone may have any."""
    heads = (module for name, module in detector.named_modules() if not name.startswith("backbone."))
    return max(count for module in heads if isinstance(count := getattr(module, "num_classes", 0), int))


def dense_parts(detector: Any) -> list[nn.Module]:
    """The parts that give feature maps, and so may run in low precision without moving a box."""
    if hasattr(detector, "dense_parts"):
        return list(detector.dense_parts())
    return [detector.backbone, *([detector.neck] if detector.with_neck else [])]
