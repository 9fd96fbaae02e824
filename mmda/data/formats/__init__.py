"""One reader a file. Each turns a path into `Annotations`."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmda.data.annotations import Annotations
from mmda.data.checks import check
from mmda.data.formats import (
    bdd100k,
    cityscapes,
    coco,
    cvppp,
    dots,
    folder,
    kitti,
    komatsuna,
    mall,
    msu_pid,
    table,
    ucsd,
    voc,
    yolo,
)
from mmda.data.formats.text import child, read_text
from mmda.data.images import IMAGE_SUFFIXES, list_files
from mmda.errors import InputError, MissingDataError

_MODULES = (bdd100k, cityscapes, coco, cvppp, dots, folder, kitti, komatsuna, mall, msu_pid, table, ucsd, voc, yolo)
READERS: dict[str, Callable[..., Annotations]] = {module.__name__.split(".")[-1]: module.read for module in _MODULES}
_BY_SUFFIX = {".yaml": "yolo", ".yml": "yolo", ".csv": "table", ".tsv": "table", ".txt": "table"}


def read(path: Path, format: str | None = None, *, split: str = "train", **options: Any) -> Annotations:
    """Read and check a dataset. What is wrong with single images or rows is left in ``problems``.

    ``split``, ``"train"`` or ``"val"``, matters for the formats that hold both.
    """
    if not path.exists():
        raise MissingDataError(f"{path} does not exist.")
    format = format or infer_format(path)
    if format not in READERS:
        raise InputError(f"Unknown format {format!r}. Choose from: {', '.join(READERS)}.")
    accepted = list(inspect.signature(READERS[format]).parameters)[1:]
    if unknown := options.keys() - accepted:
        raise InputError(
            f"The {format} format has no option {unknown.pop()!r}. It has: {', '.join(accepted) or 'none'}."
        )
    annotations = check(READERS[format](path, **options, **({"split": split} if "split" in accepted else {})))
    annotations.format = format
    return annotations


def infer_format(path: Path) -> str:
    if path.is_dir():
        return _folder_format(path)
    suffix = path.suffix.lower()
    if suffix == ".json":
        return "bdd100k" if re.match(r'\s*(\[|\{\s*"frames")', read_text(path)) else "coco"
    if suffix in IMAGE_SUFFIXES:
        return "folder"
    if suffix not in _BY_SUFFIX:
        raise InputError(f"{path}: expected a COCO .json, a YOLO .yaml, a .csv table, an image or a folder.")
    return _BY_SUFFIX[suffix]


def _folder_format(path: Path) -> str:
    if child(path, "gtFine"):
        raise InputError(
            f"{path} is a Cityscapes root. Name one split of it, such as {path / 'leftImg8bit' / 'train'}."
        )
    if path.parent.name.startswith("leftImg8bit") and child(path.parent.parent, "gtFine"):
        return "cityscapes"
    if child(path, "data.yaml", "data.yml"):
        return "yolo"
    if child(child(path, "training") or path, "label_2"):
        return "kitti"
    labels = list_files(path, (".xml", ".txt"))
    if any(file.lower().endswith(".xml") for file in labels):
        return "voc"
    if labels and re.match(rb"[A-Za-z_]+( -?[\d.]+){14}", _start(labels[0])):
        return "kitti"
    return "folder"


def _start(file: str) -> bytes:
    with open(file, "rb") as opened:
        return opened.read(1000)
