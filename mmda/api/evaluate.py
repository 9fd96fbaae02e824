"""``mmda.evaluate``."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from mmda.data import formats
from mmda.deploy.cuts import cuts_for, cuts_text
from mmda.deploy.predictor import Predictor
from mmda.errors import InputError
from mmda.evaluation.boxes import Truth, score_boxes
from mmda.evaluation.counts import score_counts
from mmda.evaluation.result import Evaluation
from mmda.files import Paths, absolute_path, path_list


def evaluate(
    model: str | os.PathLike | Predictor,
    labelled: Paths,
    *,
    min_score: float | str | None = None,
    radius: float | None = None,
    class_map: Mapping[str, str | None] | None = None,
    orientation: str | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> Evaluation:
    """Score a detector or a counter on labelled images that it was not trained on.

    >>> mmda.evaluate("runs/fog", "fog/test.json").metrics["AP50"]

    Args:
        model: A `Predictor`, or anything that one takes.
        labelled: Labels in any format. Of a dataset with splits, the validation or test part is read.
        min_score: One cut for precision, recall and F1, in place of the model's own. AP does not depend on it.
        radius: How many pixels a counter's point may lie from a labelled point. Labelled boxes need none.
        class_map: The model's names for classes of a detector's labels. ``None`` leaves a class out.
        orientation: Whether EXIF-rotated images were labelled ``"upright"`` or on their ``"raw"`` pixels.
        columns: A table's headers by role, such as ``dict(count="cells")``.
        options: Those of `Predictor`.
    """
    given = None if min_score is None or min_score == "auto" else float(min_score)
    if given is not None and not 0 <= given <= 1:
        raise InputError(f"--min-score must be between 0 and 1, not {min_score}.")
    if radius is not None and not radius > 0:
        raise InputError(f"--radius must be a positive number of pixels, not {radius}.")
    predictor = model if isinstance(model, Predictor) else Predictor(model, **options)
    is_detector = predictor.task == "detect"
    if not is_detector and (min_score is not None or class_map):
        raise InputError("--min-score and --class-map are for a detector, and this model is a counter.")
    if is_detector and radius:
        raise InputError("--radius is for a counter, and this model is a detector.")
    paths = [absolute_path(".", path) for path in path_list(labelled)]
    labels = formats.read(paths, split="val", pixels=predictor.inputs.pixels, orientation=orientation, columns=columns)
    if labels.needs_cut:
        raise InputError(f"{labels.origin} has scores, so it holds a model's predictions and not labels.")
    labels.require_labels(boxes=is_detector)
    for note in labels.notes:
        print(f"Note: {note}", file=sys.stderr)
    truth = Truth.of(labels, predictor.classes, class_map) if is_detector else None

    items = [dict(item, roi_path=one.roi) for item, one in zip(predictor.items(labels), labels.records, strict=True)]
    predictions = list(tqdm(predictor.stream(items), total=len(items), unit="image", disable=None))
    if truth is None:
        return score_counts(predictions, labels.records, radius, counted=predictor.classes)
    cuts, origin = cuts_for(predictions, predictor.classes, predictor.facts, given)
    evaluation = score_boxes([prediction._replace(cuts=cuts) for prediction in predictions], truth)
    evaluation.notes.append(f"Cut: {cuts_text({name: cuts[name] for name in truth.classes})}, {origin}.")
    return evaluation
