import numpy as np
import pytest
import torch
from mmdet.evaluation.functional import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmda.detection import AP50Metric

CLASSES = ("a", "b", "absent")


def random_samples(seed):
    torch.manual_seed(seed)

    def instances(n):
        corners = 60 * torch.rand(n, 2)
        return dict(bboxes=torch.cat([corners, corners + 10 + 20 * torch.rand(n, 2)], 1), labels=torch.randint(2, (n,)))

    samples = []
    for n in (0, 3, 8, 20):
        truth, ignored = instances(n), instances(2)
        found = {key: torch.cat([part[key] for part in (truth, truth, ignored, instances(5))]) for key in truth}
        found["bboxes"] += 2 * torch.randn_like(found["bboxes"])
        found["scores"] = torch.rand(len(found["labels"]))
        samples.append(dict(pred_instances=found, gt_instances=truth, ignored_instances=ignored))
    return samples


def score(rule, samples):
    metric = AP50Metric(rule)
    metric.dataset_meta = dict(classes=CLASSES)
    metric.process(None, samples)
    return metric.evaluate(len(samples))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("rule", "mode"), [("voc", "area"), ("voc07", "11points")])
def test_voc_rules_equal_mmdets(rule, mode, seed):
    samples = random_samples(seed)
    found, truth = [], []
    for sample in samples:
        boxes, labels, scores = sample["pred_instances"].values()
        found.append([torch.column_stack([boxes, scores])[labels == c].numpy() for c in range(3)])
        ignored = {f"{key}_ignore": value.numpy() for key, value in sample["ignored_instances"].items()}
        truth.append({key: value.numpy() for key, value in sample["gt_instances"].items()} | ignored)
    mean, classes = eval_map(found, truth, eval_mode=mode, use_legacy_coordinate=True, nproc=1, logger="silent")
    expected = {"AP50": 100 * mean, "AP50/a": 100 * classes[0]["ap"], "AP50/b": 100 * classes[1]["ap"]}
    assert score(rule, samples) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_coco_rule_equals_pycocotools(seed):
    samples = random_samples(seed)

    def rows(part, **extra):
        for image_id, sample in enumerate(samples):
            for i, (x1, y1, x2, y2) in enumerate(sample[part]["bboxes"].tolist()):
                scored = dict(score=float(sample[part]["scores"][i])) if "scores" in sample[part] else {}
                ids = dict(image_id=image_id, category_id=int(sample[part]["labels"][i]))
                yield dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1), **ids, **scored, **extra)

    truth = [*rows("gt_instances", iscrowd=0), *rows("ignored_instances", iscrowd=1)]
    coco = COCO()
    coco.dataset = dict(
        info={},
        images=[dict(id=i) for i in range(len(samples))],
        categories=[dict(id=i) for i in range(3)],
        annotations=[dict(row, id=i + 1) for i, row in enumerate(truth)],
    )
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(list(rows("pred_instances"))), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert score("coco", samples)["AP50"] == pytest.approx(100 * evaluation.stats[1])
    assert score("evaluate", samples) == score("coco", samples)


def test_only_the_published_rule_caps_a_crowd():
    corners = 10.0 * torch.arange(200)[:, None].expand(-1, 2)
    truth = dict(bboxes=torch.cat([corners, corners + 8], 1), labels=torch.zeros(200, dtype=torch.long))
    nothing = {key: value[:0] for key, value in truth.items()}
    samples = [dict(pred_instances=dict(truth, scores=torch.rand(200)), gt_instances=truth, ignored_instances=nothing)]
    assert score("evaluate", samples)["AP50"] == 100
    assert score("coco", samples)["AP50"] == pytest.approx(100 * 51 / 101)


def test_a_crowd_of_one_class_lifts_the_cap_of_the_others():
    corners = 10.0 * torch.arange(202)[:, None].expand(-1, 2)
    boxes, labels = torch.cat([corners, corners + 8], 1), (torch.arange(202) == 201).long()
    truth, nothing = dict(bboxes=boxes, labels=labels), dict(bboxes=boxes[:0], labels=labels[:0])
    # The only object of the second class is found last, after 201 false boxes.
    found = dict(bboxes=boxes, labels=torch.ones_like(labels), scores=torch.linspace(1, 0.1, 202))
    samples = [dict(pred_instances=found, gt_instances=truth, ignored_instances=nothing)]
    assert score("evaluate", samples)["AP50/b"] == pytest.approx(100 / 202)
    assert score("coco", samples)["AP50/b"] == 0


@pytest.mark.parametrize("rule", ["coco", "evaluate", "voc", "voc07"])
def test_no_detections_score_zero(rule):
    samples = random_samples(0)
    for sample in samples:
        sample["pred_instances"] = {key: value[:0] for key, value in sample["pred_instances"].items()}
    assert np.array_equal(list(score(rule, samples).values()), [0, 0, 0])
