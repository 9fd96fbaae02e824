"""Many processes, on GPUs or on CPUs."""

from typing import Any

import torch
from mmengine.dist import broadcast, is_distributed
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.compat.launchers import init_dist_on
from mmda.engine.runners import model_of
from mmda.errors import InputError


def join_group(launcher: str, options: dict[str, Any], device: torch.device) -> None:
    """Join the launcher's process group, unless there is no launcher or that is done already."""
    if launcher == "none" or is_distributed():
        return
    try:
        init_dist_on(device, launcher, **options)
    except KeyError as error:
        raise InputError(f"--launcher {launcher} needs the variable {error}. Start the run with `mim train`.") from None


class SameBuffersHook(Hook):
    """Gives all ranks the first one's batch-norm statistics, so that they score the model that is saved."""

    priority = "LOWEST"

    def before_val(self, runner: Runner) -> None:
        for buffer in model_of(runner).buffers():
            broadcast(buffer)

    after_train = before_val
