"""Label files as text, and the image paths in them."""

import os
from pathlib import Path

from mmda.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def image_path(folder: Path, name: str) -> str:
    """A relative name starts at ``folder``. Either kind of slash separates."""
    return os.path.normpath(os.path.join(folder, name.replace("\\", "/")))
