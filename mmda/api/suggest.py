"""Choosing the target images that are worth labelling."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.images.header import origin_of, origins_of
from mmda.deploy.cuts import cuts_for
from mmda.deploy.features import imagenet_features
from mmda.deploy.inputs import Inputs, items_of
from mmda.deploy.outputs.formats import FORMATS, Output
from mmda.deploy.outputs.images import NamedImages
from mmda.deploy.outputs.writing import LabelWriter
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor
from mmda.destinations import Destinations
from mmda.errors import InputError
from mmda.evaluation.doubt import doubts
from mmda.ops.representatives import representatives

_CANDIDATES, _PREDICTED_CANDIDATES = 2000, 500
_SHORTLIST = 3
"""Times as many images as are wanted."""
_FEATURE_SIDE = 1024


def write_suggestions(
    images: Sequence[Path],
    output: Output,
    k: int,
    *,
    predictor: Predictor | None = None,
    exclude: Sequence[Path] = (),
    pretrained: str,
    pixels: Mapping[str, Any],
    overwrite: bool = False,
) -> Output:
    """Write ``k`` images that stand for the rest, as labels to fill in or to correct. Returns ``output`` with a format.

    With a detector they come from those that it is least sure of, and with a counter the unfamiliar ones weigh more.
    The labels have no scores, so that they can come straight back as ``--labels``.

    Args:
        exclude: Datasets whose images are labelled already.
        pretrained: The ResNet-18 weights whose features tell which images are alike.
    """
    inputs = predictor.inputs if predictor else Inputs({}, pixels)
    found = inputs.find(images)
    found.raise_problems()
    most = max(_PREDICTED_CANDIDATES, k) if predictor else _CANDIDATES
    items = _candidates(found, _origins(exclude, inputs.pixels), most)
    if not 1 <= k <= len(items):
        raise InputError(f"--k must be between 1 and {len(items)}, not {k}.")
    is_detector, classes = bool(predictor and predictor.task == "detect"), predictor.classes if predictor else []
    destinations = Destinations(
        "suggest", overwrite, [*found.headers, *exclude, *(predictor.files if predictor else ())]
    )
    # A file's names start at its own folder, as its reader expects.
    root = NamedImages.common_folder(images, found) if output.is_folder else output.path.resolve().parent
    named = NamedImages(inputs, found, items, root)

    def writer_for(chosen: Sequence[dict], has_points: bool) -> LabelWriter:
        formatted = output.with_format(boxes=is_detector, points=has_points, to_correct=True)
        if not formatted.is_folder and any("frame" in item for item in chosen):
            raise InputError("A video's frames need files of their own, so --out must be a folder.")
        return LabelWriter(formatted, NamedImages(inputs, found, chosen, root), classes, destinations, images)

    writer_for(items, has_points=bool(predictor))
    predictions = _predictions(predictor, items)
    shortlist: np.ndarray = np.arange(len(items))
    weights = 1.0 + np.array([prediction.is_unfamiliar for prediction in predictions])
    if is_detector:
        weights = doubts(predictions) + 1e-9
        shortlist = np.sort(np.argsort(-weights, kind="stable")[: _SHORTLIST * k])
    names = list(named.items)
    features = imagenet_features([names[i] for i in shortlist], lambda n: named.pixels(n, _FEATURE_SIDE), pretrained)
    chosen = shortlist[representatives(features, k, features.new_tensor(weights[shortlist]))]

    writer = writer_for([items[i] for i in sorted(chosen)], has_points=predictions[0].points is not None)
    writer.write({names[i]: predictions[i].at_cuts() for i in chosen}, to_correct=True)
    return writer.output


def labels_path(output: Output) -> Path:
    """What to give as ``--labels``, once it is corrected in place."""
    return output.path / FORMATS[str(output.format)].file if output.is_folder else output.path


def _origins(datasets: Sequence[Path], pixels: Mapping[str, Any]) -> set[str]:
    """By the images' contents, since labelled ones are often copies."""
    if not datasets:
        return set()
    labelled = formats.read(datasets, pixels=pixels, orientation="upright")
    if not labelled.headers:
        labelled.raise_problems()
    return origins_of(labelled.headers)


def _candidates(found: Annotations, excluded: set[str], most: int) -> list[dict]:
    """A random ``most`` of the images and frames, in their own order."""
    items, drawn = items_of(found), list[int]()
    for index in np.random.default_rng(0).permutation(len(items)):
        if len(drawn) == most:
            break
        path, frame = items[index]["img_path"], items[index].get("frame")
        if not excluded or origin_of(path, found.headers[path], frame) not in excluded:
            drawn.append(index)
    return [items[index] for index in sorted(drawn)]


def _predictions(predictor: Predictor | None, items: list[dict]) -> list[Prediction]:
    if not predictor:
        return [Prediction(item["img_path"], item["size"], frame=item.get("frame")) for item in items]
    predictions = list(tqdm(predictor.stream(items), total=len(items), unit="image", disable=None))
    if predictor.task != "detect":
        return predictions
    cuts, _ = cuts_for(predictions, predictor.classes, predictor.facts)
    return [prediction._replace(cuts=cuts) for prediction in predictions]
