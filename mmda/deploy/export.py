"""A trained model as files for other programs."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmda.compat.old_torch import HAS_ONNX_EXPORT
from mmda.deploy.trained import EXPORTED_WEIGHTS, Trained, load_trained
from mmda.engine.checkpoints import save_weights
from mmda.engine.config import config_text
from mmda.engine.workdir import CONFIG
from mmda.errors import InputError
from mmda.files import write_text

ONNX = "model.onnx"


def export(run: Path, out: Path, onnx: bool = True) -> list[Path]:
    """Write a config, the weights as safetensors, and an ONNX graph that onnxruntime has been checked on."""
    files = [out / name for name in (CONFIG, EXPORTED_WEIGHTS, *([ONNX] if onnx else []))]
    if taken := [str(file) for file in files if file.exists()]:
        raise InputError(f"{', '.join(taken)} already exists. Choose another --out.")
    if onnx and not (HAS_ONNX_EXPORT and find_spec("onnxruntime") and find_spec("onnxscript")):
        raise InputError("ONNX export needs torch 2.6 or later, onnxscript and onnxruntime. Add --no-onnx.")
    trained = load_trained(run)
    if onnx:
        from mmda.deploy.onnx import write_onnx  # An install with --no-deps may have no onnxruntime.

        write_onnx(trained, out / ONNX)
    meta = dict(dataset_meta=dict(classes=trained.classes, palette="random")) if trained.classes else {}
    save_weights(trained.network, meta, out / EXPORTED_WEIGHTS)
    write_text(out / CONFIG, config_text(_exported_config(trained)))
    return files


def _exported_config(trained: Trained) -> dict[str, Any]:
    entries = dict(
        custom_imports=dict(imports=["mmda.registry"]), model=trained.model_cfg, predict_pipeline=trained.pipeline
    )
    if not trained.classes:
        return entries
    # What DetInferencer reads: a stock detector, and a test set whose pipeline starts with mmdet's loader.
    stock = trained.model_cfg["type"].replace("mmda.BatchedFasterRCNN", "FasterRCNN")
    pipeline = [dict(type="LoadImageFromFile"), *trained.pipeline[1:]]
    dataset = dict(type="BaseDetDataset", metainfo=dict(classes=trained.classes), pipeline=pipeline)
    return dict(
        entries,
        default_scope="mmdet",
        model=dict(trained.model_cfg, type=stock),
        test_dataloader=dict(dataset=dataset),
        visualizer=dict(type="DetLocalVisualizer", name="visualizer"),
    )
