"""How models of format version 1 saw their images. They were trained on this, so they go on getting it."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from mmda.data.images.files import open_image


def read_as_version_1(path: str | Path) -> np.ndarray:
    """``(H, W, 3)`` uint8 RGB of the first page, with a deep image scaled by its own brightest patch."""
    with open_image(path) as image:
        # Unlike the present reader's test for 16-bit colour, this one also takes in BMPs of 16 bits a pixel.
        if image.mode in ("RGB", "RGBA") and any(";16" in str(tile[3]) for tile in getattr(image, "tile", [])[:1]):
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if pixels is None:
                raise ValueError("damaged pixel data")
            return _to_8_bits(pixels[..., ::-1])
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return np.repeat(_to_8_bits(np.asarray(image))[..., None], 3, 2)
        return np.asarray(image.convert("RGB"))


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    pixels = np.nan_to_num(pixels, posinf=0).clip(min=0)
    top = cv2.medianBlur(np.ascontiguousarray(pixels, np.float32), 3).max()
    if pixels.dtype.kind == "f" and top < 16:
        return (pixels * 255 / max(top, 1)).round().clip(max=255).astype(np.uint8)
    bits = next((bits for bits in (8, 12, 16) if top < 2**bits), 32)
    return (pixels / 2 ** (bits - 8)).clip(max=255).astype(np.uint8)
