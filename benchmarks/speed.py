"""Time teacher-student training and evaluation in stock MMDetection and in mmda, on the same work.

Each variant runs in a process of its own, through a Runner, with data loading included.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.config import DictAction
from mmengine.hooks import Hook
from simulated_device import DEVICE, simulated_device
from workloads import WORKLOADS, mmda_config, stock_config, write_images

from mmda.detection.step import extract
from mmda.engine.config import overlay
from mmda.engine.precision import arithmetic
from mmda.engine.runners import build_runner
from mmda.engine.training import training_runner

ON_GPU = torch.cuda.is_available()
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "stock": ("mean_teacher", {}),
    "mean_teacher": ("mean_teacher", {}),
    "mean_teacher_fp32": ("mean_teacher", {"model.precision": "fp32"}),
    "cctf": ("cctf", {}),
}


def now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Hook):
    """Times all but the first third of the iterations."""

    priority = "LOWEST"

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        warm_up = runner.max_iters // 3
        if batch_idx == 0:
            self.first_step_done = now()
        if batch_idx == warm_up:
            self.start, self.cpu_start = now(), time.process_time()
        if batch_idx == runner.max_iters - 1:
            self.step_ms = 1000 * (now() - self.start) / (batch_idx - warm_up)
            self.step_cpu_ms = 1000 * (time.process_time() - self.cpu_start) / (batch_idx - warm_up)


def variant_config(name: str, root: Path, args: argparse.Namespace) -> dict[str, Any]:
    method, options = VARIANTS[name]
    options = {"train_cfg.max_iters": args.iterations, **options, **(args.cfg_options or {})}
    cfg = mmda_config(root, WORKLOADS[args.workload], method, options)
    for hook in cfg["custom_hooks"]:
        if hook["type"] == "mmda.CompileHook":
            hook["min_iters"] = 0  # As in a run of full length. The cost shows in the start-up time.
    return stock_config(cfg, root) if name == "stock" else cfg


def timed_training(name: str, root: Path, args: argparse.Namespace) -> tuple[dict[str, float], Any]:
    """Train one variant, and return its figures and its Runner."""
    start, stopwatch = now(), Stopwatch()
    build: Any = build_runner if name == "stock" else partial(training_runner, weights=None)
    runner = build(variant_config(name, root, args), root / name, name, quiet=True)
    runner.register_hook(stopwatch)
    runner.train()
    peak = torch.cuda.max_memory_allocated() if ON_GPU else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = dict(step_ms=stopwatch.step_ms, step_cpu_ms=stopwatch.step_cpu_ms)
    return dict(times, start_up_s=stopwatch.first_step_done - start, peak_gb=peak / 1e9), runner


def measure(name: str, root: Path, args: argparse.Namespace) -> dict[str, float]:
    result, runner = timed_training(name, root, args)
    loop, start = runner.test_loop, now()
    loop.run()
    result["test_ms_per_image"] = 1000 * (now() - start) / len(loop.dataloader.dataset)
    if name == "mean_teacher":
        result["floor_ms"] = floor_ms(runner)
    if ON_GPU:
        return result | profiled_counts(runner)
    return result | simulated_counts(variant_config(name, root, args), root / name)


def floor_ms(runner: Any) -> float:
    """The backbone and neck alone: two student passes with gradients and one teacher pass."""
    model = runner.model.train()
    views = model.data_preprocessor(next(iter(runner.train_dataloader)), True)["inputs"]
    times = []
    for _ in range(5):
        start = now()
        for view, images in views.items():
            network = model.teacher if view == "unsup_teacher" else model.student
            with arithmetic("auto", images.device):
                maps = extract(network, images.contiguous(memory_format=torch.channels_last)).for_heads
            if network is model.student:
                torch.autograd.backward(maps, [torch.ones_like(level) for level in maps])
        times.append(now() - start)
    return 1000 * min(times)


def one_step(runner: Any, batch: Any) -> None:
    """An iteration in which nothing is printed."""
    runner.train_loop._iter = 0
    runner.model.train()
    runner.train_loop.run_iter(batch)


def profiled_counts(runner: Any) -> dict[str, float]:
    batch = next(iter(runner.train_dataloader))
    with torch.profiler.profile() as profile:
        one_step(runner, batch)
    names = [event.name for event in profile.events() or []]
    return dict(launches=sum("LaunchKernel" in name for name in names), waits=names.count("cudaStreamSynchronize"))


def simulated_counts(cfg: dict[str, Any], folder: Path) -> dict[str, float]:
    """Operator calls stand in for kernel launches. Fused optimisers need a real device, so foreach ones are counted."""
    foreach = dict(optim_wrapper=dict(optimizer=dict(fused=False, foreach=True)), train_dataloader=dict(num_workers=0))
    runner = build_runner(overlay(cfg, foreach), folder, "simulated", quiet=True)
    runner.model.init_weights()
    batch = next(iter(runner.train_dataloader))
    with simulated_device() as counts:
        runner.model.to(DEVICE)
        runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
        runner.param_schedulers = None
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        one_step(runner, batch)  # The optimiser makes its state here.
        counts.operators = 0
        counts.waits.clear()
        one_step(runner, batch)
    return dict(operators=counts.operators, waits=counts.waits.total())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="vgg16" if ON_GPU else "laptop")
    parser.add_argument("--iterations", type=int, default=90 if ON_GPU else 36)
    parser.add_argument("--images", type=int, default=200 if ON_GPU else 48)
    parser.add_argument("--counts-only", action="store_true", help="time nothing: count one step on a simulated device")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, help="changes for all variants")
    parser.add_argument("--json", action="store_true", help="end with the results as one line of JSON")
    args = parser.parse_args()

    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_images(root, WORKLOADS[args.workload], args.images)
        for name in VARIANTS:
            if args.counts_only:
                results[name] = simulated_counts(variant_config(name, root, args), root / name)
            else:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    results[name] = process.submit(measure, name, root, args).result()
            print(f"{name:18}", *(f"{key} {value:.5g}" for key, value in results[name].items()), sep="  ", flush=True)
    ratios = {}
    if not args.counts_only:
        stock, ours = results["stock"], results["mean_teacher"]
        ratios = dict(
            speedup=stock["step_ms"] / ours["step_ms"],
            speedup_in_cpu_time=stock["step_cpu_ms"] / ours["step_cpu_ms"],
            speedup_fp32=stock["step_ms"] / results["mean_teacher_fp32"]["step_ms"],
            cctf_cost=results["cctf"]["step_ms"] / ours["step_ms"],
            test_speedup=stock["test_ms_per_image"] / ours["test_ms_per_image"],
        )
        print(*(f"{key} {value:.2f}" for key, value in ratios.items()), sep="  ")
    if args.json:
        print(json.dumps(dict(ratios, device=torch.cuda.get_device_name() if ON_GPU else "cpu", **results)))


if __name__ == "__main__":
    main()
