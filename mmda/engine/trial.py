"""Trying each stage's training step before the first stage begins, to find how it fits in the device's memory."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.compat.launchers import as_single_process
from mmda.engine.checkpoints import save_weights
from mmda.engine.devices import release_memory
from mmda.engine.plan import Stage
from mmda.engine.runners import closing_runner, model_of
from mmda.engine.training import training_runner
from mmda.errors import InputError, is_out_of_memory

_STEPS = 2  # The optimiser's state exists only from the second step on.
_HEADROOM = 0.1  # The share of the free memory that is kept for larger images and for fragmentation.


class _TrialOver(Exception):
    pass


class _EndTrial(Hook):
    priority = "HIGHEST"

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if runner.iter + 1 >= min(_STEPS, runner.max_iters):
            raise _TrialOver


def choose_micro_batches(
    stages: Sequence[Stage], weights: str | Path | None, device: torch.device, at_least: Mapping[str, int]
) -> dict[str, int]:
    """Return, by stage name, the fewest pieces in which a batch fits on the device of every rank.

    Each stage runs two steps in a temporary folder, from the weights of the trial before it, or first from ``weights``.
    Any other fault of a later stage, such as an operator that the device lacks, thereby shows at once as well.

    Args:
        stages: The stages that have yet to be trained.
        weights: What the first of them starts from.
        device: The device that the Runners use.
        at_least: The smallest number to try for each stage.
    """
    chosen: dict[str, int] = {}
    with tempfile.TemporaryDirectory() as folder:
        for stage in stages:
            choices, result = _choices(stage.cfg, at_least[stage.name]), Path(folder, f"{len(chosen)}.pth")
            with as_single_process():
                own = next((n for n in choices if _fits(stage, n, weights, result, device, n != choices[-1])), None)
            if None in (of_ranks := all_gather_object(own)):
                raise InputError(
                    f"The stage {stage.name} does not fit in the memory of {device}, even with each batch in "
                    f"{choices[-1]} piece(s). Free the device, train on smaller images, or add --device cpu."
                )
            chosen[stage.name], weights = max(of_ranks), result
            if chosen[stage.name] > choices[0] and is_main_process():
                print(f"To fit in memory, {stage.name} takes each batch in {chosen[stage.name]} pieces.", flush=True)
    return chosen


def _choices(cfg: Mapping[str, Any], at_least: int) -> list[int]:
    """Only divisors of the batch size are added, so that every image keeps the same weight in the gradient."""
    size = cfg["train_dataloader"].get("batch_size", 1)
    if at_least < 1 or cfg["optim_wrapper"].get("accumulative_counts", 1) != 1:
        return [at_least]
    return [at_least, *(parts for parts in range(at_least + 1, size + 1) if size % parts == 0)]


def _fits(
    stage: Stage, parts: int, weights: str | Path | None, result: Path, device: torch.device, with_headroom: bool
) -> bool:
    try:
        _run_steps(stage, parts, weights, result, _headroom(device) if with_headroom else None)
        fits = True
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        fits = False
    release_memory()  # Only here, since the error's traceback holds the step's tensors.
    return fits


def _headroom(device: torch.device) -> torch.Tensor | None:
    if device.type != "cuda":
        return None
    return torch.empty(int(_HEADROOM * torch.cuda.mem_get_info(device)[0]), dtype=torch.uint8, device=device)


def _run_steps(stage: Stage, parts: int, weights: str | Path | None, result: Path, _held: object) -> None:
    """Train a few steps without saving, logging or compiling. ``_held`` is a tensor that occupies memory meanwhile."""
    hooks = [hook for hook in stage.cfg.get("custom_hooks", ()) if not str(hook["type"]).endswith("CompileHook")]
    cfg = {key: value for key, value in stage.cfg.items() if not key.startswith(("val_", "test_"))} | dict(
        train_dataloader=stage.cfg["train_dataloader"]
        | dict(num_workers=0, persistent_workers=False, prefetch_factor=None),
        default_hooks=dict(checkpoint=None, logger=None),
        custom_hooks=hooks,
        micro_batches=parts,
        launcher="none",
        compile=None,
        visualizer=None,
        log_level="ERROR",
    )
    runner = training_runner(cfg, result.with_suffix(""), "trial", weights)
    runner.register_hook(_EndTrial())
    with closing_runner(runner), suppress(_TrialOver):
        runner.train()
    save_weights(model_of(runner), {}, result)
