"""A plain folder of unlabelled images."""

from pathlib import Path

from mmda.data.annotations import Annotations, Record
from mmda.data.formats.text import read_lines
from mmda.data.images import list_images
from mmda.errors import MissingDataError


def read(path: Path, pattern: str = "*", image_set: str | None = None) -> Annotations:
    """Every image under ``path`` whose name matches ``pattern``, or ``path`` itself if it is a file.

    ``image_set`` is a text file, relative to ``path``, of the only names to take, without their endings.
    """
    notes: list[str] = []
    images = list_images(path, notes, pattern) if path.is_dir() else [str(path)]
    if image_set:
        if not (path / image_set).is_file():
            raise MissingDataError(f"{path / image_set} does not exist.")
        stems = {Path(image).stem: image for image in images}
        images = [stems.get(name, str(path / name)) for _, name in read_lines(path / image_set)]
    return Annotations(path, records=[Record(image) for image in images], notes=notes)
