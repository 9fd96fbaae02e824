"""Stopping adaptation without target labels (Litrico et al., section 3.2.2)."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.hooks import EarlyStoppingHook
from mmengine.runner import Runner

from mmda.engine.runners import model_of
from mmda.errors import InputError
from mmda.registry import HOOKS


@HOOKS.register_module()
class AlignmentEarlyStoppingHook(EarlyStoppingHook):
    """Stops when none of ``monitors`` has reached a new low in size for ``patience`` epochs, and restores the weights
    of the last epoch in which all did. Its state is part of the checkpoint.

    Args:
        monitors: The names of the values to watch.
        patience: In epochs, or in validations.
        warmup: Epochs that are not judged. An untrained discriminator is undecided too, so the first GGO is low for
            the wrong reason and would never be beaten.
        watch: ``"train"`` averages the values that the training steps return, at no extra cost. ``"val"`` reads them
            from the validation metrics.
        stale_unless: ``"any"`` is the paper's rule. With ``"all"``, as in the authors' code, only an epoch in which
            every monitor improves resets the count.
    """

    priority = "NORMAL"  # Before the checkpoint hook, which then saves this epoch's verdict.

    def __init__(
        self,
        monitors: Sequence[str] = ("mmd", "ggo"),
        patience: int = 10,
        warmup: int = 0,
        watch: str = "train",
        stale_unless: str = "any",
    ) -> None:
        if not monitors or watch not in ("train", "val") or stale_unless not in ("any", "all"):
            raise InputError("Early stopping needs a monitor, watch='train' or 'val', and stale_unless='any' or 'all'.")
        super().__init__(monitors[0], rule="less", min_delta=0, patience=patience)
        self.monitors, self.warmup, self.watch = list(monitors), warmup, watch
        self.counts_as_progress = any if stale_unless == "any" else all
        self.state: dict[str, Any] = dict(lows=[math.inf] * len(monitors), stale=0, epoch=None, weights=None, steps=[])

    def before_run(self, runner: Runner) -> None:
        """The parent's check would build the training set in a test run."""

    def before_train(self, runner: Runner) -> None:
        runner.train_loop.stop_training = self.state["stale"] >= self.patience

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.watch == "train":
            values = torch.stack(self._watched(outputs)).detach()
            all_reduce(values, op="mean")  # So all ranks reach one verdict.
            self.state["steps"].append(values)

    def after_train_epoch(self, runner: Runner) -> None:
        if self.state["steps"]:
            means, self.state["steps"] = torch.stack(self.state["steps"]).nanmean(0), []
            self._judge(runner, means.tolist(), runner.epoch + 1)

    def after_val_epoch(self, runner: Runner, metrics: Mapping[str, float]) -> None:
        if self.watch == "val":
            self._judge(runner, self._watched(metrics), runner.epoch)

    def after_train(self, runner: Runner) -> None:
        if self.state["weights"] is not None:
            model_of(runner).load_state_dict(self.state["weights"])
            runner.logger.info(f"Restored the weights of epoch {self.state['epoch']}.")

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["early_stopping"] = self.state

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self.state |= checkpoint.get("early_stopping", {})

    def _watched(self, values: Mapping[str, Any]) -> list:
        if missing := [name for name in self.monitors if name not in values]:
            raise InputError(f"Early stopping watches {missing}, but there is only {list(values)}.")
        return [values[name] for name in self.monitors]

    def _judge(self, runner: Runner, values: Sequence[float], epoch: int) -> None:
        if epoch <= self.warmup:
            return
        sizes, state = [abs(float(value)) for value in values], self.state
        improved = [size < low for size, low in zip(sizes, state["lows"], strict=True)]
        state["lows"] = [min(low, size) for size, low in zip(sizes, state["lows"], strict=True)]
        state["stale"] = 0 if self.counts_as_progress(improved) else state["stale"] + 1
        if all(improved):
            state.update(epoch=epoch, weights=copy.deepcopy(model_of(runner).state_dict()))
        scalars = {f"alignment/{name}": size for name, size in zip(self.monitors, sizes, strict=True)}
        runner.visualizer.add_scalars({**scalars, "alignment/chosen_epoch": state["epoch"]}, step=epoch)
        summary = ", ".join(f"{name} {size:.4f}" for name, size in zip(self.monitors, sizes, strict=True))
        runner.logger.info(f"Epoch {epoch}: {summary}; {state['stale']} of {self.patience} epochs without progress")
        if state["stale"] >= self.patience:
            runner.train_loop.stop_training = True
