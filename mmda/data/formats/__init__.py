"""One reader a file. Each turns a path into `Annotations`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmda.data.annotations import Annotations
from mmda.data.checks import check
from mmda.data.formats import cityscapes, coco, cvppp, dots, folder, komatsuna, mall, msu_pid, table, ucsd
from mmda.errors import InputError, MissingDataError

READERS: dict[str, Callable[..., Annotations]] = {
    "cityscapes": cityscapes.read,
    "coco": coco.read,
    "cvppp": cvppp.read,
    "dots": dots.read,
    "folder": folder.read,
    "komatsuna": komatsuna.read,
    "mall": mall.read,
    "msu_pid": msu_pid.read,
    "table": table.read,
    "ucsd": ucsd.read,
}


def read(path: Path, format: str | None = None, **options: Any) -> Annotations:
    """Read and check a dataset. What is wrong with single images or rows is left in ``problems``."""
    if not path.exists():
        raise MissingDataError(f"{path} does not exist.")
    format = format or ("coco" if path.suffix.lower() == ".json" else "table")
    if format not in READERS:
        raise InputError(f"Unknown format {format!r}. Choose from: {', '.join(READERS)}.")
    return check(READERS[format](path, **options))
