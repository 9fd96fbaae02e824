import contextlib

import pytest
import torch
from mmengine.config import ConfigDict

from mmda.detection.heads import ConsistentBBoxHead, on_pseudo_labels


def iou(a, b):
    overlap = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return overlap / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap)


def equation_5(y, p):
    return (y**2 - y) * torch.log(1 - p) - y**2 * torch.log(p) if y > 0 else -0.75 * p**2 * torch.log(1 - p)


@pytest.fixture
def head():
    return ConsistentBBoxHead(in_channels=2, fc_out_channels=4, num_classes=3)


@pytest.mark.parametrize("pseudo", [False, True], ids=["equation 6", "equation 7"])
@pytest.mark.parametrize("labels", [[0, 2, 3, 1, 1, 3], [3] * 6], ids=["objects", "background"])
def test_loss_and_gradient_equal_the_equations(head, pseudo, labels):
    images = [0, 0, 0, 0, 1, 1]
    priors, truth = torch.tensor([10, 10, 50, 60]) + 8 * torch.rand(2, 6, 4)
    logits, deltas = torch.randn(6, 3, requires_grad=True), torch.randn(6, 12, requires_grad=True)
    rois = torch.column_stack([torch.tensor(images), priors])
    with on_pseudo_labels(head) if pseudo else contextlib.nullcontext():
        targets = head.bbox_coder.encode(priors, truth)
        actual = head.loss(logits, deltas, rois, torch.tensor(labels), torch.ones(6), targets, torch.ones(6, 4))

    decoded = head.bbox_coder.decode(priors, deltas).view(6, 3, 4).tolist()
    boxes = {i: decoded[i][label] for i, label in enumerate(labels) if label < 3}
    expected = 0
    for i in range(6):
        for c in range(3):
            y = 0
            if labels[i] == c and pseudo:
                y = max((iou(boxes[i], boxes[j]) for j in boxes if j != i and images[j] == images[i]), default=0)
            elif labels[i] == c:
                y = iou(boxes[i], truth[i].tolist())
            expected += equation_5(y, logits[i, c].sigmoid()) / max(len(boxes), 1)
    torch.testing.assert_close(actual["loss_cls"], expected)
    to_logits, to_deltas = torch.autograd.grad(actual["loss_cls"], [logits, deltas], allow_unused=True)
    torch.testing.assert_close(to_logits, torch.autograd.grad(expected, logits)[0])
    assert to_deltas is None
    assert not head.labels_are_pseudo


def test_every_class_is_predicted_by_its_own_sigmoid(head):
    logits = torch.tensor([[2.0, -9, 0]])
    settings = ConfigDict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=9)
    rois, meta = torch.tensor([[0.0, 1, 1, 9, 9]]), dict(img_shape=(20, 20))
    (found,) = head.predict_by_feat([rois], [logits], [torch.zeros(1, 12)], [meta], settings)
    assert found.labels.tolist() == [0, 2]
    torch.testing.assert_close(found.scores, logits[0, [0, 2]].sigmoid())


def test_scores_start_at_the_prior(head):
    head.init_weights()
    torch.testing.assert_close(head.fc_cls.bias.sigmoid(), torch.full((3,), 0.01))
