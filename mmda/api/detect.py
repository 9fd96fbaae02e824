"""``mmda.detect``."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mmda.api.detection_methods import check_request, method_settings
from mmda.api.reading import image_kinds, shared_images
from mmda.api.recipes import TrainingOptions, run_recipe
from mmda.api.run import Run
from mmda.api.start import StartingModel
from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.checks import match_classes
from mmda.deploy.loading import load_trained
from mmda.deploy.trained import Trained
from mmda.detection import sizing
from mmda.engine.config import overlay
from mmda.engine.workdir import RECIPE
from mmda.errors import InputError
from mmda.files import Paths
from mmda.methods import DETECTION_NETWORKS


def detect(
    source: Paths | None = None,
    target: Paths | None = None,
    *,
    model: str | os.PathLike | None = None,
    checkpoint: str | os.PathLike | None = None,
    classes: Sequence[str] | None = None,
    labels: Paths | None = None,
    val: Paths | None = None,
    method: str = "recommended",
    network: str | None = None,
    class_map: Mapping[str, str | None] | Iterable[tuple[str, str | None]] = (),
    pseudo_labels: str | os.PathLike | None = None,
    **options: Any,
) -> Run:
    """Adapt a detector to a new domain. It needs ``source``, ``model`` or ``labels`` to learn the classes from.

    Args:
        source: Boxes in the old domain, in any format. Each dataset may be a list of paths.
        target: Unlabelled images of the new domain: a folder or a glob.
        model: A detector to start from: a run, an export, an mmdet config, or a Hugging Face repository or folder.
        checkpoint: The weights of that mmdet config, if they are not beside it.
        classes: The classes to detect. By default those of the labelled data, and without any, the model's.
        labels: A few labelled images of the new domain, to train on.
        val: Other labelled images of the new domain, only to report scores.
        method: One of `DETECTION_METHODS`.
        network: One of `DETECTION_NETWORKS`, for a run with no ``model``.
        class_map: New names for classes of the labelled data. ``None`` leaves a class out.
        pseudo_labels: A COCO file of a stronger model's scored boxes for ``target``, in place of the teacher's.
        options: ``work_dir``, and any other field of `TrainingOptions`.
    """
    request = TrainingOptions(**options)
    check_request(method, network, model=model, source=source, target=target, labels=labels, pseudo=pseudo_labels)
    if checkpoint and not model:
        raise InputError("--checkpoint is the weights of an mmdet config, so it needs --model.")
    trained = load_trained(model, checkpoint) if model else None
    if trained:
        if any(file.parent.resolve() == Path(request.work_dir).resolve() for file in trained.files):
            raise InputError(f"{request.work_dir} holds --model. Choose another --work-dir.")
        request = _following(trained, target or labels, request)
    datasets = request.datasets(source, target, labels, val, new=target or labels)
    read = request.read(datasets)
    if {"labels", "test"} <= read.keys() and (shared := shared_images(read["labels"], read["test"])):
        raise InputError(
            f"{shared} image(s) of --val are also in --labels, and would be scored after being trained on."
        )
    renames = dict(class_map) | ({"*": None} if classes else {})
    named = _classes([classes] if isinstance(classes, str) else classes, read, trained, renames)
    # The COCO rule would score only 100 boxes of a class in a crowded image.
    settings: dict[str, Any] = dict(datasets=datasets, ap_rule="voc", **named)
    if renames:
        settings["labelled"] = dict(class_map=list(renames.items()))

    start = None
    if trained:
        images = read.get("target") or read.get("labels") or read["source"]
        start = StartingModel(
            _sized(trained, request), settings["classes"], images, Path(request.work_dir), request.smoke
        )
    teaches_itself = start and not source and not pseudo_labels and method == "recommended" and not labels
    if pseudo_labels or teaches_itself:
        datasets["model_labelled"] = _model_labelled(pseudo_labels, start, read["target"], request)

    # The source alone sets the sizes where there is one, so that a corrected label does not repeat the burn-in.
    labelled = next((read[role].records for role in ("source", "labels") if role in read), [])
    on_gpu = torch.cuda.is_available()
    if start:
        own = start.settings()
        bases, sized = [], overlay(own, sizing.tuning_settings(own, labelled, on_gpu))
    else:
        network = network or _network_of_earlier_run(Path(request.work_dir))
        base, sized = sizing.recipe_for(labelled, network, on_gpu)
        bases = [base]
    base, streams = method_settings(method, datasets, is_bounded=network != "resnet")
    return run_recipe([*bases, base, "runtime/detection_laptop"], overlay(overlay(settings, sized), streams), request)


def _classes(
    chosen: Sequence[str] | None, read: Mapping[str, Annotations], trained: Trained | None, renames: Mapping
) -> dict[str, list[str]]:
    """The config's ``classes`` entry. It is left out where the source alone decides it."""
    labelled = [read[role] for role in ("source", "labels") if role in read]
    if not chosen and not trained and len(labelled) == 1 and "source" in read:
        return {}
    in_data: dict[str, str] = {}
    for dataset in labelled:
        dataset.require_labels(boxes=True)
        names = Annotations(dataset.origin, list(dataset.classes))
        match_classes(names, None, renames)
        in_data = {name.casefold(): name for name in names.classes} | in_data
    known = [*in_data.values(), *(trained.classes if trained else ())]
    if unknown := [name for name in chosen or () if name.casefold() not in map(str.casefold, known)]:
        raise InputError(f"--classes names {unknown[0]!r}, but there are only: {', '.join(dict.fromkeys(known))}.")
    return dict(classes=list({name.casefold(): name for name in chosen or in_data.values() or known}.values()))


def _following(trained: Trained, images: Paths | None, request: TrainingOptions) -> TrainingOptions:
    """``request`` with the model's own choice of channels and planes, if ``images`` are of the kind it knows."""
    stored = trained.pixels or {}
    choices = {key: stored[key] for key in ("channels", "planes") if key in stored and getattr(request, key) is None}
    if (
        choices
        and image_kinds(images, request.root, dict(planes=stored.get("planes")), request.label_options)
        & stored.get("ranges", {}).keys()
    ):
        return replace(request, **choices)
    return request


def _sized(trained: Trained, request: TrainingOptions) -> Trained:
    """A model labels the target at the size at which it is to be trained."""
    if "image_scale" in request.changes and "Resize" in trained.steps:
        trained.steps["Resize"]["scale"] = tuple(request.changes["image_scale"])
    return trained


def _model_labelled(
    file: str | os.PathLike | None, start: StartingModel | None, target: Annotations, request: TrainingOptions
) -> dict[str, Any]:
    """The dataset of target images with a model's boxes: those of ``file``, or else the starting model's own."""
    folders = [os.path.dirname(path) for path in target.headers]
    root = Path(os.path.commonpath([target.origin, *folders] if target.origin.is_dir() else folders))
    entry: dict[str, Any] = dict(_use_="labelled", type="mmda.ModelLabelledImages", path=str(root))
    if file:
        return dict(
            entry, predictions=str(file), **({} if request.min_score is None else dict(min_score=request.min_score))
        )
    assert start
    file = start.own_labels(root)
    cut = sizing.label_cut(formats.read(file, "coco", images=str(root), pixels=request.pixels).records)
    cut = 0.0 if request.smoke else cut if request.min_score is None else request.min_score
    if cut is None:
        raise InputError(
            f"The model is sure of nothing in {root}, so it cannot teach itself. Label a few images, as --labels."
        )
    return dict(entry, predictions=str(file), min_score=cut, uncertain_above=cut / 2)


def _network_of_earlier_run(work_dir: Path) -> str:
    """A run goes on with the network that it began with."""
    recipe = (work_dir / RECIPE).read_text() if (work_dir / RECIPE).is_file() else ""
    return "resnet" if any(f"faster-rcnn_{name}.py" in recipe for name in ("r18", "r50-fpn")) else DETECTION_NETWORKS[0]
