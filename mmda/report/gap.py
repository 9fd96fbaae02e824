"""How far apart two folders of images are, in ImageNet features."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from mmda.data.images import read_image
from mmda.deploy.features import imagenet_features
from mmda.deploy.predictor import find_images
from mmda.errors import InputError
from mmda.ops import a_distance, fourier_mix, squared_mmd
from mmda.report.figures import chart
from mmda.report.page import Picture, Section, write_page

_FEWEST = 5
_BETAS = (0, 0.005, 0.01, 0.05)


def measure_gap(source: Path, target: Path, page: Path, pretrained: str, most: int) -> dict[str, float]:
    """Compare equally many images of each folder, at most ``most``, and write a page about them."""
    folders = [[image["img_path"] for image in find_images(folder)] for folder in (source, target)]
    size = min(*map(len, folders), most)
    if size < _FEWEST:
        raise InputError(f"The gap needs at least {_FEWEST} images of each domain, not {size}.")
    paths = [np.random.default_rng(0).choice(files, size, replace=False).tolist() for files in folders]
    features = imagenet_features(paths[0] + paths[1], pretrained).chunk(2)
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
            rows=[_previews(*pair) for pair in zip(paths[0][:3], paths[1], strict=False)],
        ),
    ]
    write_page(page, f"{source} to {target}", describe(gap), sections)
    return gap


def describe(gap: dict[str, float]) -> str:
    return (
        f"A-distance {gap['a_distance']:.2f}, squared MMD {gap['mmd']:.3f}, on {gap['images']} images of each domain."
    )


def _previews(source_path: str, target_path: str) -> list[Picture]:
    source, target = (
        torch.tensor(read_image(path)).permute(2, 0, 1)[None].float() for path in (source_path, target_path)
    )
    images = {
        "source": source,
        **{f"beta {beta}": fourier_mix(source, target, beta) for beta in _BETAS},
        "target": target,
    }
    pictures = []
    for caption, pixels in images.items():
        image = Image.fromarray(pixels[0].clamp(0, 255).byte().permute(1, 2, 0).numpy())
        image.thumbnail((400, 400))
        pictures.append(Picture.of(image, caption))
    return pictures
