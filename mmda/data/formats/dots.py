"""Dot-annotated images, such as the VGG cells: ``001cell.png`` beside ``001dots.png``."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from mmda.data.annotations import Annotations, Point, Record
from mmda.data.formats.text import by_stem
from mmda.data.images import ImageReader, checked_header, list_images, open_image

_CLEAN_LEVELS = 8
_NOISE_LEVEL = 24
"""In 8 bits, what compression may leave in an image that has no dots."""


def read(path: Path, image_tag: str = "cell", dots_tag: str = "dots") -> Annotations:
    """An image's name ends in ``image_tag`` or in nothing, and its dot image's name in ``dots_tag``."""
    annotations = Annotations(path, orientation="upright")
    files = by_stem(list_images(path, annotations.notes), path)
    masks = {stem[: -len(dots_tag)]: file for stem, file in files.items() if stem.lower().endswith(dots_tag.lower())}
    for stem, mask in masks.items():
        with annotations.noting_problems(mask):
            names = [name for name in (stem + image_tag, stem, stem.rstrip("_-. ")) if name in files]
            if not names:
                raise ValueError(f"no image named {stem}{image_tag} or {stem}")
            pixels = _pixels(mask)
            points = [Point("", x + 0.5, y + 0.5) for y, x in find_dots(pixels)]
            annotations.records.append(Record(files[names[0]], pixels.shape[1::-1], points=points))
    annotations.note_unlabelled(set(files.values()) - set(masks.values()), "dot")
    return annotations


def _pixels(mask: str) -> np.ndarray:
    """Dots on a transparent layer may have any colour, even black, so there the opacity marks them."""
    if not checked_header(mask).is_tiff:
        with open_image(mask) as image:
            if image.has_transparency_data and not (opacity := np.asarray(image.convert("RGBA"))[..., 3:]).all():
                return opacity
    return ImageReader().values(mask)


def find_dots(pixels: np.ndarray) -> list[tuple[float, float]]:
    """The rows and columns of the dots in ``(H, W, C)`` pixels, on a ground of any one colour."""
    difference = np.abs(pixels - np.median(pixels, (0, 1)))
    if len(np.unique(difference)) <= _CLEAN_LEVELS:
        return _centres(difference.any(2))
    # Compression smears colour but keeps brightness sharp, with ripples of under half a dot's height around each.
    brightness = difference @ (0.299, 0.587, 0.114) if difference.shape[2] == 3 else difference.max(2)
    if pixels.dtype == np.uint8 and brightness.max() < _NOISE_LEVEL:
        return []
    peaks = brightness[(brightness == ndimage.maximum_filter(brightness, 9)) & (brightness > brightness.max() / 3)]
    loose, dots, strict = (_centres(brightness > share * np.median(peaks)) for share in (0.42, 0.5, 0.58))
    if abs(len(loose) - len(strict)) > max(0.05 * len(dots), 1):
        raise ValueError(f"too noisy to count: it has {len(strict)} to {len(loose)} dots. Save the dots as PNG")
    return dots


def _centres(marked: np.ndarray) -> list[tuple[float, float]]:
    """Each patch is one dot. Where dots are single pixels, those that touch are still several."""
    patches, count = ndimage.label(marked, np.ones((3, 3)))
    if not count or np.median(np.bincount(patches[marked])[1:]) < 3:
        return [(float(y), float(x)) for y, x in np.argwhere(marked)]
    return ndimage.center_of_mass(marked, patches, range(1, count + 1))
