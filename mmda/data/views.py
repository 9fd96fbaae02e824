"""Making each view of a batch on the device, from images that are sent there once, as bytes."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor, nn

from mmda.data.appearance import AppearanceTransform, same_size_groups
from mmda.data.zoom import draw_zoom, zoomed_images, zoomed_sample
from mmda.errors import InputError
from mmda.registry import MODELS, TRANSFORMS


class View(NamedTuple):
    domain: str
    zoom: Sequence[float] | None
    steps: list[AppearanceTransform]


@MODELS.register_module()
class ViewMaker(BaseDataPreprocessor):
    """Turns the source and target images of a `DomainPair` into named, preprocessed views.

    Args:
        data_preprocessor: What normalises and pads one view, and a test batch.
        views: For each view, its ``domain``, an optional range of ``zoom`` factors, and the named appearance
            ``steps`` that make it. A child config can remove a step or a view with ``None``.
    """

    def __init__(self, data_preprocessor: dict | nn.Module, views: Mapping[str, dict | None]) -> None:
        super().__init__(non_blocking=True)
        self.data_preprocessor = (
            MODELS.build(data_preprocessor) if isinstance(data_preprocessor, dict) else data_preprocessor
        )
        self.views = {
            name: View(
                view["domain"],
                view.get("zoom"),
                [TRANSFORMS.build(step) for step in view.get("steps", {}).values() if step],
            )
            for name, view in views.items()
            if view
        }
        if not all(isinstance(step, AppearanceTransform) for view in self.views.values() for step in view.steps):
            raise InputError("A view's steps may change only appearance. Put other steps in the DomainPair's `random`.")
        # These are saved with the model, so that a resumed run makes the same views.
        self.stateful_steps = nn.ModuleList(
            step for view in self.views.values() for step in view.steps if isinstance(step, nn.Module)
        )

    def forward(self, data: dict, training: bool = False) -> dict:
        if not training:
            return self.data_preprocessor(data, False)
        images, made = self.cast_data(data["inputs"]), {}
        # The stock preprocessor swaps channels with a list index, which waits for the device once an image.
        finish: Any = copy.copy(self.data_preprocessor)
        wants_rgb, finish._channel_conversion = finish._channel_conversion, False
        for name, view in self.views.items():
            if view.domain not in images:
                raise InputError(f"The view {name!r} needs {view.domain} images, but the training data has none.")
            inputs, samples = images[view.domain], data["data_samples"][view.domain]
            zooms = [draw_zoom(view.zoom, *image.shape[1:]) for image in inputs] if view.zoom else []
            inputs = _changed(inputs, view.steps, zooms, images.get("target"), wants_rgb)
            samples = list(map(zoomed_sample, samples, zooms)) if zooms else samples
            made[name] = finish(dict(inputs=inputs, data_samples=self.cast_data(samples)), True)
        return {key: {name: view[key] for name, view in made.items()} for key in ("inputs", "data_samples")}


def _changed(
    bgr: list[Tensor],
    steps: list[AppearanceTransform],
    zooms: list[np.ndarray],
    targets: list[Tensor] | None,
    rgb: bool,
) -> list[Tensor]:
    changed = list(bgr)
    for members in same_size_groups(bgr):
        batch = torch.stack([bgr[i] for i in members]).flip(1).float()
        if zooms:
            batch = zoomed_images(batch, [zooms[i] for i in members])
        partners = [targets[i].flip(0) for i in members] if targets and steps else None
        for step in steps:
            batch = step.batch(batch, partners)
        for index, image in zip(members, batch if rgb else batch.flip(1), strict=True):
            changed[index] = image
    return changed
