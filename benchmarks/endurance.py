"""What must not grow with the length of a run or the size of its data, on small generated images.

python benchmarks/endurance.py memory    # resident memory through a long stage of each task
python benchmarks/endurance.py resume    # seconds to the first step, from iteration 50 and from 50,000
python benchmarks/endurance.py start-up  # seconds and memory to the first step, at 1 and 10 times Cityscapes' size
"""

import argparse
import json
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from experiments import train
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.data.synthetic.cells import write_cells
from mmda.data.synthetic.fog import write_scenes
from mmda.engine.hooks import DeferredInfoHook
from mmda.engine.resume import checkpoints_in
from mmda.engine.unpickling import load_plain
from mmda.patching import replaced

CITYSCAPES = 2975
_THIN = dict(pretrained=None, batch_size=1)
TASKS: dict[str, tuple[list[str], dict[str, Any]]] = {
    "detection": (
        ["detectors/faster-rcnn_r18", "benchmarks/clear2fog", "methods/recommended", "runtime/detection_laptop"],
        {
            **_THIN,
            "stages.burn_in": None,
            "resize.scale": (64, 64),
            "detector.backbone.base_channels": 8,
            "detector.neck.in_channels": [8, 16, 32],
            "detector.train_cfg.rcnn.sampler.num": 16,
            "detector.test_cfg.rpn.max_per_img": 20,
            "selection.collapse": 0,
        },
    ),
    "counting": (
        ["regressors/r18", "benchmarks/cells_s2t3", "methods/label_gap", "runtime/counting_laptop"],
        {
            **_THIN,
            "batch_size": 2,
            "image_scale": (32, 32),
            "regressor.backbone.base_channels": 8,
            "regressor.backbone.stem_channels": 8,
            "regressor.head.in_channels": 32,
            "k": 2,
            "epochs.pretrain": 1,
            "epoch_steps": 50,
            "stopping.patience": 10**6,
        },
    ),
}


class Reached(Exception):
    """Ends a run once it has been measured."""


def watched(task: str, root: Path, run: str, length: int, stop_at: int, every: int = 1) -> list[tuple[float, float]]:
    """Seconds since the start and resident MB, every so many iterations of ``adapt``, until ``stop_at``."""
    start, log = time.monotonic(), DeferredInfoHook.after_train_iter
    readings: list[tuple[float, float]] = []

    def log_and_read(hook: Hook, runner: Runner, *args: Any, **kwargs: Any) -> None:
        log(hook, runner, *args, **kwargs)
        if runner.work_dir.endswith("adapt") and (runner.iter + 1) % every == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            readings.append((round(time.monotonic() - start, 2), round(pages * resource.getpagesize() / 1e6)))
            if runner.iter + 1 >= stop_at:
                raise Reached

    bases, options = TASKS[task]
    lengths = {"train_cfg.max_iters": length} if task == "detection" else {"epochs.adapt": length // 50}
    saving = {"default_hooks.checkpoint": dict(by_epoch=False, interval=50)}
    with replaced(DeferredInfoHook, "after_train_iter", log_and_read), suppress(Reached):
        train(bases, root, root / run / task, options | lengths | saving)
    return readings


def alone(*args: Any) -> list[tuple[float, float]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(watched, *args).result()


def memory(root: Path, task: str) -> str:
    return f"MB at each 1000 iterations: {[mb for _, mb in alone(task, root, 'memory', 5000, 5000, 1000)]}"


def resume(root: Path, task: str) -> str:
    """A checkpoint holds no history, so the late one is the early one with its counters moved on."""
    alone(task, root, "resume", 60_000, 51)
    early = alone(task, root, "resume", 60_000, 0)[0][0]
    (path,) = checkpoints_in(root / "resume" / task / "adapt")
    checkpoint = load_plain(path)
    checkpoint["meta"].update(iter=50_000, epoch=1000 * checkpoint["meta"]["epoch"])
    torch.save(checkpoint, path.with_name("iter_50000.pth"))
    return f"{early} s from iteration 50, {alone(task, root, 'resume', 60_000, 0)[0][0]} s from 50,000"


def start_up(root: Path, task: str) -> str:
    readings = {}
    for count in (CITYSCAPES, 10 * CITYSCAPES):
        _multiply(root, root / str(count), count)
        readings[count] = alone(task, root / str(count), "run", 100, 0)[0]
    return "; ".join(f"{count} images a domain: {seconds} s, {mb} MB" for count, (seconds, mb) in readings.items())


def _multiply(root: Path, out: Path, count: int) -> None:
    """Both tasks' data with ``count`` links to one training image in each domain, and 18 boxes in each."""
    if out.exists():
        return
    _generate(out)
    for folder in ("fog/clear/train", "fog/foggy/train", "cells/S/images/train", "cells/T3/images/train"):
        image = min((root / folder).iterdir())
        for index in range(count):
            os.link(image, out / folder / f"copy{index}{image.suffix}")
    suffixes = [min((root / folder).iterdir()).suffix for folder in ("fog/clear/train", "cells/S/images/train")]
    content = json.loads((out / "fog/clear/train.json").read_text())
    content["images"] = [dict(id=i, file_name=f"train/copy{i}{suffixes[0]}") for i in range(count)]
    category = content["categories"][0]["id"]
    boxes = ((i, [n, 9, 30, 30]) for i in range(count) for n in range(18))
    content["annotations"] = [dict(image_id=i, category_id=category, bbox=box) for i, box in boxes]
    (out / "fog/clear/train.json").write_text(json.dumps(content))
    rows = (f"images/train/copy{i}{suffixes[1]},{i % 50}\n" for i in range(count))
    (out / "cells/S/counts_train.csv").write_text("".join(rows))


def _generate(root: Path) -> None:
    write_scenes(root / "fog", train=40, test=4)
    for domain in ("S", "T3"):
        write_cells(root / "cells", domain, images=40)


def main() -> None:
    checks = {"memory": memory, "resume": resume, "start-up": start_up}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        _generate(Path(folder))
        for task in args.tasks:
            print(f"{task}: {checks[args.check](Path(folder), task)}", flush=True)


if __name__ == "__main__":
    main()
