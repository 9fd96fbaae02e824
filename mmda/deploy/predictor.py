"""``mmda.Predictor``."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DefaultScope

from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.appearance import same_size_groups
from mmda.data.images import ImageReader
from mmda.data.images.listing import some_of
from mmda.data.images.version1 import read_as_version_1
from mmda.deploy.loading import load_trained
from mmda.deploy.prediction import Detection, Prediction
from mmda.deploy.trained import Trained
from mmda.engine.layout import channels_last
from mmda.errors import InputError
from mmda.files import Paths, path_list


class Predictor:
    """Runs a trained model on image files.

    >>> for prediction in mmda.Predictor("runs/fog")("images/"):
    ...     print(prediction.path, prediction.detections)

    Args:
        run: A work directory, an export, an mmdet config, or a Hugging Face repository or folder.
        weights: The checkpoint of an mmdet config, or other weights than a run's final ones.
        classes: Report only these of a detector's classes.
        pixels: ``channels``, ``planes`` or ``intensity_range``, in place of those that the model was trained with.
    """

    def __init__(
        self,
        run: str | os.PathLike | Trained,
        *,
        device: str | None = None,
        batch_size: int = 8,
        weights: str | os.PathLike | None = None,
        classes: Sequence[str] | None = None,
        pixels: Mapping[str, Any] | None = None,
    ) -> None:
        if batch_size < 1:
            raise InputError("--batch-size must be at least 1.")
        trained = run if isinstance(run, Trained) else load_trained(run, weights)
        self.keeps_ratio = trained.steps.get("Resize", {}).get("keep_ratio", False)
        self.task, self.files, self.facts = trained.task, trained.files, trained.facts
        self.names = {label: trained.classes[label] for label in trained.labels_of(classes or trained.classes)}
        self.classes = list(self.names.values())
        self.reads_as_version_1 = trained.pixels is None and not pixels
        self.pixels = {**(trained.pixels or {}), **(pixels or {})}
        if any(self.pixels.get(key) != (trained.pixels or {}).get(key) for key in ("channels", "intensity_range")):
            self.pixels.pop("ranges", None)
        try:
            self.network = channels_last(trained.network).to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"Cannot use the device {device!r}: {error}") from None
        self.batch_size = batch_size
        with DefaultScope.overwrite_default_scope("mmda"):
            self.pipeline = Compose(trained.pipeline)

    def __call__(self, images: Paths) -> list[Prediction]:
        """Predict on an image file, a folder, a glob or a list of them. All files are checked first.

        The predictions follow the order of the list, with one for each time that it names an image.
        """
        if not (paths := path_list(images)):
            return []
        found = self.find(paths)
        found.raise_problems()
        by_path = {prediction.path: prediction for prediction in self.stream(self.items(found))}
        return [by_path[path] for path in found.listed]

    def find(self, images: Paths) -> Annotations:
        """List and check image files, and say on the terminal how they will be read."""
        found = find_images(images, dict(planes=1) if self.reads_as_version_1 else self.pixels, self.reads_as_version_1)
        if not self.reads_as_version_1 and (new := found.reader.ranges.keys() - self.pixels.get("ranges", {}).keys()):
            _warn(f"The model has no intensity range for {' or '.join(new)} images, so it was fitted to these.")
        return found

    @staticmethod
    def items(found: Annotations) -> list[dict]:
        """What `stream` takes, for each readable image."""
        pixels = found.reader.settings()
        return [dict(img_path=path, pixels=pixels) for path in found.headers]

    def read(self, image: Mapping[str, Any]) -> np.ndarray:
        """The ``(H, W, 3)`` uint8 RGB pixels of one of `items`, as the model gets them."""
        if self.reads_as_version_1:
            return read_as_version_1(image["img_path"])
        return ImageReader(**image.get("pixels", self.pixels))(image["img_path"])

    def stream(
        self, images: Sequence[dict], on_error: Callable[[InputError], Any] | None = None
    ) -> Iterator[Prediction]:
        """``images`` are dicts with an ``img_path``. The next ones are decoded while the network runs.

        With ``on_error``, an image that cannot be decoded is passed over, and the others go on.
        """
        step, out_of_range = 4 * self.batch_size, []

        def load(image: dict) -> dict | None:
            try:
                rgb = self.read(image)
            except InputError as error:
                if on_error is None:
                    raise
                on_error(error)
                return None
            if self.pixels.get("ranges") and _is_out_of_range(rgb):
                out_of_range.append(image["img_path"])
            return self.pipeline(dict(image, rgb=rgb))

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            loading = pool.map(load, images[:step])
            for start in range(step, len(images) + step, step):
                loaded, loading = list(filter(None, loading)), pool.map(load, images[start : start + step])
                yield from self._predict(loaded)
        if out_of_range:
            _warn(
                f"{len(out_of_range)} image(s) are all black or mostly white in the model's intensity range: "
                f"{some_of(out_of_range)}. If they were exposed differently, give --intensity-range LOW HIGH."
            )

    @torch.inference_mode()
    def _predict(self, loaded: list[dict]) -> list[Prediction]:
        predictions: dict[int, Prediction] = {}
        # Only images of one size share a batch, since padding would change the results.
        for group in same_size_groups([item["inputs"] for item in loaded]):
            for start in range(0, len(group), self.batch_size):
                members = group[start : start + self.batch_size]
                samples = self.network.test_step(pseudo_collate([loaded[i] for i in members]))
                predictions |= dict(zip(members, map(self._prediction, samples), strict=True))
        return [predictions[i] for i in range(len(loaded))]

    def _prediction(self, sample: Any) -> Prediction:
        size = sample.ori_shape[1], sample.ori_shape[0]
        if self.task == "count":
            cells = sample.pred_map.tolist() if "pred_map" in sample else None
            return Prediction(sample.img_path, size, None, sample.pred_count, sample.get("pred_interval"), cells)
        rows = zip(*(sample.pred_instances[key].tolist() for key in ("labels", "scores", "bboxes")), strict=True)
        found = [
            Detection(self.names[c], score, tuple(box)) for c, score, box in rows if c in self.names and score >= 0.05
        ]
        return Prediction(sample.img_path, size, sorted(found, key=lambda detection: -detection.score))


def find_images(images: Paths, pixels: Mapping[str, Any] | None = None, scaled_singly: bool = False) -> Annotations:
    """List and check the images of files, folders and globs. What is skipped or adjusted is named on the terminal."""
    found = formats.read([Path(path) for path in path_list(images)], "folder", pixels=pixels)
    for note in found.notes:
        if not (scaled_singly and "shown from" in note):
            print(f"Note: {note}", file=sys.stderr)
    return found


def _is_out_of_range(rgb: np.ndarray) -> bool:
    brightest = rgb[::4, ::4].max(2)
    return not rgb.any() or bool(np.mean(brightest == 255) > 0.5)


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)
