"""Label Studio's own JSON, in full or as JSON-MIN."""

import cmath
import math
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

from mmda.data.annotations import Annotations, Box, Point, Record
from mmda.data.formats.text import class_name, image_path, read_json, score_of, stated_size
from mmda.data.images import IMAGE_SUFFIXES


def read(path: Path) -> Annotations:
    """The latest annotation of each task. Tasks that have only predictions, or were skipped, are left out.

    A file that is yet to be imported, such as ``predict`` writes, gives its predictions.
    """
    annotations = Annotations(path, orientation="upright")  # A browser shows an image as its EXIF data says.
    left_out: Counter[str] = Counter()
    tasks = read_json(path)
    is_export = any("annotations" in task for task in tasks if isinstance(task, dict))
    for number, task in enumerate(tasks, start=1):
        with annotations.noting_problems(f"{path}, task {number}"):
            if "data" in task:
                entries = task.get("annotations" if is_export else "predictions") or ()
                done = [entry for entry in entries if not entry.get("was_cancelled")]
                if not done:
                    left_out["task(s) with no annotation"] += 1
                    continue
                left_out["earlier annotation(s) of the same task"] += len(done) - 1
                latest = max(reversed(done), key=lambda entry: entry.get("updated_at") or "")
                by_id: dict[object, dict] = {}  # A region's shape and its labels may be two results with one id.
                for position, result in enumerate(latest["result"]):
                    by_id.setdefault(result.get("id", position), {}).update(result, **result.get("value", {}))
                regions = list(by_id.values())
            elif not task.get("annotation_id"):
                left_out["task(s) with no annotation"] += 1
                continue
            else:
                lists = (value for value in task.values() if isinstance(value, list))
                regions = [region for values in lists for region in values if isinstance(region, dict)]
            record = Record(image_path(path.parent, _image_name(task.get("data", task))), in_fractions=True)
            left_out["result(s) that outline no object"] += sum(
                not _add(region, record, None if is_export or "data" not in task else score_of(region.get("score")))
                for region in regions
            )
            # Masks beside boxes are taken to show the same objects. Without boxes, the image would pass for empty.
            if sum("rle" in region for region in regions) > len(record.boxes) + len(record.points):
                raise ValueError("it has brush masks, which mmda cannot read: export it as 'Brush labels to COCO'")
            annotations.records.append(record)
    annotations.notes += [f"left out {count} {what}" for what, count in left_out.items() if count]
    annotations.name_classes()
    return annotations


def _image_name(data: dict) -> str:
    for value in data.values():
        if isinstance(value, str):
            url = urlsplit(value)
            name = url.query.removeprefix("d=") if url.query.startswith("d=") else url.path
            if name.lower().endswith(IMAGE_SUFFIXES):
                return name.lstrip("/")
    raise ValueError("it names no image")


def _add(region: dict, record: Record, score: float | None) -> bool:
    """Positions are percentages. Returns false for what is no object, such as a brush mask or a box's keypoint."""
    if "number" in region and "x" not in region:
        record.count = float(region["number"])
        return True
    if ("points" not in region and "x" not in region) or (region.get("parentID") and "keypointlabels" in region):
        return False
    labels = next((value for key, value in region.items() if key.endswith("labels") and value), ["object"])
    name = class_name(labels[0])
    record.size = stated_size(region.get("original_width"), region.get("original_height"))
    if "points" in region:
        record.boxes.append(Box.around(name, ((x / 100, y / 100) for x, y in region["points"]), score=score))
        return True
    x, y = region["x"] / 100, region["y"] / 100
    if "height" not in region and "radiusX" not in region:
        record.points.append(Point(name, x, y, score))
        return True
    # A rotation is one of pixels, about a rectangle's first corner or an ellipse's centre.
    (across, down), radians = record.size or (1, 1), math.radians(region.get("rotation") or 0)
    centre = complex(x * across, y * down)
    if "radiusX" in region:
        width, height = region["radiusX"] * across / 50, region["radiusY"] * down / 50
    else:
        width, height = region["width"] * across / 100, region["height"] * down / 100
        centre += complex(width, height) / 2 * cmath.rect(1, radians)
    box = Box.rotated(name, centre, width, height, radians)
    record.boxes.append(Box(name, box.x1 / across, box.y1 / down, box.x2 / across, box.y2 / down, score=score))
    return True
