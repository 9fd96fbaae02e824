"""Faster arithmetic for dense layers only, so that boxes and losses stay in plain fp32."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from mmda.errors import InputError
from mmda.ops.attention import attention
from mmda.ops.winograd import conv3x3, repays_winograd
from mmda.patching import replaced

_HALF_TYPES = dict(bf16=torch.bfloat16, fp16=torch.float16)


def fastest_precision(device: torch.device) -> str:
    """Return ``"bf16"`` or ``"fp16"`` if the hardware has instructions for it. Emulated, both are slower than fp32."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return "bf16" if has_avx512 and torch.cpu._is_avx512_bf16_supported() else "fp32"


def arithmetic(precision: str, device: torch.device) -> AbstractContextManager:
    """Return the context in which dense layers run at ``precision``: ``"auto"``, ``"bf16"``, ``"fp16"`` or ``"fp32"``.

    ``"auto"`` is bf16 where that is fastest, and otherwise fp32, with Winograd's convolution on AVX2. It is never
    fp16, which needs a scaled loss: `LossScalingHook` makes that choice.
    """
    if precision not in ("auto", "fp32", *_HALF_TYPES):
        raise InputError(f"precision must be 'auto', 'bf16', 'fp16' or 'fp32', not {precision!r}.")
    if precision == "auto" and fastest_precision(device) == "bf16":
        precision = "bf16"
    if precision == "bf16" and device.type == "cpu":
        return _bf16_on_cpu()
    if precision in _HALF_TYPES:
        return torch.autocast(device.type, dtype=_HALF_TYPES[precision])
    if precision == "auto" and device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2":
        return _WinogradConvolutions()
    return nullcontext()


@contextmanager
def without_tf32() -> Iterator[None]:
    """Keep fp32 convolutions in fp32. By default, cuDNN rounds their inputs to 10 bits on Ampere and later GPUs."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def _bf16_on_cpu() -> Iterator[None]:
    """Autocast, with a faster attention for frozen transformers. With a gradient, the fused one saves memory."""
    fused = F.scaled_dot_product_attention

    def faster(query: Tensor, key: Tensor, value: Tensor, *others: Any, **options: Any) -> Tensor:
        is_plain = not others and all(not isinstance(option, Tensor) and not option for option in options.values())
        fits = query.ndim == 4 and query.shape[:2] == key.shape[:2] == value.shape[:2] and value.dtype == torch.bfloat16
        if is_plain and fits and key.numel() and not (query.requires_grad or key.requires_grad or value.requires_grad):
            return attention(query, key, value)
        return fused(query, key, value, *others, **options)

    with torch.autocast("cpu", dtype=torch.bfloat16), replaced(F, "scaled_dot_product_attention", faster):
        yield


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
