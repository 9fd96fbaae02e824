"""``mmda.Predictor``."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DefaultScope

from mmda.data import formats
from mmda.data.appearance import same_size_groups
from mmda.deploy.trained import load_trained
from mmda.engine.layout import channels_last
from mmda.errors import InputError

Paths = str | os.PathLike | Sequence[str | os.PathLike]


class Detection(NamedTuple):
    name: str
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in the pixels of the upright image."""


class Prediction(NamedTuple):
    path: str
    size: tuple[int, int]
    """Width and height."""
    detections: list[Detection] | None = None
    """Best first, down to a score of 0.05. ``None`` from a counting model."""
    count: float | None = None  # type: ignore[assignment]
    """``None`` from a detector."""
    interval: tuple[float, float] | None = None
    """The range that should hold the true count nine times in ten. Only from the recommended counter."""
    count_map: list[list[float]] | None = None
    """Rows of local counts, over the image, from the recommended counter. They add up to the count if no label was
    negative."""


class Predictor:
    """Runs the model of a work directory or an export.

    >>> for prediction in mmda.Predictor("runs/fog")("images/"):
    ...     print(prediction.path, prediction.detections)
    """

    def __init__(
        self, run: str | os.PathLike, *, device: str | None = None, batch_size: int = 8, weights: Path | None = None
    ) -> None:
        trained = load_trained(Path(run), weights)
        self.classes = trained.classes
        try:
            self.network = channels_last(trained.network).to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"Cannot use the device {device!r}: {error}") from None
        self.batch_size = batch_size
        with DefaultScope.overwrite_default_scope("mmda"):
            self.pipeline = Compose(trained.pipeline)

    def __call__(self, images: Paths) -> list[Prediction]:
        """Predict on an image file, a folder, or a list of either. All files are checked first."""
        return list(self.stream(find_images(images)))

    def stream(self, images: Sequence[dict]) -> Iterator[Prediction]:
        """``images`` are dicts with an ``img_path``. The next ones are decoded while the network runs."""
        step = 4 * self.batch_size
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            loading = pool.map(self._load, images[:step])
            for start in range(step, len(images) + step, step):
                loaded, loading = list(loading), pool.map(self._load, images[start : start + step])
                yield from self._predict(loaded)

    def _load(self, image: dict) -> dict:
        return self.pipeline(dict(image))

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
        if not self.classes:
            cells = sample.pred_map.tolist() if "pred_map" in sample else None
            return Prediction(sample.img_path, size, None, sample.pred_count, sample.get("pred_interval"), cells)
        rows = zip(*(sample.pred_instances[key].tolist() for key in ("labels", "scores", "bboxes")), strict=True)
        return Prediction(
            sample.img_path, size, [Detection(self.classes[c], score, tuple(box)) for c, score, box in rows]
        )


def find_images(images: Paths) -> list[dict]:
    found = []
    for path in [images] if isinstance(images, str | os.PathLike) else images:
        folder = formats.read(Path(path), "folder")
        folder.raise_problems()
        found += [dict(img_path=record.path) for record in folder.records]
    return found
