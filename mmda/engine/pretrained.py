"""Pretrained weights, from the Hugging Face hub or a local file."""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn

from mmda.engine.checkpoints import load_weights, read_weights
from mmda.errors import InputError

_HUB_FILE = "model.safetensors"


def load_pretrained(backbone: Any, source: str, entry: str = "pretrained") -> None:
    """Fill every weight of ``backbone`` from a file or a hub repository such as ``timm/resnet18.tv_in1k``.

    ``entry`` is the config's name for ``source``, for the advice to a user who is offline.
    """
    if hasattr(backbone, "pretrained_parts"):
        for name, (part, weights) in backbone.pretrained_parts(source).items():
            load_pretrained(part, weights, name)
        return
    state, _ = read_weights(source if _is_file(source) else _download(source, entry))
    state = {key.removeprefix("backbone."): value for key, value in state.items()}
    if hasattr(backbone, "load_timm_weights"):
        return _load_through_timm(backbone, state, source)
    if "features.0.weight" in state:
        state = _with_staged_vgg_names(state, backbone)
    # mmpretrain's TIMMBackbone keeps the network in an attribute.
    load_weights(getattr(backbone, "timm_model", backbone), state, source)


def _load_through_timm(backbone: Any, state: dict[str, Tensor], source: str) -> None:
    try:
        backbone.load_timm_weights(state)
    except (RuntimeError, KeyError) as error:
        raise InputError(f"{source} does not fit this backbone. {str(error)[:300]}") from None


def needs_download(source: str) -> bool:
    return not _is_file(source) and not isinstance(try_to_load_from_cache(source, _HUB_FILE), str)


def _is_file(source: str) -> bool:
    path = Path(source)
    return path.exists() or path.suffix in (".pth", ".pt", ".bin", ".safetensors") or len(path.parts) != 2


def _download(repository: str, entry: str) -> str:
    try:
        return hf_hub_download(repository, _HUB_FILE, local_files_only=not needs_download(repository))
    except Exception as error:  # The hub's client passes on those of its HTTP library, such as a proxy's.
        raise InputError(
            f"Cannot download the weights {repository} ({type(error).__name__}). Fetch {_HUB_FILE} from "
            f"https://huggingface.co/{repository} and add --cfg-options {entry}=FILE."
        ) from None


def _with_staged_vgg_names(state: dict[str, Tensor], backbone: nn.Module) -> dict[str, Tensor]:
    """torchvision numbers VGG's layers in one row, where mmpretrain nests them. Both keep the same order."""
    theirs = sorted({int(key.split(".")[1]) for key in state if key.startswith("features.")})
    ours = [name for name, module in backbone.named_modules() if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    if len(theirs) != len(ours):
        raise InputError(
            f"These VGG weights have {len(theirs)} layers and the backbone {len(ours)}. Is one without BN?"
        )
    names = {f"features.{index}": name for index, name in zip(theirs, ours, strict=True)}
    split = {key: key.rpartition(".") for key in state}
    return {f"{names[layer]}.{field}": state[key] for key, (layer, _, field) in split.items() if layer in names}
