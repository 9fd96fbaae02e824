"""Detection in an image of any size and with any number of objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Protocol, Self

import numpy as np

from mmda.data.images.pictures import Picture
from mmda.data.tiles import Tile, cut_tiles
from mmda.deploy.found import confident, moved, sides
from mmda.deploy.merging import merge_tiles, with_large_objects, with_usual_large_objects

_COARSER = 4
_SMALLEST_TILE = 64
_USUAL_OVERLAP = 0.25


class Detector(Protocol):
    """What runs a detection network. It takes uint8 RGB images, and gives the arrays of `mmda.deploy.found`."""

    resize: dict
    """The ``Resize`` step that it was trained with: ``scale`` and ``keep_ratio``."""
    most_boxes: int

    def fitted(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The boxes of images that are first resized by ``resize``, in the images' own pixels."""

    def unscaled(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The boxes of images that the network sees as they are."""


def tile_size(resize: dict) -> tuple[int, int]:
    """The width and height of the tiles for a network with this ``Resize`` step."""
    (width, height), short = resize["scale"], min(resize["scale"])
    return (short, short) if resize.get("keep_ratio") else (width, height)


@dataclass(frozen=True)
class TiledDetector:
    """Predicts in tiles of at most ``tile`` pixels. An object of up to ``overlap`` pixels is whole in one of them."""

    detector: Detector
    tile: tuple[int, int]
    overlap: int
    batch_size: int
    has_large_objects: bool = False
    """True if the model was trained on objects that are longer than the overlap."""

    @classmethod
    def for_objects(cls, detector: Detector, largest: float | None, batch_size: int) -> Self:
        """With tiles of the training size, since a transformer's features change in a larger image."""
        tile = tile_size(detector.resize)
        short = min(tile)
        overlap = max(1.1 * largest, 32) if largest else _USUAL_OVERLAP * short
        return cls(
            detector, tile, int(min(overlap, short / 2)), batch_size, has_large_objects=(largest or 0) > short / 2
        )

    def __call__(self, picture: Picture, zoom: float) -> np.ndarray:
        """The boxes in the picture's own pixels, when the network sees it enlarged ``zoom`` times."""
        whole, pieces = self._at(picture, zoom)
        if self.has_large_objects and np.greater(picture.size_at(zoom), self.tile).any():
            coarse, _ = self._at(picture, zoom / 2)
            whole, pieces = with_usual_large_objects(whole, pieces, coarse, self.overlap / zoom)
        while np.greater(picture.size_at(zoom), self.tile).any():
            reach = self.overlap / zoom, min(self.tile) / zoom
            zoom = max(zoom / _COARSER, float(np.divide(self.tile, picture.size).min()))
            coarse, larger_pieces = self._at(picture, zoom)
            whole, pieces = with_large_objects(whole, pieces, coarse, *reach)
            pieces = np.concatenate([pieces, confident(larger_pieces[sides(larger_pieces).max(1) > reach[1]])])
        return np.concatenate([whole, pieces])

    def is_crowded(self, found: np.ndarray) -> bool:
        """True if the network's limits on proposals and boxes may have left objects out."""
        return 2 * len(confident(found)) >= self.detector.most_boxes

    def _at(self, picture: Picture, zoom: float) -> list[np.ndarray]:
        size = picture.size_at(zoom)
        tiles, found = zip(*self._predicted(picture, zoom, cut_tiles(size, self.tile, self.overlap)), strict=True)
        return [moved(boxes, np.divide(picture.size, size)) for boxes in merge_tiles(tiles, found, size)]

    def _predicted(self, picture: Picture, zoom: float, tiles: list[Tile]) -> Iterator[tuple[Tile, np.ndarray]]:
        """Each tile with its boxes. A crowded tile gives way to smaller ones."""
        for batch in batched(tiles, self.batch_size):
            images = [picture.read(tile.window, zoom) for tile in batch]
            for tile, image, found in zip(batch, images, self.detector.unscaled(images), strict=True):
                if self.is_crowded(found) and len(parts := _parts(tile, image.shape[1::-1], found)) > 1:
                    yield from self._predicted(picture, zoom, parts)
                else:
                    yield tile, moved(found, shift=tile.window[:2])


def _parts(tile: Tile, size: tuple[int, ...], found: np.ndarray) -> list[Tile]:
    """Four smaller tiles that share its core, or fewer if its objects are too large for that to help."""
    overlap = int(1.2 * sides(confident(found)).max()) + 8
    side = max((max(size) + overlap) // 2 + 1, 3 * overlap, _SMALLEST_TILE)
    parts, corner = [], np.tile(tile.window[:2], 2)
    for window, core in cut_tiles((size[0], size[1]), (side, side), overlap):
        x1, y1, x2, y2 = np.clip(core + corner, np.tile(tile.core[:2], 2), np.tile(tile.core[2:], 2)).tolist()
        if x1 < x2 and y1 < y2:
            parts.append(Tile(tuple((window + corner).tolist()), (x1, y1, x2, y2)))
    return parts
