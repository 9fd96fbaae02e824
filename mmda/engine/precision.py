"""Mixed precision for dense layers only, so that boxes and losses stay in fp32."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from mmda.errors import InputError
from mmda.patching import replaced


def uses_bf16(precision: str, device: torch.device) -> bool:
    """``"auto"`` means bf16 where the hardware has instructions for it. Emulated, it is slower than fp32."""
    if precision not in ("auto", "bf16", "fp32"):
        raise InputError(f"precision must be 'auto', 'bf16' or 'fp32', not {precision!r}.")
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def autocast(precision: str, device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if uses_bf16(precision, device) else nullcontext()


def to_fp32(outputs: Any) -> Any:
    return tree_map_only(torch.Tensor, torch.Tensor.float, outputs)


@contextmanager
def mixed_precision(modules: Iterable[nn.Module], precision: str, device: torch.device) -> Iterator[None]:
    """Within this context, each module's forward pass runs under autocast and returns fp32."""

    def forward(original: Callable, *args: Any, **kwargs: Any) -> Any:
        with autocast(precision, device):
            return to_fp32(original(*args, **kwargs))

    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(replaced(module, "forward", partial(forward, module.forward)))
        yield
