"""ONNX graphs. Each takes ``image``: one resized RGB image, ``(H, W, 3)`` uint8."""

import json
import logging
import tempfile
import warnings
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
from mmda.deploy.trained import Trained
from mmda.detection import BatchedFasterRCNN
from mmda.detection.batched import roi, rpn
from mmda.errors import InputError
from mmda.files import atomic
from mmda.ops.stretch import stretch_terms


class _Graph(nn.Module):
    outputs: tuple[str, ...]

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def normalised(self, pixels: Tensor) -> Tensor:
        preprocessor = self.network.data_preprocessor
        pixels = pixels if preprocessor._channel_conversion else pixels.flip(1)
        return (pixels - preprocessor.mean) / preprocessor.std


class _Counter(_Graph):
    outputs = ("count",)

    def __init__(self, network: ImageRegressor, stretch: dict | None) -> None:
        super().__init__(network)
        self.stretch = stretch

    def forward(self, image: Tensor) -> tuple[Tensor]:
        pixels = image.permute(2, 0, 1)[None].float()
        if self.stretch:
            axes = (1, 2, 3) if self.stretch.get("together") else (2, 3)
            low, high = pixels.amin(axes, keepdim=True), pixels.amax(axes, keepdim=True)
            gain, offset = stretch_terms(low, high, self.stretch.get("max_gain", 255))
            pixels = (pixels * gain + offset).round()
        return (self.network(self.normalised(pixels)),)


class _Detector(_Graph):
    outputs = ("boxes", "scores", "labels")

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        network, (height, width, _) = self.network, image.shape
        divisor, roi_head = network.data_preprocessor.pad_size_divisor, network.roi_head
        padding = [(side + divisor - 1) // divisor * divisor - side for side in (width, height)]
        features = network.extract_feat(
            F.pad(self.normalised(image.permute(2, 0, 1)[None].float()), (0, padding[0], 0, padding[1]))
        )
        sizes = torch.stack([torch.full((1, 1), side, dtype=torch.float32) for side in (width, height)], -1)

        cfg = network.test_cfg.rpn
        boxes, scores, levels = rpn.candidates(network.rpn_head, rpn.levels(network.rpn_head, features), sizes, cfg)
        priors = _suppressed(boxes[0], scores[0], levels[0], -torch.inf, cfg)[0]
        torch._check(priors.shape[0] > 0)

        extractor, rois = roi_head.bbox_roi_extractor, F.pad(priors, (1, 0))
        levels = extractor.map_roi_levels(rois, len(extractor.roi_layers)).view(-1, 1, 1, 1)
        pooled = sum(
            roi_align(maps, rois, layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned)
            * (levels == i)
            for i, (layer, maps) in enumerate(zip(extractor.roi_layers, features, strict=False))
        )
        logits, deltas = roi_head.bbox_head(pooled)
        boxes, scores = roi.class_boxes(roi_head.bbox_head, priors[None], logits, deltas, sizes)
        labels = torch.arange(scores.shape[2]).expand_as(scores)
        return _suppressed(boxes[0], scores.flatten(), labels.flatten(), roi_head.test_cfg.score_thr, roi_head.test_cfg)


def _suppressed(boxes: Tensor, scores: Tensor, groups: Tensor, floor: float, cfg: Any) -> tuple[Tensor, Tensor, Tensor]:
    # Boxes below the floor suppress only worse ones, so they can be dropped afterwards.
    kept = nms(boxes + (groups * (boxes.max() + 1))[:, None], scores.clamp(min=-1e9), cfg.nms.iou_threshold)
    kept = kept[(scores[kept] > floor) & (torch.arange(kept.shape[0]) < cfg.max_per_img)]
    return boxes[kept], scores[kept], groups[kept]


def write_onnx(trained: Trained, path: Path) -> None:
    """Export, and keep the file only if onnxruntime agrees with the network on images of several shapes."""
    network = trained.network
    steps = {step["type"].split(".")[-1]: step for step in _flattened(trained.pipeline)}
    if "Resize" in steps and isinstance(network, ImageRegressor):
        graph: _Graph = _Counter(network, steps.get("StretchContrast"))
    elif "Resize" in steps and isinstance(network, BatchedFasterRCNN) and not network.uncovered:
        graph = _Detector(network)
    else:
        raise InputError("ONNX export covers plain Faster R-CNN and ImageRegressor, with a Resize step. Add --no-onnx.")
    examples = _examples(trained, steps["Resize"])
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), atomic(path) as partial:
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph.eval(),
            (torch.from_numpy(examples[0][0]),),
            input_names=["image"],
            output_names=list(graph.outputs),
            dynamic_shapes=(free,) if trained.classes else None,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        program.model.metadata_props.update(classes=json.dumps(trained.classes), resize=json.dumps(steps["Resize"]))
        for node in program.model.graph:
            node.metadata_props.clear()  # Stack traces, with this machine's paths.
        partial.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        for image, expected in examples:
            if not _agrees(session.run(None, dict(image=image)), expected):
                raise InputError("The ONNX graph disagrees with the model, so it was not written. Add --no-onnx.")


def _flattened(steps: list[dict]) -> list[dict]:
    nested = (
        [part for part in step.values() if isinstance(part, dict)] if step["type"].endswith("Steps") else [step]
        for step in steps
    )
    return [step for group in nested for step in group]


@torch.no_grad()
def _examples(trained: Trained, resize: dict) -> list[tuple[np.ndarray, Any]]:
    """Resized images, each with what the network makes of it through its own pipeline."""
    examples = []
    with tempfile.TemporaryDirectory() as folder, DefaultScope.overwrite_default_scope("mmda"):
        file = Path(folder, "example.png")
        for size in ((640, 430), (370, 500)):
            coarse = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
            Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(file)
            resized = Compose([dict(type="mmda.LoadImage"), resize])(dict(img_path=str(file)))
            packed = Compose(trained.pipeline)(dict(img_path=str(file)))
            packed["data_samples"].set_metainfo(dict(scale_factor=(1.0, 1.0)))
            examples.append((resized["img"][..., ::-1].copy(), trained.network.test_step(pseudo_collate([packed]))[0]))
    return examples


def _agrees(outputs: list[np.ndarray], sample: Any) -> bool:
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
