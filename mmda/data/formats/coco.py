"""COCO JSON."""

import json
from pathlib import Path

from mmda.data.annotations import Annotations, Box, Record


def read(path: Path) -> Annotations:
    content = json.loads(path.read_bytes())
    names = {category["id"]: category["name"] for category in content["categories"]}
    records = {
        image["id"]: Record(str(path.parent / image["file_name"]), (image["width"], image["height"]))
        for image in content["images"]
    }
    for annotation in content["annotations"]:
        x, y, width, height = annotation["bbox"]
        box = Box(names[annotation["category_id"]], x, y, x + width, y + height, bool(annotation.get("iscrowd")))
        records[annotation["image_id"]].boxes.append(box)
    return Annotations(path, list(names.values()), list(records.values()))
