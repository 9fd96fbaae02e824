"""Image files as people have them: any mode, depth or orientation becomes upright 8-bit RGB."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmda.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm")
MAX_PIXELS = 170_000_000
"""Just under the size that Pillow refuses."""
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
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: over the limit of {MAX_PIXELS // 10**6} million pixels. Cut it into tiles."
        ) from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such image") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: unreadable image ({error})") from None


def read_image(path: str | Path) -> np.ndarray:
    """``(H, W, 3)`` uint8 RGB."""
    with open_image(path) as image:
        if _has_deep_colour(image):
            # Pillow would keep only the upper byte, which leaves 12-bit images black.
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if pixels is None:
                raise ValueError("damaged pixel data")
            return _to_8_bits(pixels[..., ::-1])
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return np.repeat(_to_8_bits(np.asarray(image))[..., None], 3, 2)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _has_deep_colour(image: Image.Image) -> bool:
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile[3]) for tile in getattr(image, "tile", [])[:1])


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Few files state their true depth, so it is the least of 8, 12, 16 and 32 bits that holds the brightest patch."""
    pixels = np.nan_to_num(pixels, posinf=0).clip(min=0)
    top = cv2.medianBlur(np.ascontiguousarray(pixels, np.float32), 3).max()  # A hot pixel must not darken the rest.
    if pixels.dtype.kind == "f" and top < 16:  # Meant as 0 to 1, which filters and flat-fielding overshoot.
        return (pixels * 255 / max(top, 1)).round().clip(max=255).astype(np.uint8)
    bits = next((bits for bits in (8, 12, 16) if top < 2**bits), 32)
    return (pixels / 2 ** (bits - 8)).clip(max=255).astype(np.uint8)


def checked_size(path: str | Path) -> tuple[int, int]:
    """The upright width and height of a file that is whole. Only a file without its end marker is decoded."""
    status = os.stat(path) if os.path.exists(path) else None
    return _checked_size(str(path), status and (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2**18)  # Every stage checks the same files.
def _checked_size(path: str, _version: object) -> tuple[int, int]:
    with open_image(path) as image:
        marker = _END_MARKERS.get(image.format or "")
        with open(path, "rb") as file:
            file.seek(-8, os.SEEK_END)
            if marker is None or not file.read().endswith(marker):
                image.load()
        # PNG's own getexif decodes the pixels to look behind them.
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size
