"""A plain folder of unlabelled images."""

from pathlib import Path

from mmda.data.annotations import Annotations, Record
from mmda.data.images import list_files


def read(path: Path, pattern: str = "*") -> Annotations:
    """Every image under ``path`` whose name matches ``pattern``, or ``path`` itself if it is a file."""
    images = list_files(path, pattern=pattern) if path.is_dir() else [str(path)]
    return Annotations(path, records=[Record(image) for image in images])
