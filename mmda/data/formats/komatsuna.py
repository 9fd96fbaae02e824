"""The RGB-D set of Komatsuna: five plants, with one mask colour for each leaf."""

from collections.abc import Sequence
from pathlib import Path

from mmda.data.annotations import Annotations
from mmda.data.formats.masks import count_masks, distinct
from mmda.data.images import list_files

# Real masks also have stray pixels of other colours, and a leaf may be in several pieces.
_LEAVES = {0x0000FF, 0x00FF00, 0x00FFFF, 0xFF0000, 0xFF00FF, 0xFFFF00, 0x808080, 0x000080}


def read(path: Path, plants: Sequence[int] = range(5)) -> Annotations:
    """``rgbd_plant/rgb_PLANT_DAY_SLOT.png`` with ``rgbd_label/label_PLANT_DAY_SLOT.png``, however deeply nested."""
    labels = {Path(file).name: Path(file) for file in list_files(path / "rgbd_label")}
    masks = {}
    for plant in plants:
        for image in list_files(path / "rgbd_plant", pattern=f"rgb_{plant:02}_*"):
            name = Path(image).name.replace("rgb_", "label_")
            masks[image] = labels.get(name, path / "rgbd_label" / name)
    return count_masks(path, masks, lambda pixels: len(distinct(pixels) & _LEAVES))
