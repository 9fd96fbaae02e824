"""Training on tiles of images that are too large, or too differently magnified, to be fitted to a model's size."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from mmengine.dataset import Compose

from mmda.data.annotations import Box, Record
from mmda.data.images import ImageReader
from mmda.data.images.pictures import Picture, zoomed_size
from mmda.data.tiles import Region, Zooms, cut_tiles, fitting_zoom
from mmda.data.transforms import without_resizing
from mmda.registry import DATASETS

_OVERLAP_SHARE = 0.15
_MOST_TILES = 4000
_EMPTY_SHARE = 0.25
"""Tiles with no object may be this share of those with one."""


@DATASETS.register_module()
class TiledImages:
    """The images of ``dataset``, each enlarged by its zoom and cut into tiles of the model's size.

    Boxes of which under a quarter is in a tile are dropped from it. Of a labelled dataset's empty tiles only a few
    are kept, and of very many tiles a random few thousand.

    Args:
        zooms: As `Zooms` holds them. An image that has none is fitted to ``resize`` and so is one tile.
        resize: The model's ``Resize`` step.
        pipeline: The steps for ``dataset[index]``. Their own resizing is left out.
    """

    def __init__(self, dataset: dict, zooms: list, resize: Mapping[str, Any], pipeline: Sequence[dict] = ()) -> None:
        self.dataset, self.resize = DATASETS.build(dataset), resize
        self.metainfo, self.is_predicted = self.dataset.metainfo, getattr(self.dataset, "is_predicted", False)
        self.pipeline = Compose([self.step_for_tiles(step) for step in pipeline])
        self.picture = lru_cache(1)(self._picture)
        tiles = [tile for index in range(len(self.dataset)) for tile in self._tiles(index, Zooms(zooms))]
        self.tiles = _thinned(tiles, keeps_empty=getattr(self.dataset, "is_partial", False))

    def step_for_tiles(self, step: Any) -> Any:
        """A model that takes only one size keeps its resizing, which then changes a tile but little."""
        return without_resizing(step) if step and self.resize.get("keep_ratio") else step

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> dict:
        return self.pipeline(self.get_data_info(index))

    def __getstate__(self) -> dict:
        return dict(vars(self), picture=self._picture)

    def get_data_info(self, index: int) -> dict:
        """With the tile's pixels as ``rgb``."""
        tile = dict(self.tiles[index])
        return dict(tile, rgb=self.picture(tile["img_id"]).read(tile.pop("window"), tile.pop("zoom")))

    def decoded_with(self, index: int) -> list[int]:
        """The tiles that cost little more once this one has been read."""
        image = self.tiles[index]["img_id"]
        return [] if self.picture(image).by_region else [i for i, t in enumerate(self.tiles) if t["img_id"] == image]

    def _picture(self, index: int) -> Picture:
        info = self.dataset.get_data_info(index)
        return Picture.of_file(info["img_path"], ImageReader(**info.get("pixels", {})))

    def _tiles(self, index: int, zooms: Zooms) -> Iterator[dict]:
        info = self.dataset.get_data_info(index)
        size = ImageReader(**info.get("pixels", {})).header(info["img_path"]).size
        zoom, instances = zooms.of(size) or fitting_zoom(size, self.resize), info.get("instances")
        boxes = np.reshape([instance["bbox"] for instance in instances or ()], (-1, 4))
        for window, rows, inside in _windows(size, zoom, _tile_size(size, self.resize, zooms.of(size)), boxes):
            tile = dict(info, img_id=index, window=window, zoom=zoom)
            if instances is not None:
                tile["instances"] = [dict(instances[row], bbox=box) for row, box in zip(rows, inside, strict=True)]
            yield tile


def tiled_records(records: Sequence[Record], zoom: float, side: int) -> list[Record]:
    """The tiles with an object that `TiledImages` would make, for rules that read only labels."""
    tiles = []
    for record in (record for record in records if record.size):
        boxes = np.reshape([box[1:5] for box in record.boxes], (-1, 4))
        for (x1, y1, x2, y2), rows, inside in _windows(record.size or (0, 0), zoom, (side, side), boxes):
            moved = [Box.around(record.boxes[r].name, (box[:2], box[2:])) for r, box in zip(rows, inside, strict=True)]
            tiles += [replace(record, size=(x2 - x1, y2 - y1), boxes=moved)] * bool(moved)
    return tiles


def _tile_size(size: tuple[int, int], resize: Mapping[str, Any], zoom: float | None) -> tuple[int, int]:
    if not zoom:
        return zoomed_size(size, fitting_zoom(size, resize))
    return (min(resize["scale"]),) * 2 if resize.get("keep_ratio") else tuple(resize["scale"])


def _windows(
    size: tuple[int, int], zoom: float, tile: tuple[int, int], boxes: np.ndarray
) -> Iterator[tuple[Region, list[int], list[list[float]]]]:
    """Each tile, with the rows of the ``boxes`` that it shows and their corners in it."""
    zoomed = zoomed_size(size, zoom)
    boxes = boxes * np.tile(np.divide(zoomed, size), 2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for window, _ in cut_tiles(zoomed, tile, int(_OVERLAP_SHARE * min(tile))):
        corner = np.tile(window[:2], 2)
        inside = np.clip(boxes, corner, np.tile(window[2:], 2)) - corner
        left = inside[:, 2:] - inside[:, :2]
        rows = np.flatnonzero((left.min(1, initial=math.inf) >= 1) & (4 * left.prod(1) >= areas))
        yield window, rows.tolist(), inside[rows].tolist()


def _thinned(tiles: list[dict], keeps_empty: bool) -> list[dict]:
    order = np.random.default_rng(0).permutation(len(tiles)).tolist()
    if full := [index for index in order if tiles[index].get("instances") and not keeps_empty]:
        empty = [index for index in order if not tiles[index].get("instances")]
        order = full + empty[: math.ceil(_EMPTY_SHARE * len(full))]
    return [tiles[index] for index in sorted(order if full else order[:_MOST_TILES])]
