"""Video files, through the FFmpeg that OpenCV brings."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
    """The upright width and height, and the number of frames. They are counted, since a file only estimates it."""
    with _opened(path) as (video, stated):
        is_read, first = video.read()
        length = is_read + sum(iter(video.grab, False))
    if not length or length < (1 - _MISSING_SHARE) * stated - 1:
        raise InputError(f"{path}: unreadable or damaged video, with {length} readable frame(s) of {stated}")
    return (first.shape[1], first.shape[0]), length


class FrameReader:
    """Reads frames by their number, from 0. It is quick if they are asked for in order, since seeking is inexact."""

    def __init__(self) -> None:
        self.path, self.next_number = "", 0
        self.opened = ExitStack()

    def __call__(self, path: str, number: int) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        if path != self.path or number < self.next_number:
            self.opened.close()
            (self.video, _), self.path, self.next_number = self.opened.enter_context(_opened(path)), path, 0
        for _ in range(self.next_number, number):
            self.video.grab()
        (is_read, bgr), self.next_number = self.video.read(), number + 1
        if not is_read:
            raise InputError(f"{path}: cannot read frame {number}")
        return np.ascontiguousarray(bgr[..., ::-1])


@contextmanager
def _opened(path: str | os.PathLike) -> Iterator[tuple[Any, int]]:
    import cv2

    # An absolute path cannot be taken for a URL or a device.
    video = cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)
    try:
        yield video, max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    finally:
        video.release()
