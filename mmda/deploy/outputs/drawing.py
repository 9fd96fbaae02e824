"""Predictions as pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mmda.deploy.prediction import Prediction

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7f3fbf", "#6b8e23", "#444444")
DRAWN_SCORE = 0.5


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
        if score >= DRAWN_SCORE and box[0] <= box[2] and box[1] <= box[3]:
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
