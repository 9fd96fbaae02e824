"""What the report says about a counter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmda.data.annotations import Record, narrowed
from mmda.deploy.outputs.drawing import count_text, drawn
from mmda.deploy.outputs.images import shrunk_pixels
from mmda.deploy.prediction import Prediction
from mmda.evaluation.counts import score_counts
from mmda.evaluation.doubt import doubts
from mmda.evaluation.finished import FinishedRun, Images
from mmda.evaluation.result import Evaluation
from mmda.evaluation.survey import SHOWN
from mmda.evaluation.wording import headline, number, typical_error, with_interval
from mmda.report import parts
from mmda.report.figures import chart
from mmda.report.page import Alert, Answer, Findings, Picture, Section
from mmda.report.parts import AFTER, BEFORE, PICTURE_SIDE
from mmda.sampling import evenly

_SURVEYED_IMAGES = 48
_MOST_UNFAMILIAR, _FEWEST_IMAGES = 0.25, 5
_QUESTION = "Is it good enough?"


def counter_findings(run: FinishedRun) -> Findings:
    findings, faults = Findings(), list[str]()
    found: list[Prediction] = []
    evaluation = None
    if run.test:
        found, evaluations = _score(run, run.test, findings)
        evaluation, before = evaluations[AFTER], evaluations.get(BEFORE)
        faults += _no_better_than_a_constant(evaluation.metrics["R2"], evaluation.images, "test")
        if before and (before.metrics["MAE"] or 0) < evaluation.intervals.get("MAE", (0, 0))[0]:
            faults.append("Its errors on the test images are larger than before adapting.")
    elif held_out := run.predictor.facts.get("held_out"):
        faults += _no_better_than_a_constant(_cross_validated(held_out, findings), len(held_out["truth"]), "held-out")
    else:
        details = "Without test labels there is no score. For one, count 20 other images:"
        findings.answers.append(Answer(_QUESTION, "Unknown.", details, parts.evaluate_command(run)))
    if images := run.target or (None if run.test else run.trained_on):
        found = _unlabelled(run, images, findings)
    if (flagged := sum(prediction.is_unfamiliar for prediction in found)) > _MOST_UNFAMILIAR * len(found):
        faults.append(f"{flagged} of {len(found)} images are unlike the labelled ones, so their counts may be far off.")
    if faults and not run.is_smoke:
        findings.alert = Alert("The counts are probably unreliable.", faults, True)
    findings.answers += [_trust_answer(found, evaluation), _label_answer(run, found)]
    return findings


def _no_better_than_a_constant(explained: float | None, images: int, kind: str) -> list[str]:
    if explained is None or explained > 0 or images < _FEWEST_IMAGES:
        return []
    return [f"On the {kind} images, it does no better than always giving their mean count."]


def _score(run: FinishedRun, test: Images, findings: Findings) -> tuple[list[Prediction], dict[str, Evaluation]]:
    items, records, _ = parts.scored_images(test)
    models = {title: model for title, model in {BEFORE: run.unadapted, AFTER: run.predictor}.items() if model}
    found = {title: list(model.stream(items)) for title, model in models.items()}
    evaluations = {
        title: score_counts(own, records, None, parts.resamples(run), run.predictor.classes)
        for title, own in found.items()
    }
    final = evaluations[AFTER]
    error = with_interval(final.metrics, final.intervals, "MAE")
    details = f"The mean absolute error {AFTER} is {error}, on {final.images} test images."
    if BEFORE in evaluations:
        details += f" Before, it was {number(evaluations[BEFORE].metrics['MAE'], 'MAE')}."
    findings.answers.append(Answer(_QUESTION, headline(final), details))

    records, _ = narrowed(records, run.predictor.classes)
    truth = [record.objects for record in records]
    counts = {title: [prediction.count or 0 for prediction in own] for title, own in found.items()}
    worst = np.argsort(-np.abs(np.subtract(counts[AFTER], truth)), kind="stable")[:SHOWN]
    findings.sections += [
        *parts.score_sections(evaluations, test),
        _scatter(f"{len(items)} test images", truth, counts),
        _gallery(run, "The worst test images", "", [(items[i], found[AFTER][i], records[i]) for i in worst]),
    ]
    return found[AFTER], evaluations


def _cross_validated(held_out: dict[str, Any], findings: Findings) -> float | None:
    """Adds the errors on the labelled images, and returns the share of their variance that the model explains."""
    truth, predicted = np.array(held_out["truth"], float), np.array(held_out["predicted"], float)
    details = (
        f"Estimated on your {len(truth)} labelled images, by copies of the model that each learnt from half of them, "
        "so it may well do better. For a firmer score, count 20 others and give them to mmda evaluate."
    )
    findings.answers.append(Answer(_QUESTION, typical_error(np.abs(predicted - truth).mean(), truth.mean()), details))
    findings.sections.append(
        _scatter(f"{len(truth)} labelled images", truth.tolist(), {"held out": predicted.tolist()})
    )
    return 1 - np.mean((predicted - truth) ** 2) / truth.var() if truth.var() else None


def _unlabelled(run: FinishedRun, images: Images, findings: Findings) -> list[Prediction]:
    items = evenly(images.items, SHOWN if run.is_smoke else _SURVEYED_IMAGES)
    found = list(run.predictor.stream(items))
    if run.unadapted and not run.test:
        before, after = ([p.count or 0 for p in own] for own in (run.unadapted.stream(items), found))
        text = f"On {len(items)} images, the mean count went from {np.mean(before):.1f} to {np.mean(after):.1f}."
        figure = chart("Counts", {"an image": (before, after)}, BEFORE, AFTER, points=True, diagonal=True)
        findings.sections.append(Section("What adapting changed", text, charts=[figure]))
    if (doubt := doubts(found)).any():
        title, text = "The images that it is least sure of", "Unfamiliar images come first, then the widest intervals."
    else:
        title, text = "Examples", ""
    shown = np.argsort(-doubt, kind="stable")[:SHOWN]
    findings.sections.append(_gallery(run, title, text, [(items[i], found[i], None) for i in shown]))
    return found


def _scatter(title: str, truth: list[float], counts: dict[str, list[float]]) -> Section:
    series = {name: (truth, own) for name, own in counts.items()}
    figure = chart(title, series, "true count", "predicted count", points=True, diagonal=True)
    return Section("Predicted against true counts", charts=[figure])


def _gallery(
    run: FinishedRun, title: str, text: str, shown: Sequence[tuple[dict, Prediction, Record | None]]
) -> Section:
    classes, gallery = run.predictor.classes, []
    for item, prediction, record in shown:
        caption = f"{Path(prediction.path).name}: counted {count_text(prediction.count or 0, prediction.interval)}"
        caption += f", true {record.objects:g}" if record else ""
        caption += "; unlike the labelled images" * prediction.is_unfamiliar
        pixels = shrunk_pixels(run.predictor.picture(item), PICTURE_SIDE)
        gallery.append(Picture.of(drawn(prediction, pixels, classes, captions=False), caption))
    marks = "A dot marks each counted object." if shown[0][1].points is not None else "This model gives only a number."
    legend = parts.legend(classes, classes) if len(classes) > 1 and shown[0][1].points is not None else {}
    return Section(title, f"{text} {marks}".strip(), legend=legend, gallery=gallery)


def _trust_answer(found: Sequence[Prediction], evaluation: Evaluation | None) -> Answer:
    question = "How far can I trust one count?"
    if not found or not found[0].interval:
        return Answer(question, "This model gives no interval.", "The default method of mmda count does.")
    middle = sorted(found, key=lambda prediction: prediction.count or 0)[len(found) // 2]
    details = "mmda predict --intervals gives each image a range that should hold the truth 9 times in 10."
    if evaluation and (coverage := evaluation.metrics.get("coverage")) is not None:
        details += f" On the test images, {coverage:.0f}% did."
    return Answer(question, f"A typical one is {count_text(middle.count or 0, middle.interval)}.", details)


def _label_answer(run: FinishedRun, found: Sequence[Prediction]) -> Answer:
    has_points = bool(found) and found[0].points is not None
    answer = "More images, by correcting its points." if has_points else "More images, by clicking on each object."
    details = "Add them to mmda count as --labels. Points teach it more than totals do. This picks ten varied images:"
    return Answer("What do I label next?", answer, details, parts.suggest_command(run))
