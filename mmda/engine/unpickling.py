"""``torch.load`` without running anything in the file."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO, Any

import torch

from mmda.compat.checkpoints import checkpoints_loaded_by
from mmda.compat.old_torch import HAS_SAFE_LOADING, restricted_pickle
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
EMPTY_LOG: dict[str, dict] = dict(log_scalars={}, runtime_info={}, resumed_keys={})


def load_plain(source: str | os.PathLike | IO[bytes], map_location: Any = "cpu", **_ignored: Any) -> Any:
    """Load only tensors and plain data. It takes the arguments of ``torch.load``, but none of them can allow more."""
    with ExitStack() as stack:
        file = stack.enter_context(open(source, "rb")) if isinstance(source, str | os.PathLike) else source
        try:
            if HAS_SAFE_LOADING:
                with _only_stand_ins():
                    content = _torch_load(file, map_location, weights_only=True)
            else:
                content = _torch_load(
                    file, map_location, restricted_pickle(file, dict.fromkeys(_LOG_HISTORY, _Discarded))
                )
        except Exception as error:  # A damaged pickle can fail in any way.
            if isinstance(error, torch.cuda.OutOfMemoryError):
                raise
            raise InputError(f"{source} is damaged, or holds more than tensors and plain data.") from error
    return dict(content, message_hub=EMPTY_LOG) if isinstance(content, dict) and "message_hub" in content else content


def plain_loading() -> AbstractContextManager:
    """Within this context, the whole stack reads its checkpoints by `load_plain`."""
    return checkpoints_loaded_by(load_plain)


@contextmanager
def _only_stand_ins() -> Iterator[None]:
    """torch's list of allowed names is global, and mmengine puts the real ``getattr`` on it."""
    others = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    try:
        with torch.serialization.safe_globals([(_Discarded, name) for name in _LOG_HISTORY]):
            yield
    finally:
        torch.serialization.add_safe_globals(others)
