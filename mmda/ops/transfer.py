"""Moving small values between the host and a device."""

from typing import Any

import torch
from torch import Tensor


def upload(values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return ``values`` on the device of ``like``, without the host sync of ``like.new_tensor``."""
    return torch.as_tensor(values, dtype=dtype or like.dtype).to(like.device, non_blocking=True)


def float64_device(device: torch.device) -> torch.device:
    """Return ``device`` if it has float64, and otherwise the CPU. Apple's GPUs have none."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except TypeError:
        return torch.device("cpu")
    return device


def in_float64(values: Tensor) -> Tensor:
    """Return ``values.double()``, on the CPU if their own device has no float64."""
    return values.to(float64_device(values.device)).double()
