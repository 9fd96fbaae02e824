"""KITTI's object benchmark."""

from pathlib import Path

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import by_stem, child, read_lines
from mmda.data.images import list_files


def read(path: Path) -> Annotations:
    """``label_2/*.txt`` with ``image_2/``, or label files beside their images. DontCare regions are not objects."""
    path = child(path, "training") or path
    label_dir, image_dir = child(path, "label_2") or path, child(path, "image_2") or path
    images = by_stem(list_files(image_dir), image_dir)
    annotations, regions = Annotations(path), 0
    for stem, file in by_stem(list_files(label_dir, (".txt",)), label_dir).items():
        annotations.records.append(record := Record(images.get(stem, str(image_dir / f"{stem}.png"))))
        with annotations.noting_problems(file):
            for number, line in read_lines(Path(file)):
                with annotations.noting_problems(f"{file}, line {number}"):
                    name, *fields = line.split()
                    if len(fields) < 7:
                        raise ValueError(f"expected 15 fields, found {len(fields) + 1}")
                    x1, y1, x2, y2 = map(float, fields[3:7])
                    if name == "DontCare":
                        regions += 1
                    else:
                        record.boxes.append(Box(name, x1, y1, x2, y2))
    if regions:
        annotations.notes.append(f"left out {regions} DontCare region(s)")
    annotations.classes = sorted({box.name for record in annotations.records for box in record.boxes})
    return annotations
