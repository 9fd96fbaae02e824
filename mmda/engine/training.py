"""A stage's Runner, with the hooks that every training gets whatever its config says."""

from pathlib import Path
from typing import Any

from mmengine.runner import Runner

from mmda.engine.accumulation import MicroBatchHook
from mmda.engine.distributed import SameBuffersHook
from mmda.engine.divergence import DivergenceHook
from mmda.engine.loss_scaling import LossScalingHook
from mmda.engine.preemption import with_workers_ignoring_signals
from mmda.engine.resume import checkpoints_in
from mmda.engine.runners import StartFrom, build_runner, model_of


def training_runner(
    plain: dict[str, Any], folder: Path, name: str, weights: str | Path | None, quiet: bool = False
) -> Runner:
    """Build a Runner that resumes from the last checkpoint in ``folder``, or else starts from ``weights``."""
    checkpoints = checkpoints_in(folder)
    resuming = dict(resume=True, load_from=str(checkpoints[-1])) if checkpoints else {}
    runner = build_runner(with_workers_ignoring_signals(without_start(plain)) | resuming, folder, name, quiet)
    if check_hooks := getattr(model_of(runner), "check_hooks", None):
        check_hooks(runner.hooks)
    if weights and not resuming:
        runner.register_hook(StartFrom(weights), "HIGHEST")
    if plain.get("micro_batches", 1) != 1:
        runner.register_hook(MicroBatchHook(plain["micro_batches"]))
    for hook in (LossScalingHook(), DivergenceHook(), SameBuffersHook()):
        runner.register_hook(hook)
    return runner


def without_start(plain: dict[str, Any]) -> dict[str, Any]:
    """Return a config without ``load_from``, which the Runner would load leniently."""
    return {key: value for key, value in plain.items() if key != "load_from"}
