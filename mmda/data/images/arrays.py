"""Images that are already in memory, read as their files would be."""

import numpy as np
from PIL import Image, ImageOps

from mmda.data.images.header import Header
from mmda.data.images.intensity import channel_statistics, fit_ranges, to_rgb
from mmda.data.images.reader import ImageReader
from mmda.errors import InputError

InMemory = np.ndarray | Image.Image
_MOST_CHANNELS = 16


def array_as_rgb(image: InMemory, reader: ImageReader) -> np.ndarray:
    """``(H, W, 3)`` uint8, from a PIL image or an ``(H, W)`` or ``(H, W, C)`` array. Three channels are RGB."""
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        image = np.asarray(upright if image.mode.startswith(("I", "F")) else upright.convert("RGB"))
    values = image[..., None] if image.ndim == 2 else image
    if values.ndim != 3 or not values.size or values.shape[2] > _MOST_CHANNELS or values.dtype.kind not in "uif":
        raise InputError(f"An image must be an (H, W) or (H, W, C) array of numbers, not {image.dtype} {image.shape}.")
    plain = Header((0, 0), values.dtype.name, values.shape[2], is_colour=False)
    is_colour = plain.channels in ((3, 4) if plain.dtype == "uint8" else (3,)) and plain.kind not in reader.ranges
    header = plain._replace(channels=3, is_colour=True) if is_colour else plain
    if reader.channels and not all(1 <= number <= plain.channels for number in reader.channels):
        raise InputError(f"The array has {plain.channels} channel(s), numbered from 1, so not {list(reader.channels)}.")
    values = values[..., [n - 1 for n in reader.channels]] if reader.channels else values[..., : header.channels]
    if reader.is_ordinary(header):
        return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)))
    ranges = reader.ranges.get(header.kind) or reader.fixed_ranges(header)
    is_float, together = values.dtype.kind == "f", is_colour and not reader.channels
    return to_rgb(values, ranges or fit_ranges([channel_statistics(values)], is_float, together))
