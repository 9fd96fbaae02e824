"""ONNX graphs. Each takes ``image``: one resized RGB image, ``(H, W, 3)`` uint8.

A model of deep or multi-channel images takes their own values instead, ``(H, W, C)`` float32, and scales them itself.
"""

import json
import logging
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import nms, roi_align

from mmda.counting import ImageRegressor
from mmda.data.images.intensity import colour_mix, to_rgb
from mmda.deploy.description import Description
from mmda.deploy.onnx_network import DESCRIPTION
from mmda.deploy.trained import Trained
from mmda.detection import BatchedFasterRCNN
from mmda.detection.batched import roi, rpn
from mmda.errors import InputError
from mmda.files import atomic
from mmda.ops.stretch import stretch_terms

COVERAGE = "ONNX export covers plain Faster R-CNN with a Resize step, and the counters."


class _Graph(nn.Module):
    outputs: tuple[str, ...]

    ranges: Tensor | None
    mix: Tensor

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.network, ranges = trained.network, _ranges(trained)
        self.register_buffer("ranges", torch.tensor(ranges) if ranges else None)
        self.register_buffer("mix", torch.from_numpy(colour_mix(len(ranges) or 3)))

    def rgb(self, image: Tensor) -> Tensor:
        """``(1, 3, H, W)`` in 0 to 255, as `to_rgb` makes it."""
        if self.ranges is not None:
            low, high = self.ranges.T
            levels = ((image.where(image == image, low) - low) * (255 / (high - low))).clamp(0, 255)
            image = (levels @ self.mix).round()
        return image.permute(2, 0, 1)[None].float()

    def normalised(self, pixels: Tensor) -> Tensor:
        preprocessor = self.network.data_preprocessor
        pixels = pixels if preprocessor._channel_conversion else pixels.flip(1)
        return (pixels - preprocessor.mean) / preprocessor.std


class _Counter(_Graph):
    outputs = ("count",)

    def __init__(self, trained: Trained) -> None:
        super().__init__(trained)
        self.stretch = trained.steps.get("StretchContrast")

    def forward(self, image: Tensor) -> tuple[Tensor]:
        pixels = self.rgb(image)
        if self.stretch:
            axes = (1, 2, 3) if self.stretch.get("together") else (2, 3)
            low, high = pixels.amin(axes, keepdim=True), pixels.amax(axes, keepdim=True)
            gain, offset = stretch_terms(low, high, self.stretch.get("max_gain", 255))
            pixels = (pixels * gain + offset).round()
        return (self.network(self.normalised(pixels)),)


class _TileCounter(_Graph):
    outputs = ("count", "density", "features")

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network.tile_outputs(self.rgb(image).permute(0, 2, 3, 1)).values())


class _Detector(_Graph):
    outputs = ("boxes", "scores", "labels")

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        network, (height, width, _) = self.network, image.shape
        divisor, roi_head = network.data_preprocessor.pad_size_divisor, network.roi_head
        padding = [(side + divisor - 1) // divisor * divisor - side for side in (width, height)]
        features = network.extract_feat(F.pad(self.normalised(self.rgb(image)), (0, padding[0], 0, padding[1])))
        sizes = torch.stack([torch.full((1, 1), side, dtype=torch.float32) for side in (width, height)], -1)

        cfg = network.test_cfg.rpn
        boxes, scores, levels = rpn.candidates(network.rpn_head, rpn.levels(network.rpn_head, features), sizes, cfg)
        priors = _suppressed(boxes[0], scores[0], levels[0], -torch.inf, cfg)[0]
        torch._check(priors.shape[0] > 0)

        extractor, rois = roi_head.bbox_roi_extractor, F.pad(priors, (1, 0))
        levels = extractor.map_roi_levels(rois, len(extractor.roi_layers))
        groups = [rois[levels == level] for level in range(len(extractor.roi_layers))]
        pooled = [
            roi_align(maps, group, layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned)
            for layer, maps, group in zip(extractor.roi_layers, features, groups, strict=False)
        ]
        priors = torch.cat(groups)[:, 1:]
        torch._check(priors.shape[0] > 0)
        logits, deltas = roi_head.bbox_head(torch.cat(pooled))
        boxes, scores = roi.class_boxes(roi_head.bbox_head, priors[None], logits, deltas, sizes)
        cfg, classes = roi_head.test_cfg, scores.shape[2]
        labels, scores = torch.arange(classes).expand_as(scores).flatten(), scores.flatten(1)
        found, kept_scores, labels = _suppressed(boxes[0], scores[0], labels, cfg.score_thr, cfg)
        return roi.voted(found[None], labels[None], boxes, scores, classes, cfg)[0], kept_scores, labels


def _suppressed(boxes: Tensor, scores: Tensor, groups: Tensor, floor: float, cfg: Any) -> tuple[Tensor, Tensor, Tensor]:
    # Boxes below the floor suppress only worse ones, so they can be dropped afterwards.
    kept = nms(boxes + (groups * (boxes.max() + 1))[:, None], scores.clamp(min=-1e9), cfg.nms.iou_threshold)
    kept = kept[(scores[kept] > floor) & (torch.arange(kept.shape[0]) < cfg.max_per_img)]
    return boxes[kept], scores[kept], groups[kept]


def is_covered(trained: Trained) -> bool:
    is_plain = isinstance(trained.network, BatchedFasterRCNN) and not trained.network.uncovered
    is_whole = "Resize" in trained.steps and (is_plain or isinstance(trained.network, ImageRegressor))
    return is_whole or _counts_tiles(trained)


def _counts_tiles(trained: Trained) -> bool:
    return hasattr(trained.network, "tile_outputs")


def _resize_step(trained: Trained) -> dict[str, Any] | None:
    """A tile counter takes any size, but an image like its training images has the right scale at this one."""
    if size := trained.facts.get("usual_size"):
        return dict(type="Resize", scale=size, backend="pillow", interpolation="bicubic")
    return trained.steps.get("Resize")


def _ranges(trained: Trained) -> list[list[float]]:
    """Each channel's range, for the commonest kind of the model's images. Empty for ordinary 8-bit ones."""
    return next(iter((trained.pixels or {}).get("ranges", {}).values()), [])


def write_onnx(trained: Trained, path: Path) -> None:
    """Export, and keep the file only if onnxruntime agrees with the network on images of several shapes."""
    kind = _Detector if trained.task == "detect" else _TileCounter if _counts_tiles(trained) else _Counter
    graph, examples = kind(trained), _examples(trained)
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), atomic(path) as partial:
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph.eval(),
            (torch.from_numpy(examples[0][0]),),
            input_names=["image"],
            output_names=list(graph.outputs),
            dynamic_shapes=None if kind is _Counter else (free,),
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        facts = dict(classes=trained.classes, resize=_resize_step(trained), pixels=trained.pixels or {})
        if not _ranges(trained) and kind is not _Counter:
            described = {field.name: getattr(trained, field.name) for field in fields(Description)}
            described |= dict(resize=trained.resize, most_boxes=trained.most_boxes)
            facts[DESCRIPTION] = {key: value for key, value in described.items() if key != "files"}
        program.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items()})
        for node in program.model.graph:
            node.metadata_props.clear()  # Stack traces, with this machine's paths.
        partial.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        for image, expected in examples:
            if not _agrees(session.run(None, dict(image=image)), expected):
                raise InputError("The ONNX graph disagrees with the model, so it was not written. Add --no-onnx.")


@torch.no_grad()
def _examples(trained: Trained) -> list[tuple[np.ndarray, Any]]:
    """Resized images, each with what the network makes of it through its own pipeline."""
    examples, ranges = [], np.array(_ranges(trained), np.float32)
    with DefaultScope.overwrite_default_scope("mmda"):
        resize, pipeline = Compose([trained.steps["Resize"]] if trained.resize else []), Compose(trained.pipeline)
    for shape in ((430, 640, 3), (500, 370, 3)):
        size = resize(dict(img=np.zeros(shape, np.uint8)))["img"].shape[1::-1]
        coarse = np.random.default_rng(0).integers(256, size=(len(ranges) or 3, 24, 24), dtype=np.uint8)
        image = np.dstack([np.array(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)) for plane in coarse])
        if len(ranges):
            image = ranges[:, 0] + image / np.float32(255) * (ranges[:, 1] - ranges[:, 0])
        rgb = to_rgb(image, ranges.tolist()) if len(ranges) else image
        if _counts_tiles(trained):
            examples.append((image, trained.network.tile_outputs(torch.from_numpy(rgb)[None])))
        else:
            examples.append(
                (image, trained.network.test_step(pseudo_collate([pipeline(dict(img_path="", rgb=rgb))]))[0])
            )
    return examples


def _agrees(outputs: list[np.ndarray], sample: Any) -> bool:
    if isinstance(sample, dict):
        pairs = zip(outputs, sample.values(), strict=True)
        return all(np.allclose(ours, theirs, atol=0.01 * float(theirs.abs().max()) + 1e-5) for ours, theirs in pairs)
    if "pred_count" in sample:
        return bool(np.allclose(outputs[0], sample.pred_count, rtol=2e-3, atol=2e-3))
    found = sample.pred_instances
    ours, theirs = (
        np.column_stack([found.bboxes / 100, found.scores, found.labels]),
        np.column_stack([outputs[0] / 100, *outputs[1:]]),
    )
    matched = (np.abs(ours[:, None] - theirs).max(2, initial=0) < 1e-3).any(1).sum()
    # Rounding may tip a few boxes over a threshold.
    return bool(matched >= 0.9 * max(len(ours), len(theirs)) - 1)
