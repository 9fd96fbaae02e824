"""Dot-annotated images, such as the VGG cells: ``001cell.png`` beside ``001dots.png``."""

from pathlib import Path

from mmda.data.annotations import Annotations
from mmda.data.formats.masks import count_masks
from mmda.data.images import list_files


def read(path: Path, image_tag: str = "cell", dots_tag: str = "dots") -> Annotations:
    """Each object is one pixel that is not black. The two names end in the two tags."""
    images = [Path(image) for image in list_files(path, pattern=f"*{image_tag}.*")]
    masks = {str(image): image.with_name(f"{image.stem[: -len(image_tag)]}{dots_tag}.png") for image in images}
    return count_masks(path, masks, lambda pixels: int((pixels != 0).sum()))
