"""Label files as text, and the image paths in them."""

import codecs
import json
import os
import unicodedata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mmda.data.images import list_files
from mmda.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_MARKUP_BYTES = 16 * 2**20
"""For XML and YAML, whose parsers need many times a file's size."""


def check_size(path: Path, limit: int = MAX_BYTES) -> None:
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path}: {size >> 20} MiB is over the limit of {limit >> 20} MiB for such a label file.")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        check_size(path, limit)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def image_path(folder: Path, name: str) -> str:
    """A relative name starts at ``folder``. Either kind of slash separates."""
    return os.path.normpath(os.path.join(folder, name.replace("\\", "/")))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ElementTree.ParseError("a DOCTYPE is refused, since its entities can expand without limit")


def read_xml(path: str | Path, root_tag: str, limit: int = MAX_MARKUP_BYTES) -> ElementTree.Element:
    try:
        check_size(Path(path), limit)
        root = ElementTree.parse(path, ElementTree.XMLParser(target=_WithoutEntities())).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if root.tag != root_tag:
        raise InputError(f"{path}: starts with <{root.tag}>, where this format has <{root_tag}>")
    return root


def first_bytes(path: str | Path) -> bytes:
    """Enough of a file to tell its format by."""
    with open(path, "rb") as file:
        return file.read(4096).removeprefix(codecs.BOM_UTF8)


def files_at(path: Path, suffix: str) -> list[Path]:
    """``path`` itself if it is a file, and otherwise the files with this ending under it."""
    return list(map(Path, list_files(path, (suffix,)))) if path.is_dir() else [path]


def score_of(value: Any) -> float | None:
    """Percentages or logits would pass a cut that is meant for probabilities."""
    if value is None or value == "":
        return None
    if not 0 <= (score := float(value)) <= 1:
        raise ValueError(f"the score {value} is not between 0 and 1")
    return score


def is_set(flag: Any) -> bool:
    return str(flag).strip().lower() in ("1", "true")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    return [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), start=1) if line.strip()]


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Labelling tools write 0 or nothing when they do not know the size."""
    size = round(float(width or 0)), round(float(height or 0))
    return size if all(size) else None


def child(folder: Path, *names: str) -> Path | None:
    """The first of ``names`` that is in ``folder``, in any letter case."""
    present = {entry.name.casefold(): entry for entry in folder.iterdir()} if folder.is_dir() else {}
    return next((present[name.casefold()] for name in names if name.casefold() in present), None)


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and most programs store the two as one character."""
    return unicodedata.normalize("NFC", name)


def by_stem(files: list[str], folder: Path) -> dict[str, str]:
    """Files by their path under ``folder`` without its ending: how images and label files find each other."""
    stems: dict[str, str] = {}
    for file in files:
        stem = composed(os.path.splitext(file.removeprefix(os.path.join(folder, "")))[0])
        if (first := stems.setdefault(stem, file)) != file:
            raise InputError(f"{first} and {file} differ only in their ending, so their labels cannot be told apart.")
    return stems


def class_name(value: Any) -> str:
    if isinstance(value, list | dict):  # Through YAML's aliases, its text could fill the memory.
        raise ValueError("a class name is not text")
    name = "" if value is None else composed(str(value).strip())
    if not name:
        raise ValueError("a class has no name")
    return name
