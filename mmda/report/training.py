"""The sections on a run's stages and on what it logged."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmda.evaluation.wording import NAMES, number
from mmda.report.figures import Series, chart
from mmda.report.page import Picture, Section

STAGES = dict(
    burn_in="learning the source",
    pretrain="learning the source",
    generated="learning from generated images",
    adapt="adapting",
    rehearse="a trial on half of the labels",
    cross_validate="trials on halves of the labels",
    fine_tune="learning the target's labels",
    tune="learning the target's labels",
)
_STAGE_METRICS = dict(AP50="AP50", AbsDiC=NAMES["MAE"], MSE=NAMES["MSE"])
_MOST_CURVES = 10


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


def stage_scores(stages: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """For each main score, by its plain name, its value after each stage that was tested."""
    given = dict.fromkeys(key for stage in stages.values() for key in stage["metrics"])
    titles = {key: title for key, title in _STAGE_METRICS.items() if key in given} or {key: key for key in given}
    return {
        title: {name: stage["metrics"][key] for name, stage in stages.items() if key in stage["metrics"]}
        for key, title in titles.items()
    }


def teacher_section(histories: Mapping[str, Series]) -> list[Section]:
    """Why training ended with the weights that it did."""
    for history in reversed(list(histories.values())):
        if not (chosen := history.get("selection/chosen_iteration")):
            continue
        (steps, stable), (_, every) = history["selection/stable_boxes"], history["selection/all_boxes"]
        kept = chosen[1][-1]
        rows = [
            [
                f"{step:.0f}{', kept' * (step == kept)}",
                f"{whole:.0f}",
                f"{again:.0f}",
                f"{again / max(whole, 1e-9):.0%}",
            ]
            for step, again, whole in zip(steps, stable, every, strict=True)
        ]
        outcome = (
            "The last teacher was as good as any, so it was kept."
            if kept == steps[-1]
            else f"Later teachers did worse, so the one of iteration {kept:.0f} was kept."
            if kept
            else "No adapted teacher did as well as the first, so the model from before adapting was kept."
        )
        if "selection/start_share" in history:
            outcome += (
                " Its weights were then averaged with the first teacher's, to temper any mistakes that it has learnt."
            )
        text = (
            "At each check, the teacher saw the same target images twice, once mirrored and shrunk. A good one finds "
            f"many boxes, and finds them again. Boxes are weighted by their squared scores. {outcome}"
        )
        return [Section("The choice of teacher", text, [["Iteration", "Boxes", "Found again", "Share"], *rows])]
    return []


def training_section(stages: Mapping[str, Any], histories: Mapping[str, Series], classes: Sequence[str]) -> Section:
    scores = stage_scores(stages)
    table = [["Stage", *scores, "Iterations", "Minutes"]]
    for name, stage in stages.items():
        cells = [number(values.get(name)) for values in scores.values()]
        title = STAGES[name].capitalize() if name in STAGES else name
        table.append([title, *cells, str(stage["iterations"]), f"{stage['seconds'] / 60:.1f}"])
    text = "The scores are on the test images, and decide nothing in training." if scores else ""
    if "AP50" in scores:
        text += " This AP50 follows the config's ap_rule."
    charts = [figure for name, history in histories.items() for figure in _curves(name, history, classes)]
    return Section("Training", text, table, charts)


def _curves(stage: str, history: Series, classes: Sequence[str]) -> list[Picture]:
    losses = {key: curve for key, curve in history.items() if re.fullmatch(r"discriminator|loss_\w+|\w+\.loss\w*", key)}
    if len(losses) > _MOST_CURVES and "loss" in history:
        losses = {"all losses": history["loss"]}
    boxes = {name: history[f"pseudo_boxes.{i}"] for i, name in enumerate(classes) if f"pseudo_boxes.{i}" in history}
    boxes = (
        dict(sorted(boxes.items(), key=lambda pair: -sum(pair[1][1]))[:_MOST_CURVES])
        if len(boxes) > _MOST_CURVES
        else boxes
    )
    alignment = {key.split("/")[1].upper(): curve for key, curve in history.items() if key.startswith("alignment/")}
    chosen = alignment.pop("CHOSEN_EPOCH", None)
    groups = [
        ("losses", losses, "iteration", None),
        ("pseudo-boxes per image", boxes, "iteration", None),
        ("alignment", alignment, "epoch", (chosen[1][-1], "weights kept") if chosen and chosen[1][-1] else None),
        ("target AP50", {"AP50": history["AP50"]} if "AP50" in history else {}, "iteration", None),
    ]
    name = STAGES.get(stage, stage).capitalize()
    return [chart(f"{name}: {title}", series, unit, mark=mark) for title, series, unit, mark in groups if series]
