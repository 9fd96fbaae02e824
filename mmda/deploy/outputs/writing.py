"""Writing predictions where the user asked, without losing anything that is there."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmda.data.images import list_files
from mmda.deploy.outputs import coco, cvat, label_studio, labelme, tables, voc, yolo
from mmda.deploy.outputs.formats import FORMATS, Output
from mmda.deploy.outputs.images import NamedImages, check_apart
from mmda.deploy.prediction import Point, Prediction
from mmda.destinations import Destinations
from mmda.errors import InputError

UNNAMED_CLASS = "object"
"""Labelling tools need a name for the points of a counter that has no classes."""
_DATASET_FOLDERS = ("images", "labels", "JPEGImages", "Annotations")
_DATASET_INDEXES = ("data.yaml", "labelmap.txt", "ImageSets/Main/default.txt", FORMATS["coco"].file)


class LabelWriter:
    """Checks every destination when it is made, so before the model runs. ``given`` is what named the images."""

    def __init__(
        self,
        output: Output,
        images: NamedImages,
        classes: Sequence[str],
        destinations: Destinations,
        given: Sequence[Path],
    ) -> None:
        assert output.format
        self.output, self.images, self.classes, self.destinations = output, images, classes, destinations
        self.names = images.copy_names if output.is_folder else {name: name for name in images.items}
        folder = output.path / FORMATS[output.format].images
        self.copies = {name: folder / copy for name, copy in self.names.items() if output.is_folder}
        check_apart("--out", list(self.copies.values()), given, list(images.headers))
        blank = {name: Prediction(name, (1, 1)) for name in self.names.values()}
        destinations.check(*label_files(output, blank, classes), *self.copies.values())
        self.earlier = self._earlier_dataset() if output.is_folder else []

    def write(
        self, predictions: Mapping[str, Prediction], *, to_correct: bool = False, intervals: bool = False
    ) -> None:
        renamed = {self.names[name]: prediction for name, prediction in predictions.items()}
        files = label_files(self.output, renamed, self.classes, to_correct=to_correct, intervals=intervals)
        copies = {path: name for name, path in self.copies.items() if name in predictions}
        stale = [path for path in self.earlier if path not in files and path not in copies]
        stale = list(filter(self.destinations.is_own, stale))
        if stale and to_correct and not self.destinations.overwrite:
            raise InputError(
                f"{self.output.path} holds other suggestions, such as {stale[0].name}, which your labels may refer to. "
                f"{self.destinations.advice}, or add --overwrite to delete them."
            )
        for path, name in copies.items():
            self.destinations.write(path, self.images.copy(name))
        for path, text in files.items():
            self.destinations.write(path, text)
        for path in stale:
            path.unlink()

    def _earlier_dataset(self) -> list[Path]:
        """The images and labels that this command last wrote to the folder, which the new dataset replaces.

        Raises `InputError` if any other file is among them, such as a corrected label, since the two would be mixed.
        """
        files = [Path(file) for name in _DATASET_FOLDERS for file in list_files(self.output.path / name, ("",))]
        files = [file for file in files if file.suffix != ".cache"]  # Ultralytics leaves one, and renews it.
        foreign = next((file for file in files if not self.destinations.is_own(file)), None)
        if foreign and not self.destinations.overwrite:
            raise InputError(
                f"{foreign} is not the unchanged output of `{self.destinations.command}`, and the new dataset would be "
                f"mixed with it. {self.destinations.advice}, or add --overwrite."
            )
        files += [self.output.path / name for name in _DATASET_INDEXES]
        return [] if foreign else [file for file in files if os.path.realpath(file) not in self.destinations.inputs]


def label_files(
    output: Output,
    predictions: Mapping[str, Prediction],
    classes: Sequence[str],
    *,
    to_correct: bool = False,
    intervals: bool = False,
) -> dict[Path, str]:
    """The text of each file of labels. Only COCO, CSV and Label Studio hold scores, and not in labels ``to_correct``.

    For a folder, ``predictions`` are by the names of their images' copies.
    """
    assert output.format
    format, classes = FORMATS[output.format], list(dict.fromkeys(classes)) or [UNNAMED_CLASS]
    has_points = any(prediction.points is not None for prediction in predictions.values())
    predictions = {name: with_named_points(prediction) for name, prediction in predictions.items()}
    classes += sorted({point.name for found in predictions.values() for point in found.points or ()} - set(classes))
    file = output.path / format.file if output.is_folder else output.path
    if output.is_folder:
        start = f"{format.images}/" if output.format in ("csv", "counts", "label_studio") else ""
        predictions = {f"{start}{name}": found._replace(frame=None) for name, found in predictions.items()}
    match output.format:
        case "coco":
            return {file: coco.coco_text(predictions, classes, not to_correct)}
        case "cvat":
            return {file: cvat.cvat_text(predictions, classes)}
        case "label_studio":
            interface = label_studio.interface_text(classes, has_points)
            return {
                file: label_studio.tasks_text(predictions, not to_correct),
                file.with_suffix(".interface.xml"): interface,
            }
        case "csv":
            return {
                file: tables.points_text(predictions) if has_points else tables.boxes_text(predictions, not to_correct)
            }
        case "counts" if to_correct:
            return {file: tables.blank_counts_text(predictions)}
        case "counts":
            writer = tables.counts_json if file.suffix.lower() == ".json" else tables.counts_text
            return {file: writer(predictions, classes, intervals)}
        case "yolo":
            files = yolo.yolo_files(predictions, classes)
        case "voc":
            files = voc.voc_files(predictions, classes)
        case _:
            files = labelme.labelme_files(predictions)
    return {output.path / name: text for name, text in files.items()}


def with_named_points(prediction: Prediction) -> Prediction:
    if not prediction.points:
        return prediction
    return prediction._replace(points=[Point(name or UNNAMED_CLASS, x, y) for name, x, y in prediction.points])
