"""A run that is stopped in any way ends as if it had not been. ``KILLS=20`` makes the random test longer."""

import os
import random
import resource
import signal
import subprocess
import time

import pytest
import torch
from runs import arguments, assert_same_outcome, finish, start, uninterrupted

from mmda import Run
from mmda.cli import train
from mmda.data.pair import DomainPair
from mmda.engine.divergence import DivergenceHook
from mmda.engine.workdir import claimed
from mmda.files import write_bytes

LARGE_ENOUGH_FOR_WINOGRAD = ["regressor.backbone.base_channels=64"]


@pytest.mark.parametrize("method", [pytest.param("recommended", marks=pytest.mark.slow), "label_gap", "density"])
def test_kills_at_random_moments(method, request, tmp_path):
    began = time.monotonic()
    whole = uninterrupted(method, request, tmp_path / "whole")
    seconds, moments = time.monotonic() - began, random.Random(0)
    kills, attempt = int(os.getenv("KILLS", 2)), 0
    while kills > 0:
        folder, attempt = tmp_path / f"killed_{attempt}", attempt + 1
        began = time.monotonic()
        while True:
            process = start(train.main, arguments(method, request, folder))
            process.join(moments.uniform(0.05, 0.5) * seconds if kills > 0 else 240)
            if process.exitcode is not None:
                break
            process.kill()
            kills -= finish(process) == -signal.SIGKILL
        assert process.exitcode == 0
        seconds = min(
            seconds, time.monotonic() - began
        )  # If the first run was slowed by something else, the kills would come too late.
        assert_same_outcome(folder, whole)


def signalled(argv, stage, iteration, name):
    """SIGTERM goes to the whole group, loader workers included, as it does from a scheduler."""
    after_step = DivergenceHook.after_train_iter

    def and_signal(self, runner, *args, **kwargs):
        after_step(self, runner, *args, **kwargs)
        if runner.work_dir.endswith(stage) and runner.iter == iteration - 1:
            subprocess.run(["bash", "-c", f"kill -{name} -- -{os.getpgrp()}"], start_new_session=True, check=True)
            time.sleep(0.3)

    DivergenceHook.after_train_iter = and_signal
    train.main(argv)


@pytest.mark.parametrize(
    ("method", "stage", "iteration", "name"),
    [
        ("cctf", "adapt", 3, "SIGINT"),
        ("label_gap", "adapt", 7, "SIGTERM"),
        pytest.param("density", "cross_validate", 8, "SIGTERM", marks=pytest.mark.slow),
    ],
)
def test_a_signal_saves_first_even_within_an_epoch(method, stage, iteration, name, request, tmp_path):
    size = LARGE_ENOUGH_FOR_WINOGRAD if method == "density" else []
    argv = arguments(method, request, tmp_path / "run", "num_workers=1", *size)
    assert finish(start(signalled, argv, stage, iteration, name)) == 128 + signal.Signals[name]
    assert (tmp_path / "run" / stage / ("model.pth" if stage == "cross_validate" else f"iter_{iteration}.pth")).exists()
    assert finish(start(train.main, argv)) == 0
    assert_same_outcome(tmp_path / "run", uninterrupted(method, request, tmp_path / "whole", *size))


def on_a_disk_that_fills(argv):
    def write_until_full(path, content):
        if path.parent.name == "adapt" and path.name == "iter_6.pth":
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) // 2,) * 2)
        write_bytes(path, content)

    from mmda.engine import checkpoints

    checkpoints.write_bytes = write_until_full
    train.main(argv)


def test_a_full_disk_leaves_the_last_checkpoint_and_nothing_is_loaded_twice(request, tmp_path, monkeypatch):
    argv = arguments("cctf", request, tmp_path / "run", "default_hooks.checkpoint.max_keep_ckpts=1")
    assert finish(start(on_a_disk_that_fills, argv)) == 1
    assert [path.name for path in tmp_path.glob("run/adapt/*iter*")] == ["iter_4.pth"]

    checkpoint = torch.load(path := tmp_path / "run/adapt/iter_4.pth")
    torch.save(dict(checkpoint, seconds=checkpoint["seconds"] + 3600), path)
    loaded, load = [], DomainPair.__getitem__
    monkeypatch.setattr(DomainPair, "__getitem__", lambda pair, draw: loaded.append(draw) or load(pair, draw))
    train.main(argv)
    assert len(loaded) == (8 - 4) * 2
    assert Run(tmp_path / "run").results["stages"]["adapt"]["seconds"] > 3600


def test_a_second_process_waits_for_the_first(request, tmp_path):
    with claimed(tmp_path / "run/pretrain"):
        process = start(train.main, arguments("label_gap", request, tmp_path / "run", "stages.adapt=None"))
        process.join(5)
        assert process.is_alive() and not (tmp_path / "run/pretrain").exists()
    assert finish(process) == 0
