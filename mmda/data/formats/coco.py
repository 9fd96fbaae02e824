"""COCO JSON, with its camera-trap dialect and its lists of results."""

import os
from pathlib import Path
from typing import Any

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import class_name, image_path, is_set, read_json, score_of, stated_size
from mmda.errors import InputError

_NO_OBJECT = "empty"
"""The category with which camera-trap files mark an image without animals."""


def read(path: Path, images: str | None = None, reference: str | None = None) -> Annotations:
    """A box is an annotation's ``bbox``, or else the extent of its outline.

    Args:
        images: The folder that file names start from, relative to the file's own.
        reference: For a list of results, the COCO file that has its images and categories. By default, the only one
            beside it that has them all.
    """
    content = read_json(path)
    if isinstance(content, list):
        content = dict(_reference(path, content, reference), annotations=content)
    if isinstance(content, dict) and "annotations" not in content:
        content["annotations"] = content.get("annotation")
    parts = ("images", "categories", "annotations")
    if not isinstance(content, dict) or not all(isinstance(content.get(part), list) for part in parts):
        raise InputError(f"{path}: a COCO file needs the lists 'images', 'categories' and 'annotations'.")
    annotations = Annotations(path, image_root=path.parent / images if images else None)
    if isinstance(content.get("info"), dict) and content["info"].get("orientation") == "upright":
        annotations.orientation = "upright"
    names = _class_names(content["categories"], annotations)
    records = _records(content["images"], annotations)
    is_camera_trap = _NO_OBJECT in names.values() or any("location" in str(image) for image in content["images"][:1])
    without_box = set()
    for number, entry in enumerate(content["annotations"], start=1):
        with annotations.noting_problems(f"{path}, annotation {number}"):
            for key, known in (("image_id", records), ("category_id", names)):
                if str(entry[key]) not in known:
                    raise ValueError(f"unknown {key} {entry[key]!r}")
            name, record = names[str(entry["category_id"])], records[str(entry["image_id"])]
            if not is_camera_trap or entry.get("bbox") or entry.get("bbox_relative") or entry.get("segmentation"):
                record.boxes.append(_box(name, entry, record))
            elif name != _NO_OBJECT:
                without_box.add(record.path)
    # An animal that is named but not boxed would be trained as background.
    annotations.records = [record for record in records.values() if record.boxes or record.path not in without_box]
    if left_out := len(records) - len(annotations.records):
        annotations.notes.append(f"left out {left_out} image(s) that have a class but no box")
    used = {box.name for record in annotations.records for box in record.boxes}
    groups = {_NO_OBJECT, *(_parent(category) for category in content["categories"])}
    annotations.classes = [name for name in dict.fromkeys(names.values()) if name in used or name not in groups]
    return annotations


def _parent(category: Any) -> str:
    """Roboflow lists the parent of its classes as a category, which has no boxes."""
    parent = category.get("supercategory") if isinstance(category, dict) else None
    return str(parent) if parent and parent != category.get("name") else ""


def _class_names(categories: list, annotations: Annotations) -> dict[str, str]:
    names: dict[str, str] = {}
    for number, category in enumerate(categories, start=1):
        with annotations.noting_problems(f"{annotations.origin}, category {number}"):
            name = class_name(category["name"])
            if names.setdefault(str(category["id"]), name) != name:
                raise ValueError(f"duplicate id {category['id']}")
    return names


def _records(images: list, annotations: Annotations) -> dict[str, Record]:
    folder = annotations.image_root or _image_folder(images, annotations)
    records: dict[str, Record] = {}
    for number, image in enumerate(images, start=1):
        with annotations.noting_problems(f"{annotations.origin}, image {number}"):
            record = Record(image_path(folder, _file_name(image)), stated_size(image.get("width"), image.get("height")))
            if records.setdefault(str(image["id"]), record) is not record:
                raise ValueError(f"duplicate id {image['id']}")
    return records


def _file_name(image: dict) -> str:
    return image.get("filename") or image["file_name"]


def _box(name: str, entry: dict, record: Record) -> Box:
    outline = entry.get("segmentation")
    # CVAT, which alone adds "occluded", marks every mask as a crowd, because COCO has masks only for those.
    is_crowd = is_set(entry.get("iscrowd")) and not (
        isinstance(outline, dict) and "occluded" in entry.get("attributes", ())
    )
    fields = dict(ignore=is_crowd or is_set(entry.get("ignore")), score=score_of(entry.get("score")))
    if outline and not any(entry.get("bbox") or ()):
        if isinstance(outline, list):
            numbers = [value for part in outline for value in part] if isinstance(outline[0], list) else outline
            return Box.around(name, zip(numbers[::2], numbers[1::2], strict=True), **fields)
        x, y, width, height = _mask_extent(outline)
    elif "bbox" not in entry and "bbox_relative" in entry and record.size:
        x, y, width, height = (
            value * side for value, side in zip(entry["bbox_relative"], record.size * 2, strict=True)
        )
    else:
        x, y, width, height = map(float, entry["bbox"])
    return Box(name, x, y, x + width, y + height, **fields)  # type: ignore[arg-type]


def _mask_extent(runs: dict) -> list[float]:
    from pycocotools import mask

    return mask.toBbox(mask.frPyObjects(runs, *runs["size"]) if isinstance(runs["counts"], list) else runs).tolist()


def _reference(path: Path, results: list, named: str | None) -> dict:
    wanted = {str(entry.get("image_id")) for entry in results if isinstance(entry, dict)}
    fitting = []
    for file in [path.parent / named] if named else sorted(set(path.parent.glob("*.json")) - {path}):
        content = read_json(file)
        images = content.get("images") if isinstance(content, dict) else None
        if isinstance(images, list) and wanted <= {str(image.get("id")) for image in images if isinstance(image, dict)}:
            fitting.append(content)
    if len(fitting) != 1:
        raise InputError(
            f"{path} is a list of results, which has ids but no file or class names, and {len(fitting)} COCO files "
            "beside it have those ids. Put it beside just the right one, or name that as options.reference."
        )
    return fitting[0]


def _image_folder(images: list, annotations: Annotations) -> Path:
    """The file's own folder if any of the first images is there, and otherwise where COCO's usual layouts have them."""
    path = annotations.origin
    names = [str(image.get("file_name") or image.get("filename")) for image in images[:20] if isinstance(image, dict)]
    split = path.stem.rpartition("_")[2]
    for place in (".", f"../{split}", f"../images/{split}", split, f"images/{split}", "../images", "images", ".."):
        folder = Path(image_path(path.parent, place))
        if any(os.path.isfile(image_path(folder, name)) for name in names):
            if place != ".":
                annotations.notes.append(f"found the images in {folder}")
            return folder
    return path.parent
