"""Choosing a teacher without target labels."""

import json
from types import SimpleNamespace

import pytest
import torch
from mmengine.structures import InstanceData
from runs import arguments, outcome

from mmda.cli import train
from mmda.cli.main import main
from mmda.detection import BatchedFasterRCNN, TeacherSelectionHook
from mmda.report.run import logged_curves


@pytest.mark.parametrize(
    ("boxes", "start_share", "kept", "iterations"),
    [
        ([5, 6, 7, 8, 9], 0, [8], 8),
        ([9, 8, 7, 7, 7], 0, [0], 8),
        ([5, 9, 1, 0, 9], 0, [2], 6),
        ([9, 10, 12, 11, 10, 9], 0.5, [0, 4], 8),  # A sixth count is that of the mean.
        ([9, 10, 12, 11, 10, 8], 0.5, [4], 8),
        ([9, 8, 7, 7, 7], 0.5, [0], 8),
        ([8, 9, 10, 10, 11], 0.5, [8], 8),
    ],
)
def test_the_best_teacher_is_delivered_and_a_collapse_ends_training(
    boxes, start_share, kept, iterations, request, tmp_path, monkeypatch
):
    counts, teachers = iter(boxes), []

    def detections(self, model):
        teachers.append(model.teacher.rpn_head.rpn_conv.weight.clone())
        left = 20 * torch.arange(float(n := next(counts)))
        found = torch.stack([left, 0 * left, left + 9, 0 * left + 9], 1), torch.ones(n), torch.zeros(n).long()
        yield found, found

    monkeypatch.setattr(TeacherSelectionHook, "_detections", detections)
    options = "stages.burn_in=None", f"selection.start_share={start_share}"
    train.main(arguments("recommended", request, tmp_path / "run", *options))
    expected = torch.stack([teachers[iteration // 2] for iteration in kept]).mean(0)
    delivered = outcome(tmp_path / "run")[0]["teacher.rpn_head.rpn_conv.weight"]
    torch.testing.assert_close(delivered, expected, rtol=0, atol=1e-8)
    assert json.loads((tmp_path / "run/results.json").read_text())["stages"]["adapt"]["iterations"] == iterations
    assert not torch.equal(*teachers[:2])
    assert ("were then averaged" in (tmp_path / "run/report.html").read_text()) == (len(kept) == 2)


def test_a_resumed_run_still_takes_the_mean_with_its_first_teacher(request, tmp_path, monkeypatch):
    masses = iter(range(20, 40))
    monkeypatch.setattr(TeacherSelectionHook, "_masses", lambda *_: torch.full((2, 3), float(next(masses))))
    argv = arguments("recommended", request, tmp_path, "stages.burn_in=None", "selection.start_share=0.5")
    train.main(argv)
    whole = outcome(tmp_path)[0]
    (tmp_path / "adapt/model.pth").unlink()
    train.main(argv)
    logs = [log.read_text() for log in tmp_path.glob("adapt/*/*.log")]
    assert any("resumed epoch" in log and "a share of 0.5" in log for log in logs)
    torch.testing.assert_close(outcome(tmp_path)[0], whole, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("stable_of_mean", "expected"), [([100, 15], 0.75), ([100, 5], 1)], ids=["kept", "loses a class"]
)
def test_the_mean_is_judged_by_class_and_takes_a_shared_layer_once(stable_of_mean, expected, monkeypatch):
    layer, judged = torch.nn.Linear(1, 1, bias=False), []
    model = SimpleNamespace(teacher=torch.nn.Sequential(layer, layer, layer))

    def teacher(weight, stable):
        weights = {key: torch.full((1, 1), weight) for key in model.teacher.state_dict()}
        return dict(weights=weights, chosen_masses=torch.tensor([stable, stable], dtype=torch.float32))

    def masses(_):
        judged.append(layer.weight.item())
        return teacher(0.0, stable_of_mean)["chosen_masses"]

    hook = TeacherSelectionHook({}, start_share=0.25)
    hook.state = dict(teacher(1.0, [100, 20]), start=teacher(0.0, [100, 0]), most=torch.tensor([100.0, 20]))
    monkeypatch.setattr(hook, "_masses", masses)
    assert hook._averaged_with_start(model) == (expected != 1)
    assert judged == [0.75] and layer.weight.item() == expected


def test_a_detector_that_follows_the_image_is_stable(request, tmp_path, monkeypatch):
    def box_around_the_brightest_half(self, inputs, samples, rescale=True):
        for image, sample in zip(inputs, samples, strict=True):
            height, width = sample.img_shape
            left = image[:, :height, : width // 2].mean() > image[:, :height, width - width // 2 : width].mean()
            box = torch.tensor([[0, 0, width / 2, height] if left else [width / 2, 0, width, height]])
            box = box / box.new_tensor(sample.scale_factor * 2) if rescale else box
            sample.pred_instances = InstanceData(bboxes=box, scores=torch.ones(1), labels=torch.zeros(1).long())
        return samples

    monkeypatch.setattr(BatchedFasterRCNN, "predict", box_around_the_brightest_half)
    train.main(arguments("recommended", request, tmp_path / "run", "stages.burn_in=None", "train_cfg.max_iters=1"))
    assert logged_curves(tmp_path / "run/adapt")["selection/stable_boxes"][1] == pytest.approx([3, 3], abs=1e-3)


def test_detect_says_when_it_delivers_an_earlier_teacher(fog, tmp_path, monkeypatch, capsys):
    scores = iter([1, 0, 1, 0, 1])  # The first teacher's, then a later one's and the best, in turn.
    monkeypatch.setattr("mmda.detection.selection.stability_score", lambda *_: next(scores))
    flags = ["--data-root", str(fog), "--source=clear/train.json", "--target=foggy/train", f"--work-dir={tmp_path}"]
    main(["detect", *flags, "--smoke", "--cfg-options", "pretrained=None"])
    printed = capsys.readouterr().err
    assert "has collapsed" in printed and "Kept the teacher of iteration 0" in printed and "deprecated" not in printed
