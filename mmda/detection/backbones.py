"""Any timm network as a detector's backbone."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import timm
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.registry import MODELS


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

    def train(self, mode: bool = True) -> "TimmPyramid":
        return super().train(mode and not self.frozen)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = []
        for level, stride in zip(self.network(images), self.strides, strict=True):
            level = level.movedim(-1, 1) if getattr(self.network, "output_fmt", None) == "NHWC" else level
            size = tuple(-(-side // stride) for side in images.shape[2:])
            maps.append(level if level.shape[2:] == size else F.interpolate(level, size, mode="bilinear"))
        return tuple(maps)
