"""COCO JSON."""

import os
from pathlib import Path

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import class_name, image_path, read_json, stated_size
from mmda.errors import InputError


def read(path: Path, images: str | None = None, min_score: float | None = None) -> Annotations:
    """File names start at the JSON file's folder, or at ``images`` if that is given, relative to it.

    With ``min_score`` the file holds a model's predictions: every box needs a ``score``, and lower ones are left out.
    """
    content = read_json(path)
    parts = ("images", "categories", "annotations")
    if not isinstance(content, dict) or not all(isinstance(content.get(part), list) for part in parts):
        raise InputError(f"{path}: a COCO file needs the lists 'images', 'categories' and 'annotations'.")
    annotations = Annotations(path)
    folder = _image_folder(path, content["images"], annotations) if images is None else path.parent / images
    names: dict[str, str] = {}
    records: dict[str, Record] = {}
    for number, category in enumerate(content["categories"], start=1):
        with annotations.noting_problems(f"{path}, category {number}"):
            name = class_name(category["name"])
            if names.setdefault(str(category["id"]), name) != name:
                raise ValueError(f"duplicate id {category['id']}")
    for number, image in enumerate(content["images"], start=1):
        with annotations.noting_problems(f"{path}, image {number}"):
            size = stated_size(image.get("width"), image.get("height"))
            record = Record(image_path(folder, image["file_name"]), size)
            if records.setdefault(str(image["id"]), record) is not record:
                raise ValueError(f"duplicate id {image['id']}")
    for number, entry in enumerate(content["annotations"], start=1):
        with annotations.noting_problems(f"{path}, annotation {number}"):
            for key, known in (("image_id", records), ("category_id", names)):
                if str(entry[key]) not in known:
                    raise ValueError(f"unknown {key} {entry[key]!r}")
            x, y, width, height = map(float, entry["bbox"])
            crowd = entry.get("iscrowd") in (1, "1")
            box = Box(names[str(entry["category_id"])], x, y, x + width, y + height, crowd)
            if min_score is None or _score(entry) >= min_score:
                records[str(entry["image_id"])].boxes.append(box)
    annotations.classes, annotations.records = list(names.values()), list(records.values())
    return annotations


def _score(entry: dict) -> float:
    """Percentages or logits would pass a cut that is meant for probabilities."""
    if not 0 <= (score := float(entry["score"])) <= 1:
        raise ValueError(f"the score {entry['score']} is not between 0 and 1")
    return score


def _image_folder(path: Path, images: list, annotations: Annotations) -> Path:
    """The file's own folder if any of the first images is there, and otherwise where COCO's usual layouts have them."""
    names = [str(image.get("file_name")) for image in images[:20] if isinstance(image, dict)]
    split = path.stem.rpartition("_")[2]
    for place in (".", f"../{split}", f"../images/{split}", split, f"images/{split}", "../images", "images", ".."):
        folder = Path(image_path(path.parent, place))
        if any(os.path.isfile(image_path(folder, name)) for name in names):
            if place != ".":
                annotations.notes.append(f"found the images in {folder}")
            return folder
    return path.parent
