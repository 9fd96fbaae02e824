"""Boxes as COCO JSON."""

import json
from collections.abc import Mapping, Sequence

from mmda.deploy.prediction import Prediction


def coco_text(predictions: Mapping[str, Prediction], classes: Sequence[str]) -> str:
    images: list[dict] = []
    annotations: list[dict] = []
    category_ids = {name: number for number, name in enumerate(classes, start=1)}
    for image_id, (file_name, prediction) in enumerate(predictions.items(), start=1):
        images.append(dict(id=image_id, file_name=file_name, width=prediction.size[0], height=prediction.size[1]))
        for name, score, (x1, y1, x2, y2) in prediction.detections or ():
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            ids = dict(id=len(annotations) + 1, image_id=image_id, category_id=category_ids[name])
            annotations.append(dict(ids, bbox=bbox, area=round(bbox[2] * bbox[3], 2), iscrowd=0, score=round(score, 5)))
    categories = [dict(id=number, name=name) for name, number in category_ids.items()]
    return json.dumps(
        dict(info=dict(orientation="upright"), images=images, categories=categories, annotations=annotations)
    )
