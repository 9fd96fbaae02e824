"""Weights files: written whole or not at all, and read without running anything in them."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.files import atomic

FORMAT_VERSION = 1


def save_weights(model: nn.Module, meta: Mapping[str, Any], path: Path) -> None:
    """As safetensors or as an mmengine checkpoint, by the ending of ``path``."""
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    meta = dict(meta, mmda_format=FORMAT_VERSION)
    with atomic(path) as partial:
        if path.suffix == ".safetensors":
            partial.write_bytes(safetensors.torch.save(state, dict(meta=json.dumps(meta))))
        else:
            torch.save(dict(state_dict=state, meta=meta), partial)


def read_weights(path: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and ``meta`` of a safetensors file, a state dict or an mmengine checkpoint."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such weights file.")
    try:
        if Path(path).suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                meta = json.loads((file.metadata() or {}).get("meta", "{}"))
            content = dict(state_dict=safetensors.torch.load_file(path), meta=meta)
        else:
            with torch.serialization.safe_globals(_LOG_HISTORY):
                content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged, or holds more than tensors and plain data.") from error
    meta = content.get("meta", {})
    if meta.get("mmda_format", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer mmda. Upgrade to open it.")
    return {key.removeprefix("module."): value for key, value in content.get("state_dict", content).items()}, meta


def load_weights(model: nn.Module, state: dict[str, Tensor], origin: str | Path) -> None:
    """Fill all of ``model``, or stop. Only its ``training_only`` parts may be absent."""
    try:
        missing = model.load_state_dict(state, strict=False).missing_keys
    except RuntimeError as error:
        raise InputError(f"{origin} does not fit this model. {error}") from None
    optional = {*getattr(model, "training_only", ()), "num_batches_tracked"}
    missing = [key for key in missing if optional.isdisjoint(key.split("."))]
    if missing:
        raise InputError(f"{origin} lacks {len(missing)} of this model's weights, such as {', '.join(missing[:3])}.")


class _Discarded:
    """Takes the place of the log history in mmengine's checkpoints, whose real classes would allow any call."""

    def __init__(self, *_args: Any) -> None:
        pass

    def __setstate__(self, _state: Any) -> None:
        pass


_LOG_HISTORY: list[Any] = [
    (_Discarded, name)
    for name in (
        "mmengine.logging.history_buffer.HistoryBuffer",
        "builtins.getattr",
        "numpy.dtype",
        "numpy.ndarray",
        *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    )
]
