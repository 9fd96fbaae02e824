"""Datasets whose counts have to be read off a label image."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mmda.data.annotations import Annotations, Record
from mmda.data.images import open_image


def count_masks(origin: Path, masks: Mapping[str, Path], count: Callable[[np.ndarray], int]) -> Annotations:
    """``masks`` gives each image's label image, and ``count`` takes its ``(H, W)`` values."""
    annotations = Annotations(origin)
    for image, mask in masks.items():
        with annotations.noting_problems(str(mask)):
            annotations.records.append(Record(image, count=count(_pixels(mask))))
    return annotations


def distinct(values: np.ndarray) -> set[int]:
    return set(np.unique(values).tolist()) - {0}


def _pixels(mask: Path) -> np.ndarray:
    """Grey levels as they are, at any depth, and colours as 0xRRGGBB."""
    with open_image(mask) as image:
        grey = image.mode != "P" and len(image.getbands()) == 1
        return np.asarray(image) if grey else np.asarray(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1])
