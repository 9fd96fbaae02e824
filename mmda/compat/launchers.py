"""Adjustments to mmengine's handling of several processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.dist import init_dist

from mmda.patching import replaced


def init_dist_on(device: torch.device, launcher: str, **options: Any) -> None:
    """Join the process group. mmengine's launchers would select a GPU of their own choice, even where there is none."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    else:
        options["backend"] = "gloo"
    with replaced(torch.cuda, "set_device", lambda _: None):
        init_dist(launcher, **options)


@contextmanager
def as_single_process() -> Iterator[None]:
    """Within this context, mmengine's samplers, metrics and collectives act as if there were no other ranks."""
    with replaced(torch.distributed, "is_initialized", lambda: False):
        yield
