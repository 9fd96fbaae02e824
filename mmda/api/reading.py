"""How a user's files are read: the options, and the datasets of a request."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.images.header import origins_of
from mmda.errors import InputError
from mmda.files import Paths, absolute_path, path_list


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What files can leave open. `mmda.detect` and `mmda.count` take each of these as a keyword."""

    channels: Sequence[int] | None = None
    """The image channels to use, numbered from 1. By default, all."""
    planes: str | int | None = None
    """How a TIFF stack becomes one image: ``"max"``, ``"mean"``, ``"min"`` or the number of a plane."""
    intensity_range: Sequence[float] | None = None
    """The values that become black and white. By default they are fitted once to each domain's images."""
    orientation: str | None = None
    """Whether EXIF-rotated images were labelled ``"upright"`` or on their ``"raw"`` pixels."""
    columns: Mapping[str, str] | None = None
    """A table's headers by role, such as ``dict(count="cells")``."""
    min_score: float | None = None
    """The cut that makes labels of a model's scored boxes."""

    @property
    def pixels(self) -> dict[str, Any]:
        """The settings of an `ImageReader`."""
        return self._given("channels", "planes", "intensity_range")

    @property
    def label_options(self) -> dict[str, Any]:
        return self._given("orientation", "columns", "min_score")

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def entry(
        self, paths: Paths | None, labelled: bool = True, ranges: Mapping | None = None, **options: Any
    ) -> dict[str, Any] | None:
        """A dataset's entry in a config's ``datasets``."""
        if not (names := [str(path) for path in path_list(paths)]):
            return None
        entry = dict(_use_="labelled" if labelled else "unlabelled", path=names[0] if len(names) == 1 else names)
        pixels = self.pixels | (dict(ranges=ranges) if ranges else {})
        parts = dict(options=(self.label_options if labelled else {}) | options, pixels=pixels)
        return entry | {key: value for key, value in parts.items() if value}


def read_datasets(entries: Mapping[str, dict | None], data_root: str) -> dict[str, Annotations]:
    """Read each of a config's ``datasets``, say what was found, and raise the problems of all of them together."""
    read: dict[str, Annotations] = {}
    errors: list[str] = []
    target_pixels: dict[str, Any] = {}
    for role, entry in entries.items():
        if not entry:
            continue
        try:
            is_labelled = entry.get("_use_") != "unlabelled"
            found = read[role] = formats.read(
                [absolute_path(data_root, path) for path in path_list(entry["path"])],
                entry.get("format", None if is_labelled else "folder"),
                pixels=entry.get("pixels") if role == "source" else entry.get("pixels", {}) | target_pixels,
                **entry.get("options", {}),
            )
            found.require_labels(boxes=False) if is_labelled else found.raise_problems()
            target_pixels = found.reader.settings() if role != "source" else {}
            print(f"{role}: {len(found.records)} images, read as {found.format}", *found.notes, sep="; ")
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    for doubt in _doubts(read):
        print(f"Warning: {doubt}", file=sys.stderr)
    return read


def source_entry(source: Paths | None, others: Paths | None, options: ReadOptions, data_root: str) -> dict | None:
    """The source's entry. Channels and a range are meant for the target, so they skip a source of another kind."""
    entry = options.entry(source)
    if entry and path_list(others) and (options.channels or options.intensity_range):
        stack = dict(planes=options.planes) if options.planes else {}
        datasets = (read_quietly(paths, data_root, stack, options.label_options) for paths in (source, others))
        kinds = [{header.kind for header in data.headers.values() if not header.copy_of} for data in datasets]
        if all(kinds) and kinds[0].isdisjoint(kinds[1]):
            print(f"The source's images are {kinds[0].pop()}, so --channels and --intensity-range leave them alone.")
            return {key: value for key, value in dict(entry, pixels=stack).items() if value}
    return entry


def read_quietly(paths: Paths | None, data_root: str, pixels: dict, options: dict) -> Annotations:
    """A dataset, or an empty one if it cannot be read: `read_datasets` names all faults together."""
    places = [absolute_path(data_root, path) for path in path_list(paths)]
    for format in (None, "folder"):
        with suppress(InputError):
            return formats.read(places, format, pixels=pixels, **options)
    return Annotations(Path(data_root))


def shared_images(first: Annotations, second: Annotations) -> int:
    """By their contents, since labelled images are often copies."""
    return len(origins_of(first.headers) & origins_of(second.headers))


def _doubts(read: Mapping[str, Annotations]) -> Iterator[str]:
    if {"source", "test"} <= read.keys() and (shared := shared_images(read["source"], read["test"])):
        yield f"{shared} image(s) of --val are also in --source, so its scores will be too good."
