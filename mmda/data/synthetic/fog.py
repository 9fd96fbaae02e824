"""Scenes of simple shapes, in clear air, in fog and at night."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

CLASSES = ("disc", "square", "triangle")
_CORNERS = (32, 4, 3)
_SIDE = 128


def write_scenes(root: Path, train: int = 200, test: int = 100, seed: int = 0) -> None:
    """Write ``{clear,foggy,night}/{train,test}/`` with a COCO file beside each. No scene appears twice."""
    for domain_index, domain in enumerate(("clear", "foggy", "night")):
        for split_index, (split, size) in enumerate((("train", train), ("test", test))):
            (root / domain / split).mkdir(parents=True, exist_ok=True)
            images: list[dict] = []
            annotations: list[dict] = []
            for index in range(size):
                rng = np.random.default_rng([seed, domain_index, split_index, index])
                scene, objects = _scene(rng)
                scene = scene if domain == "clear" else (_in_fog if domain == "foggy" else _at_night)(scene, rng)
                name = f"{split}/{index:04}.png"
                Image.fromarray(scene.clip(0, 255).astype(np.uint8)).save(root / domain / name, compress_level=1)
                images.append(dict(id=index, file_name=name, width=_SIDE, height=_SIDE))
                for label, box in objects:
                    annotations.append(dict(id=len(annotations) + 1, image_id=index, category_id=label, bbox=box))
            categories = [dict(id=label, name=name) for label, name in enumerate(CLASSES)]
            content = dict(images=images, annotations=annotations, categories=categories)
            (root / domain / f"{split}.json").write_text(json.dumps(content))


def _scene(rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, list[int]]]]:
    scene = rng.uniform(40, 160, 3) + 50 * _clouds(rng, 5, 3) + 20 * _clouds(rng, 24, 1)
    objects = []
    for cell in rng.permutation(9)[: rng.integers(3, 7)]:
        label, radius = int(rng.integers(len(CLASSES))), rng.uniform(10, 19)
        centre = (np.array(divmod(cell, 3)) + 0.5) * _SIDE / 3 + rng.uniform(-1, 1, 2) * (21 - radius)
        angles = np.linspace(0, 2 * np.pi, _CORNERS[label], endpoint=False) + rng.uniform(0, 2 * np.pi)
        outline = (centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])).round().astype(np.int32)
        colour = rng.permutation([rng.uniform(190, 255), rng.uniform(0, 255), rng.uniform(0, 50)])
        cv2.fillPoly(scene, [outline], colour.tolist())
        objects.append((label, list(cv2.boundingRect(outline))))
    return scene, objects


def _in_fog(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Koschmieder's law, with the distance growing towards the top, then scattering and sensor noise."""
    depth = np.linspace(1, 0.5, _SIDE)[:, None, None] + 0.15 * _clouds(rng, 4, 1)
    transmission = np.exp(-rng.uniform(2, 3) * depth)
    foggy = scene * transmission + rng.uniform(190, 225) * (1 - transmission)
    return cv2.GaussianBlur(foggy, (0, 0), 0.8) + rng.normal(0, 4, scene.shape)


def _at_night(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four stops too little of an uneven blue light, which leaves little colour, and sensor noise."""
    light = rng.uniform(0.04, 0.055) * (1 + 0.3 * _clouds(rng, 3, 1))
    pale = 0.4 * scene + 0.6 * scene.max(2, keepdims=True)
    return cv2.GaussianBlur(pale * light * (0.7, 0.9, 1.3), (0, 0), 0.8) + 8 + rng.normal(0, 1, scene.shape)


def _clouds(rng: np.random.Generator, detail: int, channels: int) -> np.ndarray:
    coarse = rng.uniform(-1, 1, (detail, detail, channels))
    return np.atleast_3d(cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC))
