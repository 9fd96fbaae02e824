"""What decides a stage's weights, so that a run notices when any of it changes, and can say what."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mmda.files import content_digest

_WITHOUT_EFFECT = {"num_workers", "persistent_workers", "pin_memory", "cache_dir"}
# These act only through a dataset's list of images and labels, which counts in their place.
_LOCATIONS = {"data_root", "path", "predictions", "ann_file", "data_prefix", "options", "format", "exclude", "pixels"}
_WEIGHTS_FILES = {"load_from", "pretrained", "foundation", "checkpoint"}


@dataclass
class Inputs:
    """A stage's settings and data, without the paths at which the data lies."""

    settings: dict[str, str] = field(default_factory=dict)
    """By dotted name. A weights file counts by its contents."""
    data: dict[str, list[list[str]]] = field(default_factory=dict)
    """For each dataset: each image's file name, and digests of its contents and of its labels."""
    previous: str = ""
    """The fingerprint of the stage before."""

    @cached_property
    def fingerprint(self) -> str:
        data = {name: [digests for _, *digests in images] for name, images in self.data.items()}
        return _digest([self.settings, data, self.previous], length=64)

    def changed_settings(self, before: "Inputs") -> list[str]:
        changes = []
        for name in sorted(self.settings.keys() | before.settings.keys()):
            old, new = before.settings.get(name, "unset"), self.settings.get(name, "unset")
            if old != new:
                is_file = old.startswith("file ") and new.startswith("file ")
                changes.append(f"the contents of {name}" if is_file else f"{name} ({old} before, {new} now)")
        return changes

    def changed_data(self, before: "Inputs") -> list[str]:
        pairs = ((name, before.data.get(name, []), images) for name, images in self.data.items())
        return [f"{change} in {name}" for name, old, new in pairs if (change := _change(old, new))]


def _change(old: list[list[str]], new: list[list[str]]) -> str | None:
    if [row[1:] for row in old] == [row[1:] for row in new]:
        return None
    old_names, old_images, new_images = {row[0] for row in old}, {row[1] for row in old}, {row[1] for row in new}
    old_rows = {tuple(row[1:]) for row in old}
    kinds = {
        "the pixels of {}": [name for name, image, _ in new if image not in old_images and name in old_names],
        "the added image {}": [name for name, image, _ in new if image not in old_images],
        "the removed image {}": [name for name, image, _ in old if image not in new_images],
        "the labels or pixel settings of {}": [name for name, *digests in new if tuple(digests) not in old_rows],
    }
    for text, names in kinds.items():
        if names:
            return text.format(names[0] + f" and {len(names) - 1} more" * (len(names) > 1))
    return "the order of the images"


def inputs_of(
    stage: Mapping[str, Any], keys: Sequence[str], build: Callable[[dict], Any], previous: str = ""
) -> Inputs:
    """The `Inputs` among the entries ``keys`` of a plain config. ``build`` makes a dataset from its config."""
    inputs = Inputs(previous=previous)

    def visit(name: str, value: Any, in_dataset: bool) -> None:
        key = name.rpartition(".")[2]
        if value is None or key in _WITHOUT_EFFECT or (in_dataset and key in _LOCATIONS):
            return
        if isinstance(value, dict):
            if key in ("dataset", "images") and "type" in value and not in_dataset:
                in_dataset = True
                inputs.data |= {part: _listing(dataset) for part, dataset in named_parts(name, build(value))}
            for inner, item in value.items():
                visit(f"{name}.{inner}", item, in_dataset)
            if (
                value
                and all(isinstance(item, dict | None) for item in value.values())
                and key in ("fixed", "random", "steps")
            ):
                inputs.settings[name] = json.dumps([inner for inner, item in value.items() if item])  # Their order.
        elif isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
            for index, item in enumerate(value):
                visit(f"{name}.{index}", item, in_dataset)
        elif key in _WEIGHTS_FILES and isinstance(value, str) and os.path.isfile(value):
            inputs.settings[name] = f"file {content_digest(value)}"
        else:
            inputs.settings[name] = json.dumps(value, default=repr)

    for key in keys:
        visit(key, stage.get(key), False)
    return inputs


def named_parts(name: str, dataset: Any) -> Iterator[tuple[str, Any]]:
    """The datasets within named streams or within mmengine's wrappers, at any depth."""
    inner = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", ())
    parts = getattr(dataset, "streams", None) or dict(enumerate(inner))
    if not parts:
        yield name, dataset
    for key, part in parts.items():
        yield from named_parts(f"{name}.{key}", part)


def _listing(dataset: Any) -> list[list[str]]:
    rows = []
    for index in range(len(dataset)) if hasattr(dataset, "get_data_info") else ():
        info = dataset.get_data_info(index)
        files = {key: info.pop(key) for key in list(info) if key.endswith("_path")}
        contents = [content_digest(path) for path in files.values() if isinstance(path, str) and os.path.isfile(path)]
        labels = {key: value for key, value in info.items() if key not in ("sample_idx", "img_id")}
        rows.append([os.path.basename(files.get("img_path") or str(index)), "".join(contents), _digest(labels)])
    return rows


def _digest(value: Any, length: int = 16) -> str:
    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else repr(item)

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:length]
