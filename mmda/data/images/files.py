"""Opening image files: TIFF through `tiff`, and all others through Pillow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mmda.data.images import tiff
from mmda.data.images.header import MAX_PIXELS, ORIGIN_PREFIX, Header, too_large, valid_orientation
from mmda.data.images.listing import PILLOW_FORMATS
from mmda.data.images.video import is_video
from mmda.data.tiles import Region
from mmda.errors import InputError

_END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_TAIL_BYTES = 70_000  # An EXIF block has at most 64 KiB.


@contextmanager
def _naming_faults(path: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large(str(path)) from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such image") from None
    except Exception as error:  # Decoders fail on damaged data in any way.
        raise InputError(f"{path}: unreadable image ({error})") from None


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    with _naming_faults(path), Image.open(path, formats=PILLOW_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


def checked_header(path: str | Path, planes: str | int | None = None) -> Header:
    """The header of a file that is whole. Pixels are decoded only if nothing cheaper can show that."""
    with _naming_faults(path):
        status = os.stat(path)
        return _checked_header(str(path), status.st_mtime_ns, status.st_size, planes)


@lru_cache(maxsize=2**18)  # Every stage checks the same files.
def _checked_header(path: str, _modified: int, size: int, planes: str | int | None) -> Header:
    if is_video(path):
        raise InputError(f"{path} is a video, which only --target and `predict` take")
    with open(path, "rb") as file:
        if file.read(4) in tiff.SIGNATURES:
            return tiff.read_header(path, planes)
        with open_image(path) as image:
            header = _pillow_header(image)
            file.seek(max(size - (_TAIL_BYTES if image.format == "PNG" else 8), 0))
            tail, marker = file.read(), _END_MARKERS.get(image.format or "")
            # A PNG may keep its orientation behind the pixels, where Pillow finds it only by decoding them.
            if not marker or not tail.endswith(marker) or any(key in tail for key in (b"eXIf", b"type exif")):
                image.load()
            exif = Image.Image.getexif(image)
            described = str(exif.get(ExifTags.Base.ImageDescription))
            return header._replace(
                orientation=valid_orientation(exif.get(ExifTags.Base.Orientation)),
                copy_of=described if described.startswith(ORIGIN_PREFIX) else None,
            )


def _pillow_header(image: Image.Image) -> Header:
    frames = getattr(image, "n_frames", 1)
    notes = ("have several frames, of which the first is read",) if frames > 1 else ()
    if image.mode.startswith(("I", "F")):
        dtype = {"I": "int32", "F": "float32"}.get(image.mode, "uint16")
        return Header(image.size, dtype, 1, False, notes=notes)
    return Header(image.size, "uint16" if _has_deep_colour(image) else "uint8", notes=notes)


def _has_deep_colour(image: Image.Image) -> bool:
    """True for 16-bit RGB, of which Pillow would keep only the upper byte."""
    layouts = (str(tile[3]) for tile in getattr(image, "tile", [])[:1])
    return image.mode in ("RGB", "RGBA") and any(
        key in layout for layout in layouts for key in (";16B", ";16L", ";16N")
    )


def decode(path: str | Path, planes: str | int | None = None, region: Region | None = None) -> np.ndarray:
    """The upright ``(H, W, C)`` values of a file, at their own depth. Any alpha channel comes last.

    ``planes`` and ``region`` are for TIFFs: see `tiff.read_pixels`.
    """
    header = checked_header(path, planes)
    with _naming_faults(path):
        pixels = tiff.read_pixels(str(path), planes, region) if header.is_tiff else _pillow_pixels(path, header)
    return header.upright_pixels(np.atleast_3d(pixels))


def _pillow_pixels(path: str | Path, header: Header) -> np.ndarray:
    if header.is_colour and header.dtype == "uint16":
        import cv2

        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("damaged pixel data")
        return pixels[..., 2::-1]
    with open_image(path) as image:
        return np.asarray(image.convert("RGB") if header.is_colour and image.mode != "RGB" else image)
