"""Boxes and points as Label Studio's tasks with predictions, and the labelling interface that fits them."""

import json
from collections.abc import Mapping, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from mmda.deploy.outputs.markup import xml_text
from mmda.deploy.prediction import Prediction

_POINT_WIDTH = 0.5


def tasks_text(predictions: Mapping[str, Prediction], scored: bool = True) -> str:
    """Images are named as Label Studio's local files, from its document root."""
    tasks = [
        dict(
            data=dict(image=f"/data/local-files/?d={quote(name, errors='surrogateescape')}"),
            predictions=[dict(model_version="mmda", result=_regions(prediction, scored))],
        )
        for name, prediction in predictions.items()
    ]
    return json.dumps(tasks)


def interface_text(classes: Sequence[str], has_points: bool) -> str:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    control = SubElement(view, "KeyPointLabels" if has_points else "RectangleLabels", name="label", toName="image")
    for name in classes:
        SubElement(control, "Label", value=name)
    return xml_text(view)


def _regions(prediction: Prediction, scored: bool) -> list[dict]:
    """Positions are percentages of the image's size."""
    width, height = prediction.size
    regions: list[dict] = []

    def add(kind: str, name: str, x: float, y: float, extent: dict, **others: float) -> None:
        value = {"x": 100 * x / width, "y": 100 * y / height, **extent, kind: [name]}
        image = dict(to_name="image", original_width=width, original_height=height, image_rotation=0)
        regions.append(dict(id=f"r{len(regions)}", type=kind, from_name="label", **image, value=value, **others))

    for name, score, (x1, y1, x2, y2) in prediction.detections or ():
        extent = dict(width=100 * (x2 - x1) / width, height=100 * (y2 - y1) / height, rotation=0)
        add("rectanglelabels", name, x1, y1, extent, **(dict(score=round(score, 5)) if scored else {}))
    for name, x, y in prediction.points or ():
        add("keypointlabels", name, x, y, dict(width=_POINT_WIDTH))
    return regions
