"""``mmda.detect``."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mmda.api.detection_methods import check_request
from mmda.api.detection_plan import DetectionPlan
from mmda.api.frames import with_sampled_frames
from mmda.api.reading import shared_images
from mmda.api.recipes import TrainingOptions, run_recipe
from mmda.api.run import Run
from mmda.data.annotations import Annotations
from mmda.data.checks import match_classes
from mmda.data.images.listing import some_of
from mmda.deploy.loading import load_trained
from mmda.deploy.predictor import check_zoom
from mmda.deploy.trained import Trained
from mmda.engine.ranks import first_rank_first
from mmda.engine.workdir import check_recipe
from mmda.errors import InputError
from mmda.evaluation.survey import describe_detector
from mmda.files import Paths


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
    public_detector: str | os.PathLike | None = None,
    zoom: float | None = None,
    budget: float | None = None,
    **options: Any,
) -> Run:
    """Adapt a detector to a new domain. It needs ``source``, ``model`` or ``labels`` to learn the classes from.

    Args:
        source: Boxes in the old domain, in any format. Each dataset may be a list of paths.
        target: Unlabelled images of the new domain: a folder, a glob or a video.
        model: A detector to start from: a run, an export, an mmdet config, or a Hugging Face repository or folder.
        checkpoint: The weights of that mmdet config, if they are not beside it.
        classes: The classes to detect. By default those of the labelled data, and without any, the model's.
        labels: A few labelled images of the new domain, to train on.
        val: Other labelled images of the new domain, only to report scores.
        method: One of `DETECTION_METHODS`.
        network: One of `DETECTION_NETWORKS`, for a run with no ``model``.
        class_map: New names for classes of the labelled data. ``None`` leaves a class out.
        pseudo_labels: A COCO file of a stronger model's scored boxes for ``target``, in place of the teacher's.
        public_detector: A second teacher for the classes that it knows, or ``"none"``. By default DETR, from COCO.
        zoom: How many times to enlarge the new domain's images for the network. By default it is found from them.
        budget: About how many minutes to train for.
        options: ``work_dir``, and any other field of `TrainingOptions`.
    """
    request = TrainingOptions(**options)
    check_request(method, network, model=model, source=source, target=target, labels=labels, pseudo=pseudo_labels)
    check_zoom(zoom)
    if budget is not None and not 0 < budget < math.inf:
        raise InputError("--budget must be a positive number of minutes.")
    if checkpoint and not model:
        raise InputError("--checkpoint is the weights of an mmdet config, so it needs --model.")
    trained, work_dir = load_trained(model, checkpoint) if model else None, Path(request.work_dir)
    if trained and any(file.parent.resolve() == work_dir.resolve() for file in trained.files):
        raise InputError(f"{request.work_dir} holds --model. Choose another --work-dir.")
    check_recipe(work_dir, request.overwrite)
    with first_rank_first():
        target = with_sampled_frames(target, request.root, work_dir)
    request = request.following(trained.pixels, target or labels) if trained else request
    datasets = request.datasets(source, target, labels, val, new=target or labels)
    datasets = request.with_kept_ranges(datasets, trained.pixels if trained else None, target or labels)
    read = request.read(datasets)
    if {"labels", "test"} <= read.keys() and (shared := shared_images(read["labels"], read["test"])):
        raise InputError(
            f"{shared} image(s) of --val are also in --labels, and would be scored after being trained on."
        )
    renames = dict(class_map) | ({"*": None} if classes else {})
    named = _classes([classes] if isinstance(classes, str) else classes, read, trained, renames)
    settings: dict[str, Any] = dict(datasets=datasets, ap_rule="evaluate", **named)
    if renames:
        settings["labelled"] = dict(class_map=list(renames.items()))

    plan = DetectionPlan(request, method, read, settings, zoom, budget)
    with first_rank_first():
        plan.start_from(_sized(trained, request)) if trained else plan.start_afresh(network)
        plan.label_target(pseudo_labels)
    plan.choose_public_detector(public_detector)
    bases, settings = plan.recipe()
    describe = plan.describe, partial(describe_detector, device=request.device)
    return run_recipe(bases, settings, request, describe=describe, revise=plan.after_burn_in)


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
    wanted = chosen or list(in_data.values()) or known
    own = {name.casefold(): name for name in trained.classes} if trained else {}
    if trained and in_data and not chosen and in_data.keys() < own.keys():
        # A few corrected images may lack a rare class of the user's own run. A public model's are mostly unwanted.
        if "cuts" in trained.facts and "source" not in read and not renames:
            wanted, lacking = list(own.values()), some_of([own[name] for name in own if name not in in_data], 8)
            print(f"The labels have no {lacking}, so their images are taken to show none. If they do, use --classes.")
        else:
            print(f"Of the model's {len(own)} classes, only the labelled ones are kept. --classes names others.")
    return dict(classes=list({name.casefold(): name for name in wanted}.values()))


def _sized(trained: Trained, request: TrainingOptions) -> Trained:
    """A model labels the target at the size at which it is to be trained."""
    if "image_scale" in request.changes and "Resize" in trained.steps:
        trained.steps["Resize"]["scale"] = tuple(request.changes["image_scale"])
    return trained
