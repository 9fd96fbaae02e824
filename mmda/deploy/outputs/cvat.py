"""Boxes and points as "CVAT for images 1.1"."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

from mmda.deploy.outputs.markup import add, fill, xml_text
from mmda.deploy.prediction import Prediction

_SHAPE = dict(source="auto", occluded="0", z_order="0")


def cvat_text(predictions: Mapping[str, Prediction], classes: Sequence[str]) -> str:
    root = Element("annotations")
    fill(root, version="1.1")
    task = add(add(root, "meta"), "task", size=len(predictions), mode="annotation", subset="default")
    labels = add(task, "labels")
    for name in classes:
        add(labels, "label", name=name, type="any", attributes="")
    for number, (image_name, prediction) in enumerate(predictions.items()):
        width, height = map(str, prediction.size)
        image = SubElement(root, "image", id=str(number), name=image_name, width=width, height=height)
        for name, _, box in prediction.detections or ():
            corners = {key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)}
            SubElement(image, "box", dict(label=name, **corners, **_SHAPE))
        for name, x, y in prediction.points or ():
            SubElement(image, "points", dict(label=name, points=f"{x:.2f},{y:.2f}", **_SHAPE))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml_text(root)}'
