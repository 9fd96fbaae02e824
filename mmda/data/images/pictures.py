"""An image that is read a region at a time, at any scale."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from mmda.data.images.reader import ImageReader
from mmda.data.tiles import Region, cut_tiles

_BLOCK = 4096
"""The side of the largest square of an image's own pixels that is resampled at once."""
_FILTER_REACH = 3
_DETAIL_SIDE = 512


class Picture:
    """``size`` is the upright width and height, and ``decode`` gives a region's uint8 RGB pixels."""

    def __init__(
        self,
        path: str,
        size: tuple[int, int],
        decode: Callable[[Region], np.ndarray],
        *,
        pixel_size: float | None = None,
        frame: int | None = None,
    ) -> None:
        self.path, self.size, self.decode = path, size, decode
        self.pixel_size = pixel_size
        """In microns, if the file says."""
        self.frame = frame
        self.by_region = isinstance(decode, _ReadAhead)
        """True if its pixels stay in the file until they are asked for."""

    @classmethod
    def of_array(cls, rgb: np.ndarray, path: str = "", frame: int | None = None) -> Self:
        size = rgb.shape[1], rgb.shape[0]
        return cls(path, size, lambda region: rgb[region[1] : region[3], region[0] : region[2]], frame=frame)

    @classmethod
    def of_file(cls, path: str | Path, reader: ImageReader) -> Self:
        """A large TIFF is decoded as its regions are asked for, and any other file now."""
        header = reader.header(path)
        if header.by_region:
            reader = reader.fitted({str(path): header})
            picture = cls(str(path), header.size, _ReadAhead(lambda region: reader(path, region), header.size[0]))
        else:
            picture = cls.of_array(reader(path), str(path))
        picture.pixel_size = header.pixel_size
        return picture

    def size_at(self, zoom: float) -> tuple[int, int]:
        return zoomed_size(self.size, zoom)

    def whole(self, zoom: float = 1) -> np.ndarray:
        return self.read((0, 0, *self.size_at(zoom)), zoom)

    @cached_property
    def detail(self) -> np.ndarray:
        """A small map of where the image is not blank: the squared differences between neighbouring pixels."""
        small = self.whole(min(_DETAIL_SIDE / max(self.size), 1)).astype(np.float32)
        steps = np.diff(small, axis=0, prepend=small[:1]), np.diff(small, axis=1, prepend=small[:, :1])
        return np.square(steps).sum((0, 3))

    def detail_in(self, regions: Sequence[Region], zoom: float) -> np.ndarray:
        """The mean `detail` that each region touches. They are given as for `read`."""
        totals = np.pad(self.detail.cumsum(0, float).cumsum(1), (1, 0))
        cells = np.divide(regions, np.tile(self.size_at(zoom), 2)) * np.tile(self.detail.shape[::-1], 2)
        (x1, y1), (x2, y2) = cells[:, :2].astype(int).T, np.ceil(cells[:, 2:]).astype(int).T
        sums = totals[y2, x2] - totals[y1, x2] - totals[y2, x1] + totals[y1, x1]
        return sums.clip(min=0) / ((x2 - x1) * (y2 - y1))

    def read(self, region: Region, zoom: float) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB: a ``region`` of the image as it is after resizing to `size_at` that zoom."""
        if self.size_at(zoom) == self.size:
            return self.decode(region)
        left, top, right, bottom = region
        pixels, side = np.empty((bottom - top, right - left, 3), np.uint8), max(int(_BLOCK * zoom), 1)
        for (x1, y1, x2, y2), _ in cut_tiles((right - left, bottom - top), (side, side), 0):
            pixels[y1:y2, x1:x2] = self._resampled((left + x1, top + y1, left + x2, top + y2), zoom)
        return pixels

    def _resampled(self, region: Region, zoom: float) -> np.ndarray:
        exact = np.reshape(region, (2, 2)) * self.size / self.size_at(zoom)
        reach = _FILTER_REACH * max(1 / zoom, 1)
        x1, y1, x2, y2 = np.clip(exact + np.array([[-reach], [reach + 1]]), 0, self.size).astype(int).ravel().tolist()
        method = Image.Resampling.BICUBIC if zoom < 1 else Image.Resampling.BILINEAR
        size, box = (region[2] - region[0], region[3] - region[1]), tuple((exact - (x1, y1)).ravel().tolist())
        return np.asarray(Image.fromarray(self.decode((x1, y1, x2, y2))).resize(size, method, box))


def zoomed_size(size: tuple[int, int], zoom: float) -> tuple[int, int]:
    """Rounded as mmcv's ``Resize`` rounds."""
    return max(int(size[0] * zoom + 0.5), 1), max(int(size[1] * zoom + 0.5), 1)


class _ReadAhead:
    """Decodes further to the right than it is asked to, since tiles come row by row and a strip spans the image."""

    def __init__(self, decode: Callable[[Region], np.ndarray], width: int) -> None:
        self.decode, self.width = decode, width
        self.held: Region = (0, 0, 0, 0)
        self.pixels = np.empty((0, 0, 3), np.uint8)

    def __call__(self, region: Region) -> np.ndarray:
        (x1, y1, x2, y2), (left, top, right, bottom) = region, self.held
        if x1 < left or y1 < top or x2 > right or y2 > bottom:
            self.held = left, top, _, _ = x1, y1, min(max(x2, x1 + _BLOCK), self.width), y2
            self.pixels = self.decode(self.held)
        return self.pixels[y1 - top : y2 - top, x1 - left : x2 - left]
