"""``report.html``, from what a run left in its work directory."""

import io
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from mmda.engine.workdir import REPORT, run_files
from mmda.errors import InputError
from mmda.evaluation.finished import FinishedRun
from mmda.report.counter import counter_findings
from mmda.report.detector import detector_findings
from mmda.report.page import Findings, page_text
from mmda.report.training import STAGES, logged_curves, stage_scores, teacher_section, training_section

_SMOKE = "The smoke run worked. After so few iterations, its scores mean nothing."


def write_report(work_dir: Path, overwrite: bool = False, device: str | None = None) -> Path:
    """Any sign that the run has failed is also printed, since not everyone opens the page."""
    run, classes = FinishedRun(work_dir, device), []
    lead = _SMOKE if run.is_smoke else ""
    try:
        with redirect_stderr(io.StringIO()):  # Training has said all that there is to say about these images.
            findings = detector_findings(run) if run.predictor.task == "detect" else counter_findings(run)
        classes = run.predictor.classes
    except InputError as error:  # A config of someone else's may have no pipeline to predict with.
        findings, lead = Findings(), f"{summary(run.results)} There are no examples: {error}"
    histories = {name: logged_curves(folder) for name, folder in run.folders.items()}
    sections = [
        *findings.sections,
        *teacher_section(histories),
        training_section(run.results["stages"], histories, classes),
    ]
    page = page_text(work_dir.absolute().name, lead, sections, findings.answers, findings.alert)
    run_files(overwrite).write(work_dir / REPORT, page)
    if findings.alert:
        print("\n  ".join([f"Warning: {findings.alert.title}", *findings.alert.reasons]), file=sys.stderr)
    return work_dir / REPORT


def summary(results: dict[str, Any]) -> str:
    """One line for the terminal."""
    if results["smoke"]:
        return _SMOKE
    if not results["metrics"]:
        return "There were no test labels. The report says what can be told without them."
    name, scores = next(iter(stage_scores(results["stages"]).items()))
    stages = ", ".join(f"{score:.1f} after {STAGES.get(stage, stage)}" for stage, score in scores.items())
    return f"{name} on the test images: {stages}."
