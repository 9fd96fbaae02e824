"""The parts that the methods beside CCTF add, each against a slow reference."""

import math

import numpy as np
import pytest
import timm
import torch
from building import FOG_CCTF, model_and_batch, stage_config, teacher_finds
from miniatures import CONFIGS
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from mmda.detection import AdaptiveThreshold, TimmPyramid
from mmda.detection.heads import on_pseudo_labels
from mmda.detection.objectives.distillation import soft_roi_losses, soft_rpn_losses
from mmda.detection.step import SOURCE_WEAK, STRONG, WEAK, Step
from mmda.engine.pretrained import load_pretrained
from mmda.errors import InputError
from mmda.registry import MODELS


def build(method, fog, tmp_path, **options):
    recipe = tmp_path / "recipe.py"
    recipe.write_text(FOG_CCTF.read_text().replace("cctf", method).replace("..", str(CONFIGS)))
    return model_and_batch(stage_config(recipe, fog, **{"model.precision": "fp32", **options}))


def test_adaptive_teacher_reverses_the_domain_gradient_and_regresses_only_the_source(fog, tmp_path):
    model, batch = build("adaptive_teacher", fog, tmp_path)
    teacher_finds(model, [[9, 9, 40, 40, 0.9, 0]], [])
    losses = model(**batch, mode="loss")
    assert (
        losses["pseudo_label.loss_bbox"] == losses["pseudo_label.loss_rpn_bbox"] == 0 < losses["pseudo_label.loss_cls"]
    )

    discriminator = model.objectives["adversarial"].discriminator
    source, target = (
        discriminator(model.student.backbone(batch["inputs"][v])[-1]).sigmoid() for v in (SOURCE_WEAK, WEAK)
    )
    plain = -0.1 * ((1 - source).log().mean() + target.log().mean())
    torch.testing.assert_close(losses["adversarial.loss"], plain)
    weights = [discriminator[0].weight, model.student.backbone.layer3[1].conv2.weight]
    ours, theirs = (torch.autograd.grad(loss, weights) for loss in (losses["adversarial.loss"], plain))
    torch.testing.assert_close(ours, (theirs[0], -theirs[1]))


def test_the_soft_losses_row_by_row():
    weights, labels = torch.tensor([1.0, 1, 1, 1, 0]), torch.tensor([0, 1, 0, 1, 0])
    student, teacher = ((torch.randn(5, 1), torch.randn(5, 4)) for _ in range(2))
    p, q = student[0].sigmoid()[:4], teacher[0].sigmoid()[:4]
    expected = dict(
        loss_rpn_cls=-(q * p.log() + (1 - q) * (1 - p).log()).mean(),
        loss_rpn_bbox=sum((student[1][i] - teacher[1][i]).abs().sum() for i in (0, 2)) / 4,
    )
    torch.testing.assert_close(soft_rpn_losses(student, teacher, weights, labels), expected)

    student, teacher = ((torch.randn(5, 3), torch.randn(5, 8)) for _ in range(2))
    teacher[0][range(5), [1, 2, 0, 2, 0]] = 4
    distances = (student[1] - teacher[1]).abs()
    expected = dict(
        loss_cls=-(teacher[0].softmax(1) * student[0].log_softmax(1))[:4].sum() / 4,
        loss_bbox=(distances[0, 4:].sum() + distances[2, :4].sum()) / 4,
    )
    torch.testing.assert_close(soft_roi_losses(student, teacher, weights), expected)


def test_distilling_from_itself_teaches_a_student_nothing(fog, tmp_path):
    model, batch = build("aldi", fog, tmp_path)
    assert (batch["inputs"][STRONG] != batch["inputs"][WEAK]).any()
    gradients = []
    for view in (STRONG, WEAK):
        teacher_finds(model, [[9, 9, 40, 40, 0.9, 0]], [])
        step = Step(model, {**batch["inputs"], STRONG: batch["inputs"][view]}, batch["data_samples"])
        loss = sum(model.objectives["distillation"](step).values())
        gradients.append(torch.autograd.grad(loss, model.student.neck.fpn_convs[0].conv.weight)[0].abs().max())
    assert gradients[1] < 1e-4 * gradients[0]


def test_distillation_weighs_the_proposal_losses_as_the_source_does(fog, tmp_path):
    model, batch = build("aldi", fog, tmp_path)
    head, losses = model.student.rpn_head, []
    for head.loss_cls.loss_weight, head.loss_bbox.loss_weight in ((1, 1), (3, 10)):
        torch.manual_seed(0)
        teacher_finds(model, [[9, 9, 40, 40, 0.9, 0]], [])
        terms = model.objectives["distillation"](Step(model, batch["inputs"], batch["data_samples"]))
        losses.append(torch.stack([terms[key] for key in ("loss_rpn_cls", "loss_rpn_bbox", "loss_cls")]))
    assert (losses[1] / losses[0]).tolist() == pytest.approx([3, 10, 1])


@pytest.mark.parametrize("pseudo", [False, True])
def test_consistent_fcos_scores_are_trained_towards_iou(pseudo):
    sizes = dict(in_channels=32, feat_channels=32, strides=[8, 16], regress_ranges=((-1, 14), (14, 999)))
    head = MODELS.build(ConfigDict(type="mmda.ConsistentFCOSHead", num_classes=2, norm_on_bbox=True, **sizes))
    truth = [
        InstanceData(bboxes=torch.tensor([box]), labels=torch.tensor([label]))
        for box, label in (([2.0, 2, 17, 15], 1), ([0.0, 1, 30, 28], 0))
    ]
    logits, sides = ([make(2, c, n, n) for n in (4, 2)] for make, c in ((torch.randn, 2), (torch.rand, 4)))
    expected, count = 0, 0
    for image, (box, label) in enumerate((found.bboxes, found.labels) for found in truth):
        cells = []
        for level, (stride, (low, high)) in enumerate(zip(sizes["strides"], sizes["regress_ranges"], strict=True)):
            for y, x in np.ndindex(*logits[level].shape[2:]):
                centre, signs = (torch.tensor([x, y, x, y]) + 0.5) * stride, torch.tensor([-1, -1, 1, 1])
                reach = (box[0] - centre) * signs
                predicted = centre + signs * stride * sides[level][image, :, y, x]
                cells.append((logits[level][image, :, y, x], predicted, reach.min() > 0 and low <= reach.max() <= high))
        for scores, predicted, foreground in cells:
            peers = [other for _, other, kept in cells if kept and other is not predicted] if pseudo else [box[0]]
            quality = box_iou(predicted[None], torch.stack(peers)).max() if foreground else 0
            count += bool(foreground)
            for index, p in enumerate(scores.sigmoid()):
                y = quality * (index == label.item())
                expected -= y * (y * p.log() + (1 - y) * (1 - p).log()) if y > 0 else 0.75 * p**2 * (1 - p).log()
    with on_pseudo_labels(head if pseudo else torch.nn.Identity()):
        losses = head.loss_by_feat(logits, sides, [level[:, :1] for level in logits], truth, [{}, {}])
    torch.testing.assert_close(losses["loss_cls"], expected / count)


def test_each_class_gets_a_threshold_between_its_two_groups():
    groups = [(0.1, 0.6), (0.5, 0.9), (0.06, 0.15)]
    scores = torch.cat([torch.tensor([low] * 30 + [high] * 10) for low, high in groups]) + 0.005
    thresholds = AdaptiveThreshold(4)(scores, torch.arange(3).repeat_interleave(40))
    assert thresholds[::40].tolist() == pytest.approx([0.36, 0.71, 0.3], abs=0.011)


def test_zoomed_views_carry_their_boxes_along(fog, tmp_path):
    plain = {"model.views.sup.steps": dict(style=None, strong=None), "strong": None, "model.pseudo_threshold": 0.5}
    model, batch = build("recommended", fog, tmp_path, **plain, zoom=(0.6, 0.6))
    teacher_finds(model, [[20, 30, 70, 110, 0.9, 0]], [])
    (box,) = Step(model, batch["inputs"], batch["data_samples"]).pseudo_labels.boxes
    assert (box[2:] - box[:2]).tolist() == pytest.approx([30, 48])
    x1, y1, x2, y2 = box.round().int()
    inside = batch["inputs"][STRONG][0, :, y1:y2, x1:x2], batch["inputs"][WEAK][0, :, 30:110, 20:70]
    torch.testing.assert_close(*(pixels.mean((1, 2)) for pixels in inside), rtol=0, atol=0.03)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_resnet", {}),
        ("test_convnext", {}),
        ("test_vit", dict(dynamic_img_size=True, dynamic_img_pad=True)),
        ("swin_tiny_patch4_window7_224", dict(strict_img_size=False, depths=(1, 1, 1, 1), embed_dim=24)),
    ],
)
def test_any_timm_network_gives_a_pyramid_with_its_own_weights(name, options, tmp_path):
    classifier = timm.create_model(name, **options)
    torch.save(classifier.state_dict(), tmp_path / "weights.pth")
    backbone = TimmPyramid(name, **options)
    load_pretrained(backbone, str(tmp_path / "weights.pth"))
    assert [level.shape[2:] for level in backbone(torch.rand(2, 3, 64, 96))] == [
        (64 // s, 96 // s) for s in (4, 8, 16, 32)
    ]
    sums = {round(p.double().sum().item(), 8) for p in classifier.parameters()}
    assert {round(p.double().sum().item(), 8) for p in backbone.parameters()} <= sums

    torch.save({"other": torch.tensor(math.pi)}, tmp_path / "weights.pth")
    with pytest.raises(InputError, match="does not fit"):
        load_pretrained(backbone, str(tmp_path / "weights.pth"))
