"""Cutting a large image into overlapping tiles, at the scale that a model works at."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

Region = tuple[int, int, int, int]
"""x1, y1, x2, y2, with the ends left out."""
_GAP_BETWEEN_GROUPS, _LEEWAY = 1.5, 1.2


class Tile(NamedTuple):
    window: Region
    """What the model sees."""
    core: Region
    """The part that no other tile is nearer to. The cores cover the image exactly once."""


def cut_tiles(size: tuple[int, int], tile: tuple[int, int], overlap: int, stride: int = 1) -> list[Tile]:
    """Row by row, the fewest equal tiles of at most ``tile`` pixels that cover ``size`` and share ``overlap`` pixels.

    Tiles and cores start at multiples of ``stride``, so that the cells of their feature maps line up.
    """
    columns, rows = (_spans(length, most, overlap, stride) for length, most in zip(size, tile, strict=True))
    return [Tile((x[0], y[0], x[1], y[1]), (x[2], y[2], x[3], y[3])) for y, x in product(rows, columns)]


def _spans(length: int, most: int, overlap: int, stride: int) -> list[tuple[int, int, int, int]]:
    """Along one axis, where each tile starts and ends, and where its core does."""
    cells, shared = math.ceil(length / stride), math.ceil(overlap / stride)
    most = max(most // stride, shared + 1)
    if cells <= most:
        return [(0, length, 0, length)]
    count = math.ceil((cells - shared) / (most - shared))
    side = math.ceil((cells + (count - 1) * shared) / count)
    starts = np.arange(count) * (cells - side) // (count - 1)
    seams = np.array([0, *(starts[1:] + starts[:-1] + side) // 2, cells])
    spans = np.minimum(stride * np.column_stack([starts, starts + side, seams[:-1], seams[1:]]), length)
    return [(start, end, first, last) for start, end, first, last in spans.tolist()]


def fitting_zoom(size: Sequence[int], resize: Mapping[str, Any]) -> float:
    """The factor by which a ``Resize`` step enlarges an image of ``size``, or its mean if the step stretches it."""
    if resize.get("keep_ratio"):
        return min(max(resize["scale"]) / max(size), min(resize["scale"]) / min(size))
    return math.sqrt(math.prod(resize["scale"]) / math.prod(size))


class Zooms(list[Any]):
    """For each group of image sizes: its least and its greatest longer side, and how much its images are enlarged.

    A zoom of ``None`` means that each image is fitted to the model's size.
    """

    @classmethod
    def for_sizes(cls, sizes: Iterable[Sequence[int]]) -> Self:
        """All ``None``. A new group starts wherever the sorted sides jump."""
        ordered = np.unique([max(size) for size in sizes])
        groups = np.split(ordered, np.flatnonzero(ordered[1:] > _GAP_BETWEEN_GROUPS * ordered[:-1]) + 1)
        return cls([int(group[0]), int(group[-1]), None] for group in groups)

    def group_of(self, size: Sequence[int]) -> list[Any] | None:
        return next((group for group in self if group[0] / _LEEWAY <= max(size) <= group[1] * _LEEWAY), None)

    def covers(self, size: Sequence[int]) -> bool:
        return self.group_of(size) is not None

    def of(self, size: Sequence[int]) -> float | None:
        return group[2] if (group := self.group_of(size)) else None
