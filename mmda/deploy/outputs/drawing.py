"""Predictions as pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mmda.deploy.outputs.tables import rounded
from mmda.deploy.prediction import Prediction

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7f3fbf", "#6b8e23", "#444444")
LARGEST_DRAWING = 8192
"""The longest side of a drawing, in pixels. A slide is drawn at a lower scale."""


def colour_of(name: str, classes: Sequence[str]) -> str:
    return COLOURS[classes.index(name) % len(COLOURS) if name in classes else 0]


class Canvas:
    """A copy of an image, perhaps at another size, on which marks are placed in the pixels of the original ``size``."""

    def __init__(self, pixels: np.ndarray, size: tuple[int, int]) -> None:
        self.image = Image.fromarray(pixels).copy()
        self.scale, self.line = self.image.width / size[0], max(round(max(self.image.size) / 400), 1)
        self.pen = ImageDraw.Draw(self.image)

    def box(self, box: Sequence[float], colour: str, label: str = "") -> None:
        x1, y1, x2, y2 = (value * self.scale for value in box)
        if x1 <= x2 and y1 <= y2:
            self.pen.rectangle((x1, y1, x2, y2), outline=colour, width=self.line + 1)
            self.text((x1 + 3, y1 + 1), label, colour)

    def point(self, x: float, y: float, colour: str) -> None:
        """A dot with a white rim, which shows on any background."""
        self.pen.circle((x * self.scale, y * self.scale), 2 + self.line, colour, "white")

    def text(self, place: tuple[float, float], text: str, rim: str = "black") -> None:
        if text:
            self.pen.text(place, text, "white", font_size=8 + 3 * self.line, stroke_width=1, stroke_fill=rim)


def drawn(prediction: Prediction, pixels: np.ndarray, classes: Sequence[str], captions: bool = True) -> Image.Image:
    """The image's ``pixels``, at any scale, with the confident boxes, or with the count and its points.

    A counter that learnt from totals alone gets only its number, since it cannot say where the objects are.
    """
    canvas = Canvas(pixels, prediction.size)
    for name, score, box in reversed(prediction.confident()):
        canvas.box(box, colour_of(name, classes), f"{name} {score:.2f}" if captions else "")
    for name, x, y in prediction.points or ():
        canvas.point(x, y, colour_of(name, classes))
    if captions and prediction.count is not None:
        lines = [count_text(prediction.count, prediction.interval)]
        parts = prediction.by_class or {}
        lines += [f"{name}: {count_text(*part)}" for name, part in parts.items() if len(parts) > 1]
        canvas.text((4, 2), "\n".join(lines + ["unlike the training images"] * prediction.is_unfamiliar))
    return canvas.image


def count_text(count: float, interval: tuple[float, float] | None = None) -> str:
    """Such as ``12.4 (9.8 to 15)``."""
    return f"{rounded(count):.10g}" + (" ({:.10g} to {:.10g})".format(*map(rounded, interval)) if interval else "")
