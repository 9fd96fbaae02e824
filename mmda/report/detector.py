"""What the report says about a detector."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmda.data.matching import Ranking
from mmda.deploy.cuts import choose_cuts, cuts_text
from mmda.deploy.outputs.drawing import Canvas, drawn
from mmda.deploy.outputs.images import shrunk_pixels
from mmda.deploy.prediction import Prediction
from mmda.evaluation.boxes import Truth, score_boxes
from mmda.evaluation.finished import FinishedRun, Images
from mmda.evaluation.result import Evaluation
from mmda.evaluation.scenes import Scene, predict, scenes_of
from mmda.evaluation.survey import SHOWN, Survey, take_survey
from mmda.evaluation.verdict import signs_of_failure
from mmda.evaluation.wording import confusion_table, headline, with_interval
from mmda.report import parts
from mmda.report.figures import chart
from mmda.report.page import Alert, Answer, Findings, Picture, Section
from mmda.report.parts import AFTER, BEFORE, PICTURE_SIDE

_MARKS = {"right": "#009e73", "false": "#d55e00", "missed": "#00b7ff"}
_MOST_CURVES, _MOST_CONFUSED, _CURVE_POINTS = 10, 20, 200
_QUESTION = "Is it good enough?"


def detector_findings(run: FinishedRun) -> Findings:
    facts = run.predictor.facts
    if not (survey := Survey(**facts["survey"]) if "survey" in facts else take_survey(run)):
        return Findings()
    findings, signs = Findings(), [] if run.is_smoke else signs_of_failure(survey)
    is_grave = any(sign.is_grave for sign in signs)
    if signs:
        title = "Adaptation probably failed." if is_grave else "Check this before you use the model."
        findings.alert = Alert(title, [sign.text for sign in signs], is_grave)
    if run.test:
        evaluations = _score(run, run.test, survey, findings)
        findings.answers.append(_answer_from_scores(evaluations))
        findings.alert = _alert_from_scores(evaluations, findings.alert) if not run.is_smoke else None
    else:
        verdict = "Probably not." if is_grave else "Unknown." if signs or run.is_smoke else "No sign of failure."
        details = "Without test labels there is no score, and missed objects go unnoticed. For one, label 20 images:"
        findings.answers.append(Answer(_QUESTION, verdict, details, parts.evaluate_command(run)))
    findings.answers += [_cut_answer(survey, "cuts" in facts), _label_answer(run, survey)]
    findings.sections += _unlabelled_sections(run, survey)
    return findings


def _answer_from_scores(evaluations: dict[str, Evaluation]) -> Answer:
    final = evaluations[AFTER]
    details = f"AP50 {AFTER} is {with_interval(final.metrics, final.intervals, 'AP50')}, on {final.images} test images."
    if before := evaluations.get(BEFORE):
        details += f" Before, it was {before.metrics['AP50'] or 0:.1f}."
    return Answer(_QUESTION, headline(final), details)


def _alert_from_scores(evaluations: dict[str, Evaluation], alert: Alert | None) -> Alert | None:
    """Test labels settle what the signs only suggest."""
    final, before = evaluations[AFTER], evaluations.get(BEFORE)
    reasons, now = list(alert.reasons if alert else ()), final.metrics["AP50"] or 0
    if before and (old := before.metrics["AP50"] or 0) > max(final.intervals.get("AP50", (0, 100))[1], now + 1):
        return Alert("Adapting made the model worse.", [f"AP50 fell from {old:.1f} to {now:.1f}.", *reasons], True)
    if alert and now >= 50:
        return Alert("The test score is fair, but check this.", reasons, False)
    return alert


def _cut_answer(survey: Survey, is_stored: bool) -> Answer:
    origin = f"Chosen from the scores in {survey.images} images"
    origin += f" and the labels of {survey.labelled_images}." if survey.labelled_images else ", without labels."
    use = (
        "It is stored with the model, and mmda predict draws, counts and writes labels by it."
        if is_stored
        else "Only mmda detect stores cuts, so mmda predict chooses them again from the images that it is given."
    )
    trade = "A lower --min-score finds more objects, and more false boxes."
    return Answer("Which score do I cut at?", cuts_text(survey.cuts), f"{origin} {use} {trade}")


def _label_answer(run: FinishedRun, survey: Survey) -> Answer:
    details = "This writes ten with the model's boxes filled in. Correct them, and add them to mmda detect as --labels."
    if survey.faint and not run.is_smoke:
        details += " Add images of any class that it does not find."
    return Answer("What do I label next?", "The images that it is least sure of.", details, parts.suggest_command(run))


def _score(run: FinishedRun, test: Images, survey: Survey, findings: Findings) -> dict[str, Evaluation]:
    """Adds the sections that need labels to ``findings``."""
    (items, records, _), classes = parts.scored_images(test), run.predictor.classes
    truth = Truth([record.boxes for record in records], list(dict.fromkeys(classes)), [])
    found = {AFTER: [prediction._replace(cuts=survey.cuts) for prediction in run.predictor.stream(items)]}
    if run.unadapted:
        earlier = list(run.unadapted.stream(items))
        cuts = survey.before.get("cuts") or choose_cuts(earlier, classes)
        found = {BEFORE: [prediction._replace(cuts=cuts) for prediction in earlier], **found}
    evaluations = {title: score_boxes(own, truth, parts.resamples(run)) for title, own in found.items()}
    findings.sections += parts.score_sections(evaluations, test)

    rankings = {title: truth.rankings(own) for title, own in found.items()}
    tested = sorted(
        (n for n in truth.classes if rankings[AFTER][n].objects.any()), key=lambda n: -rankings[AFTER][n].objects.sum()
    )
    if tested:
        curves = [
            _curves(
                title.capitalize(),
                {name: own[name] for name in own if name in tested[:_MOST_CURVES]},
                evaluations[title],
            )
            for title, own in rankings.items()
        ]
        text = "A lower cut moves along a curve to the right. The dot is at the class's cut."
        findings.sections.append(Section("Precision against recall", text, charts=curves))
    if 1 < len(truth.classes) <= _MOST_CONFUSED:
        findings.sections.append(Section("What it mistakes for what", table=confusion_table(evaluations[AFTER])))

    outcomes, gallery = truth.outcomes(found[AFTER]), []
    for index in np.argsort([-len(false) - len(missed) for _, false, missed in outcomes], kind="stable")[:SHOWN]:
        (right, false, missed), prediction = outcomes[index], found[AFTER][index]
        canvas = Canvas(shrunk_pixels(run.predictor.picture(items[index]), PICTURE_SIDE), prediction.size)
        for kind, boxes in dict(
            right=[d.box for d in right], false=[d.box for d in false], missed=[b[1:5] for b in missed]
        ).items():
            for box in boxes:
                canvas.box(box, _MARKS[kind])
        caption = f"{Path(prediction.path).name}: {len(right)} right, {len(false)} false, {len(missed)} missed"
        gallery.append(Picture.of(canvas.image, caption))
    text = "A box is right if it has an object's class and an IoU of 0.5 with it. A mistake may also be the label's."
    findings.sections.append(Section("The worst test images", text, legend=_MARKS, gallery=gallery))
    return evaluations


def _curves(title: str, rankings: dict[str, Ranking], evaluation: Evaluation) -> Picture:
    series = {}
    for name, ranking in rankings.items():
        recall, precision = (100 * curve[0, :: len(ranking.scores) // _CURVE_POINTS + 1] for curve in ranking.curves())
        series[name] = recall.tolist(), precision.tolist()
    scores = [evaluation.classes[name] for name in rankings]
    dots = [(own["recall"], np.nan if own["precision"] is None else own["precision"]) for own in scores]
    return chart(title, series, "recall: objects found, %", "precision: boxes right, %", dots=dots, limits=(0, 102))


def _unlabelled_sections(run: FinishedRun, survey: Survey) -> list[Section]:
    assert run.trained_on
    items, classes, sections = run.trained_on.items, run.predictor.classes, []
    names: set[str] = set()

    def pictures(scenes: Sequence[Scene], found: Sequence[Prediction], title: str = "") -> list[Picture]:
        names.update(box.name for prediction in found for box in prediction.confident())
        return [_picture(scene, prediction, classes, title) for scene, prediction in zip(scenes, found, strict=True)]

    def scenes_at(positions: Sequence[int]) -> list[Scene]:
        return scenes_of(run.predictor, [items[index] for index in positions if index < len(items)])

    if (change := survey.before) and run.unadapted:
        scenes = scenes_at(change["changed"])
        before = pictures(scenes, predict(run.unadapted, scenes, change["cuts"]), BEFORE)
        after = pictures(scenes, predict(run.predictor, scenes, survey.cuts), AFTER)
        table = [["Boxes an image", BEFORE.capitalize(), AFTER.capitalize()]]
        table += [[name, f"{old:.1f}", f"{new:.1f}"] for name, (old, new) in change["boxes"].items() if old or new]
        text = f"On {change['images']} of the images that it adapted to, each model at its own cuts."
        if change["kept"] is not None:
            text += f" It has kept {change['kept']:.0%} of the boxes that it was sure of."
        text += " The images below changed most."
        rows = list(map(list, zip(before, after, strict=True)))
        sections.append(Section("What adapting changed", text, table, rows=rows, legend=parts.legend(classes, names)))

    names.clear()
    scenes = scenes_at(survey.least_sure)
    gallery = pictures(scenes, predict(run.predictor, scenes, survey.cuts))
    text = f"Of {survey.images} images, these have the most boxes with scores near the cut."
    if survey.repeated is not None:
        text += (
            f" Over all, {survey.repeated:.0%} of its boxes come back when an image is mirrored and shrunk a little."
        )
    sections.append(
        Section("The images that it is least sure of", text, legend=parts.legend(classes, names), gallery=gallery)
    )
    return sections


def _picture(scene: Scene, prediction: Prediction, classes: Sequence[str], title: str) -> Picture:
    pixels = scene.view(min(PICTURE_SIDE / max(scene.size), 1)).pixels
    boxes = len(prediction.confident())
    caption = f"{', '.join(filter(None, [Path(scene.path).name, title]))}: {boxes} box{'es' * (boxes != 1)}"
    return Picture.of(drawn(prediction, pixels, classes, captions=False), caption)
