"""Finding the images that a label file names by a stale path, in another spelling or without an ending."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from mmda.data.annotations import Annotations, Record
from mmda.data.images import list_files
from mmda.data.images.listing import some_of

_LABEL_FOLDERS = ("annotations", "labels")
UPLOAD_PREFIX = re.compile(r"^(?!20[0-3]\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
"""What Label Studio puts before a file's name, unless that is a date."""


def locate_images(annotations: Annotations) -> None:
    """Give each record whose file is missing the one image that fits its name. Several that fit are a problem."""
    in_place: set[str] = set()
    missing: dict[str, list[Record]] = defaultdict(list)
    for record in annotations.records:
        if os.path.isfile(record.path):
            in_place.add(os.path.dirname(record.path))
        else:
            missing[os.path.dirname(record.path)].append(record)
    if not missing:
        return
    root = annotations.image_root or _search_root(annotations.origin)
    everywhere, moved_to, ambiguous = _index(list_files(root)), set(), set()
    for folder, records in missing.items():
        index = everywhere if Path(folder).is_relative_to(root) else _index(list_files(Path(folder))) or everywhere
        candidates = [_candidates(record.path, index) for record in records]
        if folder in in_place or any(os.path.dirname(file) == folder for files in candidates for file in files):
            # The stated folder is right, so a namesake elsewhere, such as a mask, is another image.
            candidates = [[file for file in files if os.path.dirname(file) == folder] for files in candidates]
        votes = Counter(place for files in candidates for place in set(map(os.path.dirname, files)))
        for record, files in zip(records, candidates, strict=True):
            ranks = [_rank(file, record.path, votes, annotations.origin) for file in files]
            best = [file for file, rank in zip(files, ranks, strict=True) if rank == max(ranks)]
            if len(best) > 1:
                annotations.problems.append(f"{record.path}: could be {some_of(best)}. Give its path and ending.")
                ambiguous.add(id(record))
            elif best:
                record.path = best[0]
                moved_to |= {os.path.dirname(best[0])} - {folder}
    annotations.records = [record for record in annotations.records if id(record) not in ambiguous]
    if moved_to:
        annotations.notes.append(f"found the images in {some_of(sorted(moved_to))}")


def _search_root(origin: Path) -> Path:
    folder = origin if origin.is_dir() else origin.parent
    return folder.parent if folder.name.casefold() in _LABEL_FOLDERS else folder


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _index(files: list[str]) -> dict[str, list[str]]:
    """Files by their name, with and without its ending."""
    index = defaultdict(list)
    for file in files:
        name = _key(os.path.basename(file))
        index[name].append(file)
        index[os.path.splitext(name)[0]].append(file)
    return index


def _candidates(path: str, index: dict[str, list[str]]) -> list[str]:
    decoded = os.path.basename(unquote(path).replace("\\", "/"))
    spellings = os.path.basename(path), decoded, UPLOAD_PREFIX.sub("", decoded)
    return next((index[_key(name)] for name in spellings if _key(name) in index), [])


def _rank(file: str, stated: str, votes: Counter[str], origin: Path) -> tuple[int, int, bool]:
    """Best is the folder that ends most like the stated one, then holds most names, then is named like the labels."""
    folder = os.path.dirname(file)
    ours, theirs = (_key(path).split(os.sep)[::-1] for path in (folder, os.path.dirname(stated)))
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False)))
    return shared, votes[folder], ours[0] in re.split(r"[\W_]+", _key(origin.stem))
