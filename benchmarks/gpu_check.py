"""Check mmda on a GPU, with generated images and no network, and print the results as JSON.

Each check runs in a process of its own, so that the others go on after a failure. The exit status is 1 if any failed.
Networks start from random weights, so the scores show only that training works. ``--rehearse`` runs every check at
a tiny size on the CPU.
"""

import argparse
import copy
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # The hub's client reads this on import.

import speed
import torch
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from workloads import WORKLOADS, write_images

import mmda
from mmda.cli import main as commands
from mmda.cli import train
from mmda.cli.doctor import check_device
from mmda.compat import CONFIG_DIR
from mmda.data.synthetic.cells import write_cells
from mmda.data.synthetic.fog import write_scenes
from mmda.engine.checkpoints import load_weights, read_weights
from mmda.engine.config import read_config
from mmda.engine.divergence import DivergenceHook
from mmda.engine.precision import without_tf32
from mmda.ops import matching
from mmda.patching import replaced
from mmda.registry import MODELS

Figures = dict[str, Any]

SPEED_GOAL = 5
SMALL_GPU_BYTES = 4 * 2**30
THIN_DETECTOR = {
    "detector.backbone.base_channels": 8,
    "detector.backbone.stem_channels": 8,
    "detector.neck.in_channels": [8, 16, 32],
    "detector.train_cfg.rcnn.sampler.num": 16,
    "detector.test_cfg.rpn.max_per_img": 30,
    "image_scale": (64, 64),
    "batch_size": 2,
}


@dataclass
class Setting:
    root: Path
    is_rehearsal: bool

    @property
    def device(self) -> str:
        return "cpu" if self.is_rehearsal else "cuda"

    def options(self, full: dict[str, Any], tiny: dict[str, Any]) -> list[str]:
        changes = dict(pretrained=None) | (tiny if self.is_rehearsal else full)
        return ["--device", self.device, "--cfg-options", *(f"{key}={value}" for key, value in changes.items())]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def command(*words: object) -> None:
    commands.main(list(map(str, words)))


def trained(folder: Path) -> Figures:
    require(all(tensor.isfinite().all() for tensor in read_weights(folder / "model.pth")[0].values()), "NaN in weights")
    stages = mmda.Run(folder).results["stages"]
    shown = ("iterations", "seconds", "micro_batches", "metrics")
    return {name: {key: stage[key] for key in shown if key in stage} for name, stage in stages.items()}


def lengths(burn_in: int, adapt: int) -> dict[str, int]:
    return {"stages.burn_in.train_cfg.max_iters": burn_in, "train_cfg.max_iters": adapt}


def generate(setting: Setting) -> Figures:
    write_scenes(setting.root / "fog", *((4, 2) if setting.is_rehearsal else (200, 40)))
    for domain in ("S", "T3"):
        write_cells(setting.root / "cells", domain, images=12 if setting.is_rehearsal else 100)
    write_images(setting.root / "speed", WORKLOADS[workload(setting)], 4 if setting.is_rehearsal else 48)
    return {}


def doctor(setting: Setting) -> Figures:
    return dict(torch=torch.__version__, device=check_device())


def detect(setting: Setting) -> Figures:
    fog, folder = setting.root / "fog", setting.root / "detect"
    data = ["--source", fog / "clear/train.json", "--target", fog / "foggy/train", "--val", fog / "foggy/test.json"]
    size = ["--smoke", "--network", "resnet"] if setting.is_rehearsal else []
    command("detect", *data, "--work-dir", folder, *size, *setting.options(lengths(300, 60), THIN_DETECTOR))
    return trained(folder)


def count(setting: Setting) -> Figures:
    cells, folder = setting.root / "cells", setting.root / "count"
    data = ["--source", cells / "S/counts_train.csv", "--labels", cells / "T3/counts_train.csv"]
    data += ["--val", cells / "T3/counts_test.csv", *(["--smoke"] if setting.is_rehearsal else [])]
    command(
        "count",
        *data,
        "--work-dir",
        folder,
        *setting.options({"stage_epochs.generated": 10, "stage_epochs.pretrain": 3}, {}),
    )
    return trained(folder)


def train_cctf(setting: Setting, name: str, full: dict[str, Any] | None = None, **both: Any) -> Figures:
    every = "default_hooks.checkpoint.interval"
    full, tiny = {**lengths(200, 40), every: 20, **(full or {})}, {**THIN_DETECTOR, **lengths(1, 3), every: 1}
    folders = ["--data-root", str(setting.root / "fog"), "--work-dir", str(setting.root / name), "--resume"]
    config = str(CONFIG_DIR / "cctf/faster-rcnn_r18_clear2fog.py")
    train.main([config, *folders, *setting.options(full | both, tiny | both)])
    return trained(setting.root / name)


def cctf(setting: Setting) -> Figures:
    return train_cctf(setting, "cctf")


def killed(setting: Setting) -> Figures:
    """Its process is meant to die, in adaptation and after a checkpoint."""

    review = DivergenceHook.after_train_iter

    def die(hook: DivergenceHook, runner: Runner, **step: Any) -> None:
        review(hook, runner, **step)
        if Path(runner.work_dir).name == "adapt" and any(Path(runner.work_dir).glob("iter_*.pth")):
            write_result(setting, "killed", dict(ok=True, iteration=runner.iter))
            os.killpg(0, signal.SIGKILL)

    with replaced(DivergenceHook, "after_train_iter", die):
        train_cctf(setting, "resumed")
    raise AssertionError("The run ended before it was killed.")


def resumed(setting: Setting) -> Figures:
    """A GPU's sums have no fixed order, so there the result is only near that of the unbroken run."""
    figures = train_cctf(setting, "resumed")
    require(any("resumed epoch" in log.read_text() for log in setting.root.glob("resumed/adapt/*/*.log")), "No resume")
    ours, whole = (read_weights(setting.root / name / "model.pth")[0] for name in ("resumed", "cctf"))
    return dict(figures, largest_weight_difference=max((ours[key] - whole[key]).abs().max().item() for key in ours))


def small_gpu(setting: Setting) -> Figures:
    """As on an old card: fp16, and too little memory for a whole batch."""
    taken = 0 if setting.is_rehearsal else max(torch.cuda.mem_get_info()[0] - SMALL_GPU_BYTES, 0)
    _ballast = torch.empty(taken, dtype=torch.uint8, device=setting.device)
    large = {**lengths(4, 4), "batch_size": 32, "image_scale": (1024, 1024), "datasets.test": None}
    figures = train_cctf(setting, "small", large, **{"model.precision": "fp16"})
    require(setting.is_rehearsal or figures["adapt"].get("micro_batches"), "The batch was not split.")
    return figures


def step(setting: Setting) -> Figures:
    """One CCTF step on the same batch, anchors and RoIs: in fp32 on the CPU, and in fp32 and as usual on the device."""
    cfg = read_config(setting.root / "cctf/config.py", {"model.pseudo_threshold": 0.3})
    with DefaultScope.overwrite_default_scope("mmda"):
        model, batch = MODELS.build(cfg.model), next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    load_weights(model, read_weights(setting.root / "cctf/model.pth")[0], "CCTF's weights")
    views = model.data_preprocessor(batch, True)

    def loss_and_gradient(device: str, precision: str) -> tuple[float, torch.Tensor]:
        moved = copy.deepcopy(model).to(device).train()
        moved.precision = precision
        torch.manual_seed(0)
        with without_tf32(), replaced(matching, "random_keys", lambda like: 1 - torch.rand(like.shape).to(like.device)):
            loss, _ = moved.parse_losses(moved(**moved.data_preprocessor.cast_data(copy.deepcopy(views)), mode="loss"))
            loss.backward()
        return loss.item(), torch.cat([p.grad.flatten().cpu() for p in moved.parameters() if p.grad is not None])

    (expected, direction), figures = loss_and_gradient("cpu", "fp32"), {}
    for precision in ("fp32", "auto"):
        loss, gradient = loss_and_gradient(setting.device, precision)
        cosine = torch.cosine_similarity(gradient.double(), direction.double(), 0).item()
        figures[precision] = dict(loss_error=abs(loss / expected - 1), gradient_cosine=cosine)
    require(figures["fp32"]["loss_error"] < 0.02 and figures["fp32"]["gradient_cosine"] > 0.98, str(figures))
    return figures


def predicted(setting: Setting, task: str, model: str, device: str) -> float:
    """Run ``predict``, and return the sum of its counts or of its boxes' scores."""
    images = setting.root / ("fog/foggy/test" if task == "detect" else "cells/T3/images/test")
    out = setting.root / f"{model}_{device}_{os.getpid()}.{'json' if task == 'detect' else 'csv'}"
    command("predict", setting.root / model, images, "--out", out, "--device", device)
    if task == "detect":
        return sum(box["score"] for box in json.loads(out.read_text())["annotations"])
    return sum(float(row.split(",")[1]) for row in out.read_text().splitlines()[1:])


def agreement(**totals: float) -> Figures:
    require(max(totals.values()) - min(totals.values()) <= 0.02 * max(totals.values()), f"They differ: {totals}")
    return totals


def predict(setting: Setting) -> Figures:
    return {
        task: agreement(
            device=predicted(setting, task, task, setting.device), cpu=predicted(setting, task, task, "cpu")
        )
        for task in ("detect", "count")
    }


def export(setting: Setting) -> Figures:
    figures = {}
    for task in ("count",) if setting.is_rehearsal else ("count", "detect"):  # Tracing a detector takes a while.
        command("export", setting.root / task, "--out", setting.root / f"{task}_export")
        run = predicted(setting, task, task, setting.device)
        figures[task] = agreement(run=run, export=predicted(setting, task, f"{task}_export", "cpu"))
    return figures


def workload(setting: Setting) -> str:
    return "laptop" if setting.is_rehearsal else "vgg16"


def timed(setting: Setting, variant: str) -> Figures:
    iterations, changes = (2, THIN_DETECTOR) if setting.is_rehearsal else (45, {})
    args = argparse.Namespace(workload=workload(setting), iterations=iterations, cfg_options=changes)
    return speed.timed_training(variant, setting.root / "speed", args)[0]


def stock_speed(setting: Setting) -> Figures:
    return timed(setting, "stock")


def mmda_speed(setting: Setting) -> Figures:
    return timed(setting, "mean_teacher")


Check = Callable[[Setting], Figures]
# The checks of one round share the GPU. Those that fill or time it have a round to themselves.
ROUNDS: list[list[Check]] = [
    [generate, doctor],
    [detect, count, cctf, killed],
    [resumed, step, predict, export],
    [small_gpu],
    [stock_speed],
    [mmda_speed],
]


def write_result(setting: Setting, name: str, result: Figures) -> None:
    (setting.root / f"{name}.json").write_text(json.dumps(result))


def _in_own_process(check: Check, setting: Setting) -> None:
    os.setpgrp()  # So that its loader's workers can be ended with it.
    with (setting.root / f"{check.__name__}.log").open("w") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    try:
        result = dict(ok=True, **check(setting))
    except (Exception, SystemExit):
        result = dict(ok=False, error=traceback.format_exc()[-2000:])
    write_result(setting, check.__name__, result)


def run_check(check: Check, setting: Setting, deadline: float) -> Figures:
    # A forked process cannot use CUDA, but a rehearsal need not pay for the imports each time.
    context: Any = multiprocessing.get_context("fork" if setting.is_rehearsal else "spawn")
    start, process = time.monotonic(), context.Process(target=_in_own_process, args=(check, setting))
    process.start()
    process.join(max(deadline - start, 0))
    fault = "It ran out of time." if process.is_alive() else f"Its process ended with status {process.exitcode}."
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
    file, log = (setting.root / f"{check.__name__}.{ending}" for ending in ("json", "log"))
    result = json.loads(file.read_text()) if file.exists() else dict(ok=False, error=fault)
    if not result["ok"] and log.exists():
        result["log"] = log.read_text(errors="replace")[-2000:]
    print(f"{'ok    ' if result['ok'] else 'FAILED'}  {check.__name__}", file=sys.stderr, flush=True)
    return dict(result, seconds=round(time.monotonic() - start, 1))


def run_rounds(setting: Setting, seconds: float) -> Figures:
    start = time.monotonic()
    checks: dict[str, Figures] = {}
    for group in ROUNDS:
        with ThreadPoolExecutor(len(group)) as pool:
            each = map if setting.is_rehearsal else pool.map
            results = each(lambda check: run_check(check, setting, start + seconds), group)
            checks |= {check.__name__: result for check, result in zip(group, results, strict=True)}
    summary: Figures = dict(ok=all(result["ok"] for result in checks.values()), rehearsal=setting.is_rehearsal)
    times = [checks.get(name, {}).get("step_ms", 0) for name in ("stock_speed", "mmda_speed")]
    if all(times) and not setting.is_rehearsal:
        summary |= dict(speedup=times[0] / times[1], meets_speed_goal=times[0] / times[1] >= SPEED_GOAL)
    return dict(summary, seconds=round(time.monotonic() - start), checks=checks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run at a tiny size on the CPU")
    parser.add_argument("--seconds", type=float, default=900, help="when to give up (default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to keep the runs and logs")
    args = parser.parse_args()
    if args.rehearse == torch.cuda.is_available():
        parser.error(
            "hide the GPU with CUDA_VISIBLE_DEVICES=" if args.rehearse else "no GPU is visible: add --rehearse"
        )
    if args.keep:
        args.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        results = run_rounds(Setting(Path(args.keep or folder).absolute(), args.rehearse), args.seconds)
    print(json.dumps(results, indent=2))
    sys.exit(not results["ok"])


if __name__ == "__main__":
    main()
