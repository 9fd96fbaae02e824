"""Telling a dataset's format from its files."""

import os
import re
from collections import defaultdict
from pathlib import Path

from mmda.data.formats.text import child, first_bytes, read_json, read_lines
from mmda.data.formats.yolo.layout import SPLIT_NAMES, data_file
from mmda.data.images import IMAGE_SUFFIXES, list_files
from mmda.data.images.listing import some_of
from mmda.destinations import LEDGER
from mmda.errors import InputError

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
_UNREAD_LABELS = (
    ".geojson", ".gpkg", ".jsonl", ".mat", ".ndjson", ".ods", ".parquet", ".roi", ".shp", ".tfrecord", ".xls",
    "roiset.zip", "_seg.npy",
)  # fmt: skip
_LABEL_SUFFIXES = (".json", ".xml", ".txt", ".yaml", ".yml", ".data", *_TABLES, *_UNREAD_LABELS)
_PROSE = re.compile(r"readme|licen[cs]e|copying|citation|changelog", re.IGNORECASE)
_MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "segmentationobject")
_FOLDERS_OF_COPIES = ("images", "images/*", "JPEGImages")
_XML_ROOTS = {b"annotation": "voc", b"annotations": "cvat", b"CellCounter_Marker_File": "cell_counter"}
_FILE_FOR_EACH_IMAGE = ("voc", "yolo", "kitti", "labelme", "cell_counter", "createml")
_NUMBER = rb"[ \t]+-?[\d.]+(?:[eE][-+]?\d+)?"


def infer_format(path: Path, split: str = "train") -> tuple[str, Path]:
    """The format of a file or folder, and the path to read: ``path`` itself, or the part of it that has the labels."""
    if path.is_dir():
        return _folder_format(path, split)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return "folder", path
    if path.suffix.lower() == ".txt":
        is_list = all(
            line.lower().endswith(IMAGE_SUFFIXES) and not re.match(r"[\d.]+[,;\t]", line)
            for _, line in read_lines(path)
        )
        return "yolo" if is_list else "table", path
    if format := _file_format(path):
        return format, path
    if path.suffix.lower() in (".json", ".xml"):
        return "coco" if path.suffix.lower() == ".json" else "voc", path  # These readers name what is wrong.
    raise InputError(f"{path}: expected a .json, .xml, .yaml, .csv or .xlsx file of labels, an image or a folder.")


def _file_format(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in _TABLES:
        return "table"
    if suffix in (".yaml", ".yml", ".data"):
        return "yolo"
    if suffix == ".json":
        return _json_format(path)
    start = first_bytes(path)
    if suffix == ".xml":
        return _XML_ROOTS.get(root[1]) if (root := re.search(rb"<([A-Za-z_]+)", start)) else None
    if suffix == ".txt" and re.match(rb"\s*\d+(\.0*)?(%s){4}" % _NUMBER, start):
        return "yolo"
    return "kitti" if suffix == ".txt" and re.match(rb"\s*[^\d\s]\S*(%s){14}" % _NUMBER, start) else None


def _json_format(path: Path) -> str | None:
    start = first_bytes(path)
    if re.match(rb'\s*\{\s*"images"', start):  # The usual case, in which a large file need not be parsed twice.
        return "coco"
    content = read_json(path)
    if isinstance(content, dict):
        known = dict(images="coco", shapes="labelme", frames="bdd100k")
        return next((format for key, format in known.items() if key in content), None)
    first = content[0] if isinstance(content, list) and content and isinstance(content[0], dict) else {}
    if "image_id" in first:
        return "coco"
    if "data" in first or any("annotation_id" in task for task in content if first):
        return "label_studio"
    if "annotations" in first:
        return "createml"
    return "bdd100k" if "name" in first else None


def _folder_format(path: Path, split: str) -> tuple[str, Path]:
    if child(path, "gtFine"):
        raise InputError(
            f"{path} is a Cityscapes root. Name one split of it, such as {path / 'leftImg8bit' / 'train'}."
        )
    if path.parent.name.startswith("leftImg8bit") and child(path.parent.parent, "gtFine"):
        return "cityscapes", path
    if any(any(path.glob(f"{folder}/{LEDGER}")) for folder in _FOLDERS_OF_COPIES):
        _check_one_set(path)
    if data_file(path):
        return "yolo", path
    if child(child(path, "training") or path, "label_2"):
        return "kitti", path
    files = _label_files(path)
    parts = {name: child(path, *folders) for name, folders in SPLIT_NAMES.items()}
    if (part := parts[split]) and all(parts.values()) and any(file.startswith(f"{part}{os.sep}") for file in files):
        format, place = _folder_format(part, split)
        return format, path if format == "yolo" else place  # YOLO's class names may lie above its splits.
    return _format_of_files(path, files) if files else (_format_of_images(path), path)


def _check_one_set(path: Path) -> None:
    """In a dataset that mmda wrote, other labels are likely corrections, which its own must not override."""
    sets = {
        (format, Path(file).relative_to(path).parts[0]): file
        for format, files in _by_format(_label_files(path)).items()
        for file in files
        if Path(file) != path / "data.yaml"
    }
    if len(sets) > 1:
        raise _several_sets(path, list(sets.values()))


def _label_files(path: Path) -> list[str]:
    return [file for file in list_files(path, _LABEL_SUFFIXES) if not _PROSE.match(os.path.basename(file))]


def _by_format(files: list[str]) -> dict[str, list[str]]:
    """A few files of each folder and suffix stand for the rest."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for file in files:
        groups[os.path.dirname(file), os.path.splitext(file)[1].lower()].append(file)
    found: dict[str, list[str]] = defaultdict(list)
    for group in groups.values():
        for file in [file for file in group if os.path.getsize(file)][:20]:
            if format := _file_format(Path(file)):
                found[format].append(file)
    return found


def _format_of_files(path: Path, files: list[str]) -> tuple[str, Path]:
    found = _by_format(files)
    by_image = [format for format in found if format in _FILE_FOR_EACH_IMAGE]
    whole = [(format, file) for format in found if format not in by_image for file in found[format]]
    if by_image == ["kitti"] and len(roots := {Path(file).parent for file in found["kitti"]}) == 1:
        return "kitti", root.parent if (root := roots.pop()).name == "label_2" else path
    if len(by_image) == 1:
        return by_image[0], path
    if len(whole) == 1 and not by_image:
        return whole[0][0], Path(whole[0][1])
    if found:
        raise _several_sets(path, [found[format][0] for format in by_image] + [file for _, file in whole])
    raise _unread_labels(path, some_of(files))


def _format_of_images(path: Path) -> str:
    images = list_files(path)
    if any(os.path.splitext(image)[0].lower().endswith("dots") for image in images):
        return "dots"
    if (masks := child(path, *_MASK_FOLDERS)) and 0 < len(list_files(masks)) < len(images):
        raise _unread_labels(path, f"the label images in {masks}")
    return "folder"


def _several_sets(path: Path, examples: list[str]) -> InputError:
    return InputError(f"{path} holds several sets of labels: {some_of(examples, 5)}. Name the file or folder of one.")


def _unread_labels(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} may hold labels, but in no format that mmda reads: {what}. Export them as COCO, YOLO, VOC or a table. "
        "`inspect --format folder` looks at the images alone."
    )
