"""Telling mmengine which device to use. It chooses one on import, and has no setting for that."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

import torch

from mmda.patching import replaced


@contextmanager
def runners_on(device: torch.device) -> Iterator[None]:
    """Within this context, a Runner puts its model and the checkpoints that it resumes from on ``device``."""
    with ExitStack() as stack:
        stack.enter_context(replaced(import_module("mmengine.device.utils"), "DEVICE", device.type))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device.index))
        else:  # The log would otherwise ask an unused GPU for its memory.
            log = import_module("mmengine.runner.log_processor")
            stack.enter_context(replaced(log, "is_cuda_available", lambda: False))
        yield
