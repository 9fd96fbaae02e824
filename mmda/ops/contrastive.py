"""Object-level contrast between student and teacher (CCTF Eq. 8), and its cut-off filter."""

import torch
import torch.nn.functional as F
from torch import Tensor


def object_contrastive_loss(
    student: Tensor, teacher: Tensor, labels: Tensor, temperature: float, among_students: bool = False
) -> Tensor:
    """``mean_i mean_{p in P(i)} -log softmax_j(s_i . t_j / temperature)[p]``, where ``P(i)`` shares the label of ``i``.

    Both sets of features, ``(N, D)``, are scaled to unit length first. With no objects the loss is 0.
    With ``among_students``, as in CMT, the student's other features stand beside the teacher's among the ``t_j``.
    """
    if temperature <= 0:
        raise ValueError(f"temperature must be positive, not {temperature}")
    student = F.normalize(student, dim=1)
    logits = student @ F.normalize(teacher.detach(), dim=1).T / temperature
    positive = labels[:, None] == labels
    if among_students:
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        logits = torch.cat([logits, (student @ student.T / temperature).masked_fill(itself, -1e9)], 1)
        positive = torch.cat([positive, positive & ~itself], 1)
    per_object = -(logits.log_softmax(1) * positive).sum(1) / positive.sum(1)
    return per_object.sum() / max(len(labels), 1)


def changed_share(first: Tensor, second: Tensor, rois: Tensor, tolerance: float | Tensor) -> Tensor:
    """For each box, the share of channel values at which two ``(B, C, H, W)`` views differ by more than ``tolerance``.

    A row of ``rois`` is an image index and a box, which covers every pixel that it touches.
    """
    _, channels, height, width = first.shape
    changed = (first - second).abs_().gt_(tolerance).sum(1).int()
    table = F.pad(changed.cumsum(2, dtype=torch.int32).cumsum(1, dtype=torch.int32), (1, 0, 1, 0))
    image = rois[:, 0].long()
    x1, x2 = rois[:, 1].floor().long().clamp(0, width), rois[:, 3].ceil().long().clamp(0, width)
    y1, y2 = rois[:, 2].floor().long().clamp(0, height), rois[:, 4].ceil().long().clamp(0, height)
    inside = table[image, y2, x2] - table[image, y1, x2] - table[image, y2, x1] + table[image, y1, x1]
    return inside / (channels * (x2 - x1) * (y2 - y1)).clamp(min=1)
