"""The checks that every format shares."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from mmda.data.annotations import Annotations, Record
from mmda.data.images import checked_size
from mmda.errors import InputError


def check(annotations: Annotations) -> Annotations:
    """Compare the labels with the image files, and clip the boxes to them."""
    if not annotations.records and not annotations.problems:
        annotations.problems.append(f"{annotations.origin}: no images")
    repeats = Counter(record.path for record in annotations.records)
    annotations.problems += [f"{path}: duplicate, listed {n} times" for path, n in repeats.items() if n > 1]
    empty_boxes = 0
    for record in annotations.records:
        try:
            empty_boxes += _check_record(record)
        except InputError as error:
            annotations.problems.append(str(error))
    if empty_boxes:
        annotations.notes.append(f"left out {empty_boxes} zero-area box(es)")
    return annotations


def _check_record(record: Record) -> int:
    width, height = checked_size(record.path)
    if record.size not in (None, (width, height)):
        stated = "{} x {}".format(*record.size)
        raise InputError(f"{record.path}: the labels give its size as {stated}, but it is {width} x {height}")
    record.size = width, height
    kept = []
    for box in record.boxes:
        corners = box[1:5]
        if not all(map(math.isfinite, corners)) or box.x2 < box.x1 or box.y2 < box.y1:
            raise InputError(f"{record.path}: the {box.name} box {corners} has a negative or undefined size")
        if box.x1 > width or box.y1 > height or box.x2 < 0 or box.y2 < 0:
            raise InputError(f"{record.path}: the {box.name} box {corners} is outside the {width} x {height} image")
        box = box._replace(x1=max(box.x1, 0), y1=max(box.y1, 0), x2=min(box.x2, width), y2=min(box.y2, height))
        if box.x2 > box.x1 and box.y2 > box.y1:
            kept.append(box)
    left_out, record.boxes = len(record.boxes) - len(kept), kept
    return left_out


def match_classes(
    annotations: Annotations, classes: Sequence[str] | None, class_map: Mapping[str, str | None]
) -> dict[str, int]:
    """Set the dataset's classes and return the label of each name in its files. Names match in any letter case.

    ``class_map`` renames a class, or leaves it out with ``None``; the key ``"*"`` covers all names that match nothing.
    """
    renames = {name.casefold(): new_name for name, new_name in class_map.items()}
    if classes is None:
        renamed = (renames.get(name.casefold(), name) for name in annotations.classes)
        spellings: dict[str, str] = {}
        for name in filter(None, renamed):
            spellings.setdefault(name.casefold(), name)
        classes = list(spellings.values())
    positions = {name.casefold(): label for label, name in enumerate(classes)}

    labels = {}
    for name, count in Counter(box.name for record in annotations.records for box in record.boxes).items():
        key = name.casefold()
        new_name = renames.get(key, name if key in positions else renames.get("*", name))
        if new_name is None:
            annotations.notes.append(f"left out {count} box(es) of class {name!r}, as the class map says")
        elif new_name.casefold() in positions:
            labels[name] = positions[new_name.casefold()]
        else:
            annotations.problems.append(
                f"{count} box(es) have the class {new_name!r}, which is not among {list(classes)}. "
                "Give it one of those names, or none, in the class map."
            )
    annotations.classes = list(classes)
    return labels
