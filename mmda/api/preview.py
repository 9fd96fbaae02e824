"""A dataset's images as the network sees them, for ``inspect --preview``."""

import os
from pathlib import Path

from PIL import Image, ImageDraw

from mmda.data.annotations import Annotations, Record
from mmda.destinations import Destinations
from mmda.errors import InputError


def write_previews(annotations: Annotations, folder: Path, draw_labels: bool, overwrite: bool) -> int:
    """Write a PNG of each readable image, and return how many. An image keeps its own ending only to stay unique."""
    records = [record for record in annotations.records if record.path in annotations.headers]
    if not records:
        return 0
    parents = {os.path.dirname(record.path) for record in records}
    root = os.path.commonpath(list(parents))
    if folder.resolve().is_relative_to(Path(root).resolve()):
        raise InputError(f"--preview must be outside {root}, or the previews would be taken for images.")
    names = [os.path.relpath(record.path, root) for record in records]
    stems = [os.path.splitext(name)[0] for name in names]
    files = [folder / f"{stem}.png" for stem in (stems if len(set(stems)) == len(stems) else names)]
    destinations = Destinations("inspect", overwrite, annotations.headers, "Choose another --preview")
    destinations.check(*files)
    for record, file in zip(records, files, strict=True):
        with annotations.noting_problems(record.path):
            image = Image.fromarray(annotations.reader(record.path))
            with destinations.writing(file) as partial:
                (_with_labels(image, record) if draw_labels else image).save(partial, "PNG", compress_level=1)
    return len(files)


def _with_labels(image: Image.Image, record: Record) -> Image.Image:
    pen, line = ImageDraw.Draw(image), max(round(max(image.size) / 400), 1)
    for box in record.boxes:
        pen.rectangle(box[1:5], outline="grey" if box.ignore else "yellow", width=line)
    for _, x, y, _ in record.points:
        pen.circle((x, y), 2 * line, outline="yellow", width=line)
    return image
