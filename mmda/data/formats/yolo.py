"""YOLO: a ``data.yaml``, and a text file of boxes in fractions of the image for each image."""

import os
from pathlib import Path

import yaml

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import MAX_MARKUP_BYTES, child, class_name, image_path, read_lines, read_text
from mmda.data.images import list_files
from mmda.errors import InputError, MissingDataError


def read(path: Path, split: str = "train") -> Annotations:
    """The images of ``split``. An image with no label file has no objects. An outline counts as the box around it."""
    path = (child(path, "data.yaml", "data.yml") or path) if path.is_dir() else path
    try:
        # BaseLoader keeps names such as `no` and `007` as they are written.
        content = yaml.load(read_text(path, MAX_MARKUP_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML ({error})") from None
    if not isinstance(content, dict) or not content.get(split) or not isinstance(content.get("names"), list | dict):
        raise InputError(f"{path}: a YOLO data file needs 'names' and {split!r}.")
    names = content["names"]
    names = names if isinstance(names, dict) else {str(index): name for index, name in enumerate(names)}
    annotations = Annotations(path)
    with annotations.noting_problems(str(path)):
        names = {index: class_name(name) for index, name in names.items()}
        annotations.classes = list(names.values())

    entries = content[split] if isinstance(content[split], list) else [content[split]]
    if not all(isinstance(entry, str) for entry in (*entries, content.get("path", ""))):
        raise InputError(f"{path}: 'path' must be a folder, and {split!r} a path or a list of paths.")
    root = Path(image_path(path.parent, content.get("path", "")))
    label_files = 0
    for image in (image for entry in entries for image in _images(root, path, entry)):
        annotations.records.append(record := Record(image, in_fractions=True))
        if file := _label_file(image):
            label_files += 1
            with annotations.noting_problems(file):
                for number, line in read_lines(Path(file)):
                    with annotations.noting_problems(f"{file}, line {number}"):
                        record.boxes.append(_box(line, names))
    if annotations.records and not label_files:
        annotations.problems.append(
            f"{path}: no label files, in a 'labels' folder beside 'images' or beside the images"
        )
    elif unlabelled := len(annotations.records) - label_files:
        annotations.notes.append(f"{unlabelled} image(s) have no label file, and so no objects")
    return annotations


def _images(root: Path, data_file: Path, entry: str) -> list[str]:
    # `path` often names where the data was made, and Roboflow writes `../train/images` for a folder beside the file.
    places = [image_path(root, entry), image_path(data_file.parent, entry.removeprefix("../"))]
    place = next((Path(place) for place in places if os.path.exists(place)), None)
    if place is None:
        raise MissingDataError(f"{places[0]} does not exist, but {data_file} names it.")
    return list_files(place) if place.is_dir() else [image_path(place.parent, line) for _, line in read_lines(place)]


def _label_file(image: str) -> str | None:
    stem = os.path.splitext(image)[0]
    before, found, after = stem.rpartition(f"{os.sep}images{os.sep}")
    stems = [os.path.join(before, "labels", after), stem] if found else [stem]
    return next((file for stem in stems for file in (f"{stem}.txt", f"{stem}.TXT") if os.path.isfile(file)), None)


def _box(line: str, names: dict[str, str]) -> Box:
    label, *values = map(float, line.split())
    if f"{label:g}" not in names:
        raise ValueError(f"class {label:g} is not in 'names'")
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(f"expected a class and 4 numbers, found {len(values)}")
    if max(values) > 1.5:
        raise ValueError(f"{max(values):g} looks like pixels, but YOLO takes fractions of the image's size")
    if len(values) > 4:
        return Box(names[f"{label:g}"], min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    x, y, width, height = values
    return Box(names[f"{label:g}"], x - width / 2, y - height / 2, x + width / 2, y + height / 2)
