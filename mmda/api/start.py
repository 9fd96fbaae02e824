"""What a run takes from the model that it starts from: a network, its weights and, with no source, its labels."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmda.api.derived import FOLDER, affordable, derived_file, relative_names
from mmda.data.annotations import Annotations
from mmda.data.tiles import fitting_zoom
from mmda.deploy.classes import weights_for_classes, with_class_count
from mmda.deploy.outputs.coco import coco_text
from mmda.deploy.predictor import Predictor
from mmda.deploy.scale import ObjectScale
from mmda.deploy.self_labels import InputChange, choose_change, images_within, label_images
from mmda.deploy.trained import Trained
from mmda.engine.checkpoints import save_state
from mmda.errors import InputError
from mmda.files import content_digest
from mmda.sampling import evenly

_IMAGES_FOR_BACKGROUND, _SMOKE_IMAGES = 24, 4
_CPU_FIELDS, _GPU_FIELDS = 1000, 40_000
"""How many images to label: about as many as training draws."""


class StartingModel:
    """A user's detector, about to be adapted to ``images`` as one of ``classes``.

    What it derives is kept in the work directory, under names that are digests of what it was derived from. So a
    resumed run finds the same files, and no file is ever replaced.
    """

    def __init__(
        self, trained: Trained, classes: Sequence[str], images: Annotations, work_dir: Path, smoke: bool, device: str
    ) -> None:
        if trained.task != "detect":
            raise InputError("--model is a counter, but `detect` needs a detector.")
        if not trained.resize:
            raise InputError("--model has no Resize step in its test pipeline, so its image size is unknown.")
        self.trained, self.classes, self.work_dir, self.smoke = trained, list(classes), work_dir, smoke
        known = {name.casefold() for name in trained.classes}
        names = [name for name in classes if name.casefold() in known]
        self.predictor = Predictor(trained, classes=names, device=device)
        self.images = self.predictor.items(images)[: _SMOKE_IMAGES if smoke else None]

        settings = [self.classes, trained.model_cfg, trained.pipeline, images.reader.settings(), smoke]
        digest = hashlib.sha256(json.dumps(settings, default=str).encode())
        for tensor in trained.network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        for image in self.images:
            digest.update(content_digest(image["img_path"]).encode())
        self.name = digest.hexdigest()[:16]

    def settings(self) -> dict[str, Any]:
        """The entries that a network's base config would define."""
        step = self.trained.steps.get("Resize") or self.trained.steps["FixShapeResize"]
        options = {key: step[key] for key in ("backend", "interpolation") if key in step}
        return dict(
            detector=with_class_count(self.trained.model_cfg, len(self.trained.classes), len(self.classes)),
            classes=self.classes,
            pretrained=None,
            custom_imports=dict(imports=["mmda", *self.trained.imports]),
            load_from=str(self._weights()),
            image_scale=self.trained.resize["scale"],
            resize=dict(options, keep_ratio=self.trained.resize["keep_ratio"]),
        )

    def _weights(self) -> Path:
        if not (path := self.work_dir.absolute() / FOLDER / f"{self.name}.safetensors").exists():
            some = evenly(self.images, _IMAGES_FOR_BACKGROUND)
            packed = (self.predictor.network.pipeline(dict(image, rgb=self._fitted(image))) for image in some)
            save_state(weights_for_classes(self.trained, self.classes, packed), {}, path)
        return path

    def _fitted(self, image: dict) -> np.ndarray:
        picture = self.predictor.picture(image)
        return picture.whole(min(2 * fitting_zoom(picture.size, self.trained.resize), 1))

    def own_labels(self, root: Path, scale: ObjectScale, seconds: float | None) -> Path:
        """A COCO file of the model's scored boxes in the images at ``scale``, with names that start at ``root``.

        With ``seconds``, it has as many of the images as can be labelled in about that time.
        """
        fields = _GPU_FIELDS if self.predictor.network.device.type == "cuda" else _CPU_FIELDS
        images = affordable(self.images, scale.zooms, fields) or self.images[:1]
        self.predictor.facts = scale.as_facts()

        def text() -> str:
            probed, labelled = images_within(self.predictor, images, seconds)
            change = InputChange() if self.smoke else choose_change(self.predictor, probed)
            print(f"The model labels {len(labelled)} target images {change}.", flush=True)
            names, found = relative_names(labelled, root), label_images(self.predictor, labelled, change)
            return coco_text(dict(zip(names, found, strict=True)), self.predictor.classes)

        return derived_file(self.work_dir, [self.name, relative_names(images, root), scale.zooms, seconds], [], text)
