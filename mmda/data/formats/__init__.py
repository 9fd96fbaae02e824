"""One reader a file. Each turns a path into `Annotations`."""

import glob
import inspect
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from mmda.data.annotations import Annotations, Record
from mmda.data.checks import apply_score_cut, check
from mmda.data.formats.inference import infer_format
from mmda.data.images import IMAGE_SUFFIXES, ImageReader
from mmda.data.orientation import ORIENTATIONS
from mmda.errors import InputError, MissingDataError

FORMATS = (
    "bdd100k", "cell_counter", "cityscapes", "coco", "createml", "cvat", "cvppp", "dots", "folder", "kitti",
    "komatsuna", "label_studio", "labelme", "mall", "msu_pid", "table", "ucsd", "voc", "yolo",
)  # fmt: skip


def read(
    paths: Path | Sequence[Path],
    format: str | None = None,
    *,
    split: str = "train",
    pixels: Mapping[str, Any] | None = None,
    orientation: str | None = None,
    min_score: float | None = None,
    **options: Any,
) -> Annotations:
    """Read and check one path, or several as one dataset. What is wrong with single images or rows is in ``problems``.

    Args:
        format: One of `FORMATS`. By default it is inferred, for each path.
        split: ``"train"`` or ``"val"``, for a dataset that holds both.
        pixels: The settings of an `ImageReader`.
        orientation: Whether EXIF-rotated images were labelled ``"upright"`` or on their ``"raw"`` pixels.
        min_score: The cut that makes labels of a model's scored boxes.
        options: Those of the format's own ``read``.
    """
    if orientation not in (None, *ORIENTATIONS):
        raise InputError(f"The orientation must be 'upright' or 'raw', not {orientation!r}.")
    reader, parts = ImageReader(**(pixels or {})), []
    for path in [paths] if isinstance(paths, Path) else paths:
        parts.append(part := _read_unchecked(path, format, split, options))
        part.reader = reader
        check(part, orientation)
        apply_score_cut(part, min_score)
        named = (*part.classes, *part.absent_classes)
        for record in part.records:
            record.named_classes = named
    whole = _joined(parts)
    with whole.noting_problems(str(whole.origin)):
        whole.reader = reader.fitted(whole.headers)
        whole.notes += whole.reader.notes(whole.headers.values())
    return whole


def _read_unchecked(path: Path, format: str | None, split: str, options: dict[str, Any]) -> Annotations:
    if not path.exists():
        return _matching_images(path, format)
    inferred = None if format else infer_format(path, split)
    format, place = inferred or (str(format), path)
    if format not in FORMATS:
        raise InputError(f"Unknown format {format!r}. Choose from: {', '.join(FORMATS)}.")
    reader: Callable[..., Annotations] = import_module(f"{__name__}.{format}").read
    accepted = list(inspect.signature(reader).parameters)[1:]
    options = {key: value for key, value in options.items() if key != "columns" or key in accepted}
    if unknown := options.keys() - accepted:
        raise InputError(
            f"The {format} format has no option {unknown.pop()!r}. It has: {', '.join(accepted) or 'none'}."
        )
    annotations = reader(place, **options, **({"split": split} if "split" in accepted else {}))
    annotations.format = format
    if place != path:
        annotations.notes.insert(0, f"read {place.relative_to(path)}")
    return annotations


def _matching_images(pattern: Path, format: str | None) -> Annotations:
    """A glob that the shell has not expanded."""
    matches = map(Path, sorted(glob.glob(str(pattern), recursive=True)) if format in (None, "folder") else ())
    if not (images := [path for path in matches if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()]):
        raise MissingDataError(f"{pattern} does not exist.")
    return Annotations(pattern, records=[Record(str(image)) for image in images], format="folder")


def _joined(parts: list[Annotations]) -> Annotations:
    whole, *others = parts
    whole.listed = [path for part in parts for path in part.headers]
    for part in others:
        if (part.format == "folder") != (whole.format == "folder"):
            raise InputError(f"Of {whole.origin} and {part.origin}, only one has labels.")
        if repeats := [record for record in part.records if record.path in whole.headers]:
            if part.format == "folder":
                part.notes.append(f"{len(repeats)} image(s) of {part.origin} were already listed, and are read once")
                part.records = [record for record in part.records if record.path not in whole.headers]
            else:
                part.problems.append(f"{repeats[0].path}: labelled twice, the second time in {part.origin}")
        whole.extend(part)
    return whole
