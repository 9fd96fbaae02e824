"""Learning from the boxes that another model wrote to a file."""

import json

import pytest
from building import FOG_CCTF, model_and_batch, stage_config, teacher_finds

from mmda.api.label_cuts import own_cut
from mmda.api.public_detector import matching_classes
from mmda.cli.main import main
from mmda.data import formats
from mmda.detection.step import WEAK, Step
from mmda.engine.config import read_config
from mmda.errors import InputError
from mmda.report.run import logged_curves


@pytest.fixture
def predictions(fog, tmp_path):
    names = sorted(path.name for path in (fog / "foggy/train").iterdir())
    boxes = [
        dict(image_id=image, category_id=category, bbox=[44, 20, 40, 30], score=score)
        for image in range(len(names))
        for category, score in ((7, 0.9), (8, 0.2))
    ]
    categories = [dict(id=7, name="Triangle"), dict(id=8, name="disc")]
    images = [dict(id=image, file_name=name) for image, name in enumerate(names)]
    (tmp_path / "found.json").write_text(json.dumps(dict(images=images, categories=categories, annotations=boxes)))
    return tmp_path / "found.json"


def test_a_files_confident_boxes_replace_the_teachers(fog, predictions):
    target = dict(_use_="labelled", type="mmda.ModelLabelledImages", path="foggy/train", predictions=str(predictions))
    model, batch = model_and_batch(stage_config(FOG_CCTF, fog, **{"pair.target": target}))
    model.teacher.predict = None
    found = Step(model, batch["inputs"], batch["data_samples"]).pseudo_labels
    assert batch["data_samples"][WEAK][0].img_shape == (128, 128)
    assert found.boxes.tolist() == [[44, 20, 84, 50]] * 2 and found.labels.tolist() == [2, 2]


def test_detect_takes_predictions_but_not_true_labels(fog, predictions, tmp_path):
    flags = ["detect", "--data-root", str(fog), "--source=clear/train.json", "--target=foggy/train", "--smoke"]
    quick = [f"--work-dir={tmp_path / 'run'}", "--cfg-options", "pretrained=None"]
    main([*flags, f"--pseudo-labels={predictions}", *quick])
    assert logged_curves(tmp_path / "run/adapt")["pseudo_boxes.2"][1][0] > 0
    assert read_config(tmp_path / "run/recipe.py").selection.start_share == 0
    with pytest.raises(SystemExit, match="'score' is missing"):
        main([*flags, "--pseudo-labels=foggy/train.json", *quick])


@pytest.mark.parametrize("flags", ["--classes square", "--min-score 0.95", "--class-map Triangle= --min-score 0.5"])
def test_predictions_that_give_no_label_are_refused(fog, predictions, tmp_path, flags):
    data = ["--data-root", str(fog), "--source=clear/train.json", "--target=foggy/train", "--smoke"]
    with pytest.raises(SystemExit, match="--pseudo-labels has no box of"):
        main(["detect", *data, f"--work-dir={tmp_path / 'run'}", f"--pseudo-labels={predictions}", *flags.split()])


@pytest.mark.parametrize(("best", "chosen"), [("0.25", None), ("0.25", 0.28), ("0.9", 0.95)])
def test_a_model_that_reaches_no_cut_cannot_teach_itself(fog, predictions, best, chosen):
    predictions.write_text(predictions.read_text().replace("0.9", best))
    predicted = formats.read(predictions, images=str(fog / "foggy/train"), min_score=0)
    assert own_cut(predicted, 0.25) == 0.25
    with pytest.raises(InputError, match="sure of nothing"):
        own_cut(predicted, chosen)


@pytest.mark.parametrize("score", ["90", "-1.3", "NaN"])
def test_a_score_that_is_no_probability_is_refused(predictions, score):
    predictions.write_text(predictions.read_text().replace("0.9", score))
    with pytest.raises(InputError, match=r"annotation 1: the score \S+ is not between 0 and 1"):
        formats.read(predictions, min_score=0.5).raise_problems()


def test_a_second_teacher_adds_its_boxes_to_the_first_ones(fog, predictions):
    target = dict(_use_="labelled", type="mmda.ModelLabelledImages", path="foggy/train", predictions=str(predictions))
    options = {"pair.target": target, "model.second_teacher": [1, 2], "model.pseudo_threshold": 0.5}
    model, batch = model_and_batch(stage_config(FOG_CCTF, fog, **options))
    repeated, new, unsure = (45, 20, 84, 50, 0.9, 1), (10, 90, 30, 110, 0.8, 1), (90, 90, 110, 110, 0.2, 0)
    teacher_finds(model, [repeated, new, unsure], [])
    found = Step(model, batch["inputs"], batch["data_samples"]).pseudo_labels
    assert found.boxes.tolist() == [[44, 20, 84, 50], [10, 90, 30, 110], [44, 20, 84, 50]]
    assert found.labels.tolist() == [2, 1, 2] and found.counts == [2, 1]

    model.second_teacher = [2]  # Class 1 is now one that only the first teacher knows.
    teacher_finds(model, [repeated], [(*repeated[:4], 0.3, 1)])
    found = Step(model, batch["inputs"], batch["data_samples"]).pseudo_labels
    assert found.boxes.tolist() == [[45, 20, 84, 50], [44, 20, 84, 50]] and found.labels.tolist() == [1, 2]


def test_public_classes_are_matched_by_meaning():
    public = ["person", "car", "truck", "bus", "horse", "cell phone", "mouse"]
    own = ["Pedestrians", "Cars", "vehicle", "buses", "horses", "cell_phone", "cell"]
    expected = dict(zip(public, own[:6], strict=False))
    assert matching_classes(public, own) == expected and not matching_classes(public, ["RBC", "nucleus", "cell"])
