"""The network that a run delivers, without what only training needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope

from mmda.engine.checkpoints import load_weights, read_weights
from mmda.engine.config import read_config
from mmda.engine.workdir import CONFIG, WEIGHTS
from mmda.errors import InputError
from mmda.registry import MODELS

EXPORTED_WEIGHTS = "model.safetensors"


@dataclass
class Trained:
    network: Any
    """The teacher of a detection run, or the regressor of a counting run, in eval mode."""
    model_cfg: dict[str, Any]
    pipeline: list[dict]
    """Starts by loading an image and ends by packing it."""
    classes: list[str]
    """Empty for counting."""


def load_trained(run: Path, weights: Path | None = None) -> Trained:
    """From a work directory or an export. ``weights`` names others than the final ones."""
    found = [weights] if weights else [path for path in (run / WEIGHTS, run / EXPORTED_WEIGHTS) if path.is_file()]
    if not found or not (run / CONFIG).is_file():
        raise InputError(
            f"{run} is not a finished run or an export: it needs {CONFIG}, and {WEIGHTS} or {EXPORTED_WEIGHTS}."
        )
    cfg = read_config(run / CONFIG).to_dict()
    state, meta = read_weights(found[0])
    model_cfg = cfg["model"]
    if "detector" in model_cfg:
        model_cfg = model_cfg["detector"]
        state = {key.removeprefix("teacher."): value for key, value in state.items() if key.startswith("teacher.")}
    if model_cfg["type"].split(".")[-1] == "FasterRCNN":
        model_cfg = dict(model_cfg, type="mmda.BatchedFasterRCNN")
    with DefaultScope.overwrite_default_scope("mmda"):
        network = MODELS.build(ConfigDict(model_cfg))
    load_weights(network, state, found[0])
    network.eval().requires_grad_(False)

    pipeline = cfg.get("predict_pipeline") or cfg.get("test_dataloader", {}).get("dataset", {}).get("pipeline")
    if not pipeline:
        raise InputError(f"{run / CONFIG} has no predict_pipeline and no test pipeline to prepare images with.")
    pipeline = [step for step in pipeline if not step["type"].endswith("LoadAnnotations")]
    return Trained(network, model_cfg, pipeline, list(meta.get("dataset_meta", {}).get("classes", ())))
