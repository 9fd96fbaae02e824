"""Boxes as a dataset that Ultralytics trains on."""

import os
from collections.abc import Mapping, Sequence

import yaml

from mmda.deploy.outputs.formats import FORMATS
from mmda.deploy.prediction import Prediction

_IMAGES = FORMATS["yolo"].images
_ADVICE = "# Ultralytics needs a val set. Point val at images that you labelled, or its scores will mean little.\n"


def yolo_files(predictions: Mapping[str, Prediction], classes: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path in the dataset."""
    # With no "path", Ultralytics starts from the file's own folder, so the dataset can be moved.
    content = dict(train=_IMAGES, val=_IMAGES, names=dict(enumerate(classes)))
    files = {"data.yaml": _ADVICE + yaml.safe_dump(content, allow_unicode=True, sort_keys=False)}
    labels = {name: label for label, name in enumerate(classes)}
    for image_name, prediction in predictions.items():
        (width, height), lines = prediction.size, []
        for name, _, (x1, y1, x2, y2) in prediction.detections or ():
            shares = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
            lines.append(f"{labels[name]} {' '.join(f'{share:.7f}' for share in shares)}\n")
        files[f"labels/train/{os.path.splitext(image_name)[0]}.txt"] = "".join(lines)
    return files
