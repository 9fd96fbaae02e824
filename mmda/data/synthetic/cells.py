"""Simulated fluorescent cells, after the model of SIMCEP (Lehmussola et al., 2007).

Cells are drawn from a pool of rendered shapes, which is what makes 60,000 images take minutes. Cell size, exposure and
background vary from image to image whatever the count, so that brightness alone says little about it.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import CubicSpline


class Domain(NamedTuple):
    counts: tuple[int, int]
    nucleus_radius: float
    cytoplasm_radius: float | None


DOMAINS = {"S": Domain((20, 50), 5.5, None), "T2": Domain((20, 50), 5, 12), "T3": Domain((35, 90), 4, 9)}
SPLITS = {"train": 0.55, "val": 0.20, "test": 0.25}
_SIDE, _REACH = 256, 24  # A shape's patch reaches this far from its centre.
_SIZES = np.linspace(0.85, 1.15, 7)
_SHAPES_PER_SIZE = 200


def write_cells(root: Path, domain: str, images: int, seed: int = 0) -> None:
    """Write ``root/domain/images/SPLIT/*.jpg`` with their ``counts_SPLIT.csv`` and ``points_SPLIT.csv``."""
    ends = np.round(np.cumsum(list(SPLITS.values())) * images).astype(int)
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(0,)) as pool:
        for split, indices in zip(SPLITS, np.split(np.arange(images), ends[:-1]), strict=True):
            (root / domain / "images" / split).mkdir(parents=True, exist_ok=True)
            found = dict(pool.map(partial(_write_image, root, domain, split, seed), indices.tolist(), chunksize=50))
            counts = (f"{name},{len(points)}\n" for name, points in found.items())
            (root / domain / f"counts_{split}.csv").write_text("".join(["image,count\n", *counts]))
            clicks = (f"{name},{x},{y}\n" for name, points in found.items() for x, y in points.tolist())
            (root / domain / f"points_{split}.csv").write_text("".join(["image,x,y\n", *clicks]))


def _write_image(root: Path, domain: str, split: str, seed: int, index: int) -> tuple[str, np.ndarray]:
    image, points = render_with_points(domain, index, seed)
    name = f"images/{split}/{index:05}.jpg"
    quality = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    (root / domain / name).write_bytes(cv2.imencode(".jpg", image[..., ::-1], quality)[1].tobytes())
    return name, points


def render(domain: str, index: int, seed: int = 0) -> tuple[np.ndarray, int]:
    """One RGB image, with red cytoplasm and blue nuclei, and the number of cells whose centre is in it."""
    image, points = render_with_points(domain, index, seed)
    return image, len(points)


def render_with_points(domain: str, index: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The image of `render`, and its cells' ``(N, 2)`` centres as x and y."""
    counts, nucleus, cytoplasm = DOMAINS[domain]
    rng = np.random.default_rng([seed, list(DOMAINS).index(domain), index])
    size = float(rng.choice(_SIZES))
    # Two discs share a tenth of their area at 1.6 radii.
    centres = _place(rng, int(rng.integers(counts[0], counts[1] + 1)), 1.6 * nucleus * size)
    light = rng.uniform(0, 0.3) * _illumination(rng)
    image = np.zeros((_SIDE, _SIDE, 3), np.uint8)
    for channel, radius, is_nucleus in ((0, cytoplasm, False), (2, nucleus, True)):
        if radius:
            cells = _paint(rng, centres, _shapes(radius * size, is_nucleus, seed))
            autofluorescence = rng.uniform(0, 0.1) * _value_noise(rng, _SIDE, range(2, 4), 1)
            sensor = 0.01 * rng.standard_normal((_SIDE, _SIDE), np.float32)
            image[..., channel] = (255 * (rng.uniform(0.5, 0.9) * cells + light + autofluorescence + sensor)).clip(
                0, 255
            )
    return image, centres[:, ::-1] + 0.5


def _place(rng: np.random.Generator, count: int, spacing: float) -> np.ndarray:
    """Random centres, a tenth of them in three clusters. One too near an earlier centre is drawn again."""
    tries = 4 * count
    clustered = rng.uniform(0, _SIDE, (3, 2))[rng.integers(3, size=tries)] + rng.normal(0, 0.05 * _SIDE, (tries, 2))
    points = np.where(rng.random((tries, 1)) < 0.1, clustered, rng.uniform(0, _SIDE, (tries, 2))).round()
    free = ((points >= 0) & (points < _SIDE)).all(1)
    positions = points @ [1, 1j]
    placed: list[int] = []
    while len(placed) < count and free.any():
        placed.append(int(free.argmax()))
        free &= np.abs(positions - positions[placed[-1]]) >= spacing
    return points[placed].astype(int)


def _paint(rng: np.random.Generator, centres: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Where cells overlap, their intensities are averaged."""
    canvas = np.zeros((2, _SIDE + 2 * _REACH, _SIDE + 2 * _REACH), np.float32)
    for (y, x), choice in zip(centres.tolist(), rng.integers(len(shapes), size=len(centres)).tolist(), strict=True):
        canvas[:, y : y + 2 * _REACH + 1, x : x + 2 * _REACH + 1] += shapes[choice]
    intensity, cover = canvas[:, _REACH:-_REACH, _REACH:-_REACH]
    return intensity / np.maximum(cover, 1)


@cache
def _shapes(radius: float, is_nucleus: bool, seed: int) -> np.ndarray:
    """``(shapes, 2, side, side)``: the blurred intensity and cover of irregular, textured blobs."""
    rng = np.random.default_rng([seed, round(1000 * radius), is_nucleus])
    radial, angular, persistence = (0.1, 0.1, 0.5) if is_nucleus else (0.3, 0.05, 0.9)
    side, shapes = 2 * _REACH + 1, []
    for _ in range(_SHAPES_PER_SIZE):
        angles = np.linspace(0, 2 * np.pi, 10, endpoint=False) + rng.uniform(-angular, angular, (2, 10))
        knots = np.column_stack([np.sin(angles[0]), np.cos(angles[1])]) + rng.uniform(-radial, radial, (10, 2))
        outline = CubicSpline(np.arange(11), [*knots, knots[0]], bc_type="periodic")(np.arange(0, 10, 0.2))
        mask = np.zeros((4 * side, 4 * side), np.uint8)
        cv2.fillPoly(mask, [np.round(4 * radius * outline + 2 * side).astype(np.int32)], (255,))
        cover = cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
        box = min(2 * round(1.4 * radius) + 1, side)
        texture = np.pad(0.2 + 0.8 * _value_noise(rng, box, range(2, 6), persistence), (side - box) // 2, "edge")
        defocus = min(0.5 + abs(rng.normal(0, 0.5)), 2)
        shapes.append([cv2.GaussianBlur(layer, (0, 0), defocus) for layer in (cover * texture, cover)])
    return np.array(shapes, np.float32)


def _value_noise(rng: np.random.Generator, side: int, octaves: range, persistence: float) -> np.ndarray:
    """A sum of smoothed random grids of 2^i cells a side, scaled to [0, 1]."""
    noise = np.zeros((side, side), np.float32)
    for octave in octaves:
        grid = cv2.blur(rng.random((2**octave, 2**octave), np.float32), (3, 3))
        noise += persistence**octave * cv2.resize(grid, (side, side), interpolation=cv2.INTER_CUBIC)
    return (noise - noise.min()) / np.ptp(noise)


def _illumination(rng: np.random.Generator) -> np.ndarray:
    """An upturned paraboloid in [0, 1], off centre."""
    y, x = (np.linspace(-1, 1, _SIDE, dtype=np.float32) - np.float32(shift) for shift in rng.uniform(-0.5, 0.5, 2))
    falloff = y[:, None] ** 2 + x**2
    return 1 - falloff / falloff.max()
