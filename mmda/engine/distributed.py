"""Many processes, on GPUs or on CPUs."""

from contextlib import nullcontext
from typing import Any

import torch
from mmengine.dist import broadcast, init_dist, is_distributed
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.engine.runners import model_of
from mmda.errors import InputError
from mmda.patching import replaced


def join_group(launcher: str, options: dict[str, Any]) -> None:
    if launcher == "none" or is_distributed():
        return
    on_cpu = not torch.cuda.is_available()
    try:
        # mmengine's launchers select a GPU even where there is none.
        with replaced(torch.cuda, "set_device", lambda _: None) if on_cpu else nullcontext():
            init_dist(launcher, **{**options, **(dict(backend="gloo") if on_cpu else {})})
    except KeyError as error:
        raise InputError(f"--launcher {launcher} needs the variable {error}. Start the run with `mim train`.") from None


class SameBuffersHook(Hook):
    """Gives all ranks the first one's batch-norm statistics, so that they score the model that is saved."""

    priority = "LOWEST"

    def before_val(self, runner: Runner) -> None:
        for buffer in model_of(runner).buffers():
            broadcast(buffer)

    after_train = before_val
