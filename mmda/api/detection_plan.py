"""What `detect` decides about a run: its network, its scales and where its pseudo-labels come from."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from mmda.api import public_detector
from mmda.api.class_choice import labels_lack_a_class, run_matcher
from mmda.api.derived import image_root
from mmda.api.detection_methods import WITH_OUTSIDE_LABELS, method_settings
from mmda.api.label_cuts import outside_cut, own_cut
from mmda.api.public_detector import PublicDetector
from mmda.api.recipes import TrainingOptions
from mmda.api.scaling import Scaling
from mmda.api.start import StartingModel
from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.data.tiles import Zooms
from mmda.deploy.loading import from_plain_config, load_trained
from mmda.deploy.predictor import Predictor
from mmda.deploy.scale import ObjectScale
from mmda.deploy.trained import Trained
from mmda.detection import sizing
from mmda.engine.config import overlay
from mmda.engine.plan import Stage
from mmda.engine.workdir import RECORD, WEIGHTS, read_record, recipe_names
from mmda.errors import InputError
from mmda.files import absolute_path
from mmda.methods import DETECTION_NETWORKS

_TIME_SHARES = dict(burn_in=4, adapt=5, tune=2)
_USUAL_MINUTES = 30
_TRAINING_SHARE = 0.85
"""Of a budget. The rest goes to reading the data, finding the scale and the report."""
_LABELLING_SHARE = 0.3
"""Of a budget, and taken from training's, if the model labels the target itself."""
_UNMAPPED: dict[str, Any] = dict(class_map=())
"""Labels that the run writes itself already have its class names."""


class DetectionPlan:
    """Collects a recipe's ``settings``. Call `start_afresh` or `start_from` first.

    Args:
        read: The datasets by role.
        zoom: The user's own, for the new domain.
        budget: In minutes.
    """

    def __init__(
        self,
        request: TrainingOptions,
        method: str,
        read: Mapping[str, Annotations],
        settings: dict[str, Any],
        zoom: float | None,
        budget: float | None,
    ) -> None:
        self.budget, self.training_share = budget, _TRAINING_SHARE
        self.request, self.method, self.read, self.settings, self.zoom = request, method, read, settings, zoom
        self.work_dir, self.device = Path(request.work_dir), str(request.torch_device)
        # The source alone sets the sizes where there is one, so that a corrected label does not repeat the burn-in.
        self.labelled = next((role for role in ("source", "labels") if role in read), None)
        self.network: str | None = None
        self.start: StartingModel | None = None
        self.public: str | None = None
        self.bases: list[str] = []
        self.class_map = dict(settings.get("labelled", {}).get("class_map", ()))

    def start_afresh(self, network: str | None) -> None:
        assert self.labelled
        self.network = network or _network_of_earlier_run(self.work_dir)
        base, sized, zoom = sizing.recipe_for(self.read[self.labelled].records, self.network, self.request.on_gpu)
        self.bases, self.settings = [base], overlay(self.settings, sized)
        scale = self.request.changes.get("image_scale", sized["image_scale"])
        self.scaling = Scaling(self.read, dict(scale=scale, keep_ratio=True), self.zoom)
        self.scaling.learn_from(self.labelled, zoom)

    def start_from(self, trained: Trained) -> None:
        """The user's model finds the scale of each dataset, since it already knows the objects."""
        images = self.read.get("target") or self.read.get("labels") or self.read["source"]
        start = StartingModel(trained, self.settings["classes"], images, self.work_dir, self.request.smoke, self.device)
        own, labelled = start.settings(), self.read[self.labelled].records if self.labelled else []
        self.start, self.scaling = start, Scaling(self.read, trained.resize, self.zoom)
        self.settings = reduce(
            overlay, [self.settings, own, sizing.tuning_settings(own, labelled, self.request.on_gpu)]
        )
        if not self.labelled and self.method != "recommended":  # The weights take their class names from a dataset.
            self.settings["unlabelled"] = dict(metainfo=dict(classes=start.classes))
        self.scaling.reference = ObjectScale.from_facts(trained.facts)
        if not self.request.smoke:
            self.scaling.find_zooms(start.predictor, self.work_dir, start.name, with_source=True)

    def label_target(self, file: str | os.PathLike | None) -> None:
        """Give the target the boxes of ``file``, or the starting model's own if there is nothing else to learn from."""
        request, datasets = self.request, self.settings["datasets"]
        if file:
            matcher = run_matcher(self.read, self.settings.get("classes"), self.class_map)
            cut = outside_cut(self._predicted(file), request.min_score, matcher)
            datasets["model_labelled"] = entry = self._model_labelled(file, min_score=cut)
            if not _is_version_1(self.work_dir):
                entry["learnt_elsewhere"] = dict(_use_="classes")
        elif self.start and not self.labelled and self.method == "recommended":
            scale = replace(self.scaling.reference, zooms=self.scaling.new_zooms, microns=None)
            seconds = self.budget and 60 * _LABELLING_SHARE * self.budget
            own = self.start.own_labels(image_root(self.read["target"]), scale, seconds)
            cut = 0.0 if request.smoke else own_cut(self._predicted(own), request.min_score)
            datasets["model_labelled"] = self._model_labelled(own, min_score=cut, uncertain_above=cut / 2, **_UNMAPPED)
            self.training_share -= _LABELLING_SHARE

    def choose_public_detector(self, name: str | os.PathLike | None) -> None:
        if name and str(name).casefold() == "none":
            return
        applies = self.method == "recommended" and not self.start and "model_labelled" not in self.settings["datasets"]
        if name and not applies:
            raise InputError("--public-detector is for the recommended method, with no --model or --pseudo-labels.")
        if name:
            load_trained(name)  # So that a mistyped name is refused before the burn-in.
        self.public = os.fspath(name or public_detector.DEFAULT) if applies else None

    def recipe(self) -> tuple[list[str], dict[str, Any]]:
        """The base configs and the settings, as far as they are known before training."""
        lack_a_class = labels_lack_a_class(self.read, self.settings.get("classes"), self.class_map)
        base, changes = method_settings(self.method, self.settings["datasets"], self.network != "resnet", lack_a_class)
        self.settings = settings = overlay(self.settings, changes)
        stages = [
            name for name, stage in ({"burn_in": {}, "adapt": {}} | settings["stages"]).items() if stage is not None
        ]
        if {"source", "labels"} <= self.read.keys():  # By the last stage, the labels teach the classes that they add.
            taught = dict(datasets=dict(source=dict(learnt_elsewhere=dict(_use_="classes"))))
            settings = overlay(settings, dict(stages={stages[-1]: taught}))
        for name in stages if self.budget and not self.request.smoke else ():
            share = self.training_share * _TIME_SHARES[name] / sum(_TIME_SHARES[stage] for stage in stages)
            seconds = 60 * share * (self.budget or 0)
            hooks = dict(budget=dict(type="mmda.TimeBudgetHook", seconds=round(seconds)))
            settings = overlay(settings, dict(stages={name: dict(method_hooks=hooks)}))
        return [*self.bases, base, "runtime/detection_laptop"], overlay(settings, self._tiling(in_burn_in=True))

    def after_burn_in(self, burn_in: Stage) -> dict[str, Any]:
        """The later stages' changes that take a trained model: the new domain's scale, and the public detector."""
        if self.start or self.request.smoke or _is_version_1(self.work_dir) or not self.scaling.new:
            return {}
        trained = from_plain_config(burn_in.cfg, burn_in.folder / WEIGHTS)
        teacher, changes = Predictor(trained, device=self.device), {}
        self.scaling.find_zooms(teacher, self.work_dir, burn_in.fingerprint)
        zooms = Zooms([*self.scaling.new_zooms, *self.scaling.source_zooms])
        most = public_detector.GPU_FIELDS if self.request.on_gpu else public_detector.CPU_FIELDS
        fields = most * min((self.budget or math.inf) / _USUAL_MINUTES, 1)
        public = (
            PublicDetector(self.public, trained.classes, self.device, zooms, fields, self.class_map)
            if self.public
            else None
        )
        if public and public.may_help and self.labelled:
            teacher.facts, data = ObjectScale(zooms).as_facts(), (self.read[self.labelled], self.read["target"])
            if file := public.labels(*data, teacher, burn_in.fingerprint, self.work_dir):
                cuts = dict(min_score=public_detector.CUT, uncertain_above=public_detector.UNCERTAIN_ABOVE)
                self.settings["datasets"]["model_labelled"] = entry = self._model_labelled(
                    file, is_partial=True, **cuts, **_UNMAPPED
                )
                changes = dict(
                    datasets=dict(model_labelled=entry),
                    pair=dict(target=dict(_use_="datasets.model_labelled")),
                    stages=dict(adapt=dict(model=dict(second_teacher=public.classes_in(file)))),
                )
                changes |= WITH_OUTSIDE_LABELS
        return overlay(changes, self._tiling(in_burn_in=False))

    def describe(self, work_dir: Path) -> dict[str, Any]:
        return self.scaling.facts(Predictor(work_dir, device=self.device), self.request.smoke)

    def _predicted(self, file: str | os.PathLike) -> Annotations:
        path, root = absolute_path(self.request.root, file), str(image_root(self.read["target"]))
        return formats.read(path, "coco", images=root, pixels=self.request.pixels, min_score=0)

    def _model_labelled(self, file: str | os.PathLike, **options: Any) -> dict[str, Any]:
        root = str(image_root(self.read["target"]))
        return dict(_use_="labelled", type="mmda.ModelLabelledImages", path=root, predictions=str(file), **options)

    def _tiling(self, in_burn_in: bool) -> dict[str, Any]:
        """The config entries that put `TiledImages` in the place of each dataset that needs it."""
        datasets, changes = self.settings["datasets"], dict[str, Any]()
        has_teacher = "target" in self.read and self.method not in ("source_only", "fine_tune")
        is_guided = has_teacher and self.method == "recommended" and bool(self.labelled)
        places = {"source": ["pair", "source"], "labels": ["pair", "labels"]}
        if "tune" in self.settings["stages"]:
            places["labels"] = ["stages", "tune", *places["labels"]]
        if has_teacher:
            places["model_labelled" if datasets.get("model_labelled") else "target"] = ["pair", "target"]
        wanted = [(role, role, keys) for role, keys in places.items() if datasets.get(role)]
        wanted += [("target", "target", ["selection", "images"])] * is_guided
        wanted += [("palette", "target", ["burn_in_target"])] * (in_burn_in and (is_guided or self.method == "cctf"))
        for name, role, keys in wanted:
            if entry := self.scaling.tiled(name, role):
                use: Any = reduce(
                    lambda inner, key: {key: inner}, reversed(keys), dict[str, Any](_use_=f"tiled.{name}")
                )
                changes = overlay(changes, dict(use, tiled={name: entry}))
        return changes | self.scaling.test_settings()


def _is_version_1(work_dir: Path) -> bool:
    return read_record(work_dir / "adapt" / RECORD).get("format_version") == 1


def _network_of_earlier_run(work_dir: Path) -> str:
    """A run goes on with the network that it began with."""
    is_resnet = recipe_names(work_dir, "faster-rcnn_r18.py", "faster-rcnn_r50-fpn.py")
    return "resnet" if is_resnet else DETECTION_NETWORKS[0]
