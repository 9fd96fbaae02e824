"""The memory layout in which convolutions are fastest."""

from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from mmda.compat import has_compiled_ops


def channels_last(model: Any) -> Any:
    """Converts ``model`` in place, except for mmcv's compiled layers.

    Their kernels ignore strides, so in this layout they would silently read the wrong values.
    """
    model.to(memory_format=torch.channels_last)
    for module in model.modules() if has_compiled_ops() else ():
        if any(kind.__module__.startswith("mmcv.ops") for kind in type(module).__mro__):
            module.to(memory_format=torch.contiguous_format)
            module.register_forward_pre_hook(_contiguous)
    return model


def _contiguous(_module: nn.Module, inputs: tuple) -> tuple:
    return tree_map_only(torch.Tensor, torch.Tensor.contiguous, inputs)
