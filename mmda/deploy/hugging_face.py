"""Reading a detector from the Hugging Face hub or from a folder, and writing one that transformers reads."""

import json
from pathlib import Path
from typing import Any

import transformers

from mmda.deploy.trained import Trained, build_network
from mmda.errors import InputError

_OWN_ENTRY = "mmda"
_NOT_STRUCTURE = ("id2label", "label2id", "num_labels", "_name_or_path", "transformers_version", _OWN_ENTRY)
_NO_LONGER_SIDE = 10_000


def load_hugging_face(name: str) -> Trained:
    """Code in the repository is never run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModelForObjectDetection.from_pretrained(
            name, trust_remote_code=False, use_kernels=False, output_loading_info=True, dtype="float32"
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # The hub's client and each model's code have errors of their own.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} is no folder here, nor a Hugging Face detector that can be loaded: {reason}"
        ) from None
    if missing := [key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")]:
        raise InputError(f"{name} lacks {len(missing)} of a detector's weights, such as {missing[0]}.")
    config, settings = json.loads(model.config.to_json_string(use_diff=False)), json.loads(processor.to_json_string())
    classes = [str(model.config.id2label.get(label, label)) for label in range(model.config.num_labels)]
    model_cfg = dict(
        type="mmda.TransformersDetector",
        config={key: value for key, value in config.items() if key not in _NOT_STRUCTURE},
        num_classes=len(classes),
        data_preprocessor=_normalisation(settings),
        processor=settings,
    )
    network = build_network(model_cfg, {f"model.{key}": value for key, value in model.state_dict().items()}, name)
    pipeline = [dict(type="mmda.LoadImage"), _resize(settings["size"], name), dict(type="PackDetInputs")]
    own, files = config.get(_OWN_ENTRY, {}), list(Path(name).glob("*"))
    stored = dict(pixels=own.get("pixels", {}), is_smoke=own.get("smoke", False), facts=own.get("facts", {}))
    return Trained(
        network=network, task="detect", model_cfg=model_cfg, pipeline=pipeline, classes=classes, files=files, **stored
    )


def _normalisation(processor: dict[str, Any]) -> dict[str, Any]:
    unit = 1 / processor["rescale_factor"] if processor.get("do_rescale") else 1
    mean, std = (
        (processor["image_mean"], processor["image_std"]) if processor.get("do_normalize") else ([0] * 3, [1] * 3)
    )
    return dict(type="DetDataPreprocessor", mean=[unit * x for x in mean], std=[unit * x for x in std], bgr_to_rgb=True)


def _resize(size: dict[str, int | None], name: str) -> dict[str, Any]:
    if size.get("height"):
        shape = dict(scale=(size["width"], size["height"]), keep_ratio=False)
    elif size.get("shortest_edge"):
        shape = dict(scale=(size.get("longest_edge") or _NO_LONGER_SIDE, size["shortest_edge"]), keep_ratio=True)
    elif size.get("max_height"):
        shape = dict(scale=(size["max_width"], size["max_height"]), keep_ratio=True)
    else:
        raise InputError(f"{name} gives its image size as {size}, which mmda cannot follow.")
    return dict(type="Resize", **shape, backend="pillow")  # Pillow averages when it shrinks, as transformers does.


def save_hugging_face(trained: Trained, meta: dict[str, Any], folder: Path) -> None:
    """``meta`` goes into an entry of ``config.json`` that transformers keeps and ignores."""
    model, resize = trained.network.model, trained.steps["Resize"]
    labels = dict(
        id2label=dict(enumerate(trained.classes)), label2id={name: i for i, name in enumerate(trained.classes)}
    )
    model.config.update({**labels, _OWN_ENTRY: meta})
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    width, height = resize["scale"]
    by_edge = dict(shortest_edge=min(width, height), longest_edge=max(width, height))
    size = by_edge if resize.get("keep_ratio") else dict(width=width, height=height)
    (folder / "preprocessor_config.json").write_text(
        json.dumps(dict(trained.model_cfg["processor"], size=size), indent=2)
    )
