"""``torch.load`` without running anything in the file."""

import os
import pickle
import tarfile
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace
from typing import IO, Any

import torch

from mmda.compat.checkpoints import checkpoints_loaded_by
from mmda.errors import InputError

_torch_load = torch.load


class _Discarded:
    """Takes the place of the log history in mmengine's checkpoints, whose real classes would allow any call."""

    def __init__(self, *_args: Any) -> None:
        pass

    def __setstate__(self, _state: Any) -> None:
        pass


_LOG_HISTORY = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
)
_HARMLESS = {
    "collections.OrderedDict", "collections.Counter", "_codecs.encode", "builtins.set", "torch.Size", "torch.device",
    "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_parameter",
}  # fmt: skip
_ZIP_MAGIC = b"PK\x03\x04"
EMPTY_LOG: dict[str, dict] = dict(log_scalars={}, runtime_info={}, resumed_keys={})


def load_plain(source: str | os.PathLike | IO[bytes], map_location: Any = "cpu", **_ignored: Any) -> Any:
    """Load only tensors and plain data. It takes the arguments of ``torch.load``, but none of them can allow more."""
    with ExitStack() as stack:
        file = stack.enter_context(open(source, "rb")) if isinstance(source, str | os.PathLike) else source
        try:
            is_zip = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
            file.seek(0)
            content = (_load_zip if is_zip else _load_legacy)(file, map_location)
        except Exception as error:  # A damaged pickle can fail in any way.
            if isinstance(error, torch.cuda.OutOfMemoryError):
                raise
            raise InputError(f"{source} is damaged, or holds more than tensors and plain data.") from error
    return dict(content, message_hub=EMPTY_LOG) if isinstance(content, dict) and "message_hub" in content else content


def plain_loading() -> AbstractContextManager:
    """Within this context, the whole stack reads its checkpoints by `load_plain`."""
    return checkpoints_loaded_by(load_plain)


def _load_zip(file: IO[bytes], map_location: Any) -> Any:
    """torch's list of allowed names is global, and mmengine puts the real ``getattr`` on it."""
    others = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    try:
        with torch.serialization.safe_globals([(_Discarded, name) for name in _LOG_HISTORY]):
            return _torch_load(file, map_location, weights_only=True)
    finally:
        torch.serialization.add_safe_globals(others)


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module.replace('__builtin__', 'builtins')}.{name}"
        if qualified in _LOG_HISTORY:
            return _Discarded
        if qualified not in _HARMLESS and not (module == "torch" and isinstance(vars(torch).get(name), torch.dtype)):
            raise pickle.UnpicklingError(f"{qualified} is not allowed")
        return super().find_class(module, name)


def _load_legacy(file: IO[bytes], map_location: Any) -> Any:
    """Read the format from before torch 1.6. Older model zoos have it, and ``weights_only`` refuses it."""
    if tarfile.is_tarfile(file):  # torch opens this still older format in a way of its own.
        raise pickle.UnpicklingError("an archive that can hold code")
    file.seek(0)
    restricted = SimpleNamespace(
        __name__="pickle", Unpickler=_RestrictedUnpickler, load=lambda *a, **k: _RestrictedUnpickler(*a, **k).load()
    )
    return _torch_load(file, map_location, restricted, weights_only=False)
