"""Image files as people have them: any mode, depth or orientation becomes upright 8-bit RGB."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmda.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm")
_END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def list_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, pattern: str = "*") -> list[str]:
    """The visible files under ``folder``, at any depth, sorted."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not is_hidden(name)]
        visible = (name for name in names if name.lower().endswith(suffixes) and not is_hidden(name))
        found += [os.path.join(parent, name) for name in visible if fnmatch(name.lower(), pattern.lower())]
    return sorted(found)


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError:
        raise InputError(f"{path}: no such image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: unreadable image ({error})") from None


def read_image(path: str | Path) -> np.ndarray:
    """``(H, W, 3)`` uint8 RGB."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def checked_size(path: str | Path) -> tuple[int, int]:
    """The upright width and height of a file that is whole. Only a file without its end marker is decoded."""
    with open_image(path) as image:
        width, height = image.size
        marker = _END_MARKERS.get(image.format or "")
        with open(path, "rb") as file:
            file.seek(-8, os.SEEK_END)
            if marker is None or not file.read().endswith(marker):
                image.load()
        # PNG's own getexif decodes the pixels to look behind them.
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return (height, width) if turned else (width, height)
