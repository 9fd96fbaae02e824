"""Holding mmengine to another ``torch.load``. Its own loaders, as behind ``init_cfg``, fall back to full pickle."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.runner.checkpoint import CheckpointLoader

from mmda.patching import replaced


@contextmanager
def checkpoints_loaded_by(load: Callable) -> Iterator[None]:
    """``torch.load`` is replaced only while mmengine reads a checkpoint, so a user's own calls are not affected."""
    stock = CheckpointLoader.load_checkpoint

    def load_checkpoint(*args: Any, **kwargs: Any) -> Any:
        with replaced(torch, "load", load):
            return stock(*args, **kwargs)

    with replaced(CheckpointLoader, "load_checkpoint", staticmethod(load_checkpoint)):
        yield
