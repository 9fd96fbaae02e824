"""``report.html``, from what a run left in its work directory."""

import io
import json
import re
from collections import defaultdict
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope

from mmda.deploy.outputs.drawing import COLOURS, drawn
from mmda.deploy.outputs.images import shrunk_pixels
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import read_config
from mmda.engine.workdir import CONFIG, REPORT, RESULTS, WEIGHTS, run_files
from mmda.errors import InputError
from mmda.registry import DATASETS
from mmda.report.figures import Series, chart
from mmda.report.page import Picture, Section, page_text

_EXAMPLES, _SCATTERED = 4, 200


def write_report(run: Path, overwrite: bool = False) -> Path:
    results = json.loads((run / RESULTS).read_bytes())
    folders = {name: run / stage["folder"] for name, stage in results["stages"].items()}
    classes = list(read_weights(run / WEIGHTS)[1]["dataset_meta"].get("classes", ()))
    sections = _scores(results["stages"])
    # A config of someone else's may have no pipeline to predict with. The summary says if this is a smoke run.
    with suppress(InputError), redirect_stderr(io.StringIO()):
        sections += _predictions(run, folders, classes)
    charts = [figure for name, folder in folders.items() for figure in _curves(name, logged_curves(folder), classes)]
    sections.append(Section("Training", charts=charts))
    run_files(overwrite).write(run / REPORT, page_text(run.absolute().name, summary(results), sections))
    return run / REPORT


def summary(results: dict[str, Any]) -> str:
    if results["smoke"]:
        return "The smoke run worked. After so few iterations, its scores mean nothing."
    if not results["metrics"]:
        return "There were no validation labels, so there is no score. Judge the model by its example images."
    name = next(iter(results["metrics"]))
    scored = {title: stage for title, stage in results["stages"].items() if name in stage["metrics"]}
    scores = (f"{stage['metrics'][name]:.1f} after {title}" for title, stage in scored.items())
    return f"Target {name}: {', '.join(scores)}."


def _scores(stages: dict[str, Any]) -> list[Section]:
    def rows(names: list[str]) -> list[list[str]]:
        scores = [{name: f"{score:.2f}" for name, score in stage["metrics"].items()} for stage in stages.values()]
        return [[name.split("/", 1)[-1], *(stage.get(name, "") for stage in scores)] for name in names]

    names = list([*stages.values()][-1]["metrics"])
    cost = [[key, *(f"{stage[key]:.0f}" for stage in stages.values())] for key in ("iterations", "seconds")]
    table = [["", *stages], *rows([name for name in names if "/" not in name]), *cost]
    sections = [
        Section("Scores", "On the target's test images, after each stage. They decide nothing in training.", table)
    ]
    if per_class := rows([name for name in names if "/" in name]):
        sections.append(Section("Per class", table=[["AP50", *stages], *per_class]))
    return sections


def _predictions(run: Path, folders: dict[str, Path], classes: list[str]) -> list[Section]:
    first, *_, last = [*folders] * 2
    models = {f"after {name}": Predictor(run, weights=folders[name] / WEIGHTS) for name in dict.fromkeys((first, last))}
    is_detector = (final := models[f"after {last}"]).task == "detect"
    images = _shown_images(run, _EXAMPLES if is_detector else _SCATTERED)
    predictions = {title: list(model.stream(images)) for title, model in models.items()}

    def picture(title: str, prediction: Prediction, image: dict) -> Picture:
        truth = f" (true count {image['gt_count']:g})" if "gt_count" in image else ""
        return Picture.of(
            drawn(prediction, shrunk_pixels(final, image, 520), classes),
            f"{Path(prediction.path).name}, {title}{truth}",
        )

    rows = [
        [picture(title, found[i], images[i]) for title, found in predictions.items()]
        for i in range(len(images))[:_EXAMPLES]
    ]
    legend = {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(classes)}
    text = (
        "Boxes that score at least 0.5."
        if is_detector
        else "The count is in the corner, with any 90% interval. Orange shows where it comes from."
    )
    sections = [Section("Examples", text, rows=rows, legend=legend)]
    if "gt_count" in images[0]:
        truth = [image["gt_count"] for image in images]
        series: Any = {title: (truth, [p.count for p in found]) for title, found in predictions.items()}
        scatter = chart(
            f"{len(images)} test images", series, "true count", "predicted count", points=True, diagonal=True
        )
        sections.insert(0, Section("Predicted against true counts", charts=[scatter]))
    return sections


def _shown_images(run: Path, most: int) -> list[dict]:
    """Spread over the test set or, without one, over the last stage's target images."""
    cfg = read_config(run / CONFIG)
    with DefaultScope.overwrite_default_scope("mmda"):
        dataset = DATASETS.build(cfg.get("test_dataloader", cfg.train_dataloader).dataset)
    streams = getattr(dataset, "streams", {"": dataset})
    dataset = streams.get("target", [*streams.values()][-1])
    infos = (dataset.get_data_info(i) for i in range(0, len(dataset), max(len(dataset) // most, 1))[:most])
    keys = ("img_path", "roi_path", "pixels", *(["gt_count"] if "test_dataloader" in cfg else []))
    return [{key: info[key] for key in keys if key in info} for info in infos]


def logged_curves(folder: Path) -> Series:
    """Each logged value by step. After a resume, the later log replaces what it repeats."""
    values: dict[str, dict[float, float]] = defaultdict(dict)
    for file in sorted(folder.glob("*/vis_data/scalars.json")):
        for line in file.read_text().splitlines():
            with suppress(json.JSONDecodeError):  # A killed run may have left half a line.
                entry = json.loads(line)
                for key, value in entry.items():
                    values[key][entry["step"]] = value
    return {key: (sorted(points), [points[step] for step in sorted(points)]) for key, points in values.items()}


def _curves(stage: str, history: Series, classes: list[str]) -> list[Picture]:
    losses = {key: curve for key, curve in history.items() if re.fullmatch(r"discriminator|loss_\w+|\w+\.loss\w*", key)}
    boxes = {name: history[f"pseudo_boxes.{i}"] for i, name in enumerate(classes) if f"pseudo_boxes.{i}" in history}
    alignment = {key.split("/")[1].upper(): curve for key, curve in history.items() if key.startswith("alignment/")}
    chosen = alignment.pop("CHOSEN_EPOCH", None)
    selection = {key.split("/")[1].replace("_", " "): c for key, c in history.items() if key.startswith("selection/")}
    kept = selection.pop("chosen iteration", None)
    groups = [
        ("losses", losses, "iteration", None),
        ("pseudo-boxes per image", boxes, "iteration", None),
        ("alignment", alignment, "epoch", (chosen[1][-1], "weights kept") if chosen and chosen[1][-1] else None),
        ("the teacher's boxes", selection, "iteration", (kept[1][-1], "teacher kept") if kept else None),
        ("target AP50", {"AP50": history["AP50"]} if "AP50" in history else {}, "iteration", None),
    ]
    return [chart(f"{stage}: {title}", series, unit, mark=mark) for title, series, unit, mark in groups if series]
