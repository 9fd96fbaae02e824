"""The README's picture: one test image of stained nuclei, before and after adapting from fluorescence.

RUNS is the work directory of `defaults.py`, with the rows source_only and default of the pair `stained`.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

import mmda

_SIDE, _CAPTION, _GAP = 400, 34, 8


def typical_image(labels: Path) -> tuple[Path, list[list[float]]]:
    """The image with the median number of objects, and their corners."""
    content = json.loads(labels.read_text())
    counts = Counter(box["image_id"] for box in content["annotations"])
    image = sorted(content["images"], key=lambda image: counts[image["id"]])[len(content["images"]) // 2]
    boxes = (box["bbox"] for box in content["annotations"] if box["image_id"] == image["id"])
    return labels.parent / image["file_name"], [[x, y, x + w, y + h] for x, y, w, h in boxes]


def panel(path: Path, boxes: Iterable[Sequence[float]], caption: str) -> Image.Image:
    image, page = Image.open(path).convert("RGB"), Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
    zoom = _SIDE / min(image.size)
    image = image.resize((round(image.width * zoom), round(image.height * zoom)), Image.Resampling.BICUBIC)
    for box in boxes:
        ImageDraw.Draw(image).rectangle([value * zoom for value in box], outline="#00e676", width=2)
    page.paste(image, (0, _CAPTION))
    ImageDraw.Draw(page).text((2, 6), caption, fill="black", font_size=19)
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, default=Path("work_dirs/defaults"))
    parser.add_argument("--out", type=Path, default=Path("docs/nuclei.jpg"))
    args = parser.parse_args()
    panels = [panel(*typical_image(args.data / "nuclei/fluorescence/train.json"), "Your labelled images")]
    target, _ = typical_image(args.data / "nuclei/stained/test.json")
    for row, caption in (("source_only", "A new microscope, unadapted"), ("default", "After mmda, with no new label")):
        (prediction,) = mmda.Predictor(args.runs / "stained_0" / row)(target)
        panels.append(panel(target, (found.box for found in prediction.confident()), caption))
    picture = Image.new("RGB", (3 * _SIDE + 2 * _GAP, _SIDE + _CAPTION), "white")
    for index, part in enumerate(panels):
        picture.paste(part, (index * (_SIDE + _GAP), 0))
    picture.save(args.out, quality=85)
