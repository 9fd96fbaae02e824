"""Hooks that any stage may use."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.hooks import Hook, LoggerHook, RuntimeInfoHook
from mmengine.runner import Runner

from mmda.engine.runners import model_of
from mmda.registry import HOOKS


@HOOKS.register_module()
class CompileHook(Hook):
    """Compiles the model's dense parts on a GPU, if at least ``min_iters`` iterations remain to repay it."""

    def __init__(self, min_iters: int = 5000, devices: Sequence[str] = ("cuda",)) -> None:
        self.min_iters, self.devices = min_iters, devices

    def before_train(self, runner: Runner) -> None:
        model = model_of(runner)
        if runner.max_iters - runner.iter >= self.min_iters and model.data_preprocessor.device.type in self.devices:
            torch._dynamo.config.suppress_errors = True  # A machine without a working compiler trains eagerly.
            model.compile_dense_parts()


@HOOKS.register_module()
class DeferredInfoHook(RuntimeInfoHook):
    """Reads the steps' logged values from the device only when they are printed, in one host sync."""

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self.pending: list[tuple[str, torch.Tensor]] = []
        self.interval = next((hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)), 1)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.pending += [(key, torch.as_tensor(value).detach().float()) for key, value in (outputs or {}).items()]
        printed = self.every_n_inner_iters(batch_idx, self.interval) or self.end_of_epoch(
            runner.train_dataloader, batch_idx
        )
        if self.pending and (printed or self.is_last_train_iter(runner)):
            keys, values = zip(*self.pending, strict=True)
            for key, value in zip(keys, torch.stack([v.to(values[0].device) for v in values]).tolist(), strict=True):
                if math.isfinite(value):  # `DivergenceHook` reports the others.
                    runner.message_hub.update_scalar(f"train/{key}", value)
            self.pending = []
            for history in runner.message_hub.log_scalars.values():
                history.max_length = 1000  # Each update copies a history, which would otherwise grow to a million.
