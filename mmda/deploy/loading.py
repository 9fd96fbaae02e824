"""Opening whatever a user calls a model: a run, an export, an mmdet config or a Hugging Face detector."""

import os
import re
from pathlib import Path
from typing import Any

from mmdet.models import BaseDetector

from mmda.deploy.trained import Trained, build_network
from mmda.detection.box_detectors import as_box_detector, count_classes
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import config_text, parse_config, read_config, without_keys
from mmda.engine.workdir import CONFIG, RESULTS, WEIGHTS, read_record
from mmda.errors import InputError
from mmda.files import path_list
from mmda.registry import DATASETS

EXPORTED_WEIGHTS = "model.safetensors"


def load_trained(model: str | os.PathLike, weights: str | os.PathLike | None = None) -> Trained:
    """``weights`` is the checkpoint of an mmdet config, or names other weights than a run's final ones."""
    path = Path(model).expanduser()
    is_repository = re.fullmatch(r"[\w.-]+/[\w.-]+", os.fspath(model)) and not path.parent.exists()
    is_folder = (path / "config.json").is_file() and not (path / CONFIG).is_file()
    if is_folder or (is_repository and path.suffix not in (".py", ".pth")):
        from mmda.deploy.hugging_face import load_hugging_face

        if weights:
            raise InputError(f"{model} is a Hugging Face model, which brings its own weights. Leave out --checkpoint.")
        trained = load_hugging_face(str(path))
    else:
        trained = _from_config(*_config_and_weights(path, Path(weights) if weights else None))
    trained.warn_if_smoke(model)
    return trained


def _config_and_weights(path: Path, weights: Path | None) -> tuple[Path, Path]:
    if "::" in str(path) and weights:
        return path, weights
    if path.suffix in (".pth", ".safetensors") and path.is_file():
        config, weights = _only([path.with_name(CONFIG), path.with_suffix(".py")], path.parent, "*.py"), weights or path
    else:
        config = _only([path / CONFIG], path, "*.py") if path.is_dir() else path if path.is_file() else None
    if config and not weights:
        usual = [config.with_name(name) for name in (WEIGHTS, EXPORTED_WEIGHTS, f"{config.stem}.pth")]
        if (marker := config.with_name("last_checkpoint")).is_file():  # mmengine's, which may name a former place.
            usual.append(config.with_name(Path(marker.read_text().strip()).name))
        weights = _only(usual, config.parent, "*.pth")
    if not config or not weights:
        raise InputError(
            f"{path} is not a finished run or an export, which has {CONFIG}, and {WEIGHTS} or {EXPORTED_WEIGHTS}. "
            "For an mmdet model, name its config and add --checkpoint FILE."
        )
    return config, weights


def _only(usual: list[Path], folder: Path, pattern: str) -> Path | None:
    """The first of ``usual`` that exists, or else the folder's one file that matches ``pattern``."""
    others = list(folder.glob(pattern))
    return next((path for path in usual if path.is_file()), others[0] if len(others) == 1 else None)


def _from_config(config: Path, weights: Path) -> Trained:
    cfg = (
        parse_config(config_text(dict(_base_=str(config)))) if "::" in str(config) else read_config(config)
    ).to_dict()
    if "_use_" in repr(cfg.get("model")) or "model" not in cfg:
        raise InputError(f"{config} is not a plain config with a model. Name a run's work directory, or its {CONFIG}.")
    return from_plain_config(cfg, weights, config)


def from_plain_config(cfg: dict[str, Any], weights: Path, config: Path = Path(CONFIG)) -> Trained:
    """``config`` is the file that ``cfg`` came from."""
    state, meta = read_weights(weights)
    model_cfg = cfg["model"]
    if "detector" in model_cfg:
        model_cfg = model_cfg["detector"]
        state = {key.removeprefix("teacher."): value for key, value in state.items() if key.startswith("teacher.")}
    if model_cfg.keys() & {"bbox_head", "roi_head"}:
        model_cfg = as_box_detector(model_cfg)
    network = build_network(model_cfg, state, weights)
    task = "detect" if isinstance(network, BaseDetector) else getattr(network, "task", None)
    if task is None:
        raise InputError(f"{config} describes neither an mmdet detector nor one of mmda's counters.")
    classes = _class_names(meta, cfg, count_classes(network), config) if task == "detect" else []
    pixels = meta.get("pixels", None if meta.get("mmda_format") == 1 else cfg.get("pixels", {}))
    is_smoke = meta.get("smoke", read_record(config.with_name(RESULTS)).get("smoke", False))
    modules = path_list((cfg.get("custom_imports") or {}).get("imports"))
    imports = [name for name in map(str, modules) if name.partition(".")[0] != "mmda"]
    facts = {**meta.get("facts", {}), **(network.describe() if hasattr(network, "describe") else {})}
    stored: dict[str, Any] = dict(
        classes=classes or facts.get("classes", []), pixels=pixels, is_smoke=is_smoke, facts=facts
    )
    parts = dict(network=network, model_cfg=model_cfg, pipeline=_pipeline(cfg, config), imports=imports)
    return Trained(task=task, files=[config, weights], **stored, **parts)


def _test_dataset(cfg: dict[str, Any]) -> dict[str, Any]:
    dataset = (cfg.get("test_dataloader") or cfg.get("val_dataloader") or {}).get("dataset") or {}
    while "pipeline" not in dataset and (inner := dataset.get("dataset") or dataset.get("datasets")):
        dataset = inner[0] if isinstance(inner, list) else inner
    return dataset


def _pipeline(cfg: dict[str, Any], config: Path) -> list[dict]:
    steps = cfg.get("predict_pipeline") or _test_dataset(cfg).get("pipeline")
    if not steps:
        raise InputError(f"{config} has no predict_pipeline and no test pipeline to prepare images with.")
    steps = [step for step in without_keys(steps, ["_scope_"]) if not step["type"].endswith("LoadAnnotations")]
    if steps[0]["type"].endswith("LoadImageFromFile"):
        steps[0] = dict(type="mmda.LoadImage", **{key: steps[0][key] for key in steps[0].keys() & {"to_float32"}})
    if keys := steps[-1].get("meta_keys"):
        steps[-1] = dict(steps[-1], meta_keys=tuple(dict.fromkeys([*keys, "img_path", "ori_shape", "img_shape"])))
    return steps


def _class_names(meta: dict[str, Any], cfg: dict[str, Any], count: int, config: Path) -> list[str]:
    """From the checkpoint, the config's ``metainfo`` or its dataset's type: the first that fits.

    A fine-tuned model often keeps more outputs than it has classes.
    """
    stored = {key.lower(): value for key, value in {**meta, **meta.get("dataset_meta", {})}.items()}
    dataset = _test_dataset(cfg)
    of_type = getattr(DATASETS.get(dataset.get("type", "BaseDetDataset")), "METAINFO", {})
    for info in (stored, dataset.get("metainfo") or {}, of_type):
        names = info.get("classes") or ()
        names = [names] if isinstance(names, str) else list(names)
        if len(names) == count or (0 < len(names) < count and info is not of_type):
            return names + [f"unused {label}" for label in range(len(names), count)]
    raise InputError(f"{config} and its checkpoint do not name the model's {count} classes. Add them as metainfo.")
