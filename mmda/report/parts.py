"""What the reports of both tasks share."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from mmda.deploy.outputs.drawing import colour_of
from mmda.evaluation.finished import FinishedRun, Images
from mmda.evaluation.result import Evaluation
from mmda.evaluation.wording import class_table, metric_table
from mmda.report.page import Section
from mmda.sampling import evenly

BEFORE, AFTER = "before adapting", "after adapting"
PICTURE_SIDE = 640
_SCORED_IMAGES, _RESAMPLES, _SMOKE_RESAMPLES = 200, 500, 20
_NAMED_PATHS = 3


def scored_images(test: Images) -> Images:
    return test._replace(items=evenly(test.items, _SCORED_IMAGES), records=evenly(test.records, _SCORED_IMAGES))


def resamples(run: FinishedRun) -> int:
    return _SMOKE_RESAMPLES if run.is_smoke else _RESAMPLES


def score_sections(evaluations: dict[str, Evaluation], test: Images) -> list[Section]:
    final = evaluations[AFTER]
    titles = {AFTER: "The model"} if len(evaluations) == 1 else {title: title.capitalize() for title in evaluations}
    text = f"On {final.images} test images. In brackets is each score's 95% interval, given so few images."
    if final.images < len(test.items):
        text += f" mmda evaluate scores all {len(test.items)}."
    table = metric_table({titles[title]: evaluation for title, evaluation in evaluations.items()})
    if len(final.classes) < 2:
        return [Section("Scores", text, table, notes=final.notes)]
    return [Section("Scores", text, table), Section("Per class", table=class_table(final), notes=final.notes)]


def legend(classes: Sequence[str], shown: Sequence[str] | set[str]) -> dict[str, str]:
    return {name: colour_of(name, classes) for name in classes if name in shown}


def suggest_command(run: FinishedRun) -> str:
    paths = run.target.paths if run.target else []
    images = [_short(path) for path in paths] if 0 < len(paths) <= _NAMED_PATHS else ["IMAGES"]
    return _command("suggest", *images, "--model", _short(run.work_dir), "--k", "10", "--out", "to_label/")


def evaluate_command(run: FinishedRun) -> str:
    return _command("evaluate", _short(run.work_dir), "LABELLED")


def _command(*words: str) -> str:
    return shlex.join(["python", "-m", "mmda", *words])


def _short(path: str | os.PathLike) -> str:
    """From the folder that the run was started in, if it lies under that. It never looks like an option."""
    path = Path(path).absolute()
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return f"./{name}" if name.startswith("-") else name
