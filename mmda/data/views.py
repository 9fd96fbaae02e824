"""Making each view of a batch on the device, from images that are sent there once, as bytes."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor, nn

from mmda.data.appearance import AppearanceTransform, same_size_groups
from mmda.errors import InputError
from mmda.registry import MODELS, TRANSFORMS


@MODELS.register_module()
class ViewMaker(BaseDataPreprocessor):
    """Turns the source and target images of a `DomainPair` into named, preprocessed views.

    Args:
        data_preprocessor: What normalises and pads one view, and a test batch.
        views: For each view, its ``domain`` and the named appearance ``steps`` that make it. A child config can
            remove a step or a view with ``None``.
    """

    def __init__(self, data_preprocessor: dict | nn.Module, views: Mapping[str, dict | None]) -> None:
        super().__init__(non_blocking=True)
        self.data_preprocessor = (
            MODELS.build(data_preprocessor) if isinstance(data_preprocessor, dict) else data_preprocessor
        )
        self.views = {
            name: (view["domain"], [TRANSFORMS.build(step) for step in view.get("steps", {}).values() if step])
            for name, view in views.items()
            if view
        }
        if not all(isinstance(step, AppearanceTransform) for _, steps in self.views.values() for step in steps):
            raise InputError("A view's steps may change only appearance. Put other steps in the DomainPair's `random`.")

    def forward(self, data: dict, training: bool = False) -> dict:
        if not training:
            return self.data_preprocessor(data, False)
        data, made = self.cast_data(data), {}
        images = data["inputs"]
        # The stock preprocessor swaps channels with a list index, which waits for the device once an image.
        finish: Any = copy.copy(self.data_preprocessor)
        wants_rgb, finish._channel_conversion = finish._channel_conversion, False
        for name, (domain, steps) in self.views.items():
            if domain not in images:
                raise InputError(f"The view {name!r} needs {domain} images, which the training data does not have.")
            inputs = _changed(images[domain], steps, images.get("target"), wants_rgb)
            made[name] = finish(dict(inputs=inputs, data_samples=data["data_samples"][domain]), True)
        return {key: {name: view[key] for name, view in made.items()} for key in ("inputs", "data_samples")}


def _changed(
    bgr: list[Tensor], steps: list[AppearanceTransform], targets: list[Tensor] | None, rgb: bool
) -> list[Tensor]:
    changed = list(bgr)
    for members in same_size_groups(bgr):
        batch = torch.stack([bgr[i] for i in members]).flip(1).float()
        partners = [targets[i].flip(0) for i in members] if targets and steps else None
        for step in steps:
            batch = step.batch(batch, partners)
        for index, image in zip(members, batch if rgb else batch.flip(1), strict=True):
            changed[index] = image
    return changed
