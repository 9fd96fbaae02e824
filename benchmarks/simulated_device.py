"""A stand-in accelerator, for counting what a GPU would do on a machine without one.

Its tensors hold CPU data but report another device. So code takes its GPU branches, mixing devices fails as it would
there, and each operation that would make the host wait is counted.
"""

import math
import sys
import traceback
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
# Their result, or its size, is needed on the host.
_READS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "nms", "bincount", "linalg_inv_ex"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class DeviceTensor(Tensor):
    values_on_host: Tensor

    @staticmethod
    def __new__(cls, values: Tensor) -> "DeviceTensor":
        layout = dict(strides=values.stride(), storage_offset=values.storage_offset(), dtype=values.dtype)
        tensor = Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)  # type: ignore[arg-type]
        tensor.values_on_host = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        raise RuntimeError("A simulated tensor was used outside `simulated_device`.")

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.cpu().__reduce_ex__(protocol)


class Counts(TorchDispatchMode):
    """``operators`` that would launch work on the device, and ``waits`` by the line that causes them."""

    def __init__(self, missing: Collection[torch.dtype] = ()) -> None:
        super().__init__()
        self.missing = missing
        self.operators = 0
        self.waits: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), func.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        there = {id(tensor.values_on_host): tensor for tensor in tensors if isinstance(tensor, DeviceTensor)}
        wanted = kwargs.get("device")
        ends_there = wanted.type == DEVICE.type if wanted else bool(there)
        if not there and not ends_there:
            return func(*args, **kwargs)

        here = [tensor for tensor in tensors if not isinstance(tensor, DeviceTensor) and tensor.ndim > 0]
        if name in ("_to_copy", "copy_"):
            crosses = bool(there) != ends_there or len(there) not in (0, len(tensors))
            waits = crosses and not (kwargs.get("non_blocking") or args[2:] == (True,))
            ends_there = isinstance(args[0], DeviceTensor) if name == "copy_" else ends_there
        elif name in _INDEXING:
            masks = [index for index in args[1] if index is not None and index.dtype == torch.bool]
            is_fill = name != "index" and args[2].numel() == 1
            waits = bool(here) or (bool(masks) and not is_fill)
        elif here and not wanted:
            raise RuntimeError(f"{func} got tensors on both the host and the device")
        else:
            waits = name in _READS
        self.operators += not func.is_view
        if waits:
            frame = next(frame for frame in reversed(traceback.extract_stack()[:-1]) if _is_caller(frame.filename))
            self.waits[f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"] += 1

        if wanted:
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.values_on_host, (args, kwargs))
        result = func(*args, **kwargs)
        if not ends_there:
            return result
        for dtype in {leaf.dtype for leaf in tree_leaves(result) if isinstance(leaf, Tensor)} & {*self.missing}:
            raise TypeError(f"The simulated device has no {dtype}.")  # The type of error that Apple's backend raises.
        return tree_map_only(Tensor, lambda out: there[id(out)] if id(out) in there else DeviceTensor(out), result)


def _is_caller(filename: str) -> bool:
    return "/torch/" not in filename and filename != __file__


class _PythonValues(TorchFunctionMode):
    """On the meta device torch would drop these values, so they are made on the host and then sent."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is Tensor.new_tensor and args[0].is_meta:
            func, kwargs, args = torch.tensor, dict(dtype=args[0].dtype, device=DEVICE) | kwargs, args[1:]
        if func in (torch.tensor, torch.as_tensor) and str(kwargs.get("device")) == DEVICE.type:
            return func(*args, **dict(kwargs, device=None)).to(DEVICE)
        if func in (Tensor.__getitem__, Tensor.__setitem__) and args[0].is_meta:
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part) if isinstance(part, list) else part for part in parts)
            value = [v if isinstance(v, Tensor) else args[0].new_full((), v) for v in args[2:]]
            args = (args[0], index, *value)
        return func(*args, **kwargs)


class _Activations:
    """Counts the bytes that the device keeps for backward passes, and fails as a GPU does when they pass a limit."""

    def __init__(self, limit: float) -> None:
        self.limit, self.held = limit, 0

    def pack(self, tensor: Tensor) -> "_Saved":
        size = tensor.nbytes if tensor.is_meta and tensor.grad_fn else 0
        if self.held + size > self.limit:
            raise torch.cuda.OutOfMemoryError("The simulated device is out of memory.")
        self.held += size
        saved = _Saved(tensor.detach())
        weakref.finalize(saved, self._free, size)
        return saved

    def _free(self, size: int) -> None:
        self.held -= size


@dataclass
class _Saved:
    tensor: Tensor


@contextmanager
def simulated_device(missing: Collection[torch.dtype] = (), memory: float = math.inf) -> Iterator[Counts]:
    """Within this context, ``.to(DEVICE)`` moves tensors and modules to the stand-in, as does ``--device meta``.

    Args:
        missing: Types that the device refuses to hold.
        memory: The bytes of activations that it can keep for a backward pass.
    """
    stock_autocast, stock_load, optimizers = torch.autocast, torch.load, sys.modules["torch.optim.optimizer"]

    def autocast(_device_type: str, **options: Any) -> Any:
        """torch has none for the meta device, so the layers compute in fp32 whatever type is asked for."""
        if options.get("dtype") in missing:
            raise TypeError(f"The simulated device has no {options['dtype']}.")
        return stock_autocast("cpu", **options)

    def load(file: Any, map_location: Any = None, **options: Any) -> Any:
        """Loading straight to the meta device would drop the values."""
        content = stock_load(file, "cpu", **options)
        return tree_map_only(Tensor, lambda tensor: tensor.to(map_location or "cpu"), content)

    with (
        mock.patch("torch.autocast", autocast),
        mock.patch("mmda.engine.unpickling._torch_load", load),
        mock.patch.object(optimizers, "_get_fused_kernels_supported_devices", lambda: ["cpu", DEVICE.type]),
        # mmengine lists the tensor types that may be indices, device by device.
        mock.patch("mmengine.structures.instance_data.IndexType", str | int | slice | list | Tensor),
        torch.autograd.graph.saved_tensors_hooks(_Activations(memory).pack, lambda saved: saved.tensor),
        _PythonValues(),
        Counts(missing) as counts,
    ):
        yield counts
