"""The runs that defaults.py compares, as arguments of `mmda.detect`."""

import json
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from detection_tables import CURVE, SAME_AUGMENTATION

from mmda.cli.main import main

DETR = "facebook/detr-resnet-50"
PUBLISHED = ("mean_teacher", "adaptive_teacher", "cmt", "cctf", "aldi")
_THRESHOLD = "stages.adapt.model.pseudo_threshold"
_IGNORE_NOTHING = {"stages.adapt.model.uncertain_above": None}
# These two groups go on from the default's burn-in, with no public detector.
ABLATIONS: dict[str, dict[str, Any]] = dict(
    no_public={},
    unbounded={_THRESHOLD: dict(type="mmda.AdaptiveThreshold", limits=(0.3, 0.9))},
    no_ignoring=_IGNORE_NOTHING,
    no_vote={"stages.adapt.model.detector.test_cfg.rcnn.vote_iou": None},
    no_mean={"selection.start_share": 0},
)
HARMFUL: dict[str, dict[str, Any]] = dict(
    flood={_THRESHOLD: 0.1, **_IGNORE_NOTHING},
    fast_flood={_THRESHOLD: 0.3, "ema_decay": 0.8, **_IGNORE_NOTHING},
    starved={_THRESHOLD: 0.99, "ema_decay": 0.8, **_IGNORE_NOTHING},
    high_rate={"optim_wrapper.optimizer.lr": 0.02},
    noisy_labels={"stages.adapt.model.label_noise": 0.9},
)
# These parts shape the burn-in too. AdamW has rates of its own, half of Muon's.
RETRAINED_ABLATIONS: dict[str, dict[str, Any]] = dict(
    no_crops={"train_dataloader.dataset.random.crop": None},
    no_layer_norm={"detector.neck.norm_cfg": None},
    unweighted={f"detector.rpn_head.{loss}.loss_weight": 1.0 for loss in ("loss_cls", "loss_bbox")},
    adamw={
        "optim_wrapper.optimizer.type": "AdamW",
        "optim_wrapper.optimizer.lr": 4e-4,
        "stages.burn_in.optim_wrapper.optimizer.lr": 1e-3,
    },
)
OWN_MODEL = ("source_only", "no_source", "fine_tune", "ten_labels", "ten_suggested", "detr")
# The default's model, fine-tuned on ten images with boxes of one class. The second row's file names the others too.
ONE_CLASS = ("one_class", "others_as_background")
ROWS = ("default", *ABLATIONS, *RETRAINED_ABLATIONS, "resnet", "oracle", *OWN_MODEL, *ONE_CLASS, *PUBLISHED, *HARMFUL)
_BURN_IN_OF = dict(cmt="adaptive_teacher", aldi="mean_teacher")


def request(row: str, source: Path, target: Path, runs: Path, seed: int) -> dict[str, Any]:
    """``runs`` has a folder for each row of this pair and seed."""
    images: dict[str, Any] = dict(target=target / "images/train")
    both = dict(images, source=source / "train.json")
    alone = dict(both, public_detector="none")

    def stages_of(other: str, *names: str) -> dict[str, str]:
        return {f"stages.{name}.work_dir": str(runs / other / name) for name in names}

    if row in PUBLISHED:
        return dict(both, method=row, cfg_options=stages_of(_BURN_IN_OF.get(row, row), "burn_in"))
    if row in ABLATIONS:
        return dict(alone, cfg_options=stages_of("default", "burn_in") | ABLATIONS[row])
    if row in RETRAINED_ABLATIONS:
        return dict(alone, cfg_options=RETRAINED_ABLATIONS[row])
    if row in HARMFUL:
        return dict(alone, val=target / "test.json", cfg_options=stages_of("default", "burn_in") | HARMFUL[row] | CURVE)
    if row in ("source_only", "oracle"):
        labels = (target if row == "oracle" else source) / "train.json"
        return dict(source=labels, method="source_only", cfg_options=SAME_AUGMENTATION)
    if row in ("ten_labels", "ten_suggested"):
        ten = _suggested(target, runs) if row == "ten_suggested" else _drawn(target, seed)
        labels = _labels_of(ten, target, runs / f"{row}.json")
        return dict(both, labels=labels, cfg_options=stages_of("default", "burn_in", "adapt"))
    if row == "fine_tune":
        labels = _labels_of(_drawn(target, seed), target, runs / f"{row}.json")
        return dict(labels=labels, model=runs / "source_only", method="fine_tune")
    if row in ONE_CLASS:
        labels = _labels_of(_drawn(target, seed), target, runs / f"{row}.json")
        _keep_commonest_class(labels, names_others=row == "others_as_background")
        classes = [category["name"] for category in json.loads((target / "train.json").read_text())["categories"]]
        return dict(labels=labels, model=runs / "default", classes=classes, method="fine_tune")
    return dict(
        default=both,
        resnet=dict(alone, network="resnet"),
        no_source=dict(images, model=runs / "source_only"),
        detr=dict(images, model=DETR, classes=["car"]),
    )[row]


def _names(labels: Path) -> list[str]:
    return [Path(image["file_name"]).name for image in json.loads(labels.read_text())["images"]]


def _drawn(target: Path, seed: int) -> list[str]:
    return np.random.default_rng(seed).permutation(_names(target / "train.json"))[:10].tolist()


def _suggested(target: Path, runs: Path) -> list[str]:
    if not (out := runs / "suggested.json").exists():
        main(["suggest", str(target / "images/train"), f"--model={runs / 'default'}", "--k=10", f"--out={out}"])
    return _names(out)


def _labels_of(names: list[str], target: Path, out: Path) -> Path:
    """Write the true boxes of these training images of the target, as if a user had drawn them."""
    content = json.loads((target / "train.json").read_text())
    chosen = [image for image in content["images"] if Path(image["file_name"]).name in names]
    images = [dict(image, file_name=str(target / image["file_name"])) for image in chosen]
    boxes = [box for box in content["annotations"] if box["image_id"] in {image["id"] for image in images}]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(dict(content, images=images, annotations=boxes)))
    return out


def _keep_commonest_class(labels: Path, names_others: bool) -> None:
    content = json.loads(labels.read_text())
    kept = statistics.mode(box["category_id"] for box in content["annotations"])
    boxes = [box for box in content["annotations"] if box["category_id"] == kept]
    categories = [category for category in content["categories"] if names_others or category["id"] == kept]
    labels.write_text(json.dumps(dict(content, annotations=boxes, categories=categories)))
