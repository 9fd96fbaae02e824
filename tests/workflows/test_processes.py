"""Two processes on the CPU."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from runs import METHODS, arguments, assert_same_outcome, finish, outcome, start

from mmda.cli import train
from mmda.detection.step import Step
from mmda.engine.divergence import DivergenceHook
from mmda.engine.runners import model_of
from mmda.engine.stages import StagedRunner


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def as_rank(rank, port, argv, launcher, change):
    """Each rank saves its own final weights of each stage."""
    pytorch = dict(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    slurm = dict(SLURM_PROCID=str(rank), SLURM_LOCALID=str(rank), SLURM_NTASKS="2", SLURM_NODELIST="localhost")
    os.environ.update(dict(pytorch=pytorch, slurm=slurm)[launcher], MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    os.chdir(Path(argv[0]).parent)
    DivergenceHook.after_run = lambda _, runner: torch.save(
        model_of(runner).state_dict(), Path(runner.work_dir, f"rank{rank}.pt")
    )
    if change and rank == 1:
        change()
    train.main([argv[0], f"--launcher={launcher}", *argv[1:]])


def two_ranks(argv, launcher="pytorch", change=None):
    port = free_port()
    return [finish(process) for process in [start(as_rank, rank, port, argv, launcher, change) for rank in (0, 1)]]


def assert_ranks_agree(folder):
    stages = json.loads((folder / "results.json").read_text())["stages"]
    for stage in stages:
        first, second = (torch.load(folder / stage / f"rank{rank}.pt") for rank in (0, 1))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
    return stages


@pytest.mark.parametrize(
    "method", sorted(METHODS.keys() - {"adaptive_teacher", "cctf"})
)  # Those are in cmt, and below.
def test_both_ranks_end_with_the_weights_that_one_process_scores_alike(method, request, tmp_path):
    folder = tmp_path / "run"
    argv = arguments(method, request, folder, "datasets.test.limit=3")  # Two ranks cannot share three evenly.
    assert two_ranks(argv, "slurm" if "recommended" in method else "pytorch") == [0, 0]
    assert_ranks_agree(folder)
    cfg = Config.fromfile(folder / "config.py")
    cfg.merge_from_dict(dict(work_dir=str(tmp_path), load_from=str(folder / "model.pth"), launcher="none"))
    assert StagedRunner(cfg).test() == pytest.approx(outcome(folder)[1], abs=1e-4)


def blind_teacher():
    found = Step._teachers_boxes
    Step._teachers_boxes = lambda step: [boxes[:0] for boxes in found(step)]


def test_a_rank_with_no_pseudo_labels_keeps_in_step_while_accumulating(request, tmp_path):
    argv = arguments("cctf", request, tmp_path / "run", "micro_batches=2", "stages.burn_in=None")
    assert two_ranks(argv, change=blind_teacher) == [0, 0]
    assert_ranks_agree(tmp_path / "run")


def test_all_ranks_stop_early_together(request, tmp_path):
    argv = arguments("label_gap", request, tmp_path / "run", "epochs.adapt=40", "stopping.patience=1", "epoch_steps=1")
    assert two_ranks(argv) == [0, 0]
    assert assert_ranks_agree(tmp_path / "run")["adapt"]["iterations"] < 40


def signal_in_adaptation():
    before_step = DivergenceHook.before_train_iter

    def and_signal(self, runner, *args, **kwargs):
        if runner.work_dir.endswith("adapt") and runner.iter == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        before_step(self, runner, *args, **kwargs)

    DivergenceHook.before_train_iter = and_signal


@pytest.mark.parametrize("method", ["recommended", "label_gap"])
def test_one_ranks_sigterm_saves_all_and_they_resume_exactly(method, request, tmp_path):
    argv = arguments(method, request, tmp_path / "run")
    assert two_ranks(argv, change=signal_in_adaptation) == [143, 143]
    with pytest.raises(SystemExit, match="2 process"):
        train.main(argv)
    assert two_ranks(argv) == two_ranks(arguments(method, request, tmp_path / "whole")) == [0, 0]
    assert_same_outcome(tmp_path / "run", tmp_path / "whole")


@pytest.mark.slow
def test_mim_launches_two_processes(request, tmp_path):
    recipe, *flags = arguments("cctf", request, tmp_path / "run", "stages.burn_in=None")
    launch = ["--launcher", "pytorch", "--gpus", "2", "--port", free_port()]
    command = [Path(sys.executable).with_name("mim"), "train", "mmda", recipe, *launch, *flags]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=240)
    assert result.returncode == 0, result.stderr
    assert "GPU number: 2" in result.stdout and (tmp_path / "run/report.html").exists()
