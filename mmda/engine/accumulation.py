"""A large batch on a small device."""

from functools import partial
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.errors import InputError


class MicroBatchHook(Hook):
    """Sends each batch through in ``parts`` pieces and accumulates their gradients.

    An iteration stays one update, so the schedule, the moving average and the checkpoints need no change.
    """

    def __init__(self, parts: int) -> None:
        self.parts = parts

    def before_train(self, runner: Runner) -> None:
        if self.parts < 1 or runner.optim_wrapper._accumulative_counts != 1:
            raise InputError("micro_batches must be at least 1, and takes the place of accumulative_counts.")
        runner.model.train_step = partial(self._step, runner.model.train_step)

    def _step(self, train_step: Any, batch: dict, optim_wrapper: Any) -> dict[str, torch.Tensor]:
        pieces = [piece for part in range(self.parts) if _size(piece := self._piece(batch, part))]
        optim_wrapper._accumulative_counts, optim_wrapper._inner_count, optim_wrapper._max_counts = len(pieces), 0, -1
        outputs = [train_step(piece, optim_wrapper) for piece in pieces]
        return {key: torch.stack([piece[key].detach() for piece in outputs]).mean() for key in outputs[0]}

    def _piece(self, batch: Any, part: int) -> Any:
        if isinstance(batch, dict):
            return {key: self._piece(value, part) for key, value in batch.items()}
        return batch[part :: self.parts]


def _size(batch: Any) -> int:
    return _size(next(iter(batch.values()))) if isinstance(batch, dict) else len(batch)
