"""LabelMe: one JSON file of shapes for each image."""

import math
import os
from pathlib import Path

from mmda.data.annotations import Annotations, Box, Point, Record
from mmda.data.formats.text import by_stem, class_name, files_at, image_path, is_set, read_json, score_of, stated_size
from mmda.data.images import list_images

_LINES = ("line", "linestrip")


def read(path: Path) -> Annotations:
    """A file, or all under a folder. Shapes of one class and group are one object, whose points are keypoints."""
    annotations = Annotations(path, orientation="upright")  # LabelMe shows an image as its EXIF data says.
    folder = path if path.is_dir() else path.parent
    images = by_stem(list_images(path, annotations.notes), folder)
    lines = 0
    for stem, file in by_stem(list(map(str, files_at(path, ".json"))), folder).items():
        with annotations.noting_problems(file):
            content = read_json(Path(file))
            shapes = [shape for shape in content["shapes"] if shape.get("shape_type") not in _LINES]
            lines += len(content["shapes"]) - len(shapes)
            image = images.get(stem) or image_path(Path(os.path.dirname(file)), content["imagePath"])
            size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
            annotations.records.append(_with_shapes(Record(image, size), shapes))
    if lines:
        annotations.notes.append(f"left out {lines} line(s), which outline no object")
    annotations.note_unlabelled(images.values(), "JSON")
    annotations.name_classes()
    return annotations


def _with_shapes(record: Record, shapes: list[dict]) -> Record:
    clicks = [shape for shape in shapes if shape.get("shape_type") in ("point", "points")]
    objects: dict[tuple, list[dict]] = {}
    for number, shape in enumerate(shapes):
        if shape.get("shape_type") not in ("point", "points"):
            group = shape.get("group_id")
            objects.setdefault((class_name(shape["label"]), group, number if group is None else 0), []).append(shape)
    for (name, _, _), parts in objects.items():
        fields = dict(ignore=is_set(parts[0].get("difficult")), score=score_of(parts[0].get("score")))
        record.boxes.append(Box.around(name, [corner for part in parts for corner in _outline(part)], **fields))
    boxed_groups = {group for _, group, _ in objects} - {None}
    for shape in clicks:
        if shape.get("group_id") not in boxed_groups:
            record.points += [Point(class_name(shape["label"]), float(x), float(y)) for x, y in shape["points"]]
    return record


def _outline(shape: dict) -> list:
    if shape.get("shape_type") != "circle":
        return shape["points"]
    (x, y), radius = shape["points"][0], math.dist(*shape["points"])
    return [(x - radius, y - radius), (x + radius, y + radius)]
