"""Shipped configs, built small."""

import torch
from miniatures import CONFIGS
from mmengine.config import Config
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from mmda.engine.config import read_config
from mmda.engine.plan import plan_stages
from mmda.registry import MODELS

FOG_CCTF = CONFIGS / "cctf/faster-rcnn_r18_clear2fog.py"


def stage_config(path, data_root, stage=-1, **options):
    options = {"data_root": str(data_root), "work_dir": "unused", "pretrained": None, "batch_size": 2, **options}
    return Config(plan_stages(read_config(path, options))[stage].cfg)


def model_and_batch(cfg):
    model = MODELS.build(cfg.model)
    model.init_weights()
    batch = next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    return model.train(), model.data_preprocessor(batch, training=True)


def teacher_finds(model, *per_image):
    """Makes the teacher predict these (x1, y1, x2, y2, score, label) rows."""

    def predict(inputs, samples, rescale):
        for sample, rows in zip(samples, per_image, strict=True):
            rows = torch.tensor(rows, dtype=torch.float32).view(-1, 6)
            sample.pred_instances = InstanceData(bboxes=rows[:, :4], scores=rows[:, 4], labels=rows[:, 5].long())
        return samples

    model.teacher.predict = predict
