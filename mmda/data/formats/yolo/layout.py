"""Where a YOLO dataset keeps its images and its class names."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from mmda.data.annotations import Annotations
from mmda.data.formats.text import MAX_MARKUP_BYTES, child, class_name, first_bytes, image_path, read_lines, read_text
from mmda.data.images import list_files, list_images
from mmda.errors import InputError, MissingDataError

SPLIT_NAMES = dict(train=("train", "training"), val=("val", "valid", "validation", "test"))
_NAME_FILES = ("classes.txt", ".names", ".labels", "labels.txt")
_MOST_CLASSES = 100_000


class Layout(NamedTuple):
    images: list[str]
    names: dict[str, str] | None
    """Class names by their number, as text. ``None`` if the dataset has no list of them."""
    keypoint_values: int | None = None
    is_listed: bool = False
    """True if a list chose the images, so that their folders may hold others."""


def read_layout(path: Path, split: str, annotations: Annotations) -> Layout:
    file = data_file(path) if path.is_dir() else path
    if file and file.suffix.lower() == ".txt":
        return Layout(_images(file, annotations), _names_in(file.parent), is_listed=True)
    if file is None:
        return _plain_folder(path, split, annotations)
    content = _darknet_data(file) if file.suffix.lower() == ".data" else _yaml(file)
    # CVAT names a split as its task does, such as "Train" or "Validation".
    by_split = {key.casefold(): value for key, value in content.items()}
    entries = next((by_split[name] for name in SPLIT_NAMES.get(split, (split,)) if by_split.get(name)), None)
    if not entries:
        raise InputError(f"{file}: a YOLO data file needs 'names' and {split!r}.")
    entries = entries if isinstance(entries, list) else [entries]
    if not all(isinstance(entry, str) for entry in (*entries, content.get("path", ""))):
        raise InputError(f"{file}: 'path' must be a folder, and {split!r} a path or a list of paths.")
    places = [_existing(entry, file, content.get("path", "")) for entry in entries]
    images = [image for place in places for image in _images(place, annotations)]
    names = keypoint_values = None
    with annotations.noting_problems(str(file)):
        names = _names(content, file)
        keypoint_values = math.prod(map(int, content["kpt_shape"])) if "kpt_shape" in content else None
    return Layout(images, names, keypoint_values, is_listed=any(place.is_file() for place in places))


def data_file(folder: Path) -> Path | None:
    """The folder's YAML or darknet file: the one with a usual name, or else the only one that lists classes."""
    others = (file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml", ".data"))
    listing = [file for file in others if not file.name.startswith(".") and b"names" in first_bytes(file)]
    return child(folder, "data.yaml", "data.yml", "obj.data") or (listing[0] if len(listing) == 1 else None)


def _yaml(file: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps names such as `no` and `007` as they are written.
        content = yaml.load(read_text(file, MAX_MARKUP_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file}: not valid YAML ({error})") from None
    return content if isinstance(content, dict) else {}


def _darknet_data(file: Path) -> dict[str, Any]:
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for _, line in read_lines(file))}


def _existing(entry: str, file: Path, root: str = "") -> Path:
    """Paths often start where the data was made, so leading folders are dropped until one is found beside ``file``."""
    stated, parts = image_path(Path(image_path(file.parent, root)), entry), entry.replace("\\", "/").split("/")
    shortened = (image_path(file.parent, "/".join(parts[start:])) for start in range(len(parts)) if parts[start])
    # Roboflow writes `../train/images` for a folder beside the file.
    inside = [image_path(file.parent, entry.removeprefix("../"))] * (entry.startswith("../") and not root)
    place = next((place for place in (*inside, stated, *shortened) if os.path.exists(place)), None)
    if place is None:
        raise MissingDataError(f"{stated} does not exist, but {file} names it.")
    return Path(place)


def _images(place: Path, annotations: Annotations) -> list[str]:
    if place.is_dir():
        return list_images(place, annotations.notes)
    return [image_path(place.parent, line) for _, line in read_lines(place)]


def _names(content: dict[str, Any], file: Path) -> dict[str, str] | None:
    names = content.get("names")
    if isinstance(names, dict):
        return {str(int(index)): class_name(name) for index, name in names.items()}
    if isinstance(names, list):
        return {str(index): class_name(name) for index, name in enumerate(names)}
    if listed := _listed_names(_existing(names, file)) if names else _names_in(file.parent):
        return listed
    if count := int(content.get("nc") or content.get("classes") or 0):
        if count > _MOST_CLASSES:
            raise ValueError(f"{count} classes are over the limit of {_MOST_CLASSES}")
        return {str(index): str(index) for index in range(count)}
    return None


def _listed_names(file: Path) -> dict[str, str]:
    return {str(index): class_name(name) for index, (_, name) in enumerate(read_lines(file))}


def _names_in(folder: Path) -> dict[str, str] | None:
    files = [file for file in list_files(folder, _NAME_FILES) if not file.endswith("predefined_classes.txt")]
    lists = [_listed_names(Path(file)) for file in files]
    if any(names != lists[0] for names in lists):
        raise InputError(f"{' and '.join(files[:5])} list different classes. Keep only the one that the labels follow.")
    return lists[0] if lists else None


def _plain_folder(path: Path, split: str, annotations: Annotations) -> Layout:
    for root in filter(None, (path, child(path, "images"))):
        parts = {name: child(root, *folders) for name, folders in SPLIT_NAMES.items()}
        if (part := parts.get(split)) and all(parts.values()):
            annotations.notes.append(f"read the split {part.relative_to(path)}")
            return Layout(list_images(part, annotations.notes), _names_in(path))
    if not (images := list_images(child(path, "images") or path, annotations.notes)):
        raise InputError(f"{path} has YOLO labels but no images. Put them in 'images', beside 'labels'.")
    return Layout(images, _names_in(path))
