"""CVAT's own XML, for images and for video."""

import math
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element

from mmda.data.annotations import Annotations, Box, Point, Record
from mmda.data.formats.text import class_name, image_path, is_set, read_xml, stated_size
from mmda.data.images import list_files

_MAX_BYTES = 256 * 2**20  # One file holds the whole dataset.


def read(path: Path) -> Annotations:
    """``annotations.xml``. Boxes, ellipses, polygons and masks give their extent. A track gives a box in each frame."""
    root, annotations = read_xml(path, "annotations", _MAX_BYTES), Annotations(path)
    left_out: Counter[str] = Counter()
    for image in root.findall("image"):
        with annotations.noting_problems(f"{path}, image {image.get('id')}"):
            size = stated_size(image.get("width"), image.get("height"))
            annotations.records.append(record := Record(image_path(path.parent, image.attrib["name"]), size))
            left_out.update(shape.tag for shape in image if not _add(shape, shape.attrib["label"], record))
    frames: dict[int, Record] = {}
    for track in root.findall("track"):
        with annotations.noting_problems(f"{path}, track {track.get('id')}"):
            for shape in (shape for shape in track if not is_set(shape.get("outside"))):
                frame = int(shape.attrib["frame"])
                record = frames.setdefault(frame, Record(image_path(path.parent, f"frame_{frame:06}")))
                left_out.update([] if _add(shape, track.attrib["label"], record) else [shape.tag])
    for file in map(Path, list_files(path.parent, pattern="frame_*")) if frames else ():
        if file.stem[6:].isdecimal():  # The file does not mention a frame with no object.
            frames.setdefault(int(file.stem[6:]), Record(str(file)))
    annotations.records += [frames[frame] for frame in sorted(frames)]
    annotations.notes += [f"left out {count} {kind}(s), which outline no object" for kind, count in left_out.items()]
    annotations.name_classes()
    listed = (class_name(name.text) for name in root.iterfind("meta/*/labels/label/name") if name.text)
    annotations.absent_classes = [name for name in listed if name not in annotations.classes]
    return annotations


def _add(shape: Element, label: str, record: Record) -> bool:
    """Returns false for a kind of shape that is no object."""

    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    name, radians = class_name(label), math.radians(float(shape.get("rotation", 0)))
    corners = [list(map(float, pair.split(","))) for pair in shape.get("points", "").split(";") if pair]
    if shape.tag == "points":
        record.points += [Point(name, x, y) for x, y in corners]
    elif shape.tag == "polygon":
        record.boxes.append(Box.around(name, corners))
    elif shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        record.boxes.append(Box.rotated(name, complex(x1 + x2, y1 + y2) / 2, x2 - x1, y2 - y1, radians))
    elif shape.tag == "ellipse":
        x, y, *radii = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(radians), math.sin(radians)
        width, height = (2 * math.hypot(a * cos, b * sin) for a, b in (radii, radii[::-1]))
        record.boxes.append(Box.rotated(name, complex(x, y), width, height, 0))
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        record.boxes.append(Box(name, left, top, left + width, top + height))
    else:
        return False
    return True
