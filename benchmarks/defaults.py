"""`detect` with no option, and from a user's own model, on real pairs, scored by pycocotools on the test sets.

DATA has a folder for each domain, with images/{train,test} and {train,test}.json. Finished runs are reused.
"""

import argparse
import contextlib
import io
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mmda
from mmda.report.run import logged_curves

PAIRS = dict(
    fog=("roads/simulator", "roads/fog"),
    drawn=("art/photo", "art/drawn"),
    night=("drone/day", "drone/night"),
    bccd=("blood/pbc", "blood/bccd"),
    fluorescence=("nuclei/stained", "nuclei/fluorescence"),
    stained=("nuclei/fluorescence", "nuclei/stained"),
)
ROWS = ("default", "no_public", "source_only", "no_source", "ten_labels", "fine_tune", "oracle", "detr")
DETR = "facebook/detr-resnet-50"


def request(row: str, source: Path, target: Path, runs: Path, seed: int) -> dict[str, Any]:
    """The arguments of `mmda.detect` for a row. ``runs`` has a folder for each row of this pair and seed."""
    labelled, images = dict(source=source / "train.json"), dict(target=target / "images/train")
    burn_in_only = dict(method="source_only", cfg_options={"stages.adapt": None})
    shared = dict(
        cfg_options={f"stages.{name}.work_dir": str(runs / "default" / name) for name in ("burn_in", "adapt")}
    )
    ten = dict(labels=ten_labels(target, runs, seed))
    requests: dict[str, dict[str, Any]] = dict(
        default={**labelled, **images},
        no_public=dict(labelled, **images, public_detector="none"),
        source_only={**labelled, **burn_in_only},
        no_source=dict(images, model=runs / "source_only"),
        ten_labels={**labelled, **images, **ten, **shared},
        fine_tune=dict(ten, model=runs / "source_only", method="fine_tune"),
        oracle=dict(source=target / "train.json", **burn_in_only),
        detr=dict(images, model=DETR, classes=["car"]),
    )
    return requests[row]


def ten_labels(target: Path, runs: Path, seed: int) -> Path:
    content = json.loads((target / "train.json").read_text())
    drawn = [content["images"][i] for i in np.random.default_rng(seed).permutation(len(content["images"]))[:10]]
    images = [dict(image, file_name=str(target / image["file_name"])) for image in drawn]
    boxes = [box for box in content["annotations"] if box["image_id"] in {image["id"] for image in images}]
    runs.mkdir(parents=True, exist_ok=True)
    (runs / "ten.json").write_text(json.dumps(dict(content, images=images, annotations=boxes)))
    return runs / "ten.json"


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


def measure(row: str, pair: str, seed: int, data: Path, work_dir: Path) -> dict[str, Any]:
    (source, target), runs = (data / domain for domain in PAIRS[pair]), work_dir / f"{pair}_{seed}"
    start = time.process_time()
    run = mmda.detect(**request(row, source, target, runs, seed), seed=seed, work_dir=runs / row, resume=True)
    result = dict(row=row, pair=pair, seed=seed, core_minutes=round((time.process_time() - start) / 60, 1))
    result |= coco_scores(run.predictor, target / "test.json")
    if row in ("default", "no_public", "detr"):
        before = (
            dict(run=DETR, classes=["car"])
            if row == "detr"
            else dict(run=run, weights=runs / row / "burn_in/model.pth")
        )
        result["before"] = coco_scores(mmda.Predictor(**before), target / "test.json")
    curves = logged_curves(runs / row / "adapt")
    return result | {
        key: round(curves[key][1][-1], 1) for key in ("pseudo_boxes", "selection/chosen_iteration") if key in curves
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"))
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=["default"], help="a row's starting model comes first"
    )
    parser.add_argument("--pairs", nargs="+", choices=list(PAIRS), default=list(PAIRS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    for seed in args.seeds:
        for pair in args.pairs:
            for row in args.rows:
                print(json.dumps(measure(row, pair, seed, args.data.absolute(), args.work_dir.absolute())), flush=True)
