"""Pascal VOC: one XML file for each image."""

import os
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import MAX_MARKUP_BYTES, by_stem, check_size, child, image_path, read_lines, stated_size
from mmda.data.images import IMAGE_SUFFIXES, list_files
from mmda.errors import InputError, MissingDataError

_CORNERS = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")


def read(path: Path, split: str = "train", image_set: str | None = None, skip: Sequence[str] = ()) -> Annotations:
    """``Annotations/*.xml`` with ``JPEGImages/``, or XML files beside their images.

    ``image_set`` names a list in ``ImageSets/Main``. Without it, the usual list for ``split`` is taken, or every file
    if there are no lists. ``skip`` names files to leave out. Corners count from 1 and include their pixel.
    """
    label_dir, image_dir = child(path, "Annotations") or path, child(path, "JPEGImages", "images") or path
    labels = by_stem(list_files(label_dir, (".xml",)), label_dir)
    images = by_stem(list_files(image_dir), image_dir)
    annotations = Annotations(path)
    if listing := _image_set(path, split, image_set):
        stems = [_stem(line) for _, line in read_lines(listing)]
        annotations.notes.append(f"read the images listed in {listing.name}")
    else:
        stems = list(labels)
    for stem in (stem for stem in stems if stem not in skip):
        file = labels.get(stem, label_dir / f"{stem}.xml")
        with annotations.noting_problems(str(file)):
            root = _parsed(file)
            named = Path((root.findtext("filename") or f"{stem}.jpg").strip().replace("\\", "/")).name
            size = stated_size(*((root.findtext(f"size/{side}") or "").strip() for side in ("width", "height")))
            boxes = [_box(element) for element in root.findall("object")]
            annotations.records.append(Record(images.get(stem) or image_path(image_dir, named), size, boxes))
    if not listing and (unlabelled := set(images.values()) - {record.path for record in annotations.records}):
        annotations.notes.append(f"left out {len(unlabelled)} image(s) with no XML file")
    annotations.classes = sorted({box.name for record in annotations.records for box in record.boxes})
    return annotations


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
    line = os.path.normpath(line.replace("\\", "/"))
    return os.path.splitext(line)[0] if line.lower().endswith(IMAGE_SUFFIXES) else line


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ElementTree.ParseError("a DOCTYPE is refused, since its entities can expand without limit")


def _parsed(file: str | Path) -> ElementTree.Element:
    try:
        check_size(Path(file), MAX_MARKUP_BYTES)
        root = ElementTree.parse(file, ElementTree.XMLParser(target=_WithoutEntities())).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{file}: not valid XML ({error})") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    if root.tag != "annotation":
        raise InputError(f"{file}: not a VOC file, which starts with <annotation>")
    return root


def _box(element: ElementTree.Element) -> Box:
    fields = {tag: (element.findtext(tag) or "").strip() for tag in ("name", *_CORNERS)}
    if missing := [tag for tag, text in fields.items() if not text]:
        raise ValueError(f"an object has no {missing[0]}")
    x1, y1, x2, y2 = (float(fields[tag]) for tag in _CORNERS)
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    # Equal corners are a stray click, not a box of one pixel.
    return Box(fields["name"], x1 - (x1 != x2), y1 - (y1 != y2), x2, y2, difficult)
