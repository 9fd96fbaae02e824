"""Predictions as files and pictures."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from mmda.deploy.predictor import Prediction

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7f3fbf", "#6b8e23", "#444444")
DRAWN_SCORE = 0.5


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


def counts_text(predictions: Mapping[str, Prediction], intervals: bool) -> str:
    rows = {name: [p.count, *(p.interval if intervals and p.interval else ())] for name, p in predictions.items()}
    columns = ["count", "low", "high"] if intervals else ["count"]
    return table_text(columns, {name: [f"{value:.6g}" for value in row] for name, row in rows.items()})


def table_text(columns: Sequence[str], by_image: Mapping[str, Sequence[str]]) -> str:
    text = io.StringIO()
    # "./" keeps a name a path, and keeps a spreadsheet from taking it for a formula.
    rows = [(f"./{name}" if name[0] in "=+-@\t\r " else name, *row) for name, row in by_image.items()]
    csv.writer(text, lineterminator="\n").writerows([("image", *columns), *rows])
    return text.getvalue()


def drawn(
    prediction: Prediction, pixels: np.ndarray, classes: Sequence[str], longest_side: int | None = None
) -> Image.Image:
    """The image's ``pixels`` with its count and the map of it, or with its boxes that score at least `DRAWN_SCORE`."""
    image = Image.fromarray(pixels)
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    if prediction.count_map:
        image = _with_heat(image, prediction.count_map)
    scale, pen = image.width / prediction.size[0], ImageDraw.Draw(image)
    line = max(round(max(image.size) / 400), 1)
    style = dict(font_size=8 + 3 * line, fill="white", stroke_width=1)
    if prediction.count is not None:
        interval = " ({:.1f} to {:.1f})".format(*prediction.interval) if prediction.interval else ""
        pen.text((4, 2), f"{prediction.count:.1f}{interval}", stroke_fill="black", **style)  # type: ignore[arg-type]
    for name, score, box in reversed(prediction.detections or []):
        if score >= DRAWN_SCORE:
            colour, corners = COLOURS[classes.index(name) % len(COLOURS)], [value * scale for value in box]
            pen.rectangle(corners, outline=colour, width=line + 1)
            if not longest_side:
                pen.text((corners[0] + 3, corners[1] + 1), f"{name} {score:.2f}", stroke_fill=colour, **style)  # type: ignore[arg-type]
    return image


def _with_heat(image: Image.Image, cells: list[list[float]]) -> Image.Image:
    """Orange where the count comes from, strongest in this image's fullest cell."""
    shares = np.array(cells) / max(np.max(cells), 1e-9)
    opacity = Image.fromarray(np.uint8(170 * shares)).resize(image.size, Image.Resampling.BICUBIC)
    return Image.composite(Image.new("RGB", image.size, "#ff8c00"), image, opacity)
