"""A class that a set of labels does not name is not trained as background on its images."""

import json

import pytest
import torch
from building import teacher_finds
from miniatures import coco, voc
from mmengine.config import ConfigDict
from mmengine.dataset import pseudo_collate
from test_any_model import MMDET, stock

from mmda.data.sampler import Draw
from mmda.detection.step import Step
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
