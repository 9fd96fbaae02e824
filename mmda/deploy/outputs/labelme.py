"""Boxes and points as LabelMe's files, each beside its image."""

import json
import os
from collections.abc import Mapping

from mmda.deploy.outputs.formats import FORMATS
from mmda.deploy.prediction import Prediction

_IMAGES = FORMATS["labelme"].images


def labelme_files(predictions: Mapping[str, Prediction]) -> dict[str, str]:
    """The text of each file, by its path in the dataset."""
    return {f"{_IMAGES}/{os.path.splitext(name)[0]}.json": _text(name, found) for name, found in predictions.items()}


def _text(image_name: str, prediction: Prediction) -> str:
    shapes = [_shape(name, "rectangle", box[:2], box[2:]) for name, _, box in prediction.detections or ()]
    shapes += [_shape(name, "point", (x, y)) for name, x, y in prediction.points or ()]
    image = dict(imagePath=image_name, imageData=None, imageHeight=prediction.size[1], imageWidth=prediction.size[0])
    return json.dumps(dict(version="5.0.0", flags={}, shapes=shapes, **image), indent=2)


def _shape(name: str, kind: str, *corners: tuple[float, float]) -> dict:
    points = [[round(x, 2), round(y, 2)] for x, y in corners]
    return dict(label=name, points=points, group_id=None, description="", shape_type=kind, flags={})
