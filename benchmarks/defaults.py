"""`detect` with no option, and from a user's own model, on real pairs, scored by pycocotools on the test sets.

DATA has a folder for each domain, with images/{train,test} and {train,test}.json. Finished runs are reused.
"""

import argparse
import contextlib
import io
import itertools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from default_rows import DETR, HARMFUL, ROWS, request
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from true_boxes import true_boxes_per_view

import mmda
from mmda.api.recipes import TrainingOptions
from mmda.patching import replaced
from mmda.report.run import logged_curves

PAIRS = dict(
    fog=("roads/simulator", "roads/fog"),
    drawn=("art/photo", "art/drawn"),
    night=("drone/day", "drone/night"),
    bccd=("blood/pbc", "blood/bccd"),
    fluorescence=("nuclei/stained", "nuclei/fluorescence"),
    stained=("nuclei/fluorescence", "nuclei/stained"),
)


def coco_scores(predictor: Any, labels: Path, only_ap50: bool = False) -> dict[str, float]:
    """With no limit on an image's boxes. pycocotools takes minutes for all thresholds on a crowded mosaic."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(labels))
        truth.dataset.setdefault("info", {})
        images, categories = list(truth.imgs.values()), {category["name"]: i for i, category in truth.cats.items()}
        predictions = predictor([labels.parent / image["file_name"] for image in images])
        results = [
            dict(image_id=image["id"], category_id=categories[name], score=score, bbox=[x1, y1, x2 - x1, y2 - y1])
            for image, prediction in zip(images, predictions, strict=True)
            for name, score, (x1, y1, x2, y2) in prediction.detections
        ]
        if not results:
            return dict(AP50=0, AP=0)
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.params.maxDets, evaluation.params.areaRng = [100_000], evaluation.params.areaRng[:1]
        evaluation.params.iouThrs = evaluation.params.iouThrs[: 1 if only_ap50 else None]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"][:, :, :, 0, -1], 0)
    scores = dict(AP50=precision[0].mean()) | ({} if only_ap50 else dict(AP=precision.mean()))
    return {name: round(100 * float(score), 1) for name, score in scores.items()}


def measure(row: str, pair: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    source, target = (args.data.absolute() / domain for domain in PAIRS[pair])
    runs, start = args.work_dir.absolute() / f"{pair}_{seed}", time.perf_counter()
    options = request(row, source, target, runs, seed)
    options["cfg_options"] = schedule_of(args) | options.get("cfg_options", {})
    with recipe_of(args):
        run = mmda.detect(**options, seed=seed, work_dir=runs / row, resume=True)
    result: dict[str, Any] = dict(row=row, pair=pair, seed=seed, minutes=round((time.perf_counter() - start) / 60, 1))
    result |= coco_scores(run.predictor, target / "test.json")
    if row == "default":
        burn_in = mmda.Predictor(run, weights=runs / "default/burn_in/model.pth")
        result["before"] = coco_scores(burn_in, target / "test.json")
    if row == "detr":
        result["before"] = coco_scores(mmda.Predictor(DETR, classes=["car"]), target / "test.json")
    curves = {name: values for name, (_, values) in logged_curves(runs / row / "adapt").items()}
    if "pseudo_boxes" in curves:
        boxes = curves["pseudo_boxes"][-1], true_boxes_per_view(run.work_dir, target / "train.json")
        result["pseudo_and_true_boxes"] = np.round(boxes, 1).tolist()
    if "selection/chosen_iteration" in curves:
        result["chosen_iteration"] = curves["selection/chosen_iteration"][-1]
    if row in HARMFUL:
        checks = [run.results["stages"]["burn_in"]["metrics"]["AP50"], *curves["AP50"]]
        result |= dict(checks=np.round(checks, 1).tolist(), delivered=round(run.metrics["AP50"], 1))
    return result


def add_recipe_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu-recipe", action="store_true", help="on a GPU, keep a CPU's sizes and schedules")


def add_schedule_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "in place of the default's; with an ADAPT of 0, the burn-in is scored"
    parser.add_argument("--steps", nargs=2, type=int, metavar=("BURN_IN", "ADAPT"), help=meaning)


def schedule_of(args: argparse.Namespace) -> dict[str, Any]:
    """The teacher's average keeps its length as a share of adaptation."""
    if not args.steps:
        return {}
    burn_in, adapt = args.steps
    later = {"train_cfg.max_iters": adapt, "ema_decay": 1 - 4 / adapt} if adapt else {"stages.adapt": None}
    return {"stages.burn_in.train_cfg.max_iters": burn_in, **later}


def recipe_of(args: argparse.Namespace) -> contextlib.AbstractContextManager:
    return replaced(TrainingOptions, "on_gpu", False) if args.cpu_recipe else contextlib.nullcontext()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"))
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=["default"], help="a row's starting model comes first"
    )
    parser.add_argument("--pairs", nargs="+", choices=list(PAIRS), default=list(PAIRS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    add_recipe_argument(parser)
    add_schedule_argument(parser)
    args = parser.parse_args()
    for seed, pair, row in itertools.product(args.seeds, args.pairs, args.rows):
        print(json.dumps(measure(row, pair, seed, args)), flush=True)
