"""Faster arithmetic for dense layers only, so that boxes and losses stay in plain fp32."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from mmda.errors import InputError
from mmda.ops.winograd import conv3x3, repays_winograd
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


def arithmetic(precision: str, device: torch.device) -> AbstractContextManager:
    """bf16 if `uses_bf16`. Otherwise ``"auto"`` takes Winograd's convolution on AVX2, where it is faster."""
    if uses_bf16(precision, device):
        return torch.autocast(device.type, torch.bfloat16)
    if precision == "auto" and device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2":
        return _WinogradConvolutions()
    return nullcontext()


class _WinogradConvolutions(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        # As nn.Conv2d passes them: the stride, padding, dilation and groups.
        if func is torch.conv2d and args[3:] == ((1, 1), (1, 1), (1, 1), 1) and repays_winograd(*args[:2]):
            return conv3x3(*args[:3])
        return func(*args, **kwargs or {})


def to_fp32(outputs: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.float() if tensor.is_floating_point() else tensor, outputs)


@contextmanager
def mixed_precision(modules: Iterable[nn.Module], precision: str, device: torch.device) -> Iterator[None]:
    """Within this context, each module's forward pass runs in that `arithmetic` and returns fp32."""

    def forward(original: Callable, *args: Any, **kwargs: Any) -> Any:
        with arithmetic(precision, device):
            return to_fp32(original(*args, **kwargs))

    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(replaced(module, "forward", partial(forward, module.forward)))
        yield
