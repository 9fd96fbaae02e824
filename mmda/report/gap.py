"""How far apart two folders of images are, in ImageNet features."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from mmda.data.images import ImageReader, pictures
from mmda.deploy.features import imagenet_features
from mmda.deploy.inputs import find_images
from mmda.destinations import Destinations
from mmda.errors import InputError
from mmda.ops import a_distance, fourier_mix, squared_mmd
from mmda.report.figures import chart
from mmda.report.page import Picture, Section, page_text

_FEWEST, _LONGEST_SIDE = 5, 1024
_BETAS = (0, 0.005, 0.01, 0.05)


def measure_gap(
    source: Path, target: Path, page: Path, pretrained: str, most: int, pixels: Mapping[str, Any], overwrite: bool
) -> dict[str, float]:
    """Compare equally many images of each folder, at most ``most``, and write a page about them."""
    folders = [find_images(folder, pixels) for folder in (source, target)]
    for folder in folders:
        folder.raise_problems()
    destination = Destinations("gap", overwrite, [path for folder in folders for path in folder.headers])
    destination.check(page)
    size = min(*(len(folder.records) for folder in folders), most)
    if size < _FEWEST:
        raise InputError(f"The gap needs at least {_FEWEST} images of each domain, not {size}.")
    paths = [np.random.default_rng(0).choice(list(folder.headers), size, replace=False).tolist() for folder in folders]
    readers = [partial(_shrunk, folder.reader) for folder in folders]
    features = [imagenet_features(*domain, pretrained) for domain in zip(paths, readers, strict=True)]
    gap = dict(a_distance=a_distance(features[0], features[1]), mmd=max(squared_mmd(*features).item(), 0), images=size)

    pooled = torch.cat(features) - torch.cat(features).mean(0)
    planes = (pooled @ torch.linalg.svd(pooled, full_matrices=False).Vh[:2].T).chunk(2)
    series = {name: tuple(plane.T.tolist()) for name, plane in zip(("source", "target"), planes, strict=True)}
    plot = chart("ResNet-18 features", series, "first principal axis", "second", points=True)
    sections = [
        Section(
            "Features", "An A-distance of 0 means that the domains look alike, and 2 that they never do.", charts=[plot]
        ),
        Section(
            "Fourier mix",
            "A good beta carries over colour and lighting, and leaves the objects clear.",
            rows=[_previews(readers[0](paths[0][i]), readers[1](paths[1][i])) for i in range(3)],
        ),
    ]
    destination.write(page, page_text("The domain gap", f"From {source} to {target}: {describe(gap)}", sections))
    return gap


def describe(gap: dict[str, float]) -> str:
    return (
        f"A-distance {gap['a_distance']:.2f}, squared MMD {gap['mmd']:.3f}, on {gap['images']} images of each domain."
    )


def _shrunk(reader: ImageReader, path: str) -> np.ndarray:
    picture = pictures.Picture.of_file(path, reader)
    return picture.whole(min(_LONGEST_SIDE / max(picture.size), 1))


def _previews(source_pixels: np.ndarray, target_pixels: np.ndarray) -> list[Picture]:
    source, target = (torch.tensor(pixels).permute(2, 0, 1)[None].float() for pixels in (source_pixels, target_pixels))
    images = {
        "source": source,
        **{f"beta {beta}": fourier_mix(source, target, beta) for beta in _BETAS},
        "target": target,
    }
    previews = []
    for caption, pixels in images.items():
        image = Image.fromarray(pixels[0].clamp(0, 255).byte().permute(1, 2, 0).numpy())
        image.thumbnail((400, 400))
        previews.append(Picture.of(image, caption))
    return previews
