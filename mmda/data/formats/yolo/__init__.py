"""YOLO: a text file of boxes, in fractions of the image, for each image."""

import os
import re
from pathlib import Path

from mmda.data.annotations import Annotations, Record
from mmda.data.formats.text import composed, first_bytes, read_lines
from mmda.data.formats.yolo.layout import Layout, read_layout
from mmda.data.formats.yolo.lines import Line, boxes_of, parse_line
from mmda.data.images import list_files
from mmda.data.images.listing import some_of
from mmda.data.locate import UPLOAD_PREFIX, locate_images


def read(path: Path, split: str = "train", keypoints: int | None = None) -> Annotations:
    """The images of ``split``, from a ``data.yaml``, darknet's ``obj.data`` or a plain folder.

    An image with no label file has no objects. ``keypoints`` is how many numbers after a box are keypoints, or 0 for
    outlines, where the files leave that open.
    """
    annotations = Annotations(path)
    layout = read_layout(path, split, annotations)
    annotations.records = [Record(image, in_fractions=True) for image in layout.images]
    locate_images(annotations)
    files = _label_files(annotations, layout)
    lines: list[tuple[Record, Line]] = []
    for record in annotations.records:
        if file := files.get(record.path):
            with annotations.noting_problems(file):
                for number, text in read_lines(Path(file)):
                    with annotations.noting_problems(f"{file}, line {number}"):
                        lines.append((record, parse_line(text, layout.names, f"{file}, line {number}")))
    boxes = boxes_of(
        [line for _, line in lines], layout.keypoint_values if keypoints is None else keypoints, annotations
    )
    for (record, _), box in zip(lines, boxes, strict=True):
        record.boxes += [box] if box else []
    if layout.names is None:
        annotations.notes.append("found no class names, so the classes are named by their numbers")
    annotations.classes = list((layout.names or {}).values()) or sorted({line.name for _, line in lines}, key=int)
    return annotations


def _label_files(annotations: Annotations, layout: Layout) -> dict[str, str]:
    """Each image's label file: under ``labels`` in place of ``images``, or beside the image."""
    listed: dict[str, dict[str, str]] = {}

    def texts_in(folder: str) -> dict[str, str]:
        if folder not in listed:
            texts = (file for file in list_files(Path(folder), (".txt",)) if os.path.dirname(file) == folder)
            exact = {_stem(file): file for file in texts}
            listed[folder] = {_loose_stem(file): file for file in exact.values()} | exact
        return listed[folder]

    places = {folder: _label_folders(folder) for folder in {os.path.dirname(r.path) for r in annotations.records}}
    files = {}
    for record in annotations.records:
        found = (texts_in(folder).get(_stem(record.path)) for folder in places[os.path.dirname(record.path)])
        if file := next(filter(None, found), None):
            files[record.path] = file
    taken = set(files.values())
    for record in (record for record in annotations.records if record.path not in files):
        found = (texts_in(folder).get(_loose_stem(record.path)) for folder in places[os.path.dirname(record.path)])
        if (file := next(filter(None, found), None)) and file not in taken:
            taken.add(files.setdefault(record.path, file))
    if annotations.records and not files:
        annotations.problems.append(
            f"{annotations.origin}: no label files, in a 'labels' folder beside 'images' or beside the images"
        )
    elif unlabelled := len(annotations.records) - len(files):
        annotations.notes.append(f"{unlabelled} image(s) have no label file, and so no objects")
    unused = {file for texts in listed.values() for file in texts.values()} - set(files.values())
    orphans = sorted(
        file for file in unused if not layout.is_listed and re.match(rb"\s*\d+\s+\d*\.", first_bytes(file))
    )
    if orphans and len(files) < len(annotations.records):
        annotations.problems.append(f"{some_of(orphans)}: no image has this name, while some images have no label file")
    elif orphans:
        annotations.notes.append(f"left out {len(orphans)} label file(s) with no image: {some_of(orphans)}")
    return files


def _stem(file: str) -> str:
    return composed(os.path.splitext(os.path.basename(file))[0])


def _loose_stem(file: str) -> str:
    return UPLOAD_PREFIX.sub("", _stem(file)).casefold()


def _label_folders(image_folder: str) -> list[str]:
    parts = image_folder.split(os.sep)
    places = [index for index, part in enumerate(parts) if part.casefold() in ("images", "jpegimages")]
    swapped = [[*parts[:i], name, *parts[i + 1 :]] for i in places[-1:] for name in ("labels", "Labels", "annotations")]
    return [*map(os.sep.join, swapped), image_folder, os.path.join(image_folder, "labels")]
