"""A class that a set of labels does not name is not trained as background on its images."""

import json

import pytest
import torch
from building import FOG_CCTF, model_and_batch, stage_config, teacher_finds
from miniatures import coco, voc, write
from mmengine.config import ConfigDict
from mmengine.dataset import pseudo_collate
from test_any_model import MMDET, stock

import mmda
from mmda.data.sampler import Draw
from mmda.deploy.prediction import Detection, Prediction
from mmda.detection.step import SOURCE, WEAK, Step
from mmda.evaluation import survey
from mmda.evaluation.finished import FinishedRun
from mmda.registry import DATASETS, MODELS

CLASSES = ["car", "person", "van"]
CAR, PERSON = ("car", 8, 8, 40, 40), ("Person", 50, 8, 60, 40)


def unlabelled(paths, **options):
    dataset = DATASETS.build(dict(type="mmda.BoxedImages", path=paths, classes=CLASSES, **options))
    return [dataset.get_data_info(index).get("unlabelled_classes") for index in range(len(dataset))]


def test_joined_sets_lack_each_others_classes_but_not_one_that_nothing_teaches(tmp_path):
    cars, people = coco(tmp_path / "a", {"0.png": [CAR], "1.png": []}), voc(tmp_path / "b", {"0.png": [PERSON]})
    assert unlabelled([cars, people]) == [[1], [1], [0]]
    assert unlabelled([cars, people], learnt_elsewhere=["van"]) == [[1, 2], [1, 2], [0, 2]]
    assert unlabelled([cars, people], class_map={"person": "car"}) == [None] * 3
    assert unlabelled(cars) == [None] * 2


def test_a_class_that_is_named_without_a_box_is_absent_and_so_is_every_class_of_an_empty_set(tmp_path):
    cars, empty = coco(tmp_path / "a", {"0.png": [CAR]}), voc(tmp_path / "b", {"0.png": []})
    assert unlabelled([cars, empty], learnt_elsewhere=CLASSES) == [[1, 2], None]
    content = json.loads(cars.read_text())
    cars.write_text(json.dumps(content | dict(categories=[*content["categories"], dict(id=7, name="person")])))
    assert unlabelled(cars, learnt_elsewhere=CLASSES) == [[2]]


def model_and_labels(name, tmp_path):
    """A batch with an image of a set that names only cars, and one of a set that names people too."""
    paths = [coco(tmp_path / "a", {"0.png": [CAR]}), coco(tmp_path / "b", {"0.png": [CAR, PERSON]})]
    pair = DATASETS.build(
        dict(
            type="mmda.DomainPair",
            labels=dict(type="mmda.BoxedImages", path=paths, classes=CLASSES),
            fixed=dict(load=dict(type="mmda.LoadImage"), boxes=dict(type="mmdet.LoadAnnotations")),
            random=dict(pack=dict(type="mmdet.PackDetInputs", meta_keys=("img_shape", "ori_shape"))),
        )
    )
    views = dict(labels=dict(domain="labels"))
    model = MODELS.build(ConfigDict(type="mmda.DomainAdaptiveDetector", detector=stock(name), views=views)).train()
    return model, model.data_preprocessor(pseudo_collate([pair[Draw((index,), 0)] for index in (0, 1)]), True)


def test_the_teacher_supplies_only_the_class_that_an_image_lacks(tmp_path, monkeypatch):
    model, batch = model_and_labels("retinanet/retinanet_r18_fpn_1x_coco.py", tmp_path)
    sure, unsure, faint = [50, 8, 60, 40, 0.9, 1], [70, 8, 80, 40, 0.5, 1], [82, 8, 92, 40, 0.2, 1]
    on_the_car, another_car = [8, 8, 40, 38, 0.9, 1], [8, 44, 40, 60, 0.9, 0]
    teacher_finds(model, *[[sure, unsure, faint, on_the_car, another_car]] * 2)
    seen = []
    monkeypatch.setattr(Step, "student_losses", lambda step, view, samples: seen.extend(samples) or {})
    model(**batch, mode="loss")
    assert [sample.gt_instances.bboxes.tolist() for sample in seen] == [[list(CAR[1:]), sure[:4]]] * 2
    assert [sample.gt_instances.labels.tolist() for sample in seen] == [[0, 1]] * 2
    assert [sample.ignored_instances.bboxes.tolist() for sample in seen] == [[unsure[:4]], []]


@pytest.mark.parametrize("name", MMDET)
def test_any_detector_learns_from_its_teachers_boxes_beside_the_labels(name, tmp_path):
    model, batch = model_and_labels(name, tmp_path)
    model.objectives["labels"].sure_above = model.objectives["labels"].uncertain_above = 0
    total, _ = model.parse_losses(model(**batch, mode="loss"))
    total.backward()
    assert torch.isfinite(total) and all(weight.grad is None for weight in model.teacher.parameters())


def test_cvats_own_list_names_a_class_and_complete_labels_lack_none(tmp_path):
    cars = coco(tmp_path, {"0.png": [CAR]})
    assert unlabelled(cars, learnt_elsewhere=CLASSES, is_complete=True) == [None]
    names = "".join(f"<label><name>{name}</name></label>" for name in ("car", "person", "blurred"))
    image = '<image name="images/0.png"><box label="car" xtl="8" ytl="8" xbr="40" ybr="40"/></image>'
    text = f"<annotations><meta><job><labels>{names}</labels></job></meta>{image}</annotations>"
    assert unlabelled(write(tmp_path / "annotations.xml", text), learnt_elsewhere=CLASSES) == [[2]]


def test_the_teacher_adds_its_class_to_another_models_boxes_and_keeps_its_norms_off_the_source(fog):
    model, batch = model_and_batch(stage_config(FOG_CCTF, fog, **{"model.pseudo_threshold": 0.7}))
    norms = [module.train() for module in model.teacher.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    Step(model, *batch.values()).teacher_predictions(SOURCE)
    assert all(norm.training and not norm.num_batches_tracked for norm in norms)
    for sample, classes in zip(batch["data_samples"][WEAK], ([1], []), strict=True):
        sample.set_metainfo(dict(labelled=True, unlabelled_classes=classes))
    teacher_finds(model, *[[[0, 0, 40, 40, 0.9, 0], [60, 60, 90, 90, 0.9, 1], [0, 60, 30, 90, 0.5, 1]]] * 2)
    found = Step(model, *batch.values()).pseudo_labels
    assert found.counts == [1, 0] and found.labels.tolist() == [1]


def test_the_last_stage_knows_a_class_that_only_the_labels_teach_and_cuts_skip_unlabelled_images(tmp_path, monkeypatch):
    cars, people = coco(tmp_path / "a", {"0.png": [CAR]}), coco(tmp_path / "b", {"0.png": [], "1.png": [PERSON]})
    options = dict(network="resnet", smoke=True, cfg_options=dict(pretrained=None), work_dir=tmp_path / "run")
    run = FinishedRun(mmda.detect(cars, tmp_path / "b/images", labels=people, **options).work_dir)
    streams = DATASETS.build(run.cfg["train_dataloader"]["dataset"]).streams
    assert [streams[name].get_data_info(0)["unlabelled_classes"] for name in ("source", "labels")] == [[1], [0]]

    judged, boxes = [], [Detection(name, 0.9, (0, 0, 9, 9)) for name in run.predictor.classes]
    monkeypatch.setattr(run.predictor, "stream", lambda items: [Prediction("", (96, 64), boxes)])
    monkeypatch.setattr(survey, "cuts_from_labels", lambda found, *_: judged.extend(found[0].detections))
    survey._with_labels(run, run.labels, [1], {})
    assert [box.name for box in judged] == ["Person"]
