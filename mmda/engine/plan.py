"""From one config to the plain mmengine config of each stage, with all data checked on the way."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.registry import DATASETS, DefaultScope

from mmda.engine.config import overlay, resolve, without_keys
from mmda.engine.fingerprint import Inputs, inputs_of
from mmda.engine.pretrained import needs_download
from mmda.engine.version1 import version_1_fingerprint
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
    "custom_imports", "predict_pipeline", "micro_batches", "pixels",
)  # fmt: skip


@dataclass
class Stage:
    name: str
    cfg: dict[str, Any]
    folder: Path
    inputs: Inputs
    test_fingerprint: str
    version_1_fingerprint: Callable[..., str]

    @property
    def fingerprint(self) -> str:
        """Changes with whatever decides this stage's weights: its config, its data and the stages before it."""
        return self.inputs.fingerprint

    def matches(self, record: Mapping[str, Any]) -> bool:
        """True if a stored record is of this very stage."""
        if record.get("format_version") == 1:
            return any(record["fingerprint"] == self.version_1_fingerprint(fused) for fused in (True, False))
        return record["fingerprint"] == self.fingerprint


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
            labelled = top["datasets"].get("source") or top["datasets"]["labels"]
            top["classes"] = datasets.build(resolve(labelled, top)).metainfo["classes"]
        top = _with_target_pixels(top, datasets)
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
            before = stages[-1] if stages else None
            inputs = inputs_of(stage, _DECIDES_WEIGHTS, datasets.build, before.fingerprint if before else "")
            # A folder of its own lets several runs share a stage.
            folder = changes.get("work_dir") if not top.get("smoke") else None
            folder = Path(folder or Path(top["work_dir"], name)).absolute()
            tested = inputs_of(stage, _TESTING, datasets.build).fingerprint
            stages.append(Stage(name, stage, folder, inputs, tested, partial(_old_fingerprint, stage, before)))
    return stages


def _old_fingerprint(stage: dict[str, Any], before: Stage | None, fused: bool = True) -> str:
    """Version 1 left ``fused`` out of its optimisers under a torch before 2.4."""
    with DefaultScope.overwrite_default_scope(stage.get("default_scope", "mmda")):
        previous = before.version_1_fingerprint(fused) if before else ""
        stored = stage if fused else without_keys(stage, ("fused",))
        return version_1_fingerprint(stored, _DECIDES_WEIGHTS, DATASETS.build, previous)


def plain_config(top: dict[str, Any], trained: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What a stock Runner needs of ``top``, with no references left.

    ``trained`` is the ``meta`` of weights that are to be tested, whose classes and intensity scale then apply.
    """
    top, trained = _for_smoke(top), trained or {}
    if classes := trained.get("dataset_meta", {}).get("classes") or top.get("classes"):
        top = dict(top, classes=list(classes), num_classes=len(classes))
    if trained.get("pixels") and top.get("datasets", {}).get("test"):
        top = overlay(top, dict(datasets=dict(test=dict(pixels=trained["pixels"]))))
    plain = {key: resolve(top[key], top) for key in (*_DECIDES_WEIGHTS, *_TESTING, *_OPERATION) if key in top}
    if plain.get("custom_hooks") or "method_hooks" in top:
        plain["custom_hooks"] = _all_hooks(resolve(top.get("method_hooks") or {}, top), plain.get("custom_hooks") or [])
    for split in ("val", "test"):
        if not (plain.get(f"{split}_dataloader") or {}).get("dataset"):
            plain = {key: value for key, value in plain.items() if not key.startswith(f"{split}_")}
    for key in plain.keys() & {"train_dataloader", "val_dataloader", "test_dataloader"}:
        plain[key] = _fitted_to_machine(plain[key])
    return plain


def _for_smoke(top: dict[str, Any]) -> dict[str, Any]:
    return overlay(top, top.get("smoke_settings", {})) if top.get("smoke") else top


def _all_hooks(method_hooks: Mapping[str, dict | None], custom_hooks: list[dict | None]) -> list[dict]:
    """A method's hooks have names, so a child config's list cannot drop them. One of the same type replaces them."""
    if isinstance(custom_hooks, Mapping):
        raise InputError(f"custom_hooks must be a list. The method's own are method_hooks.{', '.join(method_hooks)}.")
    own = [hook for hook in custom_hooks if hook]
    restated = {str(hook["type"]).removeprefix("mmda.") for hook in own}
    return [hook for hook in method_hooks.values() if hook and hook["type"].removeprefix("mmda.") not in restated] + own


def _fitted_to_machine(loader: dict[str, Any]) -> dict[str, Any]:
    workers = min(loader.get("num_workers", 0), os.cpu_count() or 1)
    return {"pin_memory": get_device() == "cuda", **loader, "num_workers": workers}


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
    model = stage["model"]
    sources = [model.get("pretrained"), model.get("detector", {}).get("backbone", {}).get("foundation")]
    if sources[0] and (source := next(filter(needs_download, filter(None, sources)), None)):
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


def _with_target_pixels(top: dict[str, Any], datasets: _Datasets) -> dict[str, Any]:
    """``top`` with one intensity scale for all of the target's datasets, which is also the model's, as ``pixels``.

    It comes from the target's training images, and from the source's only if there are none.
    """
    roles = {role: cfg for role, cfg in top.get("datasets", {}).items() if cfg}
    fitted: list[dict] = []
    for role in (role for role in ("target", "labels", "source") if role in roles):
        if role == "source" and fitted:
            break
        with suppress(MissingDataError):  # The method may not need this one.
            fitted.append(getattr(datasets.build(resolve(roles[role], _for_smoke(top))), "pixels", {}))
    pixels: dict[str, Any] = reduce(overlay, fitted[::-1], {})
    if not pixels:
        return top
    shared = {role: dict(pixels=pixels) for role in roles if role != "source"}
    return overlay(top, dict(datasets=shared, pixels=pixels))
