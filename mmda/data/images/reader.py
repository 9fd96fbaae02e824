"""From a file to what the network sees."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mmda.data.images.files import checked_header, decode
from mmda.data.images.header import Header
from mmda.data.images.intensity import channel_statistics, fit_ranges, to_rgb
from mmda.data.images.tiff import PROJECTIONS
from mmda.data.tiles import Region, cut_tiles
from mmda.errors import InputError
from mmda.sampling import evenly

_SAMPLED_IMAGES = 64
_SAMPLED_REGIONS, _SAMPLED_SIDE = 200, 128


@dataclass(frozen=True)
class ImageReader:
    """Reads files as 8-bit RGB, with one intensity range for all images of a kind.

    Its fields are the ``pixels`` entry of a dataset's config, and are stored with a model. Ordinary 8-bit images need
    none of them.
    """

    channels: Sequence[int] | None = None
    """The channels to use, numbered from 1. By default, all but alpha."""
    planes: str | int | None = None
    """How a stack becomes one image: ``"max"``, ``"mean"``, ``"min"`` or the number of a plane."""
    intensity_range: Sequence[float] | None = None
    """The values that become black and white, in place of ``ranges``."""
    ranges: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    """For each `Header.kind`, each used channel's low and high value. `fitted` finds them."""

    def __post_init__(self) -> None:
        if isinstance(self.planes, str) and self.planes not in PROJECTIONS:
            raise InputError(f"--planes must be {', '.join(PROJECTIONS)} or a number, not {self.planes!r}.")
        if self.intensity_range and not -np.inf < self.intensity_range[0] < self.intensity_range[1] < np.inf:
            raise InputError("--intensity-range needs a low value and then a higher one.")

    def settings(self) -> dict[str, Any]:
        """The fields that are set, as plain data for a config."""
        return json.loads(json.dumps({name: value for name, value in asdict(self).items() if value}))

    def header(self, path: str | Path) -> Header:
        """Raises `InputError` unless the file is whole and has the channels and planes that are asked for."""
        header = checked_header(path, self.planes)
        available = header.channels + header.has_alpha
        if self.channels and not header.copy_of and not all(1 <= number <= available for number in self.channels):
            raise InputError(f"{path} has {available} channel(s), numbered from 1, so not {list(self.channels)}.")
        return header

    def values(self, path: str | Path, region: Region | None = None) -> np.ndarray:
        """The ``(H, W, C)`` values of the used channels, at the file's own depth."""
        header, pixels = self.header(path), decode(path, self.planes, region)
        channels = None if header.copy_of else self.channels
        return pixels[..., [n - 1 for n in channels]] if channels else pixels[..., : header.channels]

    def __call__(self, path: str | Path, region: Region | None = None) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB. An image of a kind that has no range yet is taken as a dataset of its own."""
        header, values = self.header(path), self.values(path, region)
        if self.is_ordinary(header):
            return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)))
        return to_rgb(values, self.fitted({str(path): header}).ranges[header.kind])

    def fitted(self, headers: Mapping[str, Header]) -> "ImageReader":
        """A reader with a range for each kind among these paths' ``headers``. The ranges that this one has stay."""
        by_kind: dict[str, list[str]] = defaultdict(list)
        for path, header in headers.items():
            if not self.is_ordinary(header) and header.kind not in self.ranges:
                by_kind[header.kind].append(path)
        kinds = sorted(by_kind, key=lambda kind: -len(by_kind[kind]))
        return replace(self, ranges={**self.ranges, **{kind: self._fit(sorted(by_kind[kind])) for kind in kinds}})

    def notes(self, headers: Collection[Header]) -> Iterator[str]:
        """What a user should know about how the images with these ``headers`` are read."""
        for note, count in Counter(note for header in headers for note in header.notes).items():
            yield f"{count} image(s) {note}"
        for kind, count in Counter(h.kind for h in headers if h.kind in self.ranges and not h.copy_of).items():
            ranges = ", ".join(dict.fromkeys(f"{low:.6g} to {high:.6g}" for low, high in self.ranges[kind]))
            chosen = f", channel(s) {', '.join(map(str, self.channels))}" if self.channels else ""
            yield f"{count} image(s) are {kind}{chosen}, shown from {ranges}"

    def is_ordinary(self, header: Header) -> bool:
        """True if such an image's values are used as they are. The settings have been applied to a copy already."""
        plain = header.dtype == "uint8" and (header.is_colour or header.channels == 1)
        return plain and bool(header.copy_of or not (self.channels or self.intensity_range))

    def fixed_ranges(self, header: Header) -> list[tuple[float, float]]:
        """Each channel's range, if that does not depend on the pixels."""
        if not self.intensity_range and header.dtype != "uint8":
            return []
        low, high = self.intensity_range or (0, 255)
        return [(float(low), float(high))] * len(self.channels or range(header.channels))

    def _fit(self, paths: list[str]) -> list[tuple[float, float]]:
        header = self.header(paths[0])
        if fixed := self.fixed_ranges(header):
            return fixed
        channels = tuple(self.channels or ())
        statistics = []
        for path in evenly(paths, _SAMPLED_IMAGES):
            with suppress(InputError):  # It is named when it is read for use, and must not cost the others their range.
                statistics.append(_statistics(path, os.stat(path).st_mtime_ns, channels, self.planes))
        if not statistics:
            return [(0.0, 1.0)] * len(channels or range(header.channels))
        return fit_ranges(statistics, header.dtype.startswith("float"), together=header.is_colour and not channels)


@lru_cache(maxsize=1024)  # Each stage builds its datasets anew.
def _statistics(path: str, _modified: int, channels: tuple[int, ...], planes: str | int | None) -> np.ndarray:
    reader = ImageReader(channels, planes)
    if not (header := reader.header(path)).by_region:
        return channel_statistics(reader.values(path))
    tiles = cut_tiles(header.size, (_SAMPLED_SIDE, _SAMPLED_SIDE), 0)
    drawn = np.random.default_rng(0).permutation(len(tiles))[:_SAMPLED_REGIONS]
    return channel_statistics(np.concatenate([reader.values(path, tiles[i].window) for i in drawn]))


def ranges_that_hold(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Mapping[str, Any]:
    """The ``ranges`` of a reader's ``stored`` settings, unless the ``wanted`` ones choose other values to show."""
    is_same = all(list(wanted.get(key) or ()) == list(stored.get(key) or ()) for key in ("channels", "intensity_range"))
    return stored.get("ranges", {}) if is_same else {}


def read_image(path: str | Path, pixels: Mapping[str, Any] | None = None) -> np.ndarray:
    """``(H, W, 3)`` uint8 RGB. ``pixels`` are the settings of an `ImageReader`."""
    return ImageReader(**(pixels or {}))(path)
