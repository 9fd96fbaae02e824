"""Weights files: written whole or not at all, and read without running anything in them."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmda.engine.unpickling import load_plain
from mmda.errors import InputError
from mmda.files import write_bytes

FORMAT_VERSION = 2


def save_weights(model: nn.Module, meta: Mapping[str, Any], path: Path) -> None:
    save_state(model.state_dict(), meta, path)


def save_state(state: Mapping[str, Tensor], meta: Mapping[str, Any], path: Path) -> None:
    """As safetensors or as an mmengine checkpoint, by the ending of ``path``."""
    state = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state.items()}
    meta = dict(meta, mmda_format=FORMAT_VERSION)
    if path.suffix == ".safetensors":
        write_bytes(path, safetensors.torch.save(state, dict(meta=json.dumps(meta))))
    else:
        save_torch_file(dict(state_dict=state, meta=meta), path)


def save_torch_file(content: Any, path: Path) -> None:
    buffer = io.BytesIO()  # torch's own writer would hide a full disk behind an internal error.
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def check_format(meta: Mapping[str, Any], path: str | Path) -> None:
    if meta.get("mmda_format", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer mmda. Upgrade to open it.")


def read_weights(path: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and ``meta`` of a safetensors file, a state dict or an mmengine checkpoint."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such weights file.")
    content = _read_safetensors(path) if Path(path).suffix == ".safetensors" else load_plain(path)
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no named weights.")
    meta = content.get("meta", {})
    check_format(meta, path)
    return {key.removeprefix("module."): value for key, value in content.get("state_dict", content).items()}, meta


def load_weights(model: nn.Module, state: dict[str, Tensor], origin: str | Path) -> None:
    """Fill all of ``model``, or stop. Only its ``training_only`` parts may be absent."""
    try:
        missing, unexpected = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"{origin} does not fit this model. {error}") from None
    # Whole further stages and classifiers may go unused, but further blocks within a stage mean another network.
    stages = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, nn.Sequential))
    if surplus := [key for key in unexpected if key.startswith(stages)]:
        raise InputError(f"{origin} is of a deeper network than this model, which has no {surplus[0]}.")
    optional = {*getattr(model, "training_only", ()), "num_batches_tracked"}
    missing = [key for key in missing if optional.isdisjoint(key.split("."))]
    if missing:
        raise InputError(f"{origin} lacks {len(missing)} of this model's weights, such as {', '.join(missing[:3])}.")


def _read_safetensors(path: str | Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            meta = json.loads((file.metadata() or {}).get("meta", "{}"))
        return dict(state_dict=safetensors.torch.load_file(path), meta=meta)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged.") from error
