"""The batched Faster R-CNN against mmdet's, with the same weights, inputs and samples."""

import copy

import pytest
import torch
from miniatures import CONFIGS, THIN
from mmdet.models.task_modules import AnchorGenerator
from mmdet.models.task_modules.samplers import RandomSampler
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from mmda.engine.config import overlay, read_config, resolve
from mmda.ops import matching
from mmda.ops.boxes import vote
from mmda.registry import MODELS

DETECTORS = dict(
    pyramid=("r18", dict(backbone=THIN, neck=dict(in_channels=[16, 32, 64]))),
    single_level=(
        "r101",
        dict(
            backbone=dict(depth=18, **THIN),
            rpn_head=dict(in_channels=64, feat_channels=8),
            roi_head=dict(bbox_roi_extractor=dict(out_channels=64), bbox_head=dict(in_channels=64, fc_out_channels=16)),
        ),
    ),
)


def twins(kind, **changes):
    name, small = DETECTORS[kind]
    cfg = resolve(read_config(CONFIGS / f"_base_/detectors/faster-rcnn_{name}.py").detector, dict(num_classes=3))
    cfg = overlay(overlay(cfg, small), changes)
    ours, stock = MODELS.build(ConfigDict(cfg)), MODELS.build(ConfigDict(cfg, type="FasterRCNN"))
    stock.load_state_dict(ours.state_dict())
    return ours, stock


def batch(model, counts):
    images, samples = [], []
    for (height, width), n in zip([(90, 150), (140, 70), (64, 64)], counts, strict=True):
        corners = torch.rand(n, 2) * torch.tensor([width, height]) / 2
        truth = InstanceData(
            bboxes=torch.cat([corners, corners + 4 + 28 * torch.rand(n, 2)], 1), labels=torch.randint(3, (n,))
        )
        samples.append(
            DetDataSample(gt_instances=truth, metainfo=dict(img_shape=(height, width), scale_factor=(0.5, 0.6)))
        )
        images.append(torch.randint(256, (3, height, width)).byte())
    data = model.data_preprocessor(dict(inputs=images, data_samples=samples), True)
    data["inputs"].normal_()  # Flat padding would tie scores, whose order neither implementation defines.
    return data


@pytest.fixture
def same_samples(monkeypatch):
    """Both samplers take the first candidates in place of random ones."""
    monkeypatch.setattr(RandomSampler, "random_choice", lambda self, gallery, num: gallery[:num])
    monkeypatch.setattr(matching, "random_keys", lambda like: torch.linspace(1, 0.01, like.shape[1]).expand(like.shape))


@pytest.fixture
def float64(monkeypatch):
    """In float32, rounding can tip a ReLU or a match, which moves a gradient by far more than the rounding."""
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)  # Both implementations cast to "float".
    monkeypatch.setattr(torch, "float32", torch.float64)
    monkeypatch.setattr(torch, "float", torch.float64)
    anchors = AnchorGenerator.single_level_grid_priors
    monkeypatch.setattr(AnchorGenerator, anchors.__name__, lambda *a, **k: anchors(*a, **dict(k, dtype=torch.double)))
    torch.set_default_dtype(torch.float64)
    yield
    monkeypatch.undo()
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("counts", [(3, 0, 1), (0, 0, 0), (90, 5, 2)])
@pytest.mark.parametrize("head", ["Shared2FCBBoxHead", "mmda.ConsistentBBoxHead"])
@pytest.mark.parametrize("kind", DETECTORS)
def test_losses_and_gradients(same_samples, float64, kind, head, counts):
    ours, stock = twins(kind, roi_head=dict(bbox_head=dict(type=head)))
    assert ours.uncovered is None
    data, results = batch(ours, counts), []
    for model in (ours, stock):
        total, losses = model.parse_losses(model(**copy.deepcopy(data), mode="loss"))
        total.backward()
        gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}
        results.append(({key: value for key, value in losses.items() if "loss" in key}, gradients))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-7, check_dtype=False)


@pytest.mark.parametrize("head", [{}, dict(type="mmda.ConsistentBBoxHead"), dict(reg_class_agnostic=True)])
@pytest.mark.parametrize("kind", DETECTORS)
def test_detections(kind, head):
    ours, stock = twins(kind, roi_head=dict(bbox_head=head), test_cfg=dict(rcnn=dict(max_per_img=20)))
    data = batch(ours, (0, 0, 0))
    with torch.no_grad():
        results = [
            [s.pred_instances.to_dict() for s in m.eval()(**copy.deepcopy(data), mode="predict")] for m in (ours, stock)
        ]
    assert all(len(found["scores"]) for found in results[0])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("head", [{}, dict(reg_class_agnostic=True)])
def test_voting_moves_each_box_to_the_mean_of_its_overlapping_classmates(float64, head):
    def found(**rcnn):
        torch.manual_seed(0)
        model = twins("pyramid", roi_head=dict(bbox_head=head), test_cfg=dict(rcnn=dict(rcnn, score_thr=0.25)))[0]
        with torch.no_grad():
            return [sample.pred_instances for sample in model.eval()(**batch(model, (0, 0, 0)), mode="predict")]

    moved, candidates = 0, found(nms=dict(iou_threshold=1.0), max_per_img=900)
    for plain, voted, everything in zip(found(), found(vote_iou=0.6), candidates, strict=True):
        assert torch.equal(plain.scores, voted.scores) and torch.equal(plain.labels, voted.labels)
        for box, label, result in zip(plain.bboxes, plain.labels, voted.bboxes, strict=True):
            voters = everything[(everything.labels == label) & (box_iou(box[None], everything.bboxes)[0] >= 0.6)]
            expected = voters.scores**2 @ voters.bboxes / (voters.scores**2).sum() if len(voters) else box
            torch.testing.assert_close(result, expected)
            moved += len(voters) > 1
    assert moved > 10


@pytest.mark.parametrize("weight", [0, 1e-40, 1e-14, 1])
def test_a_lone_box_stays_where_it_is_whatever_its_weight(weight):
    box = torch.tensor([[100.0, 100, 150, 150]])
    torch.testing.assert_close(vote(box, box[None], torch.tensor([[float(weight)]]), 0.6), box)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (dict(train_cfg=dict(rcnn=dict(sampler=dict(type="IoUBalancedNegSampler")))), "IoUBalancedNegSampler"),
        (dict(train_cfg=dict(rpn=dict(allowed_border=0))), "allowed_border or pos_weight"),
        (
            dict(roi_head=dict(bbox_head=dict(loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True)))),
            "classification loss",
        ),
    ],
)
def test_other_settings_use_the_stock_code(changes, reason):
    ours, stock = twins("pyramid", **changes)
    assert ours.uncovered == reason
    data = batch(ours, (3, 0, 1))
    losses = [(torch.manual_seed(0), model(**copy.deepcopy(data), mode="loss"))[1] for model in (ours, stock)]
    torch.testing.assert_close(*losses)


def test_it_runs_under_a_users_own_autocast():
    ours, _ = twins("pyramid")
    data = batch(ours, (3, 0, 1))
    with torch.autocast("cpu", torch.bfloat16):
        total, _ = ours.parse_losses(ours(**data, mode="loss"))
    total.backward()
    assert total.isfinite() and ours.rpn_head.rpn_conv.weight.grad.any()


def test_every_candidate_is_drawn_equally_often():
    matches = torch.tensor([0] * 4 + [matching.BACKGROUND] * 8 + [matching.IGNORED] * 2).expand(4000, -1)
    chosen, _ = matching.sample(matches, 4, 0.5)
    frequencies = chosen.flatten().bincount(minlength=14) / 4000
    assert frequencies.tolist() == pytest.approx([0.5] * 4 + [0.25] * 8 + [0] * 2, abs=0.03)
