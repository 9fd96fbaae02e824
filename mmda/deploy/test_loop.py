"""Scoring a detector on what `Predictor` makes of the test images, tiles and all."""

from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.runner import TestLoop
from mmengine.structures import InstanceData

from mmda.data.images import ImageReader
from mmda.data.images.pictures import Picture
from mmda.deploy.detections import ScaledDetector
from mmda.deploy.torch_network import TorchNetwork
from mmda.deploy.trained import Trained
from mmda.engine.config import overlay
from mmda.engine.runners import model_of
from mmda.registry import LOOPS


@LOOPS.register_module()
class TiledTestLoop(TestLoop):
    """Reads the images itself, and takes only the labels from the loader.

    Args:
        scale: The fields of an `ObjectScale`.
        zoom: In place of the one that ``scale`` gives or that is found.
    """

    def __init__(self, runner: Any, dataloader: dict, scale: dict, zoom: float | None = None, **kwargs: Any) -> None:
        labels = [dict(type="LoadAnnotations"), dict(type="PackDetInputs", meta_keys=("img_path", "pixels"))]
        super().__init__(runner, overlay(dataloader, dict(dataset=dict(pipeline=labels))), **kwargs)
        cfg = self.runner.cfg.to_dict()
        parts = dict(model_cfg=cfg["model"]["detector"], pipeline=cfg["predict_pipeline"])
        trained = Trained(network=model_of(self.runner).teacher, task="detect", classes=[], files=[], **parts)
        network = TorchNetwork(trained, str(trained.network.data_preprocessor.device), self.dataloader.batch_size)
        self.detector = ScaledDetector(network, dict(scale=scale), zoom, self.dataloader.batch_size)

    def run_iter(self, idx: int, data_batch: dict) -> None:
        self.runner.call_hook("before_test_iter", batch_idx=idx, data_batch=data_batch)
        samples: list[DetDataSample] = data_batch["data_samples"]
        pictures = [Picture.of_file(sample.img_path, ImageReader(**sample.get("pixels", {}))) for sample in samples]
        for sample, found in zip(samples, map(torch.from_numpy, self.detector(pictures)), strict=True):
            boxes, scores = found[:, :4].float(), found[:, 4].float()
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=found[:, 5].long())
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook("after_test_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)
