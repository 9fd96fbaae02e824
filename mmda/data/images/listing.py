"""Finding files in folders."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from PIL import Image

from mmda.data.images.video import VIDEO_SUFFIXES

# Pillow knows these, but they are icons, need another program to decode, or are seldom images.
_NOT_PICTURES = {"BUFR", "CUR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "IPTC", "MPEG", "WMF"}
_ENDINGS = Image.registered_extensions()
PILLOW_FORMATS = [name for name in Image.ID if name not in _NOT_PICTURES]
IMAGE_SUFFIXES = (".btf", ".lsm", ".mpo", *(ending for ending, name in _ENDINGS.items() if name in PILLOW_FORMATS))
_UNREAD_IMAGES = (
    ".arw", ".cr2", ".cr3", ".czi", ".dcm", ".dm3", ".dm4", ".dng", ".eps", ".exr", ".h5", ".hdr", ".heic", ".heif",
    ".hif", ".ims", ".jxl", ".lif", ".mrc", ".mrxs", ".nd2", ".ndpi", ".nef", ".nii", ".npy", ".oib", ".oir", ".orf",
    ".raf", ".raw", ".rw2", ".stk", ".svg", ".svs", ".vsi", *VIDEO_SUFFIXES,
)  # fmt: skip


def list_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, pattern: str = "*") -> list[str]:
    """The visible files under ``folder``, at any depth, sorted."""
    return sorted(path for path, _ in _walk(folder, []) if _matches(path, suffixes, pattern))


def list_images(folder: Path, notes: list[str], pattern: str = "*") -> list[str]:
    """The images under ``folder``, each once, sorted. What is skipped is named in ``notes``."""
    found: dict[str, str] = {}
    unread, repeats = [], []
    for path, real_path in sorted(_walk(folder, notes), key=lambda file: (os.path.islink(file[0]), file)):
        if _matches(path, IMAGE_SUFFIXES, pattern):
            if found.setdefault(real_path, path) != path:
                repeats.append(path)
        elif _matches(path, _UNREAD_IMAGES, pattern):
            unread.append(path)
    for suffix, count in Counter(Path(path).suffix.lower() for path in unread).items():
        names = some_of([path for path in unread if path.lower().endswith(suffix)])
        reason = "since a video must be named itself" if suffix in VIDEO_SUFFIXES else "a type that mmda cannot read"
        notes.append(f"left out {count} {suffix[1:].upper()} file(s), {reason}: {names}")
    if repeats:
        notes.append(f"left out {len(repeats)} link(s) to an image that is already listed: {some_of(repeats)}")
    return sorted(found.values())


def some_of(names: Sequence[str], most: int = 3) -> str:
    """The first few of ``names``, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _matches(path: str, suffixes: tuple[str, ...], pattern: str) -> bool:
    name = path.lower()
    return name.endswith(suffixes) and (pattern == "*" or fnmatch(os.path.basename(name), pattern.lower()))


def _walk(folder: Path, notes: list[str]) -> Iterator[tuple[str, str]]:
    """Each visible file's path and real path. A folder is entered once, by its own name rather than by a link."""
    pending, entered = [str(folder)] if folder.is_dir() else [], set()
    while pending:
        parent = pending.pop()
        if (real_parent := os.path.realpath(parent)) in entered:
            notes.append(f"left out {parent}, a link to a folder that is already listed")
            continue
        entered.add(real_parent)
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError as error:
            notes.append(f"left out the unreadable folder {parent} ({error.strerror})")
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if not entry.is_symlink() and not entry.is_dir():
                yield entry.path, os.path.join(real_parent, entry.name)
            elif os.path.isdir(entry.path):
                pending.insert(0 if entry.is_symlink() else len(pending), entry.path)
            else:
                yield entry.path, os.path.realpath(entry.path)
