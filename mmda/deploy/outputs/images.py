"""The images that go with a file of labels: their names in it, and their copies beside it."""

import io
import math
import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mmda.data.annotations import Annotations
from mmda.data.images.header import MAX_PIXELS, origin_tag
from mmda.data.images.pictures import Picture
from mmda.deploy.inputs import Inputs
from mmda.errors import InputError
from mmda.files import content_digest

_JPEG = (".jpg", ".jpeg")


class NamedImages:
    """``items`` by their paths from ``root``. A video's frame is named ``VIDEO/frame_N.jpg``."""

    def __init__(self, inputs: Inputs, found: Annotations, items: Sequence[dict], root: str | Path) -> None:
        self.inputs, self.headers, self.root = inputs, found.headers, root
        self.items = {self.name_of(item["img_path"], item.get("frame")): item for item in items}

    @staticmethod
    def common_folder(given: Sequence[Path], found: Annotations) -> str:
        """The folder that was given, or the nearest that holds all that was."""
        folders = [path for path in given if path.is_dir()] + [os.path.dirname(image) for image in found.headers]
        return os.path.commonpath(list(map(os.path.abspath, folders)))

    def name_of(self, path: str, frame: int | None = None) -> str:
        name = Path(os.path.relpath(path, self.root)).as_posix()
        return name if frame is None else f"{name}/frame_{frame:06}.jpg"

    def pixels(self, name: str, longest_side: int | None = None) -> np.ndarray:
        return shrunk_pixels(self.inputs.picture(self.items[name]), longest_side)

    @cached_property
    def copy_names(self) -> dict[str, str]:
        """Labelling tools and trainers expect one flat folder, and pair an image with its labels by the name before the
        ending. So folders become part of the name, and names that would still be equal are numbered.
        """
        names, taken = {}, Counter[str]()
        for name in self.items:
            stem, suffix = os.path.splitext(name.replace("/", "_").lstrip("._"))
            unique = stem
            while taken[unique.casefold()]:
                taken[stem.casefold()] += 1
                unique = f"{stem}_{taken[stem.casefold()]}"
            taken[unique.casefold()] += 1
            names[name] = unique + (suffix.lower() if suffix.lower() in _JPEG else ".png")
        return names

    def copy(self, name: str) -> bytes:
        """The file itself if every tool shows it as mmda does, and otherwise the upright 8-bit image that mmda sees."""
        header = self.headers[path := self.items[name]["img_path"]]
        if path.lower().endswith((*_JPEG, ".png")) and header.dtype == "uint8" and header.orientation == 1:
            return Path(path).read_bytes()
        if math.prod(header.size) > MAX_PIXELS:
            raise InputError(f"{path} is too large to copy into a dataset. Name a file as --out, in place of a folder.")
        data, exif, format = io.BytesIO(), Image.Exif(), "JPEG" if name.lower().endswith(_JPEG) else "PNG"
        exif[ExifTags.Base.ImageDescription] = origin_tag(content_digest(path), self.items[name].get("frame"))
        Image.fromarray(self.pixels(name)).save(data, format, quality=95, exif=exif)
        return data.getvalue()


def shrunk_pixels(picture: Picture, longest_side: int | None = None) -> np.ndarray:
    return picture.whole(min(longest_side / max(picture.size), 1) if longest_side else 1)


def check_apart(flag: str, written: Sequence[Path], given: Sequence[Path], images: Sequence[str]) -> None:
    """Raise `InputError` if a later command would take the ``written`` pictures for some of the ``given`` images."""
    ours, theirs = (
        {Path(parent).resolve() for parent in set(map(os.path.dirname, files))} for files in (written, images)
    )
    searched = [path.resolve() for path in given if path.is_dir()]
    if ours & theirs or any(folder.is_relative_to(place) for folder in ours for place in searched):
        raise InputError(
            f"{flag} must be outside the folder of images, or its pictures would be taken for more images."
        )
