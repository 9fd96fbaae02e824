"""What `detect` works out from a model and images, and keeps in the work directory so that a resumed run agrees."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from mmda.data.annotations import Annotations
from mmda.data.tiles import Zooms
from mmda.files import content_digest, write_text
from mmda.sampling import evenly

FOLDER = "start"
_FIELD_PIXELS = 400_000


def derived_file(work_dir: Path, settings: object, images: Iterable[str], text: Callable[[], str]) -> Path:
    """A JSON file that is named after what it was derived from, so that none is ever replaced."""
    key = json.dumps([settings, list(map(content_digest, images))])
    path = work_dir.absolute() / FOLDER / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        write_text(path, text())
    return path


def image_root(images: Annotations) -> Path:
    """The folder that was named, or the nearest one that holds all the images."""
    folders = [os.path.dirname(path) for path in images.headers]
    return Path(os.path.commonpath([images.origin, *folders] if images.origin.is_dir() else folders))


def relative_names(items: Iterable[dict], root: Path) -> list[str]:
    return [Path(os.path.relpath(item["img_path"], root)).as_posix() for item in items]


def affordable(items: Sequence[dict], zooms: Zooms, fields: float) -> list[dict]:
    """An even sample of images that is worth at most so many ordinary ``fields``. A large one counts by its area."""
    costs = [max(math.prod(item["size"]) * (zooms.of(item["size"]) or 0) ** 2 / _FIELD_PIXELS, 1) for item in items]
    return evenly(items, int(fields / np.mean(costs)))
