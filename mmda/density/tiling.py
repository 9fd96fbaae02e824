"""Adding up a counter's density maps over the tiles of an image."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, groupby

import numpy as np

from mmda.data.images.pictures import Picture
from mmda.data.tiles import Tile, cut_tiles
from mmda.density.familiarity import window_descriptors, windows_of
from mmda.density.points import candidate_points, whole_counts

Network = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From ``(B, H, W, 3)`` uint8 RGB tiles to `DensityCounter.tile_outputs`, as arrays."""

DENSITY_STRIDE, FEATURE_STRIDE = 4, 16
_TILE, _OVERLAP = 1024, 128
_PIXELS_PER_BATCH_ENTRY = 384**2
_MAP_CELLS = 128


class Tally:
    """What the tiles of one image add up to. It keeps no pixels and no full-size map.

    Args:
        sigma: The spread of an object's density in zoomed pixels, if points are wanted.
    """

    def __init__(self, picture: Picture, zoom: float, sigma: float | None = None) -> None:
        self.path, self.size, self.frame = picture.path, picture.size, picture.frame
        self.zoom, self.sigma, self.zoomed = zoom, sigma, picture.size_at(zoom)
        self.tiles = cut_tiles(self.zoomed, (_TILE, _TILE), _OVERLAP, FEATURE_STRIDE)
        self._sums: list[np.ndarray] = []
        self._descriptors: list[np.ndarray] = []
        self.window_counts: list[float] = []
        """The count in the window of each of the `descriptors`."""
        self._candidates: list[list[np.ndarray]] = []
        self._pooled = max(math.ceil(max(self.zoomed) / DENSITY_STRIDE / _MAP_CELLS), 2)
        self.count_map = np.zeros([math.ceil(side / DENSITY_STRIDE / self._pooled) for side in self.zoomed[::-1]])

    def add(self, tile: Tile, density: np.ndarray, features: np.ndarray) -> None:
        """Take a tile's ``(C, h, w)`` density and its features. Only its core counts: the rest was context."""
        x1, y1, x2, y2 = _core_cells(tile, FEATURE_STRIDE)
        self._descriptors.append(window_descriptors(features := features[:, y1:y2, x1:x2]))
        x1, y1, x2, y2 = core = _core_cells(tile, DENSITY_STRIDE)
        own, windows = density[:, y1:y2, x1:x2], windows_of(features) * (FEATURE_STRIDE // DENSITY_STRIDE)
        self._sums.append(own.sum((1, 2), dtype=np.float64))
        self.window_counts += [own[:, top:bottom, left:right].sum() for left, top, right, bottom in windows]
        left, top = (start // DENSITY_STRIDE for start in tile.window[:2])
        cells = np.ix_((top + np.arange(y1, y2)) // self._pooled, (left + np.arange(x1, x2)) // self._pooled)
        np.add.at(self.count_map, cells, own.sum(0, dtype=np.float64))
        if self.sigma:
            found = (candidate_points(plane, core, self.sigma / DENSITY_STRIDE) for plane in density)
            self._candidates.append([rows + np.array([left, top, 0]) for rows in found])

    @property
    def is_complete(self) -> bool:
        return len(self._sums) == len(self.tiles)

    @property
    def counts(self) -> np.ndarray:
        """``(C,)``, one for each class."""
        return np.sum(self._sums, 0)

    @property
    def descriptors(self) -> np.ndarray:
        return np.concatenate(self._descriptors)

    def points(self) -> list[np.ndarray]:
        """Each class's ``(N, 2)`` strongest points in the image's own pixels. Together they are the rounded count."""
        scale, points = DENSITY_STRIDE * np.divide(self.size, self.zoomed), []
        for tiles, count in zip(zip(*self._candidates, strict=True), whole_counts(self.counts), strict=True):
            rows = np.concatenate(tiles)
            points.append(np.minimum(rows[np.argsort(-rows[:, 2])[:count], :2] * scale, np.subtract(self.size, 0.5)))
        return points


def _core_cells(tile: Tile, stride: int) -> tuple[int, int, int, int]:
    x1, y1, x2, y2 = (math.ceil((edge - tile.window[i % 2]) / stride) for i, edge in enumerate(tile.core))
    return x1, y1, x2, y2


def tally_pictures(
    pictures: Iterable[tuple[Picture, float]], network: Network, sigma: float | None = None, batch_size: int = 1
) -> Iterator[Tally]:
    """Run the network over each picture at its zoom, in order. Consecutive tiles of one size share a batch."""

    def tiles() -> Iterator[tuple[Tally, Tile, np.ndarray]]:
        for picture, zoom in pictures:
            tally = Tally(picture, zoom, sigma)
            yield from ((tally, tile, picture.read(tile.window, zoom)) for tile in tally.tiles)

    for (height, width, _), alike in groupby(tiles(), key=lambda entry: entry[2].shape):
        most = int(np.clip(batch_size * _PIXELS_PER_BATCH_ENTRY // (height * width), 1, batch_size))
        for batch in batched(alike, most):
            outputs = network(np.stack([pixels for *_, pixels in batch]))
            for (tally, tile, _), density, features in zip(batch, outputs["density"], outputs["features"], strict=True):
                tally.add(tile, density, features)
                if tally.is_complete:
                    yield tally
