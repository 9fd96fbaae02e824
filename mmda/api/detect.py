"""``mmda.detect``."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mmda.api.class_choice import class_settings, learnt_elsewhere
from mmda.api.detection_methods import check_request
from mmda.api.detection_plan import DetectionPlan
from mmda.api.frames import with_sampled_frames
from mmda.api.model_pixels import following_model
from mmda.api.reading import shared_images
from mmda.api.recipes import TrainingOptions, run_recipe
from mmda.api.run import Run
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
    if (class_map := dict(class_map)) and not (source or labels or val or pseudo_labels):
        raise InputError("--class-map renames the classes of labels, and there are none. --classes narrows a model's.")
    trained, work_dir = load_trained(model, checkpoint) if model else None, Path(request.work_dir)
    if trained and any(file.parent.resolve() == work_dir.resolve() for file in trained.files):
        raise InputError(f"{request.work_dir} holds --model. Choose another --work-dir.")
    check_recipe(work_dir, request.overwrite)
    with first_rank_first():
        target = with_sampled_frames(target, request.root, work_dir)
    request, ranges = following_model(request, trained.pixels if trained else None, target or labels, not target)
    datasets = request.datasets(source, target, labels, val, new=target or labels, ranges=ranges)
    read = request.read(datasets)
    if {"labels", "test"} <= read.keys() and (shared := shared_images(read["labels"], read["test"])):
        raise InputError(
            f"{shared} image(s) of --val are also in --labels, and would be scored after being trained on."
        )
    renames = class_map | ({"*": None} if classes else {})
    named = class_settings([classes] if isinstance(classes, str) else classes, read, trained, renames)
    for role, names in learnt_elsewhere(read, named.get("classes"), trained, renames).items():
        print(
            f"A set of --{role} does not name {some_of(names, 8)}, so the model's own boxes stand in for those labels. "
            f"If its images show none, add --cfg-options datasets.{role}.is_complete=True."
        )
        datasets[role] = dict(datasets[role] or {}, learnt_elsewhere=names)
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


def _sized(trained: Trained, request: TrainingOptions) -> Trained:
    """A model labels the target at the size at which it is to be trained."""
    if "image_scale" in request.changes and "Resize" in trained.steps:
        trained.steps["Resize"]["scale"] = tuple(request.changes["image_scale"])
    return trained
