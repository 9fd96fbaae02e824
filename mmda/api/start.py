"""What a run takes from the model that it starts from: a network, its weights and, with no source, its labels."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmda.data.annotations import Annotations
from mmda.deploy.classes import weights_for_classes, with_class_count
from mmda.deploy.outputs.coco import coco_text
from mmda.deploy.predictor import Predictor
from mmda.deploy.self_labels import InputChange, choose_change, label_images
from mmda.deploy.trained import Trained
from mmda.engine.checkpoints import save_state
from mmda.engine.fingerprint import content_digest
from mmda.errors import InputError
from mmda.files import write_text

_FOLDER = "start"
_IMAGES_FOR_BACKGROUND, _SMOKE_IMAGES = 24, 4


class StartingModel:
    """A user's detector, about to be adapted to ``images`` as one of ``classes``.

    What it derives is kept in the work directory, under names that are digests of what it was derived from. So a
    resumed run finds the same files, and no file is ever replaced.
    """

    def __init__(
        self, trained: Trained, classes: Sequence[str], images: Annotations, work_dir: Path, smoke: bool
    ) -> None:
        if trained.task != "detect":
            raise InputError("--model is a counter, but `detect` needs a detector.")
        if not (resize := trained.steps.get("Resize") or trained.steps.get("FixShapeResize")):
            raise InputError("--model has no Resize step in its test pipeline, so its image size is unknown.")
        self.trained, self.classes, self.resize, self.smoke = trained, list(classes), resize, smoke
        known = {name.casefold() for name in trained.classes}
        self.predictor = Predictor(trained, classes=[name for name in classes if name.casefold() in known])
        self.images = self.predictor.items(images)[: _SMOKE_IMAGES if smoke else None]

        digest = hashlib.sha256(json.dumps([self.classes, resize, images.reader.settings()], sort_keys=True).encode())
        for tensor in trained.network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        for image in self.images:
            digest.update(content_digest(image["img_path"]).encode())
        self.folder, self.name = work_dir.absolute() / _FOLDER, digest.hexdigest()[:16]

    def settings(self) -> dict[str, Any]:
        """The entries that a network's base config would define."""
        scale = self.resize.get("scale") or (self.resize["width"], self.resize["height"])
        options = {key: self.resize[key] for key in ("backend", "interpolation") if key in self.resize}
        return dict(
            detector=with_class_count(self.trained.model_cfg, len(self.trained.classes), len(self.classes)),
            classes=self.classes,
            pretrained=None,
            custom_imports=dict(imports=["mmda", *self.trained.imports]),
            load_from=str(self._weights()),
            image_scale=tuple(scale),
            resize=dict(options, keep_ratio=self.resize.get("keep_ratio", False)),
        )

    def _weights(self) -> Path:
        if not (path := self.folder / f"{self.name}.safetensors").exists():
            some = self.images[:: max(len(self.images) // _IMAGES_FOR_BACKGROUND, 1)]
            packed = (self.predictor.pipeline(dict(image)) for image in some)
            save_state(weights_for_classes(self.trained, self.classes, packed), {}, path)
        return path

    def own_labels(self, root: Path) -> Path:
        """A COCO file of the model's scored boxes in the images, with names that start at ``root``."""
        names = [Path(os.path.relpath(image["img_path"], root)).as_posix() for image in self.images]
        digest = hashlib.sha256(json.dumps([self.name, names]).encode()).hexdigest()[:16]
        if not (path := self.folder / f"{digest}.json").exists():
            change = InputChange() if self.smoke else choose_change(self.predictor, self.images)
            print(f"The model labels the target {change}.", flush=True)
            predictions = label_images(self.predictor, self.images, change)
            write_text(path, coco_text(dict(zip(names, predictions, strict=True)), self.predictor.classes))
        return path
