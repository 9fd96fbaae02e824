"""BDD100k's detection labels, in the Scalabel format."""

from pathlib import Path

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.formats.text import class_name, image_path, read_json, score_of
from mmda.errors import InputError


def read(path: Path, images: str | None = None, timeofday: str | None = None) -> Annotations:
    """The frames of a JSON file, or those at one ``timeofday``.

    ``images`` is relative to the file's folder. By default it is ``images/100k/SPLIT`` where the archives put that,
    and otherwise the file's own folder.
    """
    frames = read_json(path)
    frames = frames.get("frames") if isinstance(frames, dict) else frames
    if not isinstance(frames, list):
        raise InputError(f"{path}: a BDD100k file is a list of frames.")
    unpacked = (parent / "images" / "100k" / path.stem.rpartition("_")[2] for parent in path.parents[:3])
    folder = path.parent / images if images else next((place for place in unpacked if place.is_dir()), path.parent)
    annotations, without_box = Annotations(path), 0
    for number, frame in enumerate(frames, start=1):
        with annotations.noting_problems(f"{path}, frame {number}"):
            if timeofday and (frame.get("attributes") or {}).get("timeofday") != timeofday:
                continue
            annotations.records.append(record := Record(image_path(folder, frame["name"])))
            for label in frame.get("labels") or []:
                if not label.get("box2d"):
                    without_box += 1
                    continue
                x1, y1, x2, y2 = (float(label["box2d"][key]) for key in ("x1", "y1", "x2", "y2"))
                crowd = bool((label.get("attributes") or {}).get("crowd"))
                # Scalabel's corners include their pixel.
                corners = x1, y1, x2 + (x1 != x2), y2 + (y1 != y2)
                record.boxes.append(Box(class_name(label["category"]), *corners, crowd, score_of(label.get("score"))))
    if without_box:
        annotations.notes.append(f"left out {without_box} label(s) with no box")
    annotations.name_classes()
    return annotations
