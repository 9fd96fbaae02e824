"""The MATLAB files of the pedestrian datasets."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from mmda.data.formats.text import check_size
from mmda.errors import InputError


def read_mat(path: str | Path, *expected: str) -> dict[str, Any]:
    """The file's variables, of which one must be among ``expected``."""
    try:
        check_size(Path(path))
        content = loadmat(str(path), simplify_cells=True)
    except (OSError, ValueError, MatReadError) as error:
        raise InputError(f"{path}: unreadable MATLAB file ({error})") from None
    if content.keys().isdisjoint(expected):
        raise InputError(f"{path}: no variable named {' or '.join(expected)}")
    return content


def read_roi(path: str | Path) -> np.ndarray:
    return read_mat(path, "roi")["roi"]["mask"].astype(bool)
