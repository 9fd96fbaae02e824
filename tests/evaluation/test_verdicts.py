"""The survey, the warnings and the report, with a detector that finds bright squares by a rule."""

import html
import json
import re
from functools import partial

import numpy as np
import pytest
from miniatures import save_image
from PIL import Image
from runs import THIN_DETECTOR
from scipy import ndimage

import mmda
from mmda.cli.main import main
from mmda.data.annotations import Box, Record
from mmda.deploy.prediction import Prediction
from mmda.evaluation.finished import FinishedRun, Images
from mmda.evaluation.scenes import Scene, predict
from mmda.evaluation.survey import take_survey
from mmda.evaluation.verdict import signs_of_failure
from mmda.report import run as report

CLASSES = ["<red>", "green"]


def squares(image, sides=(8, 22), score=0.97, guesses=3, guess_score=0.2, every=1):
    """Each channel's patches are a class. Those of the right size score well, and a few guesses score badly."""
    rng, rows = np.random.default_rng(int(image[:, : image.shape[1] // 2].sum())), []
    for label in range(len(CLASSES)):
        for down, across in ndimage.find_objects(ndimage.label(image[..., label] > 128)[0])[::every]:
            fits = sides[0] <= down.stop - down.start <= sides[1]
            rows.append(
                [across.start, down.start, across.stop, down.stop, score - rng.random() / 20 if fits else 0.06, label]
            )
    for x, y in rng.integers(50, size=(guesses, 2)):
        rows.append([x, y, x + 9, y + 9, guess_score * rng.uniform(0.5, 1), rng.integers(2)])
    return np.array(rows, float).reshape(-1, 6)


def write_squares(folder, classes=(0, 1)):
    rng, records = np.random.default_rng(0), []
    for number in range(12):
        pixels, record = np.zeros((128, 128, 3), np.uint8), Record(str(save_image(folder / f"<i>{number}.png")))
        for x, y in ((x, y) for x in range(4, 120, 20) for y in range(4, 120, 20) if rng.random() < 0.6):
            pixels[y : y + 12, x : x + 12, label := rng.choice(classes)] = 255
            record.boxes.append(Box(CLASSES[label], x, y, x + 12, y + 12))
        Image.fromarray(pixels).save(record.path)
        records.append(record)
    return Images([dict(img_path=record.path) for record in records], records, [str(folder)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory, fog):
    options = dict(pair.split("=") for pair in THIN_DETECTOR)
    changes = {key: json.loads(value) for key, value in options.items()} | dict(pretrained=None)
    data = dict(source=fog / "clear/train.json", target=fog / "foggy/train", labels=fog / "foggy/test.json")
    return mmda.detect(
        **data, network="resnet", work_dir=tmp_path_factory.mktemp("run"), smoke=True, cfg_options=changes
    )


@pytest.fixture(scope="module")
def rule(trained):
    """Makes a predictor whose network is `squares` with some settings."""
    model = FinishedRun(trained.work_dir).trained

    def make(**settings):
        predictor = mmda.Predictor(model)
        predictor.classes, predictor.names, predictor.facts = CLASSES, dict(enumerate(CLASSES)), {}
        predictor.network.resize = dict(scale=(128, 128), keep_ratio=True)
        predictor.network.fitted = predictor.network.unscaled = lambda images: list(
            map(partial(squares, **settings), images)
        )
        return predictor

    return make


@pytest.fixture
def run(trained, rule, tmp_path):
    run = FinishedRun(trained.work_dir)
    run.is_smoke, run.labels, run.test, run.unadapted = False, None, None, rule()
    run.target = run.trained_on = write_squares(tmp_path)
    return run


def test_detect_stores_cuts_that_the_export_keeps_and_evaluate_uses(trained, fog, tmp_path, capsys):
    cuts = trained.predictor.facts["cuts"]
    assert list(cuts) == trained.predictor.classes and trained.predictor.facts["survey"]["labelled_images"]
    assert str(fog) not in json.dumps(trained.predictor.facts)
    trained.export(tmp_path / "out", onnx=False)
    assert mmda.Predictor(tmp_path / "out")(fog / "foggy/test/0000.png")[0].cuts == cuts
    capsys.readouterr()
    main(["evaluate", str(tmp_path / "out"), str(fog / "foggy/test.json"), "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["metrics"] == mmda.evaluate(trained, fog / "foggy/test.json").metrics
    assert {name: own["cut"] for name, own in printed["classes"].items()} == cuts


@pytest.mark.parametrize(("scale", "is_mirrored"), [(1, False), (0.75, True), (2, False)])
def test_a_views_boxes_come_back_to_their_places(scale, is_mirrored, rule):
    pixels = np.zeros((96, 128, 3), np.uint8)
    pixels[32:44, 40:52, 0] = 255
    (found,) = predict(rule(guesses=0, sides=(1, 99)), [Scene("", pixels)], None, scale, is_mirrored)
    assert isinstance(found, Prediction) and found.detections[0].box == pytest.approx((40, 32, 52, 44), abs=0.7)


@pytest.mark.parametrize(
    ("settings", "signs"),
    [
        ({}, set()),
        (dict(score=0.55, guess_score=0.1), set()),
        (dict(score=0.12, guess_score=0.1), {"nothing"}),
        (dict(sides=(0, 0), guesses=12, guess_score=0.9), {"unstable"}),
        (dict(guesses=90, guess_score=0.55), {"flood"}),
        (dict(every=5), {"collapse"}),
        (dict(sides=(20, 30), guess_score=0.4), {"scale"}),
        (dict(sides=(4, 7), guess_score=0.4), {"scale"}),
    ],
)
def test_each_kind_of_failure_has_its_sign(settings, signs, run, rule):
    run.predictor = rule(**settings)
    if settings.get("score") == 0.55 or "scale" in signs:
        run.unadapted = run.predictor
    found = {sign.kind for sign in signs_of_failure(take_survey(run))}
    assert found >= signs if signs else not found


def test_a_model_that_lost_its_steadiness_or_began_with_guesses_has_a_sign(run, rule):
    run.predictor = rule(guesses=12, guess_score=1)
    (sign,) = signs_of_failure(take_survey(run))
    assert sign.is_grave and "less steady" in sign.text

    run.predictor, run.unadapted = rule(), rule(score=0.45, guesses=20, guess_score=0.3)
    assert [sign.kind for sign in signs_of_failure(take_survey(run))] == ["guesses"]


def page_of(run, monkeypatch):
    monkeypatch.setattr(report, "FinishedRun", lambda *_: run)
    page = report.write_report(run.work_dir).read_text()
    assert "<red>" not in page and "<i>" not in page and page.count("src=") == page.count('src="data:')
    return html.unescape(re.sub(r'src="[^"]*"', "", page))


def test_the_report_without_labels_names_an_absent_class(run, rule, tmp_path, monkeypatch, capsys):
    run.predictor, run.trained_on = rule(), write_squares(tmp_path, classes=[1])
    page = page_of(run, monkeypatch)
    assert "sure box of <red>" in page and "sure box of <red>" in capsys.readouterr().err
    assert all(part in page for part in ("What adapting changed", "least sure of", "The choice of teacher", "suggest"))


def test_the_report_with_labels_says_that_adapting_did_harm(run, rule, monkeypatch):
    run.predictor, run.test = rule(every=2), run.target
    page = page_of(run, monkeypatch)
    assert "Finds 5 in 10 objects; no box is false." in page and "Adapting made the model worse." in page
    assert all(part in page for part in ("Precision against recall", "mistakes for what", "0 false, "))
