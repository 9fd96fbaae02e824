"""Decoding only the tiles or strips of a TIFF that a region touches."""

from itertools import product
from typing import Any

import numpy as np

from mmda.data.tiles import Region

_MOST_SEGMENT_PIXELS = 2**24


def has_small_segments(series: Any) -> bool:
    """True if a region can be read without decoding much more than itself."""
    page = series.keyframe
    rows, columns = _segment_shape(page)
    return page.imagedepth == 1 and (page.is_final or rows * columns <= _MOST_SEGMENT_PIXELS)


def read_region(series: Any, region: Region) -> np.ndarray:
    """``series.asarray()`` with its Y and X axes cut to ``region``."""
    x1, y1, x2, y2 = region
    shape = [dict(Y=y2 - y1, X=x2 - x1).get(axis, size) for axis, size in zip(series.axes, series.shape, strict=True)]
    return np.stack([_of_page(page, series.keyframe, region) for page in series.pages]).reshape(shape)


def _segment_shape(page: Any) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def _of_page(page: Any, layout: Any, region: Region) -> np.ndarray:
    """``(separate samples, H, W, contiguous samples)``. ``layout`` is the series' first page, which has the tags."""
    (x1, y1, x2, y2), file = region, page.parent.filehandle
    planes, _, height, width, samples = layout.shaped
    if layout.is_final:
        dtype = layout.dtype.newbyteorder(page.parent.byteorder)
        stored = np.memmap(file.path, dtype, "r", page.dataoffsets[0], (planes, height, width, samples))
        return np.array(stored[:, y1:y2, x1:x2], layout.dtype)

    pixels = np.full((planes, y2 - y1, x2 - x1, samples), layout.nodata, layout.dtype)
    rows, columns = _segment_shape(layout)
    grid = planes, -(-height // rows), -(-width // columns)
    touched = range(planes), range(y1 // rows, -(-y2 // rows)), range(x1 // columns, -(-x2 // columns))
    for plane, row, column in product(*touched):
        index = int(np.ravel_multi_index((plane, row, column), grid))
        if not page.databytecounts[index]:  # A sparse file leaves out its empty tiles.
            continue
        file.seek(page.dataoffsets[index])
        encoded = file.read(page.databytecounts[index])
        segment = layout.decode(encoded, index, jpegtables=page.jpegtables)[0][0]
        top, left = row * rows - y1, column * columns - x1
        part = segment[max(-top, 0) : y2 - y1 - top, max(-left, 0) : x2 - x1 - left]
        pixels[plane, max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]] = part
    return pixels
