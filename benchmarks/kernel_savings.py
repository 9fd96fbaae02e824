"""Measure the share of a training step that each hand-written CPU kernel saves, in CPU time.

Steps with and without a kernel take turns in one process, and the fastest of each counts. The attention serves CPUs
with bf16, and Winograd's convolution those with only AVX2. To hold a newer CPU to AVX2, set
``ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2``.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from workloads import WORKLOADS, mmda_config, write_images

from mmda.compat import CONFIG_DIR
from mmda.data.synthetic.cells import write_cells
from mmda.detection.batched import roi
from mmda.engine import precision
from mmda.engine.config import read_config
from mmda.engine.plan import plan_stages
from mmda.engine.training import training_runner
from mmda.patching import replaced

_FUSED_ATTENTION = torch.nn.functional.scaled_dot_product_attention
WITHOUT: dict[str, Callable[[], AbstractContextManager]] = dict(
    attention=lambda: replaced(precision, "attention", _FUSED_ATTENTION),
    roi_align=lambda: replaced(roi, "_is_a_fixed_sum", lambda _: False),
    winograd=lambda: replaced(precision, "repays_winograd", lambda *_: False),
)


def configs(root: Path) -> dict[str, dict[str, Any]]:
    """One step of the default detector's adaptation, of the ResNet's, and of the default counter's first stage."""
    laptop, one_step = WORKLOADS["laptop"], {"train_cfg.max_iters": 1, "selection": None}
    write_images(root, laptop, 8)
    for domain in ("S", "T3"):
        write_cells(root, domain, images=40)
    counter = dict(data_root=str(root), work_dir=str(root), pretrained=None, k=8, epoch_steps=1)
    counting = read_config(
        CONFIG_DIR / "recommended/recommended_r18_cells_s2t3.py", counter | {"stage_epochs.generated": 1}
    )
    return dict(
        dinov2=mmda_config(root, laptop._replace(detector="r18-dinov2-s"), "bounded_teacher", one_step),
        resnet=mmda_config(root, laptop, "mean_teacher", one_step),
        counter=plan_stages(counting)[0].cfg,
    )


def savings(cfg: dict[str, Any], folder: Path, kernels: list[str], rounds: int) -> dict[str, float]:
    runner = training_runner(cfg, folder, folder.name, None, quiet=True)
    runner.train()
    batch, variants = next(iter(runner.train_dataloader)), {kernel: WITHOUT[kernel] for kernel in kernels}
    variants = {"all": nullcontext, **variants}
    fastest = dict.fromkeys(variants, float("inf"))
    for name in list(variants) * rounds:
        with variants[name]():
            start = time.process_time()
            runner.model.train().train_step(batch, runner.optim_wrapper)
            fastest[name] = min(fastest[name], time.process_time() - start)
    return dict(step_ms=round(1000 * fastest["all"])) | {k: round(1 - fastest["all"] / fastest[k], 3) for k in kernels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    has_bf16 = precision.fastest_precision(torch.device("cpu")) == "bf16"
    kernels = dict(dinov2=["attention", "roi_align"], resnet=["roi_align"], counter=[])
    with tempfile.TemporaryDirectory() as folder:
        for name, cfg in configs(Path(folder)).items():
            if tried := kernels[name] if has_bf16 else ["winograd"]:
                print(name, json.dumps(savings(cfg, Path(folder, name), tried, args.rounds)), flush=True)


if __name__ == "__main__":
    main()
