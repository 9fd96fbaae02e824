"""Checkpoints from which training goes on exactly as if it had never stopped."""

import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop, Runner

from mmda.engine.checkpoints import FORMAT_VERSION, check_format, save_torch_file
from mmda.engine.preemption import Preemption
from mmda.engine.runners import dataset_meta, model_of
from mmda.engine.unpickling import EMPTY_LOG
from mmda.errors import InputError
from mmda.registry import HOOKS


def checkpoints_in(folder: Path) -> list[Path]:
    """Return the training checkpoints in a stage's folder, oldest first."""
    numbered = ((re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", path.name), path) for path in folder.glob("*.pth"))
    return [path for _, path in sorted((int(match[1]), path) for match, path in numbered if match)]


@HOOKS.register_module()
class ResumeHook(Hook):
    """Saves every ``interval`` iterations or epochs, and on SIGTERM or Ctrl-C, after which it ends the run.

    It saves just before a step, when every other hook has finished with the one before. An old checkpoint is deleted
    only once the new one is whole on the disk. Other hooks add their state in ``before_save_checkpoint``.
    """

    priority = "VERY_LOW"
    signalled_in_last_step = False

    def __init__(self, interval: int = 1000, by_epoch: bool = False, max_keep_ckpts: int = 2, **others: Any) -> None:
        if others:
            raise InputError(
                f"mmda's checkpoints have no setting {', '.join(others)}: only interval, by_epoch and max_keep_ckpts. "
                "default_hooks.checkpoint.type=CheckpointHook gives mmengine's, which do not resume exactly."
            )
        self.interval, self.by_epoch, self.max_keep_ckpts = interval, by_epoch, max_keep_ckpts
        self.random_state: dict[str, Any] | None = None
        self.preemption = Preemption()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        check_format(checkpoint.get("meta", {}), runner._load_from)
        if runner._resume and (states := checkpoint.get("random_states")):
            if len(states) != runner.world_size:
                raise InputError(
                    f"{runner._load_from} is of a run on {len(states)} process(es). Resume it on as many: "
                    "another number would change the batch and the order of the images."
                )
            self.random_state = states[runner.rank]

    def before_train(self, runner: Runner) -> None:
        self.saved_at = runner.iter
        self.preemption.open()
        if is_main_process():
            for leftover in Path(runner.work_dir).glob(".*.partial"):
                leftover.unlink()

    def after_train(self, runner: Runner) -> None:
        self.signalled_in_last_step = self.preemption.requested()
        self.preemption.close()

    def before_train_epoch(self, runner: Runner) -> None:
        loader = runner.train_dataloader
        if runner.iter and hasattr(loader.sampler, "skip"):
            loader.sampler.skip(runner.iter * loader.batch_size)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if self.random_state:
            _set_random_state(self.random_state)
            self.random_state = None
        loader, stopping = runner.train_dataloader, self.preemption.requested(runner.iter)
        interval = self.interval * (len(loader) if self.by_epoch else 1)
        due = stopping or (interval > 0 and runner.iter >= (self.saved_at // interval + 1) * interval)
        findable = (
            batch_idx == 0 or isinstance(runner.train_loop, IterBasedTrainLoop) or hasattr(loader.sampler, "skip")
        )
        between_updates = runner.optim_wrapper.should_update()
        if due and findable and between_updates and runner.iter > self.saved_at:
            self._save(runner)
        if stopping and between_updates:
            self.preemption.exit(f"iteration {self.saved_at}")

    def _save(self, runner: Runner) -> None:
        self.saved_at, states = runner.iter, gather_object(_random_state())
        if is_main_process():
            meta = dict(epoch=runner.epoch, iter=runner.iter, seed=runner.seed, mmda_format=FORMAT_VERSION)
            checkpoint = dict(
                meta=dict(meta, dataset_meta=dataset_meta(runner)),
                state_dict=model_of(runner).state_dict(),
                optimizer=runner.optim_wrapper.state_dict(),
                message_hub=EMPTY_LOG,  # The history is in the log files, and would grow with every iteration.
                random_states=states,
            )
            if runner.param_schedulers:
                checkpoint["param_schedulers"] = [scheduler.state_dict() for scheduler in runner.param_schedulers]
            runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
            save_torch_file(checkpoint, Path(runner.work_dir, f"iter_{runner.iter}.pth"))
            for old in checkpoints_in(Path(runner.work_dir))[: -self.max_keep_ckpts] if self.max_keep_ckpts > 0 else []:
                old.unlink()
            runner.logger.info(f"Saved iter_{runner.iter}.pth")


class Stopwatch(Hook):
    """The time that a stage has trained for, including that before the checkpoint from which it resumed."""

    def __init__(self) -> None:
        self.start = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["seconds"] = self.seconds

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.start -= checkpoint.get("seconds", 0)


@contextmanager
def preemptible(runner: Runner, stage: str) -> Iterator[None]:
    """Wrap training and the saving of its result, so that a signal in the last step ends the run only after both."""
    hooks = [hook for hook in runner.hooks if isinstance(hook, ResumeHook)]
    try:
        yield
    finally:
        for hook in hooks:  # Hooks do not hear of an exception, which would leave the caller deaf to the signal.
            hook.preemption.close()
    for hook in hooks:
        if hook.signalled_in_last_step:
            hook.preemption.exit(f"the end of {stage}")


def _random_state() -> dict[str, Any]:
    name, keys, *rest = np.random.get_state()
    device = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
    numpy = (name, np.asarray(keys).tolist(), *rest)
    return dict(python=random.getstate(), numpy=numpy, torch=torch.get_rng_state(), device=device)


def _set_random_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"].cpu())
    if state["device"] is not None and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["device"].cpu())
