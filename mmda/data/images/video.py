"""Video files, through the FFmpeg that OpenCV brings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mmda.errors import InputError

VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")
_MISSING_SHARE = 0.1
"""Some containers only estimate their number of frames."""


def is_video(path: str | os.PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES and Path(path).is_file()


def size_and_length(path: str | os.PathLike) -> tuple[tuple[int, int], int]:
    """The upright width and height, and the number of frames that the file states."""
    with _opened(path) as (video, length):
        is_read, first = video.read()
    if not is_read:
        raise InputError(f"{path}: unreadable video")
    return (first.shape[1], first.shape[0]), length


def read_frames(path: str | os.PathLike, every: int = 1) -> Iterator[tuple[int, np.ndarray]]:
    """The number, from 0, and the uint8 RGB pixels of one frame in ``every``."""
    with _opened(path) as (video, length):
        for number in count():
            if not video.grab():
                break
            if number % every == 0:
                yield number, np.ascontiguousarray(video.retrieve()[1][..., ::-1])
    if not number or number < (1 - _MISSING_SHARE) * length - 1:
        raise InputError(f"{path}: damaged video, with {number} readable frame(s) of {length}")


@contextmanager
def _opened(path: str | os.PathLike) -> Iterator[tuple[Any, int]]:
    import cv2

    # An absolute path cannot be taken for a URL or a device.
    video = cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)
    try:
        yield video, max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    finally:
        video.release()
