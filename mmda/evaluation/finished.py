"""A finished run's models and images, as its report and its cuts need them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.registry import DefaultScope

from mmda.data import formats
from mmda.data.annotations import Box, Record
from mmda.deploy.loading import load_trained
from mmda.deploy.predictor import Predictor
from mmda.deploy.trained import Trained, build_network
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import read_config
from mmda.engine.workdir import CONFIG, RECIPE, RESULTS, WEIGHTS, read_record
from mmda.errors import InputError
from mmda.files import absolute_path, path_list
from mmda.registry import DATASETS

_SOURCE_STAGES = ("burn_in", "pretrain")
_UNLABELLED_TYPES = ("UnlabelledImages", "ModelLabelledImages")


class Images(NamedTuple):
    items: list[dict]
    """As `Predictor.stream` takes them."""
    records: list[Record]
    """Their labels, if they have any."""
    paths: list[str]
    """What a command would be given for them."""


class FinishedRun:
    """Everything is loaded when it is first used."""

    def __init__(self, work_dir: Path, device: str | None = None) -> None:
        self.device = device
        self.work_dir, self.results = work_dir, read_record(work_dir / RESULTS)
        self.is_smoke: bool = self.results["smoke"]
        self.folders = {name: work_dir / stage["folder"] for name, stage in self.results["stages"].items()}
        self.cfg = read_config(work_dir / CONFIG).to_dict()

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """The whole config of a run of `detect` or `count`, where ``cfg`` is only the last stage's."""
        return read_config(self.work_dir / RECIPE).to_dict() if (self.work_dir / RECIPE).is_file() else {}

    @cached_property
    def trained(self) -> Trained:
        return load_trained(self.work_dir)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trained, device=self.device)

    @cached_property
    def unadapted(self) -> Predictor | None:
        """The model that knew only the source: that of the source's stage, or else the one that the run began with."""
        earlier = list(self.folders)[:-1]
        with suppress(InputError):  # It may be of another shape than the final model.
            if stage := next((name for name in earlier if name in _SOURCE_STAGES), None):
                before = load_trained(self.work_dir, self.folders[stage] / WEIGHTS)
            elif not earlier and (start := self.recipe.get("load_from")) and Path(start).is_file():
                state = read_weights(Path(start))[0]
                state = {k.removeprefix("teacher."): v for k, v in state.items() if k.startswith("teacher.")} or state
                before = replace(self.trained, network=build_network(self.trained.model_cfg, state, start))
            else:
                return None
            if before.task == "detect":  # Both are to see the target alike.
                before = replace(before, facts=self.trained.facts, pixels=self.trained.pixels)
            return Predictor(before, device=self.device)
        return None

    @cached_property
    def test(self) -> Images | None:
        return self._images((self.cfg.get("test_dataloader") or {}).get("dataset"))

    @cached_property
    def labels(self) -> Images | None:
        """The few labelled target images that a detector was trained on."""
        return self._images(self.cfg["train_dataloader"]["dataset"].get("labels"))

    @cached_property
    def target(self) -> Images | None:
        """The unlabelled target images, whether or not the last stage used them."""
        entry = next((part for part in _dicts(self.cfg) if str(part.get("type")).endswith(_UNLABELLED_TYPES)), None)
        if not entry and (target := self.recipe.get("datasets", {}).get("target")):
            entry = {key: target[key] for key in ("path", "format", "pixels") if key in target}
            entry |= dict(type="mmda.UnlabelledImages", data_root=self.recipe["data_root"])
        return self._images(entry)

    @cached_property
    def trained_on(self) -> Images | None:
        """The images that are most like those which the model will get: the target's, if there are any."""
        dataset = self.cfg["train_dataloader"]["dataset"]
        return self.target or self.labels or self._images(dataset.get("target") or dataset.get("source") or dataset)

    def _images(self, entry: Mapping[str, Any] | None) -> Images | None:
        while entry and isinstance(entry.get("dataset"), dict):  # A wrapper, such as one that cuts tiles.
            entry = entry["dataset"]
        if not entry:
            return None
        with DefaultScope.overwrite_default_scope("mmda"):
            dataset = DATASETS.build(
                {key: value for key, value in entry.items() if key not in ("fixed", "random", "pipeline")}
            )
        if not hasattr(dataset, "get_data_info"):
            return None
        infos = [dataset.get_data_info(index) for index in range(len(dataset))]
        items = [{key: info[key] for key in ("img_path", "roi_path", "pixels") if info.get(key)} for info in infos]
        records = [_record(info, dataset.metainfo.get("classes", ())) for info in infos]
        if infos and "gt_count" in infos[0] and hasattr(dataset, "paths"):  # Only the files have classes and places.
            read = formats.read(dataset.paths, dataset.format, pixels=dataset.pixels, **dataset.options)
            by_path = {record.path: record for record in read.records}
            records = [by_path[record.path] for record in records]
        paths = [str(absolute_path(entry.get("data_root", ""), path)) for path in path_list(entry.get("path"))]
        return Images(items, records, paths) if items else None


def _record(info: Mapping[str, Any], classes: Sequence[str]) -> Record:
    boxes = [
        Box(classes[box["bbox_label"]], *box["bbox"][:4])._replace(ignore=bool(box["ignore_flag"]))
        for box in info.get("instances", ())
    ]
    named = tuple(name for label, name in enumerate(classes) if label not in info.get("unlabelled_classes", ()))
    return Record(info["img_path"], boxes=boxes, count=info.get("gt_count"), named_classes=named)


def _dicts(value: Any) -> Iterator[dict]:
    if isinstance(value, dict):
        yield value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from _dicts(part)
