"""The marker files of ImageJ's Cell Counter."""

from pathlib import Path

from mmda.data.annotations import Annotations, Point, Record
from mmda.data.formats.text import files_at, image_path, read_xml


def read(path: Path) -> Annotations:
    """A file, or all under a folder. Marker types are classes, unless only one is used and it has no name."""
    annotations = Annotations(path)
    for file in files_at(path, ".xml"):
        with annotations.noting_problems(str(file)):
            root = read_xml(file, "CellCounter_Marker_File")
            title = (root.findtext("Image_Properties/Image_Filename") or "").strip()
            name = title.removeprefix("Counter Window - ") or file.stem.removeprefix("CellCounter_")
            record = Record(image_path(file.parent, name))
            for kind in root.iter("Marker_Type"):
                label = (kind.findtext("Name") or f"Type {kind.findtext('Type')}").strip()
                for marker in kind.iter("Marker"):
                    record.points.append(Point(label, *(float(marker.findtext(f"Marker{axis}", "")) for axis in "XY")))
            annotations.records.append(record)
    annotations.name_classes()
    if len(annotations.classes) == 1 and annotations.classes[0].startswith("Type "):
        annotations.classes = []
        for record in annotations.records:
            record.points = [point._replace(name="") for point in record.points]
    return annotations
