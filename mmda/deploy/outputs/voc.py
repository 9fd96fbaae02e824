"""Boxes as a Pascal VOC dataset."""

import os
import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from mmda.deploy.outputs.formats import FORMATS
from mmda.deploy.outputs.markup import add, fill, xml_text
from mmda.deploy.prediction import Prediction

_IMAGES = FORMATS["voc"].images


def voc_files(predictions: Mapping[str, Prediction], classes: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path in the dataset. CVAT and Datumaro take the classes from ``labelmap.txt``."""
    stems = {name: os.path.splitext(name)[0] for name in predictions}
    files = {f"Annotations/{stems[name]}.xml": _annotation(name, found) for name, found in predictions.items()}
    files["ImageSets/Main/default.txt"] = "".join(f"{stem}\n" for stem in stems.values())
    if not any(re.search(r"^#|[:\r\n]", name) for name in classes):  # That file has no way to escape these.
        files["labelmap.txt"] = "".join(f"{name}:::\n" for name in dict.fromkeys(["background", *classes]))
    return files


def _annotation(image_name: str, prediction: Prediction) -> str:
    root = Element("annotation")
    fill(root, folder=_IMAGES, filename=image_name)
    add(root, "size", width=prediction.size[0], height=prediction.size[1], depth=3)
    for name, _, (x1, y1, x2, y2) in prediction.detections or ():
        corners = dict(xmin=x1 + 1, ymin=y1 + 1, xmax=x2, ymax=y2)  # They count from 1, and include their pixel.
        element = add(root, "object", name=name, pose="Unspecified", truncated=0, difficult=0)
        add(element, "bndbox", **{key: f"{value:.2f}" for key, value in corners.items()})
    return xml_text(root)
