"""The formats as mmengine datasets."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import MMLogger, print_log

from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.class_names import ClassMatcher, renamed_classes
from mmda.data.images import ImageReader
from mmda.data.images.header import origin_of
from mmda.data.sampler import Draw
from mmda.errors import InputError
from mmda.files import absolute_path
from mmda.registry import DATASETS


class _FormatDataset(BaseDataset):
    """Reads ``data_root/path``, or several paths as one dataset.

    The format is inferred unless named, ``options`` go to its reader, and ``limit`` keeps only the first few images.
    ``pixels`` are the settings of an `ImageReader`; once the dataset is read, they include its intensity ranges.
    """

    default_format: str | None = None

    def __init__(
        self,
        path: str | Sequence[str],
        *,
        data_root: str = "",
        format: str | None = None,
        options: Mapping[str, Any] | None = None,
        pixels: Mapping[str, Any] | None = None,
        limit: int | None = None,
        **kwargs: Any,
    ) -> None:
        paths = [path] if isinstance(path, str | Path) else path
        self.paths = [absolute_path(data_root, part) for part in paths]
        self.path, self.pixels = self.paths[0], pixels or {}
        self.format = format or self.default_format
        self.options = options or {}
        self.limit = limit
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        annotations = formats.read(self.paths, self.format, pixels=self.pixels, **self.options)
        self.pixels = annotations.reader.settings()
        labels = self.labels(annotations)
        annotations.raise_problems()
        # Only a Runner's logger has a file. Datasets are also built while planning, when the notes would just repeat.
        for note in annotations.notes if MMLogger.get_current_instance().log_file else ():
            print_log(f"{self.path}: {note}", "current")
        # Serialising spares each worker a copy of a long list, but costs a whole garbage collection: half a second.
        self.serialize_data &= sum(1 + len(record.boxes) for record in annotations.records) > 10_000
        pixels = dict(pixels=self.pixels) if self.pixels else {}
        return [
            dict(img_id=index, img_path=record.path, roi_path=record.roi, **label, **pixels)
            for index, (record, label) in enumerate(zip(annotations.records, labels, strict=True))
        ]

    def filter_data(self) -> list[dict]:
        return self.data_list[: self.limit]

    def __getitem__(self, index: int | Draw) -> dict:
        if not isinstance(index, Draw):
            return super().__getitem__(index)
        with index.seeded():
            return super().__getitem__(index.indices[0])

    def labels(self, annotations: Annotations) -> list[dict]:
        return [{} for _ in annotations.records]


@DATASETS.register_module()
class UnlabelledImages(_FormatDataset):
    """A folder of images, or just the images of any labelled format."""

    default_format = "folder"


@DATASETS.register_module()
class BoxedImages(_FormatDataset):
    """Images with boxes, in any format. ``classes`` fixes the label order; see `ClassMatcher` for ``class_map``.

    A set of labels that does not name a class says nothing about it. If another of the paths names that class, or it
    is among ``learnt_elsewhere``, the set's images list it in ``unlabelled_classes``, for the teacher to supply.
    With ``is_complete``, they are taken to show none.
    """

    def __init__(
        self,
        path: str,
        *,
        classes: Sequence[str] | None = None,
        class_map: Mapping[str, str | None] | Sequence[tuple[str, str | None]] | None = None,
        learnt_elsewhere: Sequence[str] = (),
        is_complete: bool = False,
        **kwargs: Any,
    ) -> None:
        self.classes, self.learnt_elsewhere, self.is_complete = classes, learnt_elsewhere, is_complete
        self.class_map = dict(class_map or {})
        super().__init__(path, **kwargs)

    def labels(self, annotations: Annotations) -> list[dict]:
        annotations.require_labels(boxes=True)
        classes = renamed_classes(annotations.classes, self.class_map) if self.classes is None else self.classes
        matcher = ClassMatcher(classes, self.class_map)
        labels = {name: classes.index(own) for name, own in matcher.checked_matches(annotations).items()}
        self._metainfo["classes"] = tuple(classes)
        unlabelled = {} if self.is_complete else self._unlabelled_classes(annotations.label_sets, matcher)
        return [
            dict(
                instances=[
                    dict(bbox=list(box[1:5]), bbox_label=labels[box.name], ignore_flag=int(box.ignore))
                    for box in record.boxes
                    if box.name in labels
                ],
                **unlabelled.get(record.named_classes, {}),
            )
            for record in annotations.records
        ]

    def _unlabelled_classes(self, sets: set[tuple[str, ...]], matcher: ClassMatcher) -> dict[tuple[str, ...], dict]:
        """The entry for each set of labels that needs one. A set that names no class shows only background."""
        unlearnt = set(matcher.unnamed(chain(*sets))) - set(self.learnt_elsewhere)
        entries = {}
        for names in sets:
            if lacking := set(matcher.unnamed(names)) - unlearnt:
                entries[names] = dict(unlabelled_classes=sorted(map(matcher.classes.index, lacking)))
        return entries


@DATASETS.register_module()
class ModelLabelledImages(BoxedImages):
    """Target images with the boxes that another model found in them, for a `DomainPair` to use as pseudo-labels.

    Args:
        path: The folder of images.
        predictions: A COCO file as ``predict`` writes it, with file names that start at that folder. Its boxes must
            have scores, so that true labels cannot be passed by mistake.
        min_score: The cut for a label.
        uncertain_above: Boxes between this score and the cut become ignored boxes.
        is_partial: The boxes are of only some classes or images, so a tile without any is not known to be empty.
    """

    is_predicted = True

    def __init__(
        self,
        path: str,
        *,
        predictions: str,
        min_score: float = 0.5,
        uncertain_above: float | None = None,
        is_partial: bool = False,
        data_root: str = "",
        **kwargs: Any,
    ) -> None:
        self.is_partial = is_partial
        self.min_score, least = min_score, min_score if uncertain_above is None else uncertain_above
        options = dict(images=str(absolute_path(data_root, path)), min_score=least)
        super().__init__(predictions, data_root=data_root, format="coco", options=options, **kwargs)

    def labels(self, annotations: Annotations) -> list[dict]:
        if any(box.score is None for record in annotations.records for box in record.boxes):
            raise InputError(f"{self.path}: a box's 'score' is missing, so these are not a model's predictions.")
        for record in annotations.records:
            record.boxes = [
                box._replace(ignore=True) if (box.score or 0) < self.min_score else box for box in record.boxes
            ]
        return super().labels(annotations)


@DATASETS.register_module()
class CountedImages(_FormatDataset):
    """Images with one real number each, in any format. Boxes and points are counted, and classes added up.

    Args:
        k: Keep only this many images, drawn at random. With the same ``draw``, a larger set contains a smaller one.
        draw: The seed of that choice.
        half: 0 or 1, to keep only every second of those images in the order of their counts. Half 0 has the highest.
        spread: Keep at most this many, at even steps in that order.
        exclude: Another dataset, whose images and their copies are left out of this one.
    """

    def __init__(
        self,
        path: str,
        *,
        k: int | None = None,
        draw: int = 0,
        half: int | None = None,
        spread: int | None = None,
        exclude: dict | None = None,
        **kwargs: Any,
    ) -> None:
        self.k, self.draw, self.half, self.spread, self.exclude = k, draw, half, spread, exclude
        super().__init__(path, **kwargs)

    def labels(self, annotations: Annotations) -> list[dict]:
        annotations.require_labels(boxes=False)
        return [dict(gt_count=float(record.objects)) for record in annotations.records]

    def filter_data(self) -> list[dict]:
        images = self.data_list
        if self.exclude:
            other = DATASETS.build(self.exclude)
            used = {_origin(other.get_data_info(i)) for i in range(len(other))}
            images = [image for image in images if _origin(image) not in used]
            if not images:
                raise InputError(f"Every image of {self.path} is also trained on, so none is left to test on.")
            if len(images) < len(self.data_list):
                print_log(f"{self.path}: left out {len(self.data_list) - len(images)} trained-on image(s)", "current")
        if self.k is not None:
            if not 1 <= self.k <= len(images):
                raise InputError(f"k must be between 1 and the {len(images)} images of {self.path}, not {self.k}.")
            images = [images[i] for i in np.random.default_rng(self.draw).permutation(len(images))[: self.k]]
        if self.half is not None:
            if len(images) < 2:
                raise InputError(f"This method needs at least 2 labelled images of {self.path}.")
            images = _highest_first(images)[self.half :: 2]
        if self.spread:
            images = _highest_first(images)[:: math.ceil(len(images) / self.spread)]
        return images[: self.limit]


def _highest_first(images: list[dict]) -> list[dict]:
    """A table's own order may hold a pattern, such as empty controls first or in every second row."""
    return sorted(images, key=lambda image: -image["gt_count"])


def _origin(image: Mapping[str, Any]) -> str:
    return origin_of(image["img_path"], ImageReader(**image.get("pixels", {})).header(image["img_path"]))
