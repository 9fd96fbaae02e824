"""Boxes as COCO JSON."""

import json
from collections.abc import Mapping, Sequence

from mmda.deploy.prediction import Prediction


def coco_text(predictions: Mapping[str, Prediction], classes: Sequence[str], scored: bool = True) -> str:
    """A whole dataset, with images and categories. A video's frame also has its number, as ``frame``."""
    images: list[dict] = []
    annotations: list[dict] = []
    category_ids = {name: number for number, name in enumerate(classes, start=1)}
    for image_id, (file_name, prediction) in enumerate(predictions.items(), start=1):
        (width, height), frame = prediction.size, {} if prediction.frame is None else dict(frame=prediction.frame)
        images.append(dict(id=image_id, file_name=file_name, width=width, height=height, **frame))
        for name, score, (x1, y1, x2, y2) in prediction.detections or ():
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            ids = dict(id=len(annotations) + 1, image_id=image_id, category_id=category_ids[name])
            shape = dict(bbox=bbox, area=round(bbox[2] * bbox[3], 2), segmentation=[], iscrowd=0)
            annotations.append({**ids, **shape, **(dict(score=round(score, 5)) if scored else {})})
    categories = [dict(id=number, name=name) for name, number in category_ids.items()]
    return json.dumps(
        dict(info=dict(orientation="upright"), images=images, categories=categories, annotations=annotations)
    )
