"""Choosing a device, fp16, and what a run does with memory."""

import gc
import subprocess
import weakref
from multiprocessing.process import BaseProcess
from types import SimpleNamespace

import pytest
import torch
from runs import arguments, assert_same_outcome, outcome

from mmda.cli import main, train
from mmda.engine import devices, preemption, pretrained, stages
from mmda.engine.divergence import DivergenceHook
from mmda.engine.loss_scaling import LossScalingHook
from mmda.errors import InputError

PRETRAINING = ["stages.adapt=None", "stages.fine_tune=None", "datasets.test=None"]


@pytest.fixture
def card(monkeypatch):
    """A machine on which nvidia-smi lists a GPU that torch cannot start."""
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout="Tesla K80, 470.82\n"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices._default_device.cache_clear()
    yield
    devices._default_device.cache_clear()


def test_an_old_driver_is_named_by_the_default_by_cuda_and_by_the_doctor(card, capsys):
    assert devices.choose_device().type == "cpu"
    assert "Tesla K80 with driver 470.82" in capsys.readouterr().err
    with pytest.raises(InputError, match="Update the driver"):
        devices.choose_device("cuda")
    with pytest.raises(SystemExit, match="failed"):
        main.main(["doctor"])
    assert "FAILED  device: This machine has the GPU Tesla K80" in capsys.readouterr().out


def test_a_cpu_build_is_named_and_a_hidden_gpu_is_no_fault(card, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "Install a CUDA build" in devices.gpu_fault()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.gpu_fault() is None


def test_a_card_that_torch_has_no_code_for_is_not_chosen(card, monkeypatch, capsys):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice")

    answers = dict(is_available=True, device_count=1, current_device=0, get_device_name="GTX 1080")
    for name, answer in dict(answers, get_device_capability=(6, 1), get_arch_list=["sm_75", "sm_90"]).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert devices.choose_device().type == "cpu"
    assert "GTX 1080 (sm_61), only for sm_75, sm_90" in capsys.readouterr().err
    with pytest.raises(InputError, match="no GPU number 3"):
        devices.choose_device("cuda:3")


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "ipu"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match=name):
        devices.choose_device(name)


def test_a_run_stays_on_the_cpu_where_mmengine_would_choose_apples_gpu(request, tmp_path, monkeypatch):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    train.main(arguments("label_gap", request, tmp_path / "run", *PRETRAINING, "epochs.pretrain=1"))
    assert outcome(tmp_path / "run")[0]


def test_running_out_of_memory_says_how_to_go_on_and_that_works(request, tmp_path, monkeypatch):
    def full(self, runner, **_):
        if runner.iter == 4:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    argv = arguments("label_gap", request, tmp_path / "run", *PRETRAINING, "batch_size=4")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="--resume --cfg-options micro_batches=2"):
        patch.setattr(LossScalingHook, "before_train_iter", full)
        train.main(argv)
    train.main([*argv, "micro_batches=2"])
    assert "resumed epoch: 1, iter: 3" in "".join(log.read_text() for log in tmp_path.glob("run/*/*/*.log"))


def test_fp16_skips_overflows_without_alarm_and_resumes_exactly(request, tmp_path, monkeypatch):
    before_step, scales = DivergenceHook.before_train_iter, []
    monkeypatch.setattr(
        "mmda.engine.loss_scaling.GradScaler", lambda *_, **__: torch.amp.GradScaler("cpu", 2.0**40, 2.0, 2.0**-10)
    )

    def watching(self, runner, **options):
        scales.append(runner.optim_wrapper.fp16_scaler.get_scale())
        if len(scales) == 5:
            raise KeyboardInterrupt
        before_step(self, runner, **options)

    monkeypatch.setattr(DivergenceHook, "before_train_iter", watching)
    options = [*PRETRAINING, "model.precision=fp16", "image_scale=(32,32)"]
    with pytest.raises(SystemExit):
        train.main(arguments("label_gap", request, tmp_path / "cut", *options))
    for name in ("cut", "whole"):
        train.main(arguments("label_gap", request, tmp_path / name, *options))
    assert scales[:3] == [2**40, 2**30, 2**20] and scales[-1] == scales[-2] >= 1
    assert all(tensor.isfinite().all() for tensor in outcome(tmp_path / "whole")[0].values())
    assert "not finite" not in next(tmp_path.glob("whole/*/*/*.log")).read_text()
    assert_same_outcome(tmp_path / "cut", tmp_path / "whole")


def test_a_finished_stage_keeps_no_model_worker_or_cache(request, tmp_path, monkeypatch):
    build, models, remains = stages.training_runner, [], []

    def watched(*args):
        remains.extend([[model() for model in models], torch.multiprocessing.active_children()])
        runner = build(*args)
        models.extend(map(weakref.ref, [runner.model, runner.train_dataloader.dataset.cache.file]))
        return runner

    monkeypatch.setattr(stages, "training_runner", watched)
    killed, terminate = [], BaseProcess.terminate
    monkeypatch.setattr(BaseProcess, "terminate", lambda worker: (killed.append(worker.name), terminate(worker)))
    options = ["stages.burn_in.train_cfg.max_iters=1", "train_cfg.max_iters=1", "num_workers=1", "datasets.test=None"]
    gc.disable()
    try:
        train.main(arguments("cctf", request, tmp_path / "run", *options))
    finally:
        gc.enable()
    assert remains[2] == [None, None] and set(remains[3]) <= set(remains[1])
    assert not killed, "torch kills a worker only after it has waited five seconds for it"


def test_ranks_on_gpus_vote_on_stopping_every_tenth_step_and_then_keep_to_it(monkeypatch):
    votes = []
    monkeypatch.setattr(preemption, "get_world_size", lambda: 2)
    monkeypatch.setattr(preemption, "get_comm_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(preemption, "all_reduce", lambda values, _: values.fill_(votes.pop(0)))
    votes += [0, 15, 15]
    signals = preemption.Preemption()
    assert [signals.requested(step) for step in range(12)] == [False] * 10 + [True] * 2
    assert signals.received == 15 and not votes


def test_a_proxys_refusal_names_the_file_to_fetch(monkeypatch):
    def refused(*_, **__):
        raise type("ProxyError", (Exception,), {})("403 Forbidden")

    monkeypatch.setattr(pretrained, "hf_hub_download", refused)
    with pytest.raises(InputError, match=r"ProxyError.*pretrained=FILE"):
        pretrained.load_pretrained(torch.nn.Identity(), "timm/resnet18.tv_in1k")
