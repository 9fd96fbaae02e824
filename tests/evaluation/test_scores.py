"""Scores, cuts and doubts, on made-up predictions."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.annotations import Point as Mark
from mmda.data.matching import Detection
from mmda.deploy.cuts import choose_cuts, cuts_for, split_scores
from mmda.deploy.outputs.coco import coco_text
from mmda.deploy.prediction import ClassCount, Point, Prediction
from mmda.errors import InputError
from mmda.evaluation.boxes import Truth, score_boxes
from mmda.evaluation.counts import score_counts
from mmda.evaluation.doubt import doubts
from mmda.evaluation.result import Evaluation
from mmda.evaluation.survey import cuts_from_labels
from mmda.evaluation.wording import as_text, headline

CLASSES = ["cat", "dog", "owl"]
CUTS = dict.fromkeys(CLASSES, 0.5)


def predicted(*detections, cuts=CUTS):
    return Prediction("", (200, 200), sorted(detections, key=lambda found: -found.score), cuts=cuts)


def square(place):
    return 20 * place, 0, 20 * place + 10, 10


def random_images(rng, images, most):
    """Whole pixels and scores of one digit, so that overlaps and scores often tie."""

    def box():
        x, y, width, height = rng.integers((0, 0, 4, 4), (14, 14, 14, 14)).tolist()
        return x, y, x + width, y + height

    def name(weights):
        return str(rng.choice(CLASSES, p=weights))

    truth = [
        [Box(name([0.7, 0.3, 0]), *box(), rng.random() < 0.15) for _ in range(rng.integers(8))] for _ in range(images)
    ]
    found = [
        predicted(
            *(Detection(name([0.8, 0.1, 0.1]), round(rng.random(), 1), box()) for _ in range(rng.integers(1, most)))
        )
        for _ in range(images)
    ]
    truth[0].append(Box("cat", *box()))
    return found, truth


def pycocotools_scores(found, truth):
    with contextlib.redirect_stdout(io.StringIO()):
        content, reference = json.loads(coco_text(dict(enumerate(found)), CLASSES)), COCO()
        boxes = [(image, box) for image, own in enumerate(truth, start=1) for box in own]
        annotations = [
            dict(id=number, image_id=image, category_id=CLASSES.index(name) + 1, iscrowd=int(ignore))
            | dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
            for number, (image, (name, x1, y1, x2, y2, ignore, _)) in enumerate(boxes, start=1)
        ]
        reference.dataset = dict(content, annotations=annotations)
        reference.createIndex()
        evaluation = COCOeval(reference, reference.loadRes(content["annotations"]), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[1], 100 * evaluation.stats[0]


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([4, 20, 200]))
def test_ap_is_that_of_pycocotools(seed, images, most):
    found, truth = random_images(np.random.default_rng(seed), images, most)
    metrics = score_boxes(found, Truth(truth, CLASSES, []), resamples=0).metrics
    assert (metrics["AP50"], metrics["AP"]) == pytest.approx(pycocotools_scores(found, truth), abs=1e-9)


@given(st.integers(0, 10**6))
def test_a_weight_is_the_same_as_repeating_an_image(seed):
    rng = np.random.default_rng(seed)
    found, truth = random_images(rng, 4, 10)
    found = [predicted(*(box._replace(score=rng.random()) for box in image.detections)) for image in found]
    drawn = [0, *rng.integers(4, size=3)]
    weighted = Truth(truth, CLASSES, []).rankings(found)["cat"].average_precisions(np.bincount(drawn, minlength=4))
    repeated = Truth([truth[i] for i in drawn], CLASSES, []).rankings([found[i] for i in drawn])["cat"]
    np.testing.assert_allclose(weighted, repeated.average_precisions())


def test_precision_recall_and_confusions_at_the_cut():
    truth = [Box("cat", *square(0)), Box("cat", *square(1)), Box("dog", *square(2)), Box("cat", *square(5), True)]
    found = predicted(
        Detection("cat", 0.9, square(0)),
        Detection("cat", 0.4, square(1)),  # Under the cut, so its object is missed.
        Detection("cat", 0.8, square(2)),
        Detection("owl", 0.7, square(3)),
        Detection("cat", 0.9, square(5)),  # On a crowd, so neither right nor false.
    )
    result = score_boxes([found], Truth([truth], CLASSES, []))
    assert [result.metrics[key] for key in ("precision", "recall", "F1")] == pytest.approx([100 / 3] * 3)
    assert result.confusion["matrix"] == [[1, 0, 0, 1], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert result.classes["owl"]["AP50"] is None and result.intervals == {}
    assert "No test image has a box of owl" in as_text(result)


def test_a_crowded_image_is_not_held_to_a_hundred_boxes():
    truth = [Box("cat", *square(place)) for place in range(150)]
    found = predicted(*(Detection("cat", 0.9, box[1:5]) for box in truth))
    assert score_boxes([found], Truth([truth], ["cat"], [])).metrics["AP50"] == 100


def test_classes_are_matched_by_name_and_the_rest_explained():
    boxes = [Box("Cat", *square(0)), Box("puppy", *square(1)), Box("tree", *square(2))]
    labels = Annotations(Path("test.json"), ["Cat", "puppy", "tree"], [Record("a", boxes=boxes)])
    found = predicted(Detection("cat", 0.9, square(0)), Detection("owl", 0.9, square(3)))
    result = score_boxes([found], Truth.of(labels, CLASSES, dict(puppy="dog")))
    assert list(result.classes) == ["cat", "dog"] and (result.metrics["precision"], result.metrics["AP50"]) == (100, 50)
    assert "no class tree" in result.notes[0] and "do not mention owl" in result.notes[1]
    with pytest.raises(InputError, match="--class-map"):
        Truth.of(labels, ["fish"])
    for name in ("wolf", ""):
        with pytest.raises(InputError, match=f"calls puppy '{name}', which is not among"):
            Truth.of(labels, CLASSES, dict(puppy=name))


def test_counts_have_the_usual_errors_and_intervals_that_follow_the_standard_error():
    rng = np.random.default_rng(0)
    truth, errors = rng.integers(50, 100, 200), rng.normal(2, 6, 200).round()
    found = [Prediction("", (9, 9), None, n + 0.3, (n - 5, n + 5)) for n in truth + errors]
    result = score_counts(found, [Record("", count=float(n)) for n in truth])
    expected = dict(MAE=abs(errors).mean(), MSE=(errors**2).mean(), bias=errors.mean())
    expected |= dict(R2=1 - expected["MSE"] / truth.var(), coverage=100 * (abs(errors) <= 5).mean())
    assert next(iter(result.metrics)) == "MAE" and {key: result.metrics[key] for key in expected} == pytest.approx(
        expected
    )
    assert np.ptp(result.intervals["MAE"]) == pytest.approx(2 * 1.96 * abs(errors).std() / 200**0.5, rel=0.1)


def test_points_and_classes_of_a_counter_are_scored():
    parts = dict(live=ClassCount(3), dead=ClassCount(0))
    points = [Point("live", 13, 10), Point("live", 7, 10), Point("live", 80, 80)]
    found = Prediction("", (99, 99), None, 3, by_class=parts, points=points)
    record = Record("", points=[Mark("Live", 10, 10), Mark("dead", 17, 10)])
    result = score_counts([found], [record], radius=4.5)
    assert result.metrics["point_F1"] == 80 and [own["MAE"] for own in result.classes.values()] == [2, 1]
    assert "point_F1" not in score_counts([found], [record]).metrics
    mixed = score_counts([found] * 2, [record, Record("", count=9)])
    assert mixed.metrics["MAE"] == 3.5 and [own["MAE"] for own in mixed.classes.values()] == [2, 1]


def test_a_counter_is_scored_only_on_the_classes_that_it_counts():
    marked = Record("", points=[Mark("Live", 10, 10), Mark("dead", 17, 10)])
    tabled = Record("", count=8, class_counts=dict(Live=1, dead=7))
    result = score_counts([Prediction("", (99, 99), None, 1)] * 2, [marked, tabled], counted=["live"])
    assert result.metrics["MAE"] == 0 and "does not count dead" in result.notes[0]


@pytest.mark.parametrize(
    ("recall", "precision", "words"),
    [
        (90, 91.7, "Finds 9 in 10 objects; 1 box in 12 is false."),
        (99.7, 100, "Finds 99 in 100 objects; no box is false."),
        (2, 30, "Finds 2 in 100 objects; 7 in 10 boxes are false."),
        (0, None, "Finds no objects: no box reaches its cut."),
    ],
)
def test_the_headline_never_rounds_to_all_or_none(recall, precision, words):
    assert headline(Evaluation("detect", 1, dict(recall=recall, precision=precision), {})) == words


@given(st.lists(st.floats(0.05, 1), min_size=2, max_size=30, unique=True))
def test_the_split_leaves_the_least_variance_within_its_groups(scores):
    powers = np.sort([0.01, *scores]) ** 3.5
    within = [powers[:n].var() * n + powers[n:].var() * (len(powers) - n) for n in range(1, len(powers))]
    best = [powers[n : n + 2].mean() ** (1 / 3.5) for n in np.flatnonzero(np.isclose(within, min(within), atol=1e-12))]
    assert any(-1e-9 <= cut - split_scores([0.01, *scores]) <= 0.01 + 1e-9 for cut in best)


def test_cuts_follow_a_timid_model_and_do_not_invent_an_absent_class():
    scores = dict(cat=[0.05, 0.06, 0.1, 0.12, 0.4, 0.42, 0.45] * 9, dog=[0.05, 0.06, 0.07, 0.2])
    found = predicted(*(Detection(name, score, square(0)) for name in scores for score in scores[name]))
    kept = found._replace(cuts=choose_cuts([found], CLASSES)).confident()
    assert {(box.name, box.score) for box in kept} == {("cat", 0.4), ("cat", 0.42), ("cat", 0.45)}
    assert split_scores([0.6, 0.7, 0.9, 1]) == 0.6  # These were cut before.


def test_a_given_cut_comes_before_a_stored_one_and_that_before_a_chosen_one():
    found = [predicted(Detection("cat", 0.95, square(0)), Detection("cat", 0.1, square(1)))] * 10
    stored = dict(cuts=dict(cat=0.25))
    cases = [(found, stored, 0), (found, stored, None), (found, {}, None), (found[:2], {}, None)]
    assert [cuts_for(some, ["cat"], *rest)[0]["cat"] for some, *rest in cases] == [0, 0.25, 0.77, 0.5]


def test_labels_move_a_cut_only_as_far_as_they_prove_it_wrong():
    truth = [Box(name, *square(place)) for name in ("cat", "dog") for place in range(30)]
    scores = dict(cat=0.4, dog=0.9)
    found = predicted(*(Detection(box.name, scores[box.name], box[1:5]) for box in truth))
    assert cuts_from_labels([found], [truth], dict.fromkeys(CLASSES, 0.8)) == dict(cat=0.4, dog=0.8, owl=0.8)


def test_doubt_is_highest_near_the_cut_and_for_unfamiliar_images():
    found = [predicted(Detection("cat", score, square(0))) for score in (0.06, 0.5, 0.99, 0.7)]
    assert np.argsort(-doubts([*found, predicted()])).tolist() == [1, 3, 2, 0, 4]
    counted = [Prediction("", (9, 9), None, 5, (0, high), is_unfamiliar=high == 6) for high in (6, 7, 9)]
    assert np.argsort(-doubts(counted)).tolist() == [0, 2, 1]


def test_a_prediction_converts_to_supervision():
    pytest.importorskip("supervision")
    found = predicted(Detection("owl", 0.9, (1, 2, 3, 4)), Detection("cat", 0.2, square(0)))
    converted = found.to_supervision()
    assert converted.xyxy.tolist() == [[1, 2, 3, 4]] and converted.class_id.tolist() == [2]
    assert found.to_supervision(min_score=0)["class_name"].tolist() == ["owl", "cat"]
    assert predicted().to_supervision().is_empty()
    assert Prediction("", (9, 9), None, 1, points=[Point("", 3, 4)]).to_supervision().xyxy.tolist() == [[3, 4, 3, 4]]
