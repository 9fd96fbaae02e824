"""The Arabidopsis RGB images of MSU-PID, which the counting paper calls MM."""

from collections.abc import Sequence
from pathlib import Path

from mmda.data.annotations import Annotations
from mmda.data.formats.masks import count_masks, distinct
from mmda.data.images import list_files


def read(path: Path, plants: Sequence[int] = range(1, 17)) -> Annotations:
    """The frames of ``Images/Arabidopsis`` that have a mask in ``Labels/Arabidopsis``. Each leaf has its own value."""
    masks = {}
    for plant in plants:
        for mask in map(Path, list_files(path / "Labels/Arabidopsis", pattern=f"plant_{plant}_*_label_rgb.png")):
            masks[str(path / "Images/Arabidopsis" / mask.name.replace("_label_rgb", "_rgb"))] = mask
    return count_masks(path, masks, lambda pixels: len(distinct(pixels)))
