"""The formats that predictions can be written in, and which one a destination asks for."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from mmda.errors import InputError


class Format(NamedTuple):
    images: str
    """Where a folder in this format has its images."""
    file: str = ""
    """Where it has its one file of labels. Empty for a format that has a file for each image."""
    holds_points: bool = False


FORMATS = dict(
    coco=Format("images/default", "annotations/instances_default.json"),
    yolo=Format("images/train"),
    voc=Format("JPEGImages"),
    cvat=Format("images", "annotations.xml", holds_points=True),
    label_studio=Format("images", "tasks.json", holds_points=True),
    labelme=Format("images", holds_points=True),
    csv=Format("images", "labels.csv", holds_points=True),
    counts=Format("images", "counts.csv"),
)
_UNWRITTEN = (".parquet", ".tsv", ".xls", ".xlsx", ".yaml", ".yml", ".zip")


def format_name(text: str) -> str:
    """``Label-Studio`` and ``labelstudio`` both give ``label_studio``."""
    letters = "".join(filter(str.isalnum, text.casefold()))
    return next((name for name in FORMATS if name.replace("_", "") == letters), text)


class Output(NamedTuple):
    """A file of labels, or a folder with labels and copies of their images."""

    path: Path
    is_folder: bool
    format: str | None = None

    @classmethod
    def of(cls, out: str | os.PathLike, format: str | None = None) -> Self:
        """``out`` is a folder if it is one already, if it ends in a slash, or if ``format`` needs one."""
        path, suffix = Path(out), Path(out).suffix.lower()
        if format not in (None, *FORMATS):
            raise InputError(f"Unknown format {format!r}. Choose from: {', '.join(FORMATS)}.")
        if path.is_dir() or os.fspath(out).endswith(("/", os.sep)):
            return cls(path, True, format)
        if suffix in _UNWRITTEN:
            raise InputError(f"mmda writes no {suffix} file. Name a .json, .csv or .xml file, or a folder, as --out.")
        if format and suffix in (".json", ".csv", ".xml"):
            own = Path(FORMATS[format].file).suffix
            if suffix != own and (format, suffix) != ("counts", ".json"):
                form = f"a {own} file or a folder" if own else "a folder"
                raise InputError(f"--format {format} writes {form}, not {path.name}.")
        return cls(path, format is not None and not FORMATS[format].file, format)

    def with_format(self, *, boxes: bool, points: bool, to_correct: bool = False) -> "Output":
        """With the format that its form implies, for a model that gives ``boxes``, ``points`` or only counts.

        Labels ``to_correct`` are points wherever there are some. Otherwise a counter's table is of its counts.
        """
        suffix = "/" if self.is_folder else self.path.suffix.lower()
        if boxes:
            return self._replace(format=self.format or {"/": "yolo", ".csv": "csv", ".xml": "cvat"}.get(suffix, "coco"))
        usual = {".xml": "cvat", **({"/": "labelme"} if points else {})}
        usual |= {".json": "label_studio"} if to_correct else {}
        format = self.format or usual.get(suffix, "csv")
        if to_correct and format == "counts" and suffix == ".json":
            raise InputError("Counts to fill in are a table. Name a .csv file as --out.")
        if format == "counts" or (format == "csv" and not (to_correct and points)):
            return self._replace(format="counts")
        if not points:
            raise InputError(f"The format {format} needs a model that gives boxes or points. Write counts to a .csv.")
        if not FORMATS[format].holds_points:
            others = ", ".join(name for name, other in FORMATS.items() if other.holds_points)
            raise InputError(f"The format {format} holds boxes, and this model is a counter. Choose from: {others}.")
        return self._replace(format=format)
