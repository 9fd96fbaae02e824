"""A trained model as files for other programs."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmda.deploy.loading import EXPORTED_WEIGHTS, load_trained
from mmda.deploy.onnx_network import ONNX
from mmda.deploy.scale import ObjectScale
from mmda.deploy.tiled_detection import tile_size
from mmda.deploy.trained import Trained
from mmda.destinations import Destinations
from mmda.detection import TransformersDetector
from mmda.engine.checkpoints import save_weights
from mmda.engine.config import config_text
from mmda.engine.workdir import CONFIG, WEIGHTS
from mmda.errors import InputError
from mmda.files import write_text

_HUGGING_FACE_FILES = ("config.json", "preprocessor_config.json", EXPORTED_WEIGHTS)


def export(
    model: str | os.PathLike,
    out: Path,
    *,
    weights: Path | None = None,
    onnx: bool | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a model for the library that it came from, and as an ONNX graph that onnxruntime has been checked on.

    ``onnx=None`` writes the graph for the networks that it covers, and says so for the others.
    """
    trained = load_trained(model, weights)
    is_hugging_face = isinstance(trained.network, TransformersDetector)
    names = list(_HUGGING_FACE_FILES) if is_hugging_face else [CONFIG, EXPORTED_WEIGHTS]
    names += [WEIGHTS] * (trained.task == "detect" and not is_hugging_face)  # mmdet alone reads no safetensors.
    names += [ONNX] * (onnx is not False and _can_write_onnx(trained, required=bool(onnx)))
    # A file of an earlier export that this one does not write would be taken for a part of it.
    others = [out / name for name in (*_HUGGING_FACE_FILES, CONFIG, WEIGHTS, ONNX) if name not in names]
    stale = [path for path in others if path.exists()]
    destinations = Destinations("export", overwrite, trained.files)
    destinations.check(*(out / name for name in names), *stale)

    with tempfile.TemporaryDirectory() as folder:
        _write(trained, names, Path(folder))
        for name in names:
            with destinations.writing(out / name) as partial:
                shutil.copyfile(Path(folder, name), partial)
    for path in filter(destinations.is_own, stale):
        path.unlink()
    for note in _notes(trained) if trained.task == "detect" else ():
        print(f"Note: {note}", file=sys.stderr)
    return [out / name for name in names]


def _notes(trained: Trained) -> Iterator[str]:
    """What `Predictor` does to this detector's images, and another program has to be told."""
    for least, most, zoom in ObjectScale.from_facts(trained.facts).zooms:
        if zoom:
            width, height = tile_size(trained.resize)
            sides = least if least == most else f"{least} to {most}"
            yield (
                f"The model knows images of {sides} px at {zoom:.3g} times their size. Outside mmda, resize them so, "
                f"and give it tiles of {width} x {height} px: a whole image would be resized to one tile."
            )
    is_hugging_face = isinstance(trained.network, TransformersDetector)  # The other exports apply their own range.
    for kind, ranges in (trained.pixels or {}).get("ranges", {}).items() if is_hugging_face else ():
        shown = ", ".join(dict.fromkeys(f"{low:.6g} to {high:.6g}" for low, high in ranges))
        yield f"The model knows {kind} images with {shown} as 0 to 255. Convert them so for transformers."


def _can_write_onnx(trained: Trained, required: bool) -> bool:
    from mmda.deploy.onnx import COVERAGE, is_covered  # Slow to import, and --no-onnx does without it.

    if is_covered(trained):
        return True
    if required:
        raise InputError(COVERAGE)
    print(f"{COVERAGE} This export has no {ONNX}.", file=sys.stderr)
    return False


def _write(trained: Trained, names: list[str], folder: Path) -> None:
    meta: dict[str, Any] = dict(task=trained.task, pixels=trained.pixels, smoke=trained.is_smoke, facts=trained.facts)
    if CONFIG not in names:
        from mmda.deploy.hugging_face import save_hugging_face

        return save_hugging_face(trained, meta, folder)
    if ONNX in names:
        from mmda.deploy.onnx import write_onnx

        write_onnx(trained, folder / ONNX)
    if trained.task == "detect":
        meta["dataset_meta"] = dict(classes=trained.classes, palette="random")
    for name in {EXPORTED_WEIGHTS, WEIGHTS} & set(names):
        save_weights(trained.network, meta, folder / name)
    write_text(folder / CONFIG, config_text(_exported_config(trained)))


def _exported_config(trained: Trained) -> dict[str, Any]:
    imports = dict(imports=["mmda.registry", *trained.imports])
    entries = dict(custom_imports=imports, model=trained.model_cfg, predict_pipeline=trained.pipeline)
    if trained.task == "count":
        return entries
    # What DetInferencer reads: a stock detector, and a test set whose pipeline starts with mmdet's loader.
    stock = dict(trained.model_cfg)
    if stock["type"] == "mmda.BatchedFasterRCNN" and not trained.network.roi_head.test_cfg.get("vote_iou"):
        stock["type"] = "FasterRCNN"
    reread = [dict(type="mmda.LoadImage", pixels=trained.pixels)] if trained.pixels else []  # mmdet's keeps 8 bits.
    pipeline = [dict(type="LoadImageFromFile"), *reread, *trained.pipeline[1:]]
    dataset = dict(type="BaseDetDataset", metainfo=dict(classes=trained.classes), pipeline=pipeline)
    return dict(
        entries,
        custom_imports=dict(imports, allow_failed_imports="'mmda." not in repr([stock, pipeline])),
        default_scope="mmdet",
        model=stock,
        test_dataloader=dict(dataset=dataset),
        visualizer=dict(type="DetLocalVisualizer", name="visualizer"),
    )
