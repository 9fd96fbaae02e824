"""Whole runs on a simulated accelerator that lacks a type or has too little memory."""

import json

import pytest
import torch
from runs import arguments, outcome
from simulated_device import simulated_device

from mmda.cli import train
from mmda.engine import loss_scaling, precision
from mmda.engine.loss_scaling import LossScalingHook

pytestmark = pytest.mark.filterwarnings("ignore:.*to a meta parameter")

MEMORY = 5.5e6  # Enough for four images of 64 pixels, or for one of 128.
COUNTER = ["batch_size=4", "epoch_steps=1", "epochs.pretrain=1", "epochs.adapt=1", "stages.fine_tune=None"]


def run(method, request, folder, *options, device="meta"):
    argv = arguments(method, request, folder, "datasets.test.limit=1", *options)
    train.main([argv[0], f"--device={device}", *argv[1:]])
    return json.loads((folder / "results.json").read_text())["stages"]


def test_fourier_mixing_and_adaptive_thresholds_need_no_float64(request, tmp_path):
    options = ["stages.burn_in=None", "train_cfg.max_iters=1", "batch_size=1"]
    options += ["model.pseudo_threshold.type=mmda.BoundedThreshold", "model.pseudo_threshold.limits=(0.0,0.9)"]
    argv = arguments("recommended", request, tmp_path / "run", *options, "datasets.test.limit=1", "selection.size=1")
    argv.append("model.views.sup.steps.style.type=mmda.FourierMix")
    with simulated_device(missing=[torch.float64, torch.complex128]):
        train.main([argv[0], "--device=meta", *argv[1:]])
    weights, metrics = outcome(tmp_path / "run")
    assert weights["threshold.batches"] == 1 and "AP50" in metrics


def test_a_gpu_without_bf16_trains_in_fp16_and_its_scaling_leaves_the_update_alone(request, tmp_path, monkeypatch):
    options = [*COUNTER, "stages.adapt=None", "optimizers.pretrain.type=SGD", "optimizers.pretrain.lr=0.01"]
    run("label_gap", request, tmp_path / "cpu", *options, "model.precision=fp32", device="cpu")

    fastest, scales = precision.fastest_precision, []
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    for module in (precision, loss_scaling):
        monkeypatch.setattr(module, "fastest_precision", lambda _: fastest(torch.device("cuda")))
    monkeypatch.setattr(LossScalingHook, "after_train", lambda hook, _: scales.append(hook.scaler.get_scale()))
    with simulated_device(missing=[torch.bfloat16]):
        run("label_gap", request, tmp_path / "gpu", *options)
    assert scales == [1024]
    torch.testing.assert_close(outcome(tmp_path / "gpu")[0], outcome(tmp_path / "cpu")[0], rtol=1e-4, atol=1e-6)


def test_a_stage_that_cannot_fit_is_refused_before_any_trains_and_one_that_can_is_split(request, tmp_path, capsys):
    folder, larger = tmp_path / "run", "stages.adapt.image_scale=(128,128)"
    with simulated_device(memory=MEMORY), pytest.raises(SystemExit, match=r"adapt does not fit .* 4 piece"):
        run("label_gap", request, folder, *COUNTER, "stages.adapt.image_scale=(320,320)")
    assert not list(folder.rglob("*.pth"))

    with simulated_device(memory=MEMORY):
        stages = run("label_gap", request, folder, *COUNTER, larger)
    assert [stage.get("micro_batches", 1) for stage in stages.values()] == [1, 4]
    assert "adapt takes each batch in 4 pieces" in capsys.readouterr().out

    # The split is no part of the recipe, so on another device the stages are still done.
    assert run("label_gap", request, folder, *COUNTER, larger, device="cpu") == stages
    assert capsys.readouterr().err.count("already done") == 2
