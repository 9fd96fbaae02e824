"""KITTI's object benchmark."""

from pathlib import Path

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import by_stem, child, read_lines, score_of
from mmda.data.images import list_files, list_images


def read(path: Path) -> Annotations:
    """``label_2`` with ``image_2``, ``labels`` with ``images``, or label files beside their images.

    DontCare regions are not objects. A sixteenth field is a score.
    """
    path = child(path, "training") or path
    label_dir, image_dir = child(path, "label_2", "labels") or path, child(path, "image_2", "images") or path
    annotations, regions = Annotations(path), 0
    images = by_stem(list_images(image_dir, annotations.notes), image_dir)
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
                        score = score_of(fields[14]) if len(fields) == 15 else None
                        record.boxes.append(Box(name, x1, y1, x2, y2, score=score))
    if regions:
        annotations.notes.append(f"left out {regions} DontCare region(s)")
    annotations.name_classes()
    return annotations
