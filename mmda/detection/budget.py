"""Fitting a stage's length to the time that a user has."""

import time
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.detection.teacher import TeacherEMAHook
from mmda.registry import HOOKS

_WARM_UP, _INTERVAL = 3, 10


@HOOKS.register_module()
class TimeBudgetHook(Hook):
    """Sets the number of iterations from their measured pace, so that the stage takes about ``seconds``.

    The teacher's average keeps its length as a share of the stage. It suits a constant learning rate. The time that
    was used is part of the checkpoint.

    Args:
        most: No more iterations than this many times the config's, since a small dataset would be learnt by heart.
    """

    priority = "ABOVE_NORMAL"  # Before the hooks that act on the last iteration.

    def __init__(self, seconds: float, most: float = 10) -> None:
        self.seconds, self.most = seconds, most
        self.used, self.iterations = 0.0, 0

    def before_train(self, runner: Runner) -> None:
        self.planned, self.first = runner.max_iters, runner.iter
        self.averages = {hook: hook.decay for hook in runner.hooks if isinstance(hook, TeacherEMAHook)}
        self.start = time.monotonic() - self.used
        self._set(runner, self.iterations or self.planned)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        done, self.used = runner.iter + 1, time.monotonic() - self.start
        if done - self.first == _WARM_UP:
            self.used_in_warm_up = self.used
        elif (timed := done - self.first - _WARM_UP) > 0 and timed % _INTERVAL == 0 and done < runner.max_iters:
            left = (self.seconds - self.used) * timed / (self.used - self.used_in_warm_up)
            shared = [int(min(done + max(left, 1), self.most * self.planned))]
            broadcast_object_list(shared)
            self._set(runner, max(shared[0], done + 1))

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["budget"] = self.used, self.iterations

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self.used, self.iterations = checkpoint["budget"]

    def _set(self, runner: Runner, iterations: int) -> None:
        self.iterations = runner.train_loop._max_iters = iterations
        runner.message_hub.update_info("max_iters", iterations)
        for hook, decay in self.averages.items():
            hook.decay = decay ** (self.planned / iterations)
