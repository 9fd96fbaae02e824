"""From a model and images to a file of predictions, and drawings of them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from mmda.deploy.outputs import coco, drawing, tables
from mmda.deploy.predictor import Predictor
from mmda.destinations import Destinations
from mmda.errors import InputError


class Written(NamedTuple):
    images: int
    failures: list[str]
    """For each image that could not be read, its name and the cause."""


def write_predictions(
    predictor: Predictor,
    images: Sequence[Path],
    out: Path,
    *,
    draw: Path | None = None,
    intervals: bool = False,
    overwrite: bool = False,
) -> Written:
    """Write counts as CSV, and boxes as COCO or, for a ``.csv``, as a table.

    An unreadable image is left out, and does not stop the others.
    """
    found = predictor.find(images)
    if not found.headers:
        found.raise_problems()
    root = _common_folder(images, list(found.headers))
    names = {path: Path(os.path.relpath(path, root)).as_posix() for path in found.headers}
    inputs = [*(record.path for record in found.records), *map(str, predictor.files)]
    table, drawings = (
        Destinations("predict", overwrite, inputs, f"Choose another --{flag}") for flag in ("out", "draw")
    )
    table.check(out)
    if draw:
        drawn = [draw / f"{name}.jpg" for name in names.values()]
        _check_apart(draw, drawn, images, list(names))
        drawings.check(*drawn)

    predictions, failures = {}, list(found.problems)
    items = {item["img_path"]: item for item in predictor.items(found)}
    stream = predictor.stream(list(items.values()), on_error=lambda error: failures.append(str(error)))
    for prediction in tqdm(stream, total=len(names), unit="image", disable=None):
        if intervals and not prediction.interval:
            raise InputError("--intervals needs a model from `count` with the recommended method.")
        predictions[names[prediction.path]] = prediction._replace(count_map=None)
        if draw:
            pixels = predictor.read(items[prediction.path])
            with drawings.writing(draw / f"{names[prediction.path]}.jpg") as partial:
                drawing.drawn(prediction, pixels, predictor.classes).save(partial, "JPEG", quality=92)
    if not predictions:
        raise InputError("\n  ".join(["No image could be read:", *failures]))
    if predictor.task != "detect":
        table.write(out, tables.counts_text(predictions, intervals))
    elif out.suffix.lower() == ".csv":
        table.write(out, tables.boxes_text(predictions))
    else:
        table.write(out, coco.coco_text(predictions, predictor.classes))
    return Written(len(predictions), failures)


def _common_folder(given: Sequence[Path], images: list[str]) -> str:
    """The folder that names start from: the one that was given, or the nearest that holds all that was."""
    folders = [path for path in given if path.is_dir()] + [os.path.dirname(image) for image in images]
    return os.path.commonpath(list(map(os.path.abspath, folders)))


def _check_apart(draw: Path, drawn: list[Path], given: Sequence[Path], images: list[str]) -> None:
    ours, theirs = (
        {Path(parent).resolve() for parent in set(map(os.path.dirname, files))} for files in (drawn, images)
    )
    searched = [path.resolve() for path in given if path.is_dir()]
    if ours & theirs or any(folder.is_relative_to(place) for folder in ours for place in searched):
        raise InputError(
            f"--draw {draw} must be outside the folder of images, or the drawings would be taken for images."
        )
