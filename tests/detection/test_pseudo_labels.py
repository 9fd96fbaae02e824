"""Ignored boxes, the bound on pseudo-boxes, crops, and labels from several views."""

import numpy as np
import pytest
import torch
from building import FOG_CCTF, model_and_batch, stage_config, teacher_finds
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes, bbox_overlaps
from mmengine.structures import InstanceData

from mmda.detection import BoundedThreshold, CropAroundObject
from mmda.detection.batched import rpn
from mmda.detection.batched.padded import ground_truth
from mmda.detection.ignored import with_ignored_blanked
from mmda.detection.step import Step
from mmda.ops.boxes import share_inside
from mmda.ops.fusion import fuse_views


def sample(truth, ignored):
    parts = (
        InstanceData(bboxes=torch.tensor(b).view(-1, 4).float(), labels=torch.zeros(len(b)).long())
        for b in (truth, ignored)
    )
    return DetDataSample(**dict(zip(("gt_instances", "ignored_instances"), parts, strict=True)))


def test_share_inside_is_mmdets_iof():
    boxes, regions = (torch.rand(n, 2, 2, dtype=torch.float64).mul(50).cumsum(1).flatten(1) for n in (40, 5))
    torch.testing.assert_close(share_inside(boxes, regions), bbox_overlaps(boxes, regions, "iof").amax(1))


def test_no_anchor_in_an_ignored_box_is_background_but_an_object_in_it_is_learnt(fog):
    network = model_and_batch(stage_config(FOG_CCTF, fog))[0].student
    truth = ground_truth([sample([[8, 8, 40, 40]], [[0, 0, 64, 128]]), sample([], [])])
    pyramid = rpn.levels(network.rpn_head, network.extract_feat(torch.zeros(2, 3, 128, 128)))
    drawn = rpn.draw_anchors(network.rpn_head, pyramid, truth, torch.full((2, 1, 2), 128))
    inside = share_inside(drawn.priors, torch.tensor([[[0.0, 0, 64, 128]]])) >= 0.5
    is_object, is_background = (((drawn.labels == label) & (drawn.weights > 0)).view(2, -1) for label in (0, 1))
    assert (is_object & inside)[0].any() and (is_background & inside).any(1).tolist() == [False, True]


def test_other_detectors_get_ignored_boxes_blanked():
    blanked = with_ignored_blanked(torch.ones(1, 3, 2, 6), [sample([[1, 0, 2, 2]], [[0, 0, 3.5, 2]])])
    assert blanked[0, 0, 0].tolist() == [0, 1, 0, 0, 1, 1]


def test_an_uncertain_box_is_ignored_unless_it_repeats_a_label(fog):
    model, batch = model_and_batch(
        stage_config(FOG_CCTF, fog, **{"model.uncertain_above": 0.3, "model.pseudo_threshold": 0.7})
    )
    found = [[0, 0, 40, 40, 0.9, 0], [0, 0, 20, 40, 0.5, 0], [60, 60, 90, 90, 0.5, 1], [90, 0, 120, 30, 0.2, 1]]
    teacher_finds(model, found, [found[1]])
    samples = Step(model, *batch.values()).pseudo_labelled_samples()
    assert [len(part.gt_instances) for part in samples] == [1, 0]
    assert [part.ignored_instances.bboxes.tolist() for part in samples] == [[[60, 60, 90, 90]], [[0, 0, 20, 40]]]


def test_a_flood_raises_its_classs_threshold_until_the_count_is_bounded():
    threshold = BoundedThreshold(2, limits=(0.5, 0.5))
    labels = torch.tensor([0] * 100 + [1] * 100)
    steady, flood = torch.linspace(0, 0.6, 100), torch.linspace(0.3, 0.99, 100)
    for first in [steady] * 20 + [flood] * 100:
        scores = torch.cat([first, steady])
        passing = (scores > threshold(scores, labels)).view(2, 100).sum(1)
    assert passing[1] == 17 and 17 <= passing[0] <= 1.25 * 17 + 1


@given(st.integers(0, 280), st.integers(0, 80), st.integers(0, 99))
def test_a_crop_holds_its_object_and_records_its_place(x, y, seed):
    np.random.seed(seed)
    image = np.zeros((100, 300, 3), np.uint8)
    image[y : y + 20, x : x + 20] = 1
    boxes = dict(
        gt_bboxes=HorizontalBoxes([[x, y, x + 20, y + 20]], torch.float32),
        gt_bboxes_labels=np.array([3]),
        gt_ignore_flags=np.array([False]),
    )
    crop = CropAroundObject(64, prob=1)(dict(boxes, img=image, homography_matrix=np.eye(3)))
    x1, y1, x2, y2 = crop["gt_bboxes"].tensor[0].int().tolist()
    assert crop["img"].shape[:2] == crop["img_shape"] == (64, 64) and crop["img"][y1:y2, x1:x2].sum() == 3 * 400
    assert (crop["homography_matrix"] @ (x, y, 1)).tolist() == [x1, y1, 1]


def test_views_that_agree_keep_their_score_and_average_their_boxes():
    first = torch.tensor([[0.0, 0, 10, 10], [50, 50, 60, 60]]), torch.tensor([0.9, 0.8]), torch.tensor([0, 0])
    second = torch.tensor([[0.0, 0, 10, 14], [50, 50, 60, 60]]), torch.tensor([0.3, 0.6]), torch.tensor([0, 1])
    boxes, scores, labels = fuse_views([first, second])
    assert scores.tolist() == pytest.approx([0.6, 0.4, 0.3]) and labels.tolist() == [0, 0, 1]
    assert boxes[0].tolist() == pytest.approx([0, 0, 10, 11])
    assert len(fuse_views([tuple(part[:0] for part in first)] * 2)[0]) == 0
