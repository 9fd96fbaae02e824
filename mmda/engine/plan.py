"""From one config to the plain mmengine config of each stage, with all data checked on the way."""

import hashlib
import json
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.logging import print_log
from mmengine.registry import DATASETS, DefaultScope

from mmda.compat.old_torch import HAS_FUSED_OPTIMIZERS
from mmda.engine.config import overlay, resolve
from mmda.engine.pretrained import needs_download
from mmda.errors import InputError, MissingDataError

# What a Runner reads. Other top-level entries matter only through references to them.
_DECIDES_WEIGHTS = (
    "model", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "auto_scale_lr", "custom_hooks",
    "val_dataloader", "val_cfg", "val_evaluator", "randomness", "load_from", "sync_bn",
)  # fmt: skip
_NEEDED_TO_TRAIN = ("model", "train_dataloader", "train_cfg", "optim_wrapper")
_TESTING = ("test_dataloader", "test_cfg", "test_evaluator")
_OPERATION = (
    "default_scope", "default_hooks", "env_cfg", "launcher", "log_level", "log_processor", "visualizer", "compile",
    "model_wrapper_cfg", "find_unused_parameters", "activation_checkpointing", "efficient_conv_bn_eval",
    "custom_imports", "predict_pipeline", "micro_batches",
)  # fmt: skip
# `exclude` has its effect through the list of images, which is fingerprinted itself.
_WITHOUT_EFFECT = ("num_workers", "persistent_workers", "pin_memory", "cache_dir", "exclude")


@dataclass
class Stage:
    name: str
    cfg: dict[str, Any]
    folder: Path
    fingerprint: str
    """Changes with whatever decides this stage's weights: its config, its labels and the stages before it."""
    test_fingerprint: str


def plan_stages(cfg: Config) -> list[Stage]:
    """Every stage of ``cfg``, in order. Raises `InputError` now for data that a later stage would fail on."""
    top = cfg.to_dict()
    overlays = {name: changes for name, changes in top.get("stages", {"train": {}}).items() if changes is not None}
    if not overlays:
        raise InputError("The config has no stage to run.")
    stages: list[Stage] = []
    datasets = _Datasets()
    with explained_missing_data(top), DefaultScope.overwrite_default_scope(top.get("default_scope", "mmda")):
        if "classes" in top and top["classes"] is None:
            top["classes"] = datasets.build(resolve(top["datasets"]["source"], top)).metainfo["classes"]
        for name, changes in overlays.items():
            stage = plain_config(overlay(top, changes))
            if missing := [key for key in _NEEDED_TO_TRAIN if not stage.get(key)]:
                raise InputError(f"The stage {name} has no {' and no '.join(missing)}. Is a base missing from _base_?")
            if stages:
                stage.pop("load_from", None)
            if stages or stage.get("load_from"):
                _skip_pretrained(stage)
            if top.get("smoke"):
                stage = _shortened(stage)
            fingerprint = _fingerprint(stage, _DECIDES_WEIGHTS, datasets, stages[-1].fingerprint if stages else "")
            # A folder of its own lets several runs share a stage.
            folder = changes.get("work_dir") if not top.get("smoke") else None
            folder = Path(folder or Path(top["work_dir"], name)).absolute()
            stages.append(Stage(name, stage, folder, fingerprint, _fingerprint(stage, _TESTING, datasets)))
    return stages


def plain_config(top: dict[str, Any], classes: Sequence[str] | None = None) -> dict[str, Any]:
    """What a stock Runner needs of ``top``, with no references left. ``classes`` are those of trained weights."""
    if top.get("smoke"):
        top = overlay(top, top.get("smoke_settings", {}))
    if classes := classes or top.get("classes"):
        top = dict(top, classes=list(classes), num_classes=len(classes))
    plain = {key: resolve(top[key], top) for key in (*_DECIDES_WEIGHTS, *_TESTING, *_OPERATION) if key in top}
    if plain.get("custom_hooks"):
        plain["custom_hooks"] = [hook for hook in plain["custom_hooks"] if hook]
    for split in ("val", "test"):
        if not (plain.get(f"{split}_dataloader") or {}).get("dataset"):
            plain = {key: value for key, value in plain.items() if not key.startswith(f"{split}_")}
    for key in plain.keys() & {"train_dataloader", "val_dataloader", "test_dataloader"}:
        plain[key] = _fitted_to_machine(plain[key])
    return plain if HAS_FUSED_OPTIMIZERS else _without(plain, ("fused",))


def _fitted_to_machine(loader: dict[str, Any]) -> dict[str, Any]:
    workers = min(loader.get("num_workers", 0), os.cpu_count() or 1)
    return {"pin_memory": torch.cuda.is_available(), **loader, "num_workers": workers}


@contextmanager
def explained_missing_data(top: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except MissingDataError as error:
        advice = f"\n\n{top['data_help'].strip()}\n\n--data-root names another root." if top.get("data_help") else ""
        raise MissingDataError(f"{error}{advice}") from None


def _skip_pretrained(stage: dict[str, Any]) -> None:
    if stage["model"].get("pretrained"):
        stage["model"]["pretrained"] = None


def _shortened(stage: dict[str, Any]) -> dict[str, Any]:
    """Two iterations or epochs and no download, whatever the config."""
    if (source := stage["model"].get("pretrained")) and needs_download(source):
        print_log(f"A smoke run does not download {source}, so the backbone starts from random weights.", "current")
        _skip_pretrained(stage)
    length = dict(max_epochs=2) if "max_epochs" in stage["train_cfg"] else dict(max_iters=2)
    workers = dict(num_workers=0, persistent_workers=False)
    loaders = {key: workers for key in stage if key.endswith("_dataloader") and stage[key]}
    hooks = dict(logger=dict(type="LoggerHook", interval=1))
    return overlay(stage, dict(train_cfg=length, default_hooks=hooks, **loaders))


class _Datasets:
    """Builds each distinct dataset once."""

    def __init__(self) -> None:
        self.built: dict[str, Any] = {}

    def build(self, cfg: dict[str, Any]) -> Any:
        if repr(cfg) not in self.built:
            self.built[repr(cfg)] = DATASETS.build(cfg)
        return self.built[repr(cfg)]


def _fingerprint(stage: dict[str, Any], keys: Sequence[str], datasets: _Datasets, previous: str = "") -> str:
    digest = hashlib.sha256(previous.encode())
    digest.update(
        json.dumps([_without(stage.get(key), _WITHOUT_EFFECT) for key in keys], sort_keys=True, default=repr).encode()
    )
    loaders = [stage[key] for key in keys if key.endswith("_dataloader") and stage.get(key)]
    hooks = stage.get("custom_hooks") or [] if "custom_hooks" in keys else []
    loaders += [entry for hook in hooks for entry in hook.values() if isinstance(entry, dict) and "dataset" in entry]
    for loader in loaders:
        for part in _parts(datasets.build(loader["dataset"])):
            # An mmengine dataset holds its records in one of these two forms, which give the same digest.
            digest.update(getattr(part, "data_bytes", b""))
            for record in getattr(part, "data_list", ()):
                digest.update(pickle.dumps(record, protocol=4))
    return digest.hexdigest()


def _parts(dataset: Any) -> list[Any]:
    """The datasets within a pair or within mmengine's wrappers, at any depth."""
    inner = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", ())
    return [part for wrapped in getattr(dataset, "streams", inner) for part in _parts(wrapped)] or [dataset]


def _without(value: Any, keys: Sequence[str]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_without(item, keys) for item in value)
    if isinstance(value, dict):
        return {key: _without(item, keys) for key, item in value.items() if key not in keys}
    return value
