"""Pascal VOC: one XML file for each image."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import (
    by_stem,
    child,
    class_name,
    composed,
    image_path,
    is_set,
    read_lines,
    read_xml,
    score_of,
    stated_size,
)
from mmda.data.images import IMAGE_SUFFIXES, list_files, list_images
from mmda.data.locate import locate_images
from mmda.errors import InputError, MissingDataError


def read(
    path: Path, split: str = "train", image_set: str | None = None, skip: Sequence[str] = (), difficult: str = "ignore"
) -> Annotations:
    """``Annotations/*.xml`` with ``JPEGImages/``, at any depth under ``path``, or XML files beside their images.

    Corners count from 1 and include their pixel.

    Args:
        image_set: A list in ``ImageSets/Main``. By default, the usual one for ``split``, or else every file.
        skip: Files to leave out.
        difficult: ``"ignore"`` makes such objects ignored boxes, and ``"keep"`` ordinary ones.
    """
    if difficult not in ("ignore", "keep"):
        raise InputError(f"difficult must be 'ignore' or 'keep', not {difficult!r}.")
    path = path.parent if path.name.casefold() == "annotations" and not list_files(path) else path
    files = list_files(path, (".xml",)) if path.is_dir() else [str(path)]
    annotations = Annotations(path)
    images = list_images(path, annotations.notes)
    listings, by_base_name = [], defaultdict(list)
    for image in images:
        by_base_name[composed(Path(image).stem)].append(image)
    layouts = {folder: _root_and_label_dir(Path(folder), path) for folder in set(map(os.path.dirname, files))}
    for root, label_dir in sorted(set(layouts.values())):
        listings.append(listing := _image_set(root, split, image_set))
        own = [file for file in files if layouts[os.path.dirname(file)] == (root, label_dir)]
        labels = by_stem(own, label_dir)
        image_dir = child(root, "JPEGImages", "images") or root
        by_name = by_stem([file for file in images if file.startswith(os.path.join(image_dir, ""))], image_dir)
        if listing:
            annotations.notes.append(f"read the images listed in {listing.name}")
        for stem in [_stem(line) for _, line in read_lines(listing)] if listing else labels:
            file = labels.get(stem, label_dir / f"{stem}.xml")
            with annotations.noting_problems(str(file)):
                if stem not in skip:
                    namesakes = by_base_name[os.path.basename(stem)]
                    own_image = by_name.get(stem) or (namesakes[0] if len(namesakes) == 1 else None)
                    annotations.records.append(_record(file, own_image, image_dir / stem, difficult))
    locate_images(annotations)
    if not any(listings):
        annotations.note_unlabelled(images, "XML")
    annotations.name_classes()
    return annotations


def _root_and_label_dir(folder: Path, path: Path) -> tuple[Path, Path]:
    """For a folder of XML files: the dataset that it belongs to, such as ``VOCdevkit/VOC2007``, and its labels."""
    top = path if path.is_dir() else path.parent
    for place in (folder, *folder.parents):
        if place == top:
            break
        if place.name.casefold() == "annotations":
            return place.parent, place
    return top, top


def _record(file: str | Path, image: str | None, usual_place: Path, difficult: str) -> Record:
    """``image`` has the XML file's own name, which outlives renaming. Without one, the name inside the file counts."""
    root = read_xml(file, "annotation")
    named = Path(_text(root, "filename").replace("\\", "/")).name or usual_place.name
    boxes = []
    for element in root.iter("object"):
        if not is_set(_text(element, "deleted")):
            ignore = difficult == "ignore" and is_set(_text(element, "difficult"))
            score = score_of(_text(element, "score") or _text(element, "confidence"))
            boxes.append(_box(element)._replace(ignore=ignore, score=score))
    size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
    return Record(image or image_path(usual_place.parent, named), size, boxes)


def _image_set(path: Path, split: str, name: str | None) -> Path | None:
    folder = path / "ImageSets" / "Main"
    if name:
        if not (folder / f"{name}.txt").is_file():
            raise MissingDataError(f"{folder / name}.txt does not exist.")
        return folder / f"{name}.txt"
    # With no test list, val is held out, and trainval would contain it.
    training = ("trainval.txt", "train.txt") if child(folder, "test.txt") else ("train.txt", "trainval.txt")
    return child(folder, *(training if split == "train" else ("test.txt", "val.txt")))


def _stem(line: str) -> str:
    line = composed(os.path.normpath(line.replace("\\", "/")))
    return os.path.splitext(line)[0] if line.lower().endswith(IMAGE_SUFFIXES) else line


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _numbers(element: Element, group: str, *tags: str) -> list[float]:
    if missing := [tag for tag in tags if not _text(element, f"{group}/{tag}")]:
        raise ValueError(f"an object has no {group}/{missing[0]}")
    return [float(_text(element, f"{group}/{tag}")) for tag in tags]


def _box(element: Element) -> Box:
    name = class_name(_text(element, "name"))
    if element.find("robndbox") is not None:
        x, y, width, height, radians = _numbers(element, "robndbox", "cx", "cy", "w", "h", "angle")
        return Box.rotated(name, complex(x, y), width, height, radians)
    if element.find("bndbox") is None and (corners := element.findall("polygon/pt")):
        return Box.around(name, (_numbers(corner, ".", "x", "y") for corner in corners))
    x1, y1, x2, y2 = _numbers(element, "bndbox", "xmin", "ymin", "xmax", "ymax")
    # Equal corners are a stray click, not a box of one pixel.
    return Box(name, x1 - (x1 != x2), y1 - (y1 != y2), x2, y2)
