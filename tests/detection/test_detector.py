import copy
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from building import FOG_CCTF, model_and_batch, stage_config, teacher_finds
from miniatures import save_image
from mmengine.dataset import pseudo_collate
from mmengine.logging import MessageHub
from mmengine.optim import OptimWrapper

from mmda.detection import TeacherEMAHook
from mmda.detection.step import STRONG, WEAK, Step
from mmda.errors import InputError
from mmda.ops import object_contrastive_loss
from mmda.registry import DATASETS, MODELS


def build(fog, **options):
    return model_and_batch(stage_config(FOG_CCTF, fog, **{"model.precision": "fp32", **options}))


def trains(model, batch):
    losses = model(**batch, mode="loss")
    model.parse_losses(losses)[0].backward()
    assert all(p.grad.isfinite().all() for p in model.student.parameters() if p.requires_grad)
    assert all(parameter.grad is None for parameter in model.teacher.parameters())
    return {key: value.item() for key, value in losses.items()}


def test_a_batch_with_no_pseudo_labels_trains_on_the_source_alone(fog):
    model, batch = build(fog)
    teacher_finds(model, [], [[9, 9, 40, 40, 0.1, 0]])
    losses = trains(model, batch)
    assert {value for key, value in losses.items() if not key.startswith("source.")} == {0}
    assert losses["source.loss_cls"] > 0


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_batch_with_one_object_trains(fog, precision):
    model, batch = build(fog, **{"model.precision": precision})
    teacher_finds(model, [], [[9, 9, 40, 40, 0.9, 0]])
    losses = trains(model, batch)
    assert losses["pseudo_boxes"] == 0.5
    assert losses["pseudo_label.loss_cls"] > 0


def test_portrait_and_landscape_images_train_together(fog, tmp_path):
    save_image(tmp_path / "a.jpg", 61, 120), save_image(tmp_path / "b.jpg", 120, 75)
    model, batch = build(fog, **{"datasets.target.path": str(tmp_path), "model.pseudo_threshold": 0.0})
    model.teacher.roi_head.test_cfg.score_thr = 0
    assert {sample.img_shape for sample in batch["data_samples"][WEAK]} == {(128, 65), (80, 128)}
    assert trains(model, batch)["pseudo_boxes"] > 0


def test_the_objective_is_equation_9(fog):
    def terms(**options):
        torch.manual_seed(0), np.random.seed(0)
        model, batch = build(fog, **{"model.objectives.contrastive.cut_off_share": None, **options})
        teacher_finds(model, [[9, 9, 40, 40, 0.9, 0], [50, 50, 90, 99, 0.9, 1]], [[9, 9, 40, 40, 0.9, 0]])
        return model.parse_losses(model(**batch, mode="loss"))[1]

    unit = terms(**{"model.objectives.contrastive.weight": 1})
    source, target = (sum(v for k, v in unit.items() if k.startswith(part)) for part in ("source.", "pseudo_label."))
    weighted = terms(**{"model.objectives.pseudo_label.weight": 0.3})
    assert unit["contrastive.loss"] > 0
    torch.testing.assert_close(weighted["loss"], source + 0.3 * target + 0.001 * unit["contrastive.loss"])


def test_source_losses_are_the_stock_detectors(fog):
    model, batch = build(fog, **{"model.objectives": None})
    torch.manual_seed(1)
    ours = model(**batch, mode="loss")
    torch.manual_seed(1)
    stock = model.parse_losses(model.student.loss(batch["inputs"]["sup"], batch["data_samples"]["sup"]))[0]
    torch.testing.assert_close(model.parse_losses(ours)[0], stock, rtol=1e-4, atol=1e-4)


def test_each_feature_map_is_computed_once(fog):
    model, batch = build(fog)
    calls = Counter()
    for name in ("student", "teacher"):
        getattr(model, name).backbone.register_forward_hook(lambda *_, name=name: calls.update([name]))
    model(**batch, mode="loss")
    assert calls == dict(student=2, teacher=1)


def test_mmdets_own_pipelines_and_detector_work_with_a_flipped_strong_view(fog):
    cfg = stage_config(FOG_CCTF, fog, **{"model.views": None, "detector.type": "FasterRCNN"})
    pack = dict(type="PackDetInputs", meta_keys=("ori_shape", "img_shape", "homography_matrix"))
    start = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="Resize", scale=(128, 128))]

    def first_sample(path, **branches):
        pipeline = [*start, dict(type="MultiBranch", branch_field=["sup", WEAK, STRONG], **branches)]
        return DATASETS.build(dict(type="mmda.BoxedImages", path=fog / path, pipeline=pipeline))[0]

    flipped = [dict(type="RandomFlip", prob=1.0), pack]
    samples = [
        first_sample("clear/train.json", sup=pack),
        first_sample("foggy/train.json", **{WEAK: pack, STRONG: flipped}),
    ]
    model = MODELS.build(cfg.model)
    model.init_weights()
    batch = model.data_preprocessor(pseudo_collate(samples), training=True)
    teacher_finds(model, [[10, 20, 40, 60, 0.9, 2]])
    step = Step(model, batch["inputs"], batch["data_samples"])
    assert step.pseudo_labels.boxes.tolist() == [[88, 20, 118, 60]]
    assert step.pseudo_labels.teacher_boxes.tolist() == [[10, 20, 40, 60]]
    assert model.objectives["contrastive"].changed(step, torch.tensor([[0.0, 0, 0, 128, 128]])) == 0
    assert trains(model, batch)["pseudo_label.loss_cls"] > 0


@pytest.mark.parametrize(("iteration", "kept"), [(0, 3), (50, 2), (99, 1)])
def test_the_threshold_rises_through_training(fog, iteration, kept):
    model, batch = build(fog, **{"model.pseudo_threshold": (0.5, 0.8)})
    teacher_finds(model, [[9, 9, 40, 40, score, 0] for score in (0.45, 0.6, 0.7, 0.85)], [])
    MessageHub.get_instance(f"at {iteration}").update_info_dict(dict(iter=iteration, max_iters=100))
    assert Step(model, batch["inputs"], batch["data_samples"]).pseudo_labels.counts == [kept, 0]


def test_label_noise_reassigns_that_share_of_classes(fog):
    model, batch = build(fog, **{"model.label_noise": 0.6})
    teacher_finds(model, [[9, 9, 40, 40, 0.9, 0]] * 1000, [])
    step = Step(model, batch["inputs"], batch["data_samples"])
    assert (step.pseudo_labels.labels.bincount() / 1000).tolist() == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


def test_contrast_uses_the_mean_features_of_boxes_that_were_not_erased(fog):
    model, batch = build(fog, **{"model.views.unsup_student.steps.strong": None})
    boxes = [(16, 16, 48, 48), (64, 32, 112, 96), (16, 80, 48, 112)]
    teacher_finds(model, [[*box, 0.9, label] for label, box in enumerate(boxes)], [])
    batch["inputs"][STRONG][0, :, 80:112, 16:48] += 41 / 57
    step = Step(model, batch["inputs"], batch["data_samples"])

    def means(network, view):
        for stride, level in zip((4, 8, 16), step.features(network, view).backbone, strict=True):
            cells = torch.tensor(boxes[:2]) // stride
            yield torch.stack([level[0, :, y1:y2, x1:x2].mean((1, 2)) for x1, y1, x2, y2 in cells])

    levels = zip(means(model.student, STRONG), means(model.teacher, WEAK), strict=True)
    expected = 0.001 * sum(object_contrastive_loss(*level, torch.arange(2), 0.07) for level in levels)
    torch.testing.assert_close(model.objectives["contrastive"](step)["loss"], expected)


def test_views_without_a_homography_are_named(fog):
    model, batch = build(fog, **{"train_dataloader.dataset.random.pack.meta_keys": ("img_shape",)})
    with pytest.raises(InputError, match="homography_matrix"):
        model(**batch, mode="loss")


@pytest.mark.parametrize(("teacher_norm", "moves"), [("target", True), ("student", False)])
def test_whose_statistics_the_teacher_uses(fog, teacher_norm, moves):
    model, batch = build(fog, **{"model.teacher_norm": teacher_norm, "detector.backbone.norm_eval": False})
    frozen, live = model.teacher.backbone.bn1, model.teacher.backbone.layer2[0].bn1
    before = live.running_mean.clone()
    model(**batch, mode="loss")
    assert torch.equal(before, live.running_mean) != moves and not frozen.training
    assert not model.teacher.roi_head.training
    assert not any(module.training for module in model.eval().modules())


def test_ema_moves_a_shared_layer_once():
    teacher, student = (torch.nn.Sequential(*[torch.nn.Linear(1, 1).double()] * 3) for _ in range(2))
    expected = 0.9 * teacher[0].weight + 0.1 * student[0].weight
    wrapper, hook = OptimWrapper(torch.optim.SGD(student.parameters(), lr=0)), TeacherEMAHook(0.9)
    runner = SimpleNamespace(model=torch.nn.ModuleDict(dict(teacher=teacher, student=student)), optim_wrapper=wrapper)
    hook.before_train(runner)
    hook.after_train_iter(runner, 0)
    torch.testing.assert_close(teacher[0].weight, expected)


def test_ema_averages_parameters_and_buffers_once_per_update(fog):
    model, _ = build(fog)
    for tensor in model.student.state_dict().values():
        tensor += 1
    wrapper = OptimWrapper(torch.optim.SGD(model.student.parameters(), lr=0), accumulative_counts=2)
    runner, hook = SimpleNamespace(model=model, optim_wrapper=wrapper), TeacherEMAHook(0.9)
    before = copy.deepcopy(model.teacher.state_dict())
    hook.before_train(runner)
    for iteration in range(2):
        wrapper.update_params(model.student.rpn_head.rpn_conv.weight.sum())
        hook.after_train_iter(runner, iteration)
    for name, tensor in model.teacher.state_dict().items():
        torch.testing.assert_close(tensor, before[name] + (0.1 if tensor.is_floating_point() else 0))
