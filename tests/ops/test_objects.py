import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from mmda.ops import changed_share, object_contrastive_loss, peer_iou, project_boxes


@given(st.integers(1, 7), st.integers(1, 3), st.floats(0.05, 1))
def test_contrastive_loss_is_equation_8(n, classes, tau):
    torch.manual_seed(n)
    student, teacher = torch.randn(2, n, 5, dtype=torch.float64).unbind()
    student.requires_grad_()
    labels = torch.randint(classes, (n,))
    expected = 0
    for i in range(n):
        affinity = [torch.exp(student[i] @ t / student[i].norm() / t.norm() / tau) for t in teacher]
        positives = [p for p in range(n) if labels[p] == labels[i]]
        expected += -sum(torch.log(affinity[p] / sum(affinity)) for p in positives) / len(positives) / n
    actual = object_contrastive_loss(student, teacher, labels, tau)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, student) for loss in (actual, expected)))


def test_contrastive_loss_of_nothing_is_zero_and_differentiable():
    nothing = torch.zeros(0, 5, requires_grad=True)
    loss = object_contrastive_loss(nothing, nothing, torch.zeros(0), 0.07)
    assert loss == 0 and loss.requires_grad


@given(st.floats(0, 18), st.floats(0, 10), st.floats(0.5, 20), st.floats(0.5, 20))
def test_changed_share_counts_the_pixels_of_a_box(x, y, width, height):
    first, second = torch.randint(256, (2, 3, 12, 20)).float()
    box = torch.tensor([[x, y, x + width, y + height]])
    x1, y1, x2, y2 = box[0].tolist()
    crop = (first - second)[:, int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)]
    torch.testing.assert_close(
        changed_share(first[None], second[None], torch.cat([torch.zeros(1, 1), box], 1), 40)[0],
        (crop.abs() > 40).float().mean(),
    )


def test_projection_is_exact_under_autocast():
    flip_and_halve = torch.tensor([[-0.5, 0, 1024], [0, 0.5, 0], [0, 0, 1]])
    with torch.autocast("cpu"):
        projected = project_boxes(torch.tensor([[1001.0, 703, 1503, 901]]), flip_and_halve)
    assert projected.tolist() == [[272.5, 351.5, 523.5, 450.5]]


def test_peers_are_other_boxes_of_the_same_image():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5], [0, 0, 10, 10], [3, 3, 3, 3], [3, 3, 3, 3]])
    assert peer_iou(boxes, torch.tensor([0, 0, 1, 2, 2])).tolist() == [0.5, 0.5, 0, 0, 0]
    assert peer_iou(boxes[:0], torch.zeros(0)).tolist() == []
