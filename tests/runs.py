"""Short runs of both tasks through tools/train.py, in this process or in one that can be killed."""

import gc
import json
import multiprocessing
import os
import tempfile

import torch
from miniatures import CONFIGS, THIN

from mmda.cli import train
from mmda.engine.checkpoints import read_weights

FEW_ROIS = ["detector.train_cfg.rcnn.sampler.num=16", "detector.test_cfg.rpn.max_per_img=30"]
THIN_DETECTOR = [
    *(f"detector.backbone.{key}={value}" for key, value in THIN.items()),
    "detector.neck.in_channels=[16,32,64]",
    "detector.roi_head.bbox_head.fc_out_channels=32",
    "backbone_channels=64",
    *FEW_ROIS,
]
THIN_REGRESSOR = [
    *(f"regressor.backbone.{key}={value}" for key, value in THIN.items()),
    "regressor.head.in_channels=64",
]
DETECTION = [
    *THIN_DETECTOR,
    "resize.scale=(64,64)",
    "detector.backbone.norm_eval=False",
    "stages.burn_in.train_cfg.max_iters=6",
    "train_cfg.max_iters=8",
    "default_hooks.checkpoint.interval=2",
]
COUNTING = [
    *THIN_REGRESSOR,
    "image_scale=(64,64)",
    "k=4",
    "epoch_steps=3",
    "epochs.pretrain=2",
    "default_hooks.checkpoint.interval=1",
]
# For each method: the data, and the settings that shorten it.
METHODS = {
    "recommended": (
        "fog",
        [*DETECTION, "selection.size=3", "selection.checks=4", "model.pseudo_threshold.limits=(0.1,0.9)"],
    ),
    "cctf": ("fog", [*DETECTION, "model.pseudo_threshold=0.0", "detector.test_cfg.rcnn.score_thr=0.0"]),
    **{name: ("fog", [*DETECTION, "model.pseudo_threshold=0.3"]) for name in ("adaptive_teacher", "cmt", "aldi")},
    **{
        name: ("cells", [*COUNTING, "epochs.adapt=4", "stages.fine_tune.train_cfg.max_iters=5"])
        for name in ("label_gap", "dann", "adda")
    },
    "density": (
        "cells",
        [
            *COUNTING,
            "tuning_steps=4",
            "crop_side=64",
            *(f"stage_epochs.{stage}=2" for stage in ("generated", "pretrain", "cross_validate", "fine_tune")),
        ],
    ),
    "local_sum": (
        "cells",
        [
            *COUNTING,
            "tuning_steps=2",
            "few_loader.batch_size=2",
            "few_loader.sampler.batch_size=2",
            "few_loader.sampler.steps=2",
        ],
    ),
}
_BASES = dict(
    fog=("detectors/faster-rcnn_r18", "benchmarks/clear2fog", "runtime/detection_laptop"),
    cells=("regressors/r18", "benchmarks/cells_s2t3", "runtime/counting_laptop"),
)


def arguments(method, request, folder, *options):
    data, settings = METHODS[method]
    recipe = folder.with_name(f"{folder.name}.py")
    recipe.write_text(f"_base_ = {[f'{CONFIGS}/_base_/{base}.py' for base in (*_BASES[data], f'methods/{method}')]}\n")
    flags = [f"--data-root={request.getfixturevalue(data)}", f"--work-dir={folder}", "--resume"]
    return [str(recipe), *flags, "--cfg-options", "pretrained=None", "batch_size=2", *settings, *options]


def start(function, *args):
    """In a process of its own group, forked from a server that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["runs", "mmda.engine.stages", "mmda.detection", "mmda.counting", "mmda.report.run"])
    errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
    process = context.Process(target=_alone, args=(errors.name, function, *args))
    process.start()
    process.errors = errors
    return process


def _alone(errors, function, *args):
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.setpgrp()
    torch.set_num_threads(1)
    gc.freeze()
    function(*args)


def finish(process):
    process.join(240)
    process.kill()
    print(process.errors.read().decode())
    return process.exitcode


def outcome(folder):
    return read_weights(folder / "model.pth")[0], json.loads((folder / "results.json").read_text())["metrics"]


def assert_same_outcome(folder, other):
    torch.testing.assert_close(outcome(folder), outcome(other), rtol=0, atol=0)


def uninterrupted(method, request, folder, *options):
    assert finish(start(train.main, arguments(method, request, folder, *options))) == 0
    return folder
