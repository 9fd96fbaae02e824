"""Create ML JSON, which labelImg and Roboflow write."""

from pathlib import Path

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import class_name, files_at, image_path, read_json, score_of


def read(path: Path) -> Annotations:
    """A file, or all under a folder. ``x`` and ``y`` are a box's centre."""
    annotations = Annotations(path)
    for file in files_at(path, ".json"):
        with annotations.noting_problems(str(file)):
            for entry in read_json(file):
                record = Record(image_path(file.parent, entry.get("imagefilename") or entry["image"]))
                for found in entry["annotations"]:
                    x, y, width, height = (float(found["coordinates"][key]) for key in ("x", "y", "width", "height"))
                    box = Box.rotated(class_name(found["label"]), complex(x, y), width, height, 0)
                    record.boxes.append(box._replace(score=score_of(found.get("confidence"))))
                annotations.records.append(record)
    annotations.name_classes()
    return annotations
