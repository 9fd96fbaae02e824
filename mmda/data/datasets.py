"""The formats as mmengine datasets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.checks import match_classes
from mmda.errors import InputError
from mmda.registry import DATASETS


class _FormatDataset(BaseDataset):
    """Reads ``data_root/path``. ``options`` go to the format's reader, and ``limit`` keeps the first few images."""

    default_format: str | None = None

    def __init__(
        self,
        path: str,
        *,
        data_root: str = "",
        format: str | None = None,
        options: Mapping[str, Any] | None = None,
        limit: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.path = Path(data_root, path).expanduser().absolute()
        self.format = format or self.default_format
        self.options = options or {}
        self.limit = limit
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        annotations = formats.read(self.path, self.format, **self.options)
        labels = self.labels(annotations)
        annotations.raise_problems()
        for note in annotations.notes:
            print_log(f"{self.path}: {note}", "current")
        return [
            dict(img_id=index, img_path=record.path, **label)
            for index, (record, label) in enumerate(zip(annotations.records[: self.limit], labels, strict=False))
        ]

    def labels(self, annotations: Annotations) -> list[dict]:
        return [{} for _ in annotations.records]


@DATASETS.register_module()
class UnlabelledImages(_FormatDataset):
    """A folder of images, or just the images of any labelled format."""

    default_format = "folder"


@DATASETS.register_module()
class BoxedImages(_FormatDataset):
    """Images with boxes, in any format. ``classes`` fixes the label order; see `match_classes` for ``class_map``."""

    def __init__(
        self,
        path: str,
        *,
        classes: Sequence[str] | None = None,
        class_map: Mapping[str, str | None] | None = None,
        **kwargs: Any,
    ) -> None:
        self.classes = classes
        self.class_map = class_map or {}
        super().__init__(path, **kwargs)

    def labels(self, annotations: Annotations) -> list[dict]:
        if not any(record.boxes for record in annotations.records) and not annotations.problems:
            raise InputError(f"{self.path} has no boxes.")
        labels = match_classes(annotations, self.classes, self.class_map)
        self._metainfo["classes"] = tuple(annotations.classes)
        return [
            dict(
                instances=[
                    dict(bbox=list(box[1:5]), bbox_label=labels[box.name], ignore_flag=int(box.ignore))
                    for box in record.boxes
                    if box.name in labels
                ]
            )
            for record in annotations.records
        ]
