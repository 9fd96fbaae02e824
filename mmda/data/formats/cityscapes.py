"""Cityscapes and Foggy Cityscapes, as the archives unpack."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.ndimage import find_objects

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.images import list_files, open_image
from mmda.errors import InputError, MissingDataError

CLASSES = {24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"}


def read(path: Path, pattern: str = "*") -> Annotations:
    """The images under ``ROOT/leftImg8bit[_foggy]/SPLIT``, with the boxes of ``ROOT/gtFine/SPLIT``.

    A box is the extent of an instance's visible pixels. A class's group regions make one ignored box.
    """
    labels = path.parent.parent / "gtFine" / path.name
    if not labels.is_dir():
        raise MissingDataError(f"{labels} does not exist.")
    annotations = Annotations(path, list(CLASSES.values()))

    def read_record(image: str) -> Record | str:
        city, name = Path(image).relative_to(path).parent, Path(image).name
        mask = labels / city / f"{name.partition('_leftImg8bit')[0]}_gtFine_instanceIds.png"
        try:
            size, boxes = _read_mask(mask, mask.stat().st_mtime_ns)
        except FileNotFoundError:
            return f"{mask}: missing, and {name} needs it"
        except InputError as error:
            return str(error)
        return Record(image, size, list(boxes))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for result in pool.map(read_record, list_files(path, pattern=pattern)):
            if isinstance(result, str):
                annotations.problems.append(result)
            else:
                annotations.records.append(result)
    return annotations


@lru_cache(maxsize=8192)  # Each stage and each fog level reads the same masks.
def _read_mask(mask: Path, _modified: int) -> tuple[tuple[int, int], tuple[Box, ...]]:
    with open_image(mask) as image:
        size, ids = image.size, np.asarray(image)
    boxes = []
    for value, extent in enumerate(find_objects(ids), start=1):
        is_group = value < 1000
        if extent and (name := CLASSES.get(value if is_group else value // 1000)):
            rows, columns = extent
            boxes.append(Box(name, columns.start, rows.start, columns.stop, rows.stop, is_group))
    return size, tuple(boxes)
