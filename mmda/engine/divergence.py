"""Keeping values that are not finite out of the weights."""

from collections import Counter, deque
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mmda.engine.runners import model_of
from mmda.errors import InputError

_WINDOW = 20


class StepGuard:
    """Makes an optimiser skip each step whose gradient is not finite. A fused one does so without a host sync."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.skipped = torch.tensor(False)
        """True if the last step was skipped because its gradient was not finite."""
        optimizer.register_step_pre_hook(self._check)

    def _check(self, optimizer: Any, *_: Any) -> None:
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if not gradients:
            return
        self.skipped = ~torch.stack(torch._foreach_norm(gradients)).sum().isfinite()
        # Skipping its very first step would leave a fused optimiser's momentum uninitialised.
        if optimizer.param_groups[0].get("fused") and optimizer.state:
            optimizer.found_inf = self.skipped.float()
        elif self.skipped:
            optimizer.zero_grad(set_to_none=True)


class DivergenceHook(Hook):
    """Undoes a step that was not finite, batch-norm statistics included. Stops when half of the last 20 were."""

    priority = "HIGHEST"  # Before a teacher takes anything over.

    def before_train(self, runner: Runner) -> None:
        wrapper = runner.optim_wrapper
        # A loss scaler overflows on purpose, and skips those steps itself.
        guardable = hasattr(wrapper, "optimizer") and not hasattr(wrapper, "loss_scaler")
        self.guard = StepGuard(wrapper.optimizer) if guardable else None
        self.pending: list[dict[str, Tensor]] = []
        self.recent: deque[list[str]] = deque(maxlen=_WINDOW)
        self.statistics: list[Tensor] | None = None

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if self.statistics is None:
            live = [m for m in model_of(runner).modules() if isinstance(m, _BatchNorm) and m.training]
            self.statistics = [b for m in live for b in m.buffers(recurse=False) if b.is_floating_point()]
        self.before = torch.cat(self.statistics) if self.statistics else None

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        terms = {key: value.detach() for key, value in outputs.items() if "loss" in key}
        total = terms.pop("loss")
        skipped = self.guard.skipped.to(total.device) if self.guard else ~total.isfinite()
        if self.statistics and self.before is not None:
            after = torch.cat(self.statistics)
            kept = after.where(after.isfinite() & ~skipped, self.before)
            torch._foreach_copy_(self.statistics, kept.split([len(buffer) for buffer in self.statistics]))
        if scaler := getattr(runner.optim_wrapper, "fp16_scaler", None):
            # An overflow is how the scaler finds its factor. It is a fault only if the loss is no longer enlarged.
            skipped = skipped & (scaler.scale(total.new_ones(())) < 1)
        self.pending.append(terms | {"the gradient": total.new_zeros(()).masked_fill(skipped, torch.nan)})
        if len(self.pending) == _WINDOW or self.is_last_train_iter(runner):
            self._review(runner)

    def _review(self, runner: Runner) -> None:
        values = torch.stack([value.float() for step in self.pending for value in step.values()])
        all_reduce(values)
        finite = iter(values.isfinite().tolist())
        faults = [[name for name in step if not next(finite)] for step in self.pending]
        self.pending = []
        self.recent.extend(faults)
        if not any(faults):
            return
        names = Counter(name for step in self.recent for name in step[:-1] or step)
        count = sum(map(bool, self.recent))
        message = f"{', '.join(names)} was not finite in {count} of the last {len(self.recent)} steps"
        if 2 * count >= min(_WINDOW, runner.max_iters):
            advice = "Lower the learning rate, or that term's weight."
            if hasattr(runner.optim_wrapper, "fp16_scaler"):
                advice += " If the network overflows in fp16, add --cfg-options model.precision=fp32."
            raise InputError(f"Training diverged: {message}. {advice}")
        runner.logger.warning(f"{message}, which were skipped.")
