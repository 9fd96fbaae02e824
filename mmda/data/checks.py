"""The checks that every format shares."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.images import checked_size


def check(annotations: Annotations) -> Annotations:
    """Compare the labels with the image files, and clip the boxes to them."""
    if not annotations.records and not annotations.problems:
        annotations.problems.append(f"{annotations.origin}: no images")
    repeats = Counter(record.path for record in annotations.records)
    annotations.problems += [f"{path}: duplicate, listed {n} times" for path, n in repeats.items() if n > 1]
    left_out: Counter[str] = Counter()
    for record in annotations.records:
        with annotations.noting_problems(record.path):
            _check_size(record)
            record.boxes = list(_usable_boxes(record, annotations, left_out))
    annotations.notes += [f"left out {count} {kind} box(es)" for kind, count in left_out.items()]
    return annotations


def _check_size(record: Record) -> None:
    width, height = checked_size(record.path)
    if record.size and record.size != (width, height):
        raise ValueError(
            f"the labels give its size as {record.size[0]} x {record.size[1]}, but it is {width} x {height}"
        )
    record.size = width, height
    if record.in_fractions:
        record.boxes = [Box(b.name, b.x1 * width, b.y1 * height, b.x2 * width, b.y2 * height) for b in record.boxes]
        record.in_fractions = False


def _usable_boxes(record: Record, annotations: Annotations, left_out: Counter[str]) -> Iterator[Box]:
    assert record.size
    width, height = record.size
    seen = set()
    for box in record.boxes:
        name, x1, y1, x2, y2, ignore = box
        if not (math.isfinite(x1 + y1 + x2 + y2) and x1 <= x2 and y1 <= y2):
            annotations.problems.append(f"{record.path}: the {name} box {box[1:5]} has a negative or undefined size")
        elif x1 > width or y1 > height or x2 < 0 or y2 < 0:
            annotations.problems.append(f"{record.path}: the {name} box {box[1:5]} is outside {width} x {height}")
        elif min(x2, width) == max(x1, 0) or min(y2, height) == max(y1, 0):
            left_out["zero-area"] += 1
        elif box in seen:
            left_out["duplicate"] += 1
        else:
            seen.add(box)
            yield Box(name, max(x1, 0), max(y1, 0), min(x2, width), min(y2, height), ignore)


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
                "Rename it or leave it out with --class-map NAME=NEW or NAME= (class_map in a config)."
            )
    annotations.classes = list(classes)
    return labels
