"""Running a trained network with torch, on numpy images."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope

from mmda.compat.allocator import release_freed_memory
from mmda.data.appearance import same_size_groups
from mmda.data.transforms import without_resizing
from mmda.deploy.trained import Trained
from mmda.detection.box_detectors import dense_parts
from mmda.engine.devices import choose_device
from mmda.engine.layout import channels_last
from mmda.engine.precision import mixed_precision

_CPU_BATCH_PIXELS = 500_000
"""A larger batch falls out of the cache, and is slower."""
_FEW_SHAPES = 8
"""Up to this many input shapes leave little memory unused, and releasing it after each batch would only cost time."""


class TorchNetwork:
    """A `Detector`, or a counter."""

    def __init__(self, trained: Trained, device: str | None, batch_size: int) -> None:
        self.device, self.batch_size = choose_device(device), batch_size
        self.module = channels_last(trained.network).to(self.device)
        self.resize, self.most_boxes = trained.resize, trained.most_boxes
        self.shapes_seen: set[tuple[int, ...]] = set()
        self.counts_tiles = hasattr(self.module, "tile_outputs")
        # A model such as RT-DETR takes only its own size, so a view that is larger than that is still reduced.
        is_fixed = self.resize and not self.resize["keep_ratio"]
        unscaled = trained.pipeline if is_fixed else list(map(without_resizing, trained.pipeline))
        with DefaultScope.overwrite_default_scope("mmda"):
            self.pipeline, self.unscaled_pipeline = Compose(trained.pipeline), Compose(unscaled)

    def fitted(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(map(_boxes, self.samples(images)))

    def unscaled(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        with mixed_precision(dense_parts(self.module), "auto", self.device):
            samples = self.samples([self._padded(image) for image in images], self.unscaled_pipeline)
        found = list(map(_boxes, samples))
        for boxes, image in zip(found, images, strict=True):
            boxes[:, :4] = boxes[:, :4].clip(0, image.shape[1::-1] * 2)
        return [boxes[(boxes[:, 2:4] > boxes[:, :2]).all(1)] for boxes in found]

    @torch.no_grad()
    def tile_outputs(self, images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self.module.tile_outputs(torch.tensor(images, device=self.device))
        return {name: output.cpu().numpy() for name, output in outputs.items()}

    @torch.no_grad()
    def samples(self, images: Sequence[np.ndarray], pipeline: Compose | None = None) -> list[Any]:
        """The network's own data sample for each image."""
        packed = [(pipeline or self.pipeline)(dict(img_path="", rgb=image)) for image in images]
        samples: dict[int, Any] = {}
        for members in self._batches(packed):
            samples |= zip(members, self.module.test_step(pseudo_collate([packed[i] for i in members])), strict=True)
            self.shapes_seen.add((len(members), *packed[members[0]]["inputs"].shape))
            if len(self.shapes_seen) > _FEW_SHAPES:
                release_freed_memory()
        return [samples[i] for i in range(len(packed))]

    def _batches(self, packed: list[dict]) -> Iterator[list[int]]:
        """Only images of one size share a batch, since padding would change the results."""
        for group in same_size_groups([item["inputs"] for item in packed]):
            fitting = (
                _CPU_BATCH_PIXELS // packed[group[0]]["inputs"][0].numel() if self.device.type == "cpu" else len(group)
            )
            step = max(min(self.batch_size, fitting), 1)
            yield from (group[start : start + step] for start in range(0, len(group), step))

    def _padded(self, image: np.ndarray) -> np.ndarray:
        """Models such as RT-DETR take only their own size, and none takes just a few pixels."""
        least = (64, 64) if self.resize.get("keep_ratio") else self.resize["scale"][::-1]
        if (image.shape[:2] >= np.array(least)).all():
            return image
        padded = np.full((*np.maximum(image.shape[:2], least), 3), np.median(image[::4, ::4], (0, 1)), np.uint8)
        padded[: image.shape[0], : image.shape[1]] = image
        return padded


def _boxes(sample: Any) -> np.ndarray:
    found = sample.pred_instances
    return np.column_stack([found[key].cpu().numpy().astype(float) for key in ("bboxes", "scores", "labels")])
