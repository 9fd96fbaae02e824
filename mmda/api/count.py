"""``mmda.count``."""

import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmda.api.frames import with_sampled_frames
from mmda.api.model_pixels import following_model
from mmda.api.recipes import TrainingOptions, run_recipe
from mmda.api.run import Run
from mmda.counting.density import DensityCounter, stored_facts
from mmda.counting.labels import counted_classes
from mmda.counting.scaling import MIXED_SIZES
from mmda.counting.sizing import recipe_for
from mmda.data.annotations import Annotations, median_side
from mmda.density.scale import Scale
from mmda.deploy.loading import load_trained
from mmda.deploy.predictor import check_zoom
from mmda.deploy.trained import Trained
from mmda.engine.checkpoints import read_weights
from mmda.engine.ranks import first_rank_first
from mmda.engine.workdir import RECORD, WEIGHTS, read_record, recipe_names
from mmda.errors import InputError
from mmda.files import Paths
from mmda.methods import ADVERSARIAL_COUNTING_METHODS, COUNTING_METHODS, check_method

_MOST_CLASSES = 64


def count(
    source: Paths | None = None,
    *,
    labels: Paths | None = None,
    target: Paths | None = None,
    val: Paths | None = None,
    model: str | os.PathLike | None = None,
    zoom: float | None = None,
    method: str = "recommended",
    **options: Any,
) -> Run:
    """Train a counter for a new domain from a handful of its images, labelled with counts, points or boxes.

    Args:
        source: A labelled domain with similar objects, to learn from first. Each dataset may be a list of paths.
        labels: 10 to 50 labelled images of the new domain. Each of their classes is counted on its own.
        target: Unlabelled images of the new domain. They show what a familiar image is.
        val: Other labelled images of the new domain, only to report scores.
        model: The run or export of an earlier counter, to continue from.
        zoom: How much to enlarge the images of ``labels`` for the network. By default, their labels decide.
        method: One of `COUNTING_METHODS`. All but the default need a ``source``, and learn from totals alone.
        options: ``work_dir``, and any other field of `TrainingOptions`.
    """
    check_method(method, COUNTING_METHODS)
    request = TrainingOptions(**options)
    if method == "recommended" and not request.overwrite and _holds_local_sum(Path(request.work_dir)):
        print("This run began with the method local_sum, and goes on with it.")
        method = "local_sum"
    _check_request(method, dict(source=source, labels=labels, target=target, model=model, zoom=zoom))
    start = _earlier_counter(model, Path(request.work_dir)) if model else None
    with first_rank_first():
        target = with_sampled_frames(target, request.root, request.work_dir)
    request, ranges = following_model(request, start.pixels if start else None, labels, are_few=not target)
    datasets = request.datasets(source, target, labels, val, new=labels or target, ranges=ranges)
    read = request.read(datasets)
    if method != "recommended":
        bases, settings = _regression_recipe(method, read, request.on_gpu)
        return run_recipe(bases, dict(datasets=datasets, k=None, **settings), request)
    settings = _density_settings(read, start, zoom, request.on_gpu)
    if val:
        datasets["test"] = dict(datasets["test"] or {}, type="mmda.MarkedImages", classes=dict(_use_="classes"))
    bases = ["regressors/r18", "methods/density", "runtime/counting_laptop"]
    describe = [] if request.smoke else [_print_calibration]
    return run_recipe(bases, dict(datasets=datasets, k=None, **settings), request, describe=describe)


def _holds_local_sum(work_dir: Path) -> bool:
    """True for a real run of that method, which was the default in format version 1."""
    is_real = not read_record(work_dir / "pretrain" / RECORD).get("smoke", True)
    return is_real and recipe_names(work_dir, "count_recommended.py", "local_sum.py")


def _check_request(method: str, given: Mapping[str, Any]) -> None:
    needs = dict(
        source=method != "recommended", labels=method != "source_only", target=method in ADVERSARIAL_COUNTING_METHODS
    )
    if missing := [name for name, is_needed in needs.items() if is_needed and not given[name]]:
        raise InputError(f"The method {method} needs --{missing[0]}.")
    if method != "recommended" and (extra := [name for name in ("model", "zoom") if given[name] is not None]):
        raise InputError(f"--{extra[0]} is only for the recommended method.")
    check_zoom(given["zoom"])


def _earlier_counter(model: str | os.PathLike, work_dir: Path) -> Trained:
    trained = load_trained(model)
    if not isinstance(trained.network, DensityCounter):
        kind = "a detector" if trained.task == "detect" else "a counter of another method, or of version 1"
        raise InputError(f"--model is {kind}. `count` can only continue a run of today's recommended method.")
    if trained.files[-1].resolve().is_relative_to(work_dir.resolve()):
        raise InputError("--model is inside --work-dir, where this run would replace it. Choose a new --work-dir.")
    return trained


def _density_settings(
    read: Mapping[str, Annotations], start: Trained | None, zoom: float | None, on_gpu: bool
) -> dict[str, Any]:
    labels = read["labels"]
    for role in read.keys() & {"source", "labels"}:
        if not any(record.objects for record in read[role].records):
            raise InputError(f"{read[role].origin} has no objects, so there is nothing to learn to count.")
    classes = counted_classes(labels)
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"{labels.origin} has {len(classes)} classes, and a counter can have {_MOST_CLASSES}.")
    if len(classes) > 1:
        print(f"Counting each of the classes {', '.join(classes)}.")
    if absent := [name for name in labels.classes if name.casefold() not in map(str.casefold, classes)]:
        print(f"The labels have no object of {', '.join(absent)}, so the counter will not count any.")
    if len(labels.records) < 2:
        print("With one labelled image there is no cross-validation, and so no error estimate.")
    is_run = dict(generated=not start, pretrain="source" in read, cross_validate=len(labels.records) > 1)
    stages: dict[str, Any] = {name: None for name, wanted in is_run.items() if not wanted}
    settings: dict[str, Any] = dict(classes=classes, stages=stages)
    if start:
        first = next(name for name in (*is_run, "fine_tune") if name not in stages)
        stages[first] = dict(model=dict(checkpoint=str(start.files[-1].resolve())))
        settings["model"] = dict(backbone=dict(start.model_cfg["backbone"], _delete_=True), pretrained=None)
        headers = sorted(labels.headers.values(), key=lambda header: math.prod(header.size))
        usual = headers[len(headers) // 2]
        if earlier := Scale(**start.facts["scale"]).zoom_for(usual.size, usual.pixel_size):
            settings["target_canvases"] = dict(earlier_zoom=earlier)
    if zoom:
        settings["target_canvases"] = dict(zoom=zoom)
    return settings | (dict(num_workers=4, canvas_parts=20) if on_gpu else {})


def _print_calibration(work_dir: Path) -> dict[str, Any]:
    """Say what the run chose and measured. The model holds these facts already, so there are none to add."""
    facts = stored_facts(read_weights(work_dir / WEIGHTS)[0]) or {}
    print(f"The network sees images like the labelled ones at --zoom {facts['scale']['zoom']:g}.")
    scale = Scale(**facts["scale"])
    if scale.sides[1] > MIXED_SIZES * scale.sides[0] and not scale.pixel_size:
        reading = "the same field more finely" if scale.same_field else "a wider field"
        print(f"They differ in size. By their labels, a larger one is taken to show {reading}.")
    if held_out := facts.get("held_out"):
        errors = np.abs(np.subtract(held_out["predicted"], held_out["truth"]))
        print(
            f"Cross-validation on {len(errors)} labelled images, whose mean count is {np.mean(held_out['truth']):.1f}: "
            f"off by {errors.mean():.1f} on average, after learning from half of them."
        )
    else:
        print("Too few labelled images were new to the model for cross-validation, so there is no error estimate.")
    if not facts["localises"]:
        print("No labels gave the positions of these objects by class, so the counter gives no points.")
    return {}


def _regression_recipe(method: str, read: Mapping[str, Annotations], on_gpu: bool) -> tuple[list[str], dict[str, Any]]:
    """The bases and settings of a method that maps a whole image to one number."""
    for role in (role for role in ("source", "labels") if role in read):
        if len({record.objects for record in read[role].records}) < 2:
            raise InputError(f"{read[role].origin} needs at least two different counts, to show what the range is.")
        if len(read[role].classes) > 1:
            print(f"The counts of {read[role].origin} add up the classes {', '.join(read[role].classes)}.")
    if "target" in read and method not in ADVERSARIAL_COUNTING_METHODS:
        print(f"The method {method} does not learn from the unlabelled images of --target.")
    labelled = read["labels"].records if "labels" in read else []
    sides = [median_side(records) for records in (read["source"].records, labelled) if records]
    if max(sides) > 2.5 * min(sides):
        print(
            f"Warning: the source's images are {sides[0]:.0f} px long and the target's {sides[1]:.0f} px, and the "
            f"method {method} resizes both to one size. The recommended method does not.",
            file=sys.stderr,
        )
    regressor, schedule, settings = recipe_for(read["source"].records, labelled, on_gpu)
    return [regressor, f"methods/{'count_source_only' if method == 'source_only' else method}", schedule], settings
