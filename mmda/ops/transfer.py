"""Moving small values to a device without waiting for it."""

from typing import Any

import torch
from torch import Tensor


def upload(values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """``values`` on the device of ``like``. ``like.new_tensor`` would first wait for all queued work."""
    return torch.as_tensor(values, dtype=dtype or like.dtype).to(like.device, non_blocking=True)
