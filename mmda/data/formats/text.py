"""Label files as text, and the image paths in them."""

import json
import os
from pathlib import Path
from typing import Any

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


def by_stem(files: list[str], folder: Path) -> dict[str, str]:
    """Files by their path under ``folder`` without its ending: how images and label files find each other."""
    stems: dict[str, str] = {}
    for file in files:
        if (first := stems.setdefault(os.path.splitext(os.path.relpath(file, folder))[0], file)) != file:
            raise InputError(f"{first} and {file} differ only in their ending, so their labels cannot be told apart.")
    return stems


def class_name(value: Any) -> str:
    if isinstance(value, list | dict):  # Through YAML's aliases, its text could fill the memory.
        raise ValueError("a class name is not text")
    name = "" if value is None else str(value).strip()
    if not name:
        raise ValueError("a class has no name")
    return name
