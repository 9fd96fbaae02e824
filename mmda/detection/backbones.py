"""Backbones made of timm's networks, and timm's layer norm for their necks."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from mmda.registry import MODELS

MODELS.register_module(module=LayerNorm2d)


@MODELS.register_module()
class TimmPyramid(nn.Module):
    """The last maps of a timm network, one for each of ``strides`` and resampled to it if need be.

    A plain vision transformer such as DINOv2, whose maps all have one size, thereby fits a feature pyramid. The
    weights come from the detector's ``pretrained``, so building it downloads nothing.

    Args:
        model_name: timm's name for the network.
        out_indices: Which of its maps to use, if not the last.
        frozen: Train only the neck and the heads.
        options: Further arguments of ``timm.create_model``.
    """

    def __init__(
        self,
        model_name: str,
        strides: Sequence[int] = (4, 8, 16, 32),
        *,
        out_indices: Sequence[int] | None = None,
        frozen: bool = False,
        **options: Any,
    ):
        super().__init__()
        self.strides, self.frozen = strides, frozen
        self.create = partial(timm.create_model, model_name, **options)
        self.as_extractor: dict[str, Any] = dict(
            features_only=True, out_indices=out_indices or tuple(range(-len(strides), 0))
        )
        self.network: Any = self.create(**self.as_extractor).requires_grad_(not frozen)

    def load_timm_weights(self, state: dict[str, Tensor]) -> None:
        """timm knows how a classifier's weights map to its feature extractor, but checks them only as the former."""
        source: dict[str, Any] = dict(pretrained=True, pretrained_cfg_overlay=dict(state_dict=state, source=""))
        self.create(**source)
        self.network.load_state_dict(self.create(**source, **self.as_extractor).state_dict())

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = []
        for level, stride in zip(self.network(images), self.strides, strict=True):
            level = level.movedim(-1, 1) if getattr(self.network, "output_fmt", None) == "NHWC" else level
            size = tuple(-(-side // stride) for side in images.shape[2:])
            maps.append(level if level.shape[2:] == size else F.interpolate(level, size, mode="bilinear"))
        return tuple(maps)


@MODELS.register_module()
class FoundationFusion(nn.Module):
    """A convolutional network whose last map, at stride 16, is joined by the tokens of a frozen vision transformer.

    The transformer sees the image resized so that it has one token for each cell of that map. The outputs are the
    convolutional maps, the last with the tokens as further channels, and that one again at half its size.

    Args:
        conv: An mmdet backbone. The detector's ``pretrained`` names its weights.
        transformer: The arguments of ``timm.create_model``.
        foundation: The transformer's weights, a file or a Hugging Face repository. They are loaded with ``pretrained``.
    """

    def __init__(self, conv: dict, transformer: dict, foundation: str) -> None:
        super().__init__()
        self.conv, self.foundation = MODELS.build(conv), foundation
        self.transformer: Any = timm.create_model(**transformer, num_classes=0).requires_grad_(False)

    def pretrained_parts(self, source: str) -> dict[str, tuple[nn.Module, str]]:
        """Each part and its weights, by the config entry that names them."""
        return dict(pretrained=(self.conv, source), foundation=(self.transformer, self.foundation))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        *fine, coarse = self.conv(images)
        fused = torch.cat([coarse, self._tokens(images, *coarse.shape[2:]).to(coarse.dtype)], 1)
        return *fine, fused, F.avg_pool2d(fused, 2)

    @torch.no_grad()
    def _tokens(self, images: Tensor, rows: int, columns: int) -> Tensor:
        """``(B, D, rows, columns)``. Positions are resampled without timm's antialiasing, to stay plain ONNX."""
        vit = self.transformer
        (patch, _), grid = vit.patch_embed.patch_size, vit.patch_embed.grid_size
        patches = vit.patch_embed.proj(F.interpolate(images, (patch * rows, patch * columns), mode="bilinear"))
        patches = patches + _bicubic(vit.pos_embed[0, 1:].unflatten(0, grid), rows, columns).permute(2, 0, 1)
        summary = (vit.cls_token + vit.pos_embed[:, :1]).expand(images.shape[0], -1, -1)
        tokens = vit.norm(vit.blocks(torch.cat([summary, patches.flatten(2).transpose(1, 2)], 1)))
        return tokens[:, 1:].reshape(images.shape[0], rows, columns, -1).permute(0, 3, 1, 2)


def _bicubic(grid: Tensor, rows: int, columns: int) -> Tensor:
    """Resample an ``(H, W, D)`` grid by two matrix products. onnxruntime's bicubic resizing is far slower."""
    with torch.autocast(grid.device.type, enabled=False):
        down, across = (
            F.interpolate(torch.eye(old, device=grid.device).to(grid)[None, None], (new, old), mode="bicubic")[0, 0]
            for old, new in zip(grid.shape[:2], (rows, columns), strict=True)
        )
        return across @ (down @ grid.flatten(1)).unflatten(1, grid.shape[1:])
