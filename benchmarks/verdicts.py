"""What a run tells its user without target labels: its cuts against the best ones, and its warnings.

It reads the default runs that defaults.py left in WORK_DIR. The failing runs continue the burn-in of pbc -> bccd.
"""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from defaults import PAIRS, add_recipe_argument, recipe_of
from PIL import Image

import mmda
from mmda.data import formats
from mmda.evaluation.boxes import Truth
from mmda.evaluation.finished import FinishedRun
from mmda.evaluation.survey import take_survey
from mmda.evaluation.verdict import signs_of_failure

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
        changes |= {"optim_wrapper.optimizer.lr": 0.004}
    elif kind == "wrong_scale":
        images = mosaics(images, folder.with_name("mosaics"))
    else:
        content = json.loads((target / "train.json").read_text())
        platelet = next(category["id"] for category in content["categories"] if category["name"] == "platelet")
        with_one = {box["image_id"] for box in content["annotations"] if box["category_id"] == platelet}
        images = [target / image["file_name"] for image in content["images"] if image["id"] not in with_one]
    if not (folder / "results.json").exists():
        # The zoom is given, since `detect` would otherwise find the mosaics' scale.
        options = dict(zoom=1, public_detector="none", cfg_options=changes, resume=True)
        mmda.detect(source / "train.json", images, work_dir=folder, **options)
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


def measure(folder: Path, test: Path | None) -> dict[str, Any]:
    run = FinishedRun(folder)
    start = time.process_time()
    survey = take_survey(run)
    assert survey
    result = dict(seconds=round(time.process_time() - start), signs=[sign.kind for sign in signs_of_failure(survey)])
    return result | (f1_scores(run.predictor, survey.cuts, test) if test else {}) | dict(survey=asdict(survey))


def f1_scores(predictor: Any, cuts: dict[str, float], test: Path) -> dict[str, float]:
    """The classes' mean F1 at ``cuts``, at 0.5, at the best single cut, and at each class's best cut."""
    labels = formats.read(test)
    rankings = Truth.of(labels, predictor.classes).rankings(list(predictor.stream(predictor.items(labels))))
    rankings = {name: ranking for name, ranking in rankings.items() if ranking.objects.any()}
    curves = np.array([ranking.f1_at(np.arange(100) / 100) for ranking in rankings.values()])
    scores = dict(
        at_cuts=np.mean([ranking.f1_at(np.array([cuts[name]])) for name, ranking in rankings.items()]),
        at_half=curves[:, 50].mean(),
        best_single=curves.mean(0).max(),
        best_of_each=curves.max(1).mean(),
    )
    return {key: round(100 * float(score), 1) for key, score in scores.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"))
    parser.add_argument("--runs", nargs="+", choices=[*PAIRS, *FAILURES], default=[*PAIRS, *FAILURES])
    add_recipe_argument(parser)
    args = parser.parse_args()
    data, work_dir = args.data.absolute(), args.work_dir.absolute()
    for name in args.runs:
        if name in PAIRS:
            result = measure(work_dir / f"{name}_0/default", data / PAIRS[name][1] / "test.json")
        else:
            with recipe_of(args):
                result = measure(failing_run(name, data, work_dir), None)
        print(json.dumps(dict(run=name, **result)), flush=True)
