"""From what a user names as images to the pictures that a model sees."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mmda.data import formats
from mmda.data.annotations import Annotations, Record
from mmda.data.images import Header, ImageReader
from mmda.data.images.arrays import array_as_rgb
from mmda.data.images.header import MAX_PIXELS
from mmda.data.images.listing import some_of
from mmda.data.images.pictures import Picture
from mmda.data.images.reader import ranges_that_hold
from mmda.data.images.video import FrameReader, is_video, size_and_length
from mmda.errors import InputError
from mmda.files import Paths, path_list

_HELD_PIXELS = 100_000_000
"""Decoding waits while the pictures in hand have more than this."""


class Inputs:
    """Reads as a model was trained to: ``trained`` are its pixel settings, and ``given`` the user's changes to them."""

    def __init__(self, trained: Mapping[str, Any] | None, given: Mapping[str, Any] | None) -> None:
        self.as_version_1 = trained is None and not given
        self.pixels = {**(trained or {}), **(given or {})}
        if not ranges_that_hold(trained or {}, self.pixels):
            self.pixels.pop("ranges", None)
        self.frames = FrameReader()

    def find(self, images: Paths) -> Annotations:
        """List and check image and video files, and say on the terminal how they will be read."""
        paths = path_list(images)
        stills, pixels = [p for p in paths if not is_video(p)], dict(planes=1) if self.as_version_1 else self.pixels
        found = find_images(stills, pixels, self.as_version_1) if stills else Annotations(Path(paths[0]))
        for video in dict.fromkeys(map(str, filter(is_video, paths))):
            with found.noting_problems(video):
                size, length = size_and_length(video)
                found.headers[video] = Header(size, frames=length)
                found.records.append(Record(video, size))
        if not self.as_version_1 and (new := found.reader.ranges.keys() - self.pixels.get("ranges", {}).keys()):
            _warn(f"The model has no intensity range for {' or '.join(new)} images, so it was fitted to these.")
        return found

    def picture(self, item: Mapping[str, Any]) -> Picture:
        """Blacked out beyond the region that its count covers, if the item has a ``roi_path``."""
        picture = self._decoded(item)
        if not item.get("roi_path"):
            return picture
        from mmda.counting.transforms import masked  # It imports torch.

        return Picture.of_array(masked(picture.whole(), dict(item)), picture.path)

    def _decoded(self, item: Mapping[str, Any]) -> Picture:
        path, reader = str(item["img_path"]), ImageReader(**item.get("pixels", self.pixels))
        if "array" in item:
            return Picture.of_array(array_as_rgb(item["array"], reader))
        if "frame" in item:
            return Picture.of_array(self.frames(path, item["frame"]), path, item["frame"])
        if self.as_version_1 and math.prod(item.get("size", ())) <= MAX_PIXELS:
            from mmda.data.images.version1 import read_as_version_1  # It needs OpenCV, which is slow to import.

            return Picture.of_array(read_as_version_1(path), path)
        return Picture.of_file(path, reader)

    def batches(
        self, items: Sequence[dict], size: int, on_error: Callable[[InputError], Any] | None
    ) -> Iterator[list[Picture]]:
        """Up to ``size`` pictures at a time, and fewer if they are large. The next ones are decoded meanwhile."""
        out_of_range: list[str] = []

        def finished(loading: Iterable[Future]) -> Iterator[Picture]:
            for future in loading:
                try:
                    picture = future.result()
                except InputError as error:
                    if on_error is None:
                        raise
                    on_error(error)
                    continue
                if self.pixels.get("ranges") and not picture.by_region and _is_out_of_range(picture.whole()):
                    out_of_range.append(picture.path)
                yield picture

        # A video's frames must be read in order.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as files, ThreadPoolExecutor(1) as frames:
            ahead: deque[list[Future]] = deque()
            for group in chain(_groups(items, size), [[]]):
                ahead.append([(frames if "frame" in item else files).submit(self.picture, item) for item in group])
                if len(ahead) > 1 and (pictures := list(finished(ahead.popleft()))):
                    yield pictures
        if out_of_range:
            _warn(
                f"{len(out_of_range)} image(s) are all black or mostly white in the model's intensity range: "
                f"{some_of(out_of_range)}. If they were exposed differently, give --intensity-range LOW HIGH."
            )


def items_of(found: Annotations, every: int = 1) -> list[dict]:
    """One for each readable image, and for one frame in ``every`` of each video."""
    if every < 1:
        raise InputError("--every must be at least 1.")
    pixels, items = found.reader.settings(), list[dict]()
    for path, header in found.headers.items():
        item = dict(img_path=path, pixels=pixels, size=header.size)
        items += [dict(item, frame=number) for number in range(0, header.frames, every)] or [item]
    return items


def find_images(images: Paths, pixels: Mapping[str, Any] | None = None, scaled_singly: bool = False) -> Annotations:
    """List and check the images of files, folders and globs. What is skipped or adjusted is named on the terminal."""
    found = formats.read([Path(path) for path in path_list(images)], "folder", pixels=pixels)
    for note in found.notes:
        if not (scaled_singly and "shown from" in note):
            print(f"Note: {note}", file=sys.stderr)
    return found


def _groups(items: Sequence[dict], size: int) -> Iterator[list[dict]]:
    group: list[dict] = []
    held = 0
    for item in items:
        group.append(item)
        held += math.prod(item.get("size", ()))
        if len(group) == size or held > _HELD_PIXELS:
            yield group
            group, held = [], 0
    if group:
        yield group


def _is_out_of_range(rgb: np.ndarray) -> bool:
    brightest = rgb[::4, ::4].max(2)
    return not rgb.any() or bool(np.mean(brightest == 255) > 0.5)


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)
