"""Datasets whose counts have to be read off a label image."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mmda.data.annotations import Annotations, Record
from mmda.data.images import read_image
from mmda.errors import InputError


def count_masks(origin: Path, masks: Mapping[str, Path], count: Callable[[np.ndarray], int]) -> Annotations:
    """``masks`` gives each image's label image, and ``count`` takes its RGB pixels."""
    annotations = Annotations(origin)
    for image, mask in masks.items():
        try:
            annotations.records.append(Record(image, count=count(read_image(mask))))
        except InputError as error:
            annotations.problems.append(str(error))
    return annotations


def colours(pixels: np.ndarray) -> set[int]:
    """The distinct colours but black, as 0xRRGGBB."""
    return set(np.unique(pixels @ np.array([1 << 16, 1 << 8, 1])).tolist()) - {0}
