"""What a density counter trains on: augmented images, crops and blanks, side by side on one canvas.

A canvas takes the place of a batch. Its parts may differ in width, and the network learns that an object which a seam
cuts off still counts, as it does at an image's border.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmengine.structures import BaseDataElement

from mmda.counting.labels import MarkedImages
from mmda.counting.scaling import scale_of, sigma_of, zoom_of
from mmda.counting.transforms import masked, without_ignored
from mmda.data.images import ImageReader
from mmda.data.images.pictures import Picture, zoomed_size
from mmda.data.sampler import Draw
from mmda.data.synthetic.blobs import render_blobs
from mmda.density.points import gaussian_weights
from mmda.density.scale import Scale
from mmda.density.tiling import DENSITY_STRIDE, FEATURE_STRIDE
from mmda.errors import InputError
from mmda.registry import DATASETS

DEFAULT_SIGMA = 4.0
_MARGIN_CELLS = 3
"""Along a crop's cut edges, objects are only partly visible, so the loss leaves this many cells out."""
_MOST_PIXELS = dict(counts=6e6, marks=200e6)
_CACHE_BYTES, _LARGE_BYTES = 2**30, 2**23
# Each resampling filter leaves another sharpness. With only one, a network miscounts images that were not resampled.
_FILTERS = (cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST_EXACT)


class Part(NamedTuple):
    """An image or a crop with its labels. ``C`` is the number of classes, or 1 if only their total is known."""

    pixels: np.ndarray
    """``(H, W, 3)`` uint8 RGB. Both sides are multiples of 16."""
    counts: np.ndarray
    """``(C,)``"""
    density: np.ndarray | None = None
    """``(C, H / 4, W / 4)``, if the positions are known. It is negative where it is to be ignored."""


def density_of(points: np.ndarray, labels: np.ndarray, classes: int, size: Sequence[int], sigma: float) -> np.ndarray:
    """``(classes, h, w)`` for an image of ``size``, with one unit for each of the ``(N, 2)`` points."""
    across, down = (
        gaussian_weights(centres / DENSITY_STRIDE, side // DENSITY_STRIDE, sigma / DENSITY_STRIDE)
        for centres, side in zip(points.T, size, strict=True)
    )
    return np.stack([down[labels == label].T @ across[labels == label] for label in range(classes)])


def pack_canvas(parts: Sequence[Part], rng: np.random.Generator) -> tuple[torch.Tensor, list[dict]]:
    """The ``(H, W, 3)`` canvas, as a row or a column, and each part's labels with its ``region`` in density cells."""
    height, is_column = max(len(part.pixels) for part in parts), rng.random() < 0.5
    images, targets, left = [], [], 0
    for pixels, counts, density in parts:
        if rng.random() < 0.5:
            pixels, density = pixels[::-1], None if density is None else density[:, ::-1]
        if rng.random() < 0.5:
            pixels, density = pixels[:, ::-1], None if density is None else density[:, :, ::-1]
        rows, columns = (side // DENSITY_STRIDE for side in pixels.shape[:2])
        region = (0, left, rows, left + columns) if is_column else (left, 0, left + columns, rows)
        targets.append(dict(region=region, counts=torch.tensor(counts, dtype=torch.float32)))
        if density is not None:
            targets[-1]["density"] = torch.from_numpy((density.swapaxes(1, 2) if is_column else density).copy())
        images.append(np.pad(pixels, ((0, height - len(pixels)), (0, 0), (0, 0))))
        left += columns
    canvas = np.concatenate(images, 1)
    return torch.from_numpy(cv2.transpose(canvas) if is_column else canvas), targets


def recoloured(pixels: np.ndarray, jitter: float, repaint: float, rng: np.random.Generator) -> np.ndarray:
    """Vary saturation, contrast and brightness. With the chance ``repaint``, shuffle and perhaps invert colours."""
    matrix, offset = np.eye(3), np.zeros(3)
    if rng.random() < repaint:
        matrix = matrix[rng.permutation(3)] * rng.uniform(0.5, 1.2, (3, 1))
        if rng.random() < 0.5:
            matrix, offset = -matrix, offset + 255
    saturation, contrast, brightness = np.exp(rng.uniform(-jitter, jitter, 3))
    mean = np.mean(matrix @ np.array(cv2.mean(pixels))[:3] + offset)
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    gains = brightness * np.exp(rng.uniform(-jitter, jitter, (3, 1)) / 5)
    return cv2.transform(pixels, gains * np.column_stack([mix @ matrix, mix @ offset + (1 - contrast) * mean]))


def blob_part(side: int, rng: np.random.Generator) -> Part:
    pixels, points, radius = render_blobs(side, rng)
    density = density_of(points, np.zeros(len(points)), 1, (side, side), max(2, radius / 2.5))
    return Part(pixels, np.array([len(points)]), density)


def blank_part(like: np.ndarray, rng: np.random.Generator) -> Part:
    """An empty field with noise and perhaps saturated specks, in the ground colour of the image ``like``.

    Few training sets have an empty image, and without one a little of each count is spread over the background.
    """
    height, width = len(like), min(like.shape[1], 128)
    colours = like[::8, ::8].reshape(-1, 3)
    ground = colours[np.argsort(colours.sum(1))[int(rng.choice([0, 0.25, 0.5, 0.75, 0.99]) * len(colours))]]
    noise = 8 * rng.random() ** 2 * rng.standard_normal((height, width, rng.choice([1, 3])), np.float32)
    pixels = (ground + noise).clip(0, 255).astype(np.uint8)
    for y, x, side in rng.integers((0, 0, 1), (height, width, 5), (rng.integers(4), 3)):
        pixels[y : y + side, x : x + side] = rng.choice([0, 255, 255])
    return Part(pixels, np.zeros(1), np.zeros((1, height // DENSITY_STRIDE, width // DENSITY_STRIDE), np.float32))


def _generator(index: int | Draw) -> np.random.Generator:
    with index.seeded() if isinstance(index, Draw) else nullcontext():
        return np.random.default_rng(np.random.randint(2**31))


def _sample(canvases: list[tuple[torch.Tensor, list[dict]]]) -> dict[str, Any]:
    return dict(data_samples=BaseDataElement(canvases=canvases))


@DATASETS.register_module()
class BlobCanvases:
    """An endless supply of canvases with ``parts`` generated images of blobs, each ``side`` pixels square."""

    def __init__(self, side: int = 160, parts: int = 5) -> None:
        self.side, self.parts = side, parts

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int | Draw) -> dict[str, Any]:
        rng = _generator(index)
        return _sample([pack_canvas([blob_part(self.side, rng) for _ in range(self.parts)], rng)])


@DATASETS.register_module()
class CountCanvases(MarkedImages):
    """Each item is a canvas for each fold, drawn at random from the images that the fold trains on.

    An image with points or boxes gives crops. One with only counts must be seen whole.

    Args:
        zoom: How much to enlarge the images. By default, `scale_of` chooses.
        earlier_zoom: That of the counter which is being continued, for `scale_of` to keep if it can.
        folds: With more than one, each image is held out of one fold's canvases.
        side: Of a crop.
        parts: A canvas has about the area of this many crops, and at least one image.
        zoom_range: The largest random factor on the zoom, up or down.
        jitter: The largest random change of saturation, contrast and brightness, as a logarithm.
        repaint: The share of parts that get other colours, so that a source carries over to any target.
        blobs: The share of canvases that show generated blobs instead.
        blanks: The share of canvases that also have an empty field.
    """

    def __init__(
        self,
        path: str,
        *,
        zoom: float | None = None,
        earlier_zoom: float | None = None,
        folds: int = 1,
        side: int = 160,
        parts: int = 5,
        zoom_range: float = 1.2,
        jitter: float = 0.3,
        repaint: float = 0,
        blobs: float = 0,
        blanks: float = 0.25,
        **kwargs: Any,
    ) -> None:
        self.zoom, self.folds, self.side, self.parts, self.zoom_range = zoom, folds, side, parts, zoom_range
        self.jitter, self.repaint, self.blobs, self.blanks = jitter, repaint, blobs, blanks
        self.earlier_zoom = earlier_zoom
        self.cache: dict[int, np.ndarray] = {}
        super().__init__(path, **kwargs)
        if len(self) < folds:
            raise InputError(f"Cross-validation needs at least {folds} labelled images of {self.path}.")
        for image in self.images:
            kind, zoom = "counts" if image["marks"] is None else "marks", zoom_of(image, self.scale)
            if math.prod(image["size"]) * zoom**2 > _MOST_PIXELS[kind]:
                raise InputError(
                    f"{image['img_path']} is too large to learn from its {kind}: over {_MOST_PIXELS[kind] / 1e6:g} "
                    f"million pixels at the zoom {zoom:.2g}. Label parts of it, or give a smaller --zoom."
                )

    @cached_property
    def images(self) -> list[dict]:
        """The data infos in the order of their counts, so that each fold gets the whole range."""
        return sorted(map(self.get_data_info, range(len(self))), key=lambda image: image["gt_count"])

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.images, self.zoom, self.earlier_zoom)

    @cached_property
    def sigma(self) -> float | None:
        return sigma_of(self.images, self.scale)

    def trained_on(self, fold: int) -> list[int]:
        """Indices into `images`."""
        return [i for i in range(len(self)) if self.folds == 1 or i % self.folds != fold]

    def zoomed_pixels(self, index: int) -> np.ndarray:
        if index in self.cache:
            return self.cache[index]
        pixels = picture_of(self.images[index]).whole(zoom_of(self.images[index], self.scale))
        if pixels.nbytes + sum(held.nbytes for held in self.cache.values()) <= _CACHE_BYTES:
            self.cache[index] = pixels
        return pixels

    def __getitem__(self, index: int | Draw) -> dict[str, Any]:
        rng = _generator(index)
        return _sample([pack_canvas(self._parts(self.trained_on(fold), rng), rng) for fold in range(self.folds)])

    def _parts(self, indices: list[int], rng: np.random.Generator) -> list[Part]:
        if rng.random() < self.blobs:
            return [blob_part(self.side, rng) for _ in range(self.parts)]
        parts: list[Part] = []
        # Whole images share their zoom and their turn, so that those of one size need no padding.
        factor, is_turned, room = self._factor(rng), rng.random() < 0.5, self.parts * self.side**2
        is_reused = False
        for index in np.resize(rng.permutation(indices), 4 * self.parts).tolist():
            if not is_reused:
                pixels, image = self.zoomed_pixels(index), self.images[index]
                # Decoding a large image costs more than a step, so one that the cache has no room for gives all crops.
                is_reused = image["marks"] is not None and pixels.nbytes > _LARGE_BYTES and index not in self.cache
            if image["marks"] is None:
                part = _whole(pixels.swapaxes(0, 1) if is_turned else pixels, image, factor, rng)
            else:
                part = self._crop(pixels, image, rng)
            parts.append(part._replace(pixels=recoloured(part.pixels, self.jitter, self.repaint, rng)))
            if (room := room - part.pixels.size // 3) <= 0:
                break
        return parts + [blank_part(parts[0].pixels, rng) for _ in range(rng.random() < self.blanks)]

    def _factor(self, rng: np.random.Generator) -> float:
        return self.zoom_range ** rng.uniform(-1, 1)

    def _crop(self, pixels: np.ndarray, image: dict, rng: np.random.Generator) -> Part:
        full, factors = np.array(pixels.shape[1::-1]), self._factor(rng) * 1.1 ** rng.uniform(-1, 1, 2)
        size = np.minimum(self.side, _on_grid(full * factors))
        span = np.minimum((size / factors).round().astype(int), full)
        points, labels = image["marks"][:, :2] * full / image["size"], image["marks"][:, 2]
        # Crops reach past the border and are pushed back, or the border would seldom be seen.
        start = rng.integers(-span // 4, full - span + span // 4 + 1)
        if 0 < len(points) < full.prod() / span.prod() and rng.random() < 0.5:  # Most random crops would be empty.
            start = (points[rng.integers(len(points))] - rng.random(2) * span).astype(int)
        (x1, y1), (x2, y2) = start, end = start.clip(0, full - span), start.clip(0, full - span) + span
        near = ((points >= start - 1) & (points <= end + 1)).all(1)
        classes, sigma = len(image["class_counts"] or [0]), self.sigma or DEFAULT_SIGMA
        density = density_of((points[near] - start) * size / span, labels[near] * (classes > 1), classes, size, sigma)
        edges = np.s_[:, :, :_MARGIN_CELLS], np.s_[:, :_MARGIN_CELLS], np.s_[:, :, -_MARGIN_CELLS:]
        for edge, is_cut in zip((*edges, np.s_[:, -_MARGIN_CELLS:]), (*(start > 0), *(end < full)), strict=True):
            if is_cut:
                density[edge] = -1
        return Part(_resized(pixels[y1:y2, x1:x2], size, rng), density.clip(0).sum((1, 2)), density)


def _whole(pixels: np.ndarray, image: dict, factor: float, rng: np.random.Generator) -> Part:
    size = _on_grid(np.array(zoomed_size(pixels.shape[1::-1], factor)) * (1.1 ** rng.uniform(-1, 1), 1))
    return Part(_resized(pixels, size, rng), np.array(image["class_counts"] or [image["gt_count"]]))


def _on_grid(size: np.ndarray) -> np.ndarray:
    """In whole cells of the coarsest map. That also keeps the shapes few, each of which costs a choice of kernels."""
    return FEATURE_STRIDE * np.maximum((size / FEATURE_STRIDE).round().astype(int), 1)


def _resized(pixels: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(pixels), size.tolist(), interpolation=int(rng.choice(_FILTERS)))


def picture_of(image: dict) -> Picture:
    """Open the file of a dataset's data info, and hide what its count leaves out."""
    picture = Picture.of_file(image["img_path"], ImageReader(**image.get("pixels", {})))
    if image.get("ignored"):
        picture = Picture.of_array(without_ignored(picture.whole(), image["ignored"], image["counted"]), picture.path)
    return Picture.of_array(masked(picture.whole(), image), picture.path) if image.get("roi_path") else picture
