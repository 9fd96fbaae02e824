"""The CVPPP leaf counting challenge: a folder of plants and a headerless count table for each subset."""

from collections.abc import Sequence
from pathlib import Path

from mmda.data.annotations import Annotations
from mmda.data.formats import table
from mmda.data.images import list_files
from mmda.errors import MissingDataError


def read(path: Path, subsets: Sequence[str] = ("A1", "A2", "A4")) -> Annotations:
    """A table names a plant's image in full or without its ending, ``_rgb.png``."""
    annotations = Annotations(path)
    for subset in subsets:
        tables = list_files(path / subset, (".csv",))
        if not tables:
            raise MissingDataError(f"{path / subset} has no count table.")
        part = table.read(Path(tables[0]))
        for record in part.records:
            record.path += "" if record.path.lower().endswith(".png") else "_rgb.png"
        annotations.extend(part)
    return annotations
