"""``mmda.Predictor``. It imports torch only for a model that needs it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from mmda.data.annotations import Annotations
from mmda.data.images.arrays import InMemory
from mmda.data.images.pictures import Picture
from mmda.data.images.video import is_video
from mmda.data.matching import Detection
from mmda.deploy.cuts import stored_cuts
from mmda.deploy.description import Description
from mmda.deploy.detections import ScaledDetector
from mmda.deploy.inputs import Inputs, items_of
from mmda.deploy.onnx_network import OnnxNetwork
from mmda.deploy.prediction import Prediction
from mmda.errors import InputError

Images = str | os.PathLike | InMemory | Sequence[str | os.PathLike | InMemory]
_LEAST_SCORE = 0.05
_ZOOM_LIMITS = (0.001, 16)


class Predictor:
    """Runs a trained model on images of any size.

    >>> for prediction in mmda.Predictor("runs/fog")("images/"):
    ...     print(prediction.path, prediction.detections)

    On a CPU, an export runs through onnxruntime.

    Args:
        run: A work directory, an export, an mmdet config, or a Hugging Face repository or folder.
        weights: The checkpoint of an mmdet config, or other weights than a run's final ones.
        classes: Report only these of a detector's classes.
        pixels: ``channels``, ``planes`` or ``intensity_range``, in place of those that the model was trained with.
        zoom: How many times to enlarge the images for the network. By default it is found from the images.
    """

    def __init__(
        self,
        run: str | os.PathLike | Description,
        *,
        device: str | None = None,
        batch_size: int = 8,
        weights: str | os.PathLike | None = None,
        classes: Sequence[str] | None = None,
        pixels: Mapping[str, Any] | None = None,
        zoom: float | None = None,
    ) -> None:
        if batch_size < 1:
            raise InputError("--batch-size must be at least 1.")
        check_zoom(zoom)
        self.batch_size, self.zoom = batch_size, zoom
        self.network, model = _opened(run, weights, device, batch_size)
        self.task, self.files, self.facts = model.task, model.files, model.facts
        if classes and self.task != "detect":
            raise InputError("--classes is for detectors. A counter reports each of its classes.")
        self.names = {label: model.classes[label] for label in model.labels_of(classes or model.classes)}
        self.classes = list(self.names.values())
        self.cuts = stored_cuts(self.classes, self.facts) if self.task == "detect" else None
        self.inputs = Inputs(model.pixels, pixels)
        self.pixels = self.inputs.pixels

    def __call__(self, images: Images, every: int = 1) -> list[Prediction]:
        """Predict on an image or video file, a folder, a glob, an RGB array, a PIL image, or a list of them.

        All files are checked first. The predictions follow the order of the list, with one for each time that it names
        an image, and for one frame in ``every`` of a video.
        """
        given = [images] if isinstance(images, str | os.PathLike | InMemory) else list(images or ())
        items: list[dict] = []
        for kind, run in groupby(given, lambda image: "array" if isinstance(image, InMemory) else is_video(image)):
            if kind == "array":
                items += [dict(img_path="", array=image) for image in run]
                continue
            parts: list[Any] = list(run)
            found = self.find(parts)
            found.raise_problems()
            by_path = {path: list(its) for path, its in groupby(self.items(found, every), lambda i: i["img_path"])}
            items += chain.from_iterable(by_path[path] for path in found.listed or map(str, parts))
        return list(self.stream(items))

    def find(self, images: Any) -> Annotations:
        """List and check the images and videos of files, folders and globs."""
        return self.inputs.find(images)

    items = staticmethod(items_of)

    def picture(self, item: Mapping[str, Any]) -> Picture:
        """One of `items`, as the model gets it."""
        return self.inputs.picture(item)

    def read(self, item: Mapping[str, Any]) -> np.ndarray:
        """The ``(H, W, 3)`` uint8 RGB pixels of `picture`."""
        return self.picture(item).whole()

    def stream(
        self, items: Sequence[dict], on_error: Callable[[InputError], Any] | None = None
    ) -> Iterator[Prediction]:
        """The predictions for `items`. With ``on_error``, an image that cannot be decoded is passed over."""
        batches = self.inputs.batches(items, 4 * self.batch_size, on_error)
        if self.task == "detect":
            detector = self.detector()
            for pictures in batches:
                yield from map(self.prediction, pictures, detector(pictures))
        elif self.network.counts_tiles:
            from mmda.deploy.counts import count_pictures

            options: dict[str, Any] = dict(zoom=self.zoom, batch_size=self.batch_size)
            yield from count_pictures(chain.from_iterable(batches), self.network.tile_outputs, self.facts, **options)
        else:
            for pictures in batches:
                yield from self._counted_whole(pictures)

    def detector(self) -> ScaledDetector:
        return ScaledDetector(self.network, self.facts, self.zoom, self.batch_size)

    def prediction(self, picture: Picture, found: np.ndarray) -> Prediction:
        """That of a detector's boxes, given as in `mmda.deploy.found`."""
        detections = [
            Detection(self.names[label], score, (x1, y1, x2, y2))
            for x1, y1, x2, y2, score, label in found[np.argsort(-found[:, 4], kind="stable")].tolist()
            if label in self.names and score >= _LEAST_SCORE
        ]
        return Prediction(picture.path, picture.size, detections, frame=picture.frame, cuts=self.cuts)

    def _counted_whole(self, pictures: list[Picture]) -> Iterator[Prediction]:
        """For the counters that take an image as a whole: those of the papers, and of format version 1."""
        if self.zoom:
            raise InputError("This counter resizes each image to one size, so it cannot follow --zoom.")
        for picture, sample in zip(pictures, self.network.samples([p.whole() for p in pictures]), strict=True):
            cells = sample.pred_map.tolist() if "pred_map" in sample else None
            counted = sample.pred_count, sample.get("pred_interval"), cells
            yield Prediction(picture.path, picture.size, None, *counted, frame=picture.frame)


def check_zoom(zoom: float | None) -> None:
    if zoom is not None and not _ZOOM_LIMITS[0] <= zoom <= _ZOOM_LIMITS[1]:
        raise InputError("--zoom must be between {} and {}.".format(*_ZOOM_LIMITS))


def _opened(
    run: str | os.PathLike | Description, weights: str | os.PathLike | None, device: str | None, batch_size: int
) -> tuple[Any, Description]:
    folder = None if isinstance(run, Description) or weights else Path(run).expanduser()
    if folder and (onnx := OnnxNetwork.of_export(folder, device)):
        onnx.description.warn_if_smoke(run)
        return onnx, onnx.description

    from mmda.deploy.loading import load_trained
    from mmda.deploy.torch_network import TorchNetwork

    trained: Any = run if isinstance(run, Description) else load_trained(run, weights)
    return TorchNetwork(trained, device, batch_size), trained
