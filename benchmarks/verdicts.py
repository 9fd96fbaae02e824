"""What a run tells its user without target labels: its cuts against the best ones, and its warnings.

It reads the default runs that defaults.py left in WORK_DIR. The failing runs continue the burn-in of pbc -> bccd.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from defaults import PAIRS
from PIL import Image

import mmda

FAILURES = ("unrelated_target", "flood", "collapse", "wrong_scale", "absent_class")
_STEPS = 24


def failing_run(kind: str, data: Path, work_dir: Path) -> Path:
    source, target = (data / domain for domain in PAIRS["bccd"])
    folder, images = work_dir / "failures" / kind, sorted((target / "images/train").iterdir())
    changes: dict[str, Any] = {
        "stages.burn_in": None,
        "load_from": str(work_dir / "bccd_0/default/burn_in/model.pth"),
        "train_cfg.max_iters": _STEPS,
        "param_scheduler": None,
        "selection": None,  # It would undo a flood or a collapse.
        "ema_decay": 0.8,
    }
    if kind == "unrelated_target":
        images = sorted((data / "art/drawn/images/train").iterdir())
    elif kind == "flood":
        changes |= {"model.pseudo_threshold": 0.06, "model.uncertain_above": None, "ema_decay": 0.5}
    elif kind == "collapse":
        changes |= {"model.pseudo_threshold": 0.998, "model.uncertain_above": None, "model.objectives.sup": None}
        changes |= {"optim_wrapper.optimizer.lr": 0.002}
    elif kind == "wrong_scale":
        images = mosaics(images, folder.with_name("mosaics"))
    else:
        content = json.loads((target / "train.json").read_text())
        platelet = next(category["id"] for category in content["categories"] if category["name"] == "platelet")
        with_one = {box["image_id"] for box in content["annotations"] if box["category_id"] == platelet}
        images = [target / image["file_name"] for image in content["images"] if image["id"] not in with_one]
    if not (folder / "results.json").exists():
        mmda.detect(source / "train.json", images, work_dir=folder, cfg_options=changes, resume=True)
    return folder


def mosaics(images: list[Path], folder: Path, side: int = 4) -> list[Path]:
    """Images of the same size that each show ``side`` x ``side`` others, as at a lower magnification."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, (width, height) = np.random.default_rng(0), Image.open(images[0]).size
    paths = [folder / f"{number}.png" for number in range(48)]
    for path in paths:
        mosaic = Image.new("RGB", (side * width, side * height))
        for place, index in enumerate(rng.choice(len(images), side**2, replace=False)):
            mosaic.paste(Image.open(images[index]), (place % side * width, place // side * height))
        mosaic.reduce(side).save(path)
    return paths
