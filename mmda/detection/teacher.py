"""The teacher as a moving average of the student."""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from mmda.engine.runners import model_of
from mmda.errors import InputError
from mmda.registry import HOOKS


@HOOKS.register_module()
class TeacherEMAHook(Hook):
    """After each optimiser step, ``teacher = decay * teacher + (1 - decay) * student``, buffers included.

    With ``decay=0`` the teacher is a copy of the student, as at the end of the paper's burn-in.
    """

    def __init__(self, decay: float = 0.9996) -> None:
        if not 0 <= decay <= 1:
            raise InputError(f"The EMA decay must be between 0 and 1, not {decay}.")
        self.decay = decay

    def before_train(self, runner: Runner) -> None:
        model = model_of(runner)
        self.teacher, self.student = _float_state(model.teacher), _float_state(model.student)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if runner.optim_wrapper.should_update():
            torch._foreach_lerp_(self.teacher, self.student, 1 - self.decay)


def _float_state(network: nn.Module) -> list[torch.Tensor]:
    """Each tensor once. The state lists one that layers share, as in RTMDet's head, under each of its names."""
    tensors = dict.fromkeys(network.state_dict(keep_vars=True).values())
    return [tensor.detach() for tensor in tensors if tensor.is_floating_point()]
