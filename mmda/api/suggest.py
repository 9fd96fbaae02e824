"""Choosing the target images that are worth counting."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmda.deploy.features import imagenet_features
from mmda.deploy.outputs.tables import table_text
from mmda.deploy.predictor import find_images
from mmda.destinations import Destinations
from mmda.errors import InputError
from mmda.ops.representatives import representatives

_CANDIDATES = 2000


def write_suggestions(
    images: Sequence[Path], out: Path, k: int, pretrained: str, pixels: Mapping[str, Any], overwrite: bool
) -> None:
    """Write a table of ``k`` images that stand for the rest, with an empty column for their counts."""
    found = find_images(images, pixels)
    found.raise_problems()
    destination = Destinations("suggest", overwrite, found.headers)
    destination.check(out)
    paths = np.random.default_rng(0).permutation(list(found.headers))[:_CANDIDATES]
    if not 1 <= k <= len(paths):
        raise InputError(f"--k must be between 1 and {len(paths)}, not {k}.")
    chosen = paths[representatives(imagenet_features(paths.tolist(), found.reader, pretrained), k)]
    names = [Path(os.path.relpath(os.path.realpath(path), out.resolve().parent)).as_posix() for path in chosen]
    destination.write(out, table_text([dict(image=name, count="") for name in names]))
