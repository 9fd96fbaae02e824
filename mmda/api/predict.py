"""From a model and images to files of predictions, and drawings of them. It imports neither torch nor mmengine."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from mmda.deploy.cuts import cuts_for
from mmda.deploy.outputs import tables
from mmda.deploy.outputs.drawing import LARGEST_DRAWING, drawn
from mmda.deploy.outputs.formats import Output
from mmda.deploy.outputs.images import NamedImages, check_apart
from mmda.deploy.outputs.writing import LabelWriter, with_named_points
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor
from mmda.destinations import Destinations
from mmda.engine.ranks import gathered, own_share, torchrun_rank
from mmda.errors import InputError

_NO_INTERVALS = "--intervals needs a counter of the recommended method that had two or more new labelled images."


class Written(NamedTuple):
    predictions: dict[str, Prediction]
    """By their images' names. A detector's have the cuts that were applied."""
    format: str
    cuts_origin: str
    failures: list[str]
    """For each image that could not be read, its name and the cause."""


def write_predictions(
    predictor: Predictor,
    images: Sequence[Path],
    output: Output,
    *,
    min_score: float | str | None = None,
    points: Path | None = None,
    draw: Path | None = None,
    intervals: bool = False,
    every: int = 1,
    overwrite: bool = False,
) -> Written | None:
    """Write the predictions to ``output``. An unreadable image is left out, and does not stop the others.

    Under ``torchrun`` the ranks share the images. The first writes the files, and the others return ``None``.

    Args:
        min_score: A cut for all classes, or ``"auto"`` for the model's own. Without it, a COCO file has every box, so
            that AP can be computed from it, and all else follows the model's cuts.
        points: A table for the counted points, or for the centres of the boxes.
        draw: A folder for copies of the images with the predictions drawn in.
        every: Take one frame in so many of a video.
    """
    is_detector = predictor.task == "detect"
    if min_score is not None and not is_detector:
        raise InputError("--min-score is for a detector, and this model is a counter.")
    if intervals and is_detector:
        raise InputError(_NO_INTERVALS)
    found = predictor.find(images)
    if not found.headers:
        found.raise_problems()
    named = NamedImages(
        predictor.inputs, found, predictor.items(found, every), NamedImages.common_folder(images, found)
    )
    inputs = [*(record.path for record in found.records), *map(str, predictor.files)]
    labels, table, drawings = (
        Destinations("predict", overwrite, inputs, f"Choose another --{flag}") for flag in ("out", "points", "draw")
    )
    drawing_paths = {
        name: draw / (name if "frame" in item else f"{name}.jpg") for name, item in named.items.items() if draw
    }
    if draw:
        check_apart("--draw", list(drawing_paths.values()), images, list(found.headers))
        drawings.check(*drawing_paths.values())
    if points:
        if os.path.realpath(points) == os.path.realpath(output.path):
            raise InputError("--points and --out must be different files.")
        table.check(points)

    def writer_for(has_points: bool) -> LabelWriter:
        return LabelWriter(
            output.with_format(boxes=is_detector, points=has_points), named, predictor.classes, labels, images
        )

    writer = writer_for(has_points=True)
    own: dict[str, Prediction] = {}
    failures: list[str] = []
    items = own_share(list(named.items.values()))
    stream = predictor.stream(items, on_error=lambda error: failures.append(str(error)))
    for prediction in tqdm(stream, total=len(items), unit="image", disable=True if torchrun_rank() else None):
        if not own and not is_detector:  # Only a prediction shows what a counter can give.
            _check_counter(prediction, output, intervals, points)
        own[named.name_of(prediction.path, prediction.frame)] = prediction._replace(count_map=None)
    if not (parts := gathered((own, failures))):
        return None
    predictions = {name: prediction for part, _ in parts for name, prediction in part.items()}
    failures = [*found.problems, *(failure for _, part in parts for failure in part)]
    if not predictions:
        raise InputError("\n  ".join(["No image could be read:", *failures]))

    kept, origin = predictions, ""
    if is_detector:
        given = None if isinstance(min_score, str) else min_score
        cuts, origin = cuts_for(list(predictions.values()), predictor.classes, predictor.facts, given)
        predictions = {name: prediction._replace(cuts=cuts) for name, prediction in predictions.items()}
        kept = {name: prediction.at_cuts() for name, prediction in predictions.items()}
    elif all(prediction.points is None for prediction in predictions.values()):
        writer = writer_for(has_points=False)
    has_every_box = min_score is None and writer.output.format == "coco" and not output.is_folder
    writer.write(predictions if has_every_box else kept, intervals=intervals)
    if points:
        table.write(points, tables.points_text({name: with_named_points(one) for name, one in kept.items()}))
    for name in kept if draw else ():
        with drawings.writing(drawing_paths[name]) as partial:
            drawn(kept[name], named.pixels(name, LARGEST_DRAWING), predictor.classes).save(partial, "JPEG", quality=92)
    return Written(predictions, str(writer.output.format), origin, failures)


def _check_counter(prediction: Prediction, output: Output, intervals: bool, points: Path | None) -> None:
    output.with_format(boxes=False, points=prediction.points is not None)
    if intervals and not prediction.interval:
        raise InputError(_NO_INTERVALS)
    if points and prediction.points is None:
        raise InputError(
            "--points needs a counter that has learnt from points or boxes of its classes. This one learnt them from "
            "totals alone, so it cannot say where the objects are."
        )
