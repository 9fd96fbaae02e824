"""The same teacher-student training, configured for stock MMDetection and for mmda, on generated images."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from mmda.engine.config import config_text, overlay, parse_config
from mmda.engine.plan import plan_stages

BOXES = 18
"""In each source image, and as pseudo-boxes in each target image."""


class Workload(NamedTuple):
    detector: str
    schedule: str
    sizes: list[tuple[int, int]]
    suffix: str
    classes: int
    workers: int


WORKLOADS = {
    "laptop": Workload("r18", "laptop", [(320, 320)], "jpg", 3, 0),
    "vgg16": Workload("vgg16", "paper", [(2048, 1024)], "png", 8, 12),
    "r101": Workload("r101", "paper", [(500, 375), (500, 333), (375, 500), (480, 360), (500, 281)], "jpg", 20, 12),
    "r50-fpn": Workload("r50-fpn", "paper", [(2048, 1024)], "png", 8, 12),
}


def write_images(root: Path, workload: Workload, count: int) -> None:
    """One set of images serves as both domains and as the test set."""
    rng = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    images: list[dict] = []
    annotations: list[dict] = []
    for index in range(count):
        size = workload.sizes[index % len(workload.sizes)]
        coarse = Image.fromarray(rng.integers(250, size=(size[1] // 16, size[0] // 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize(size)) + rng.integers(2, size=(size[1], size[0], 1), dtype=np.uint8)
        name = f"images/{index}.{workload.suffix}"
        Image.fromarray(pixels).save(root / name, compress_level=1)
        images.append(dict(id=index, file_name=name, width=size[0], height=size[1]))
        for box in np.hstack([rng.uniform(0, 0.75, (BOXES, 2)), rng.uniform(0.04, 0.25, (BOXES, 2))]) * (size * 2):
            ids = dict(id=len(annotations), image_id=index, category_id=int(rng.integers(workload.classes)))
            annotations.append(dict(ids, bbox=box.tolist(), area=box[2] * box[3], iscrowd=0))
    categories = [dict(id=number, name=f"class {number}") for number in range(workload.classes)]
    (root / "boxes.json").write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))


def mmda_config(root: Path, workload: Workload, method: str, options: dict[str, Any]) -> dict[str, Any]:
    bases = [
        f"detectors/faster-rcnn_{workload.detector}",
        f"methods/{method}",
        f"runtime/detection_{workload.schedule}",
    ]
    labelled = dict(_use_="labelled", path="boxes.json")
    datasets = dict(source=labelled, target=dict(_use_="unlabelled", path="images"), test=labelled)
    entries = dict(data_root=str(root), work_dir=str(root), datasets=datasets, ap_rule="coco", pretrained=None)
    cfg = parse_config(config_text(dict(_base_=[f"mmda::_base_/{base}.py" for base in bases], **entries)))
    # The teacher is untrained, so its best boxes are taken whatever they score. A tiny rate keeps it as it is.
    same_work = {"model.pseudo_threshold": 0.0, "detector.test_cfg.rcnn": dict(score_thr=0.0, max_per_img=BOXES)}
    settings = {"num_workers": workload.workers, "optim_wrapper.optimizer.lr": 1e-8, "val_dataloader": None}
    cfg.merge_from_dict({**same_work, **settings, "stages.burn_in": None, "default_hooks.checkpoint": None, **options})
    return plan_stages(cfg)[0].cfg


def stock_config(ours: dict[str, Any], root: Path) -> dict[str, Any]:
    """mmdet's ``SemiBaseDetector``, hook, sampler, pipelines and metric, for the work of ``ours``, a mean teacher."""
    detector, loader = dict(ours["model"]["detector"], type="FasterRCNN"), ours["train_dataloader"]
    resize, pack = loader["dataset"]["fixed"]["resize"], loader["dataset"]["random"]["pack"]
    jitter = dict(type="mmpretrain.ColorJitter", brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1)
    erasing = [(0.7, 0.05, (0.3, 3.3)), (0.5, 0.02, (0.1, 6.0)), (0.3, 0.02, (0.05, 8.0))]
    strong = [
        dict(type="RandomApply", transforms=[jitter], prob=0.8),
        dict(type="RandomGrayscale", prob=0.2, keep_channels=True),
        dict(type="mmpretrain.GaussianBlur", magnitude_range=(0.1, 2.0), magnitude_std="inf", prob=0.5),
        *(
            dict(
                type="mmpretrain.RandomErasing",
                erase_prob=p,
                min_area_ratio=a,
                max_area_ratio=0.2,
                aspect_range=r,
                mode="rand",
            )
            for p, a, r in erasing
        ),
        pack,
    ]
    classes = loader["dataset"]["source"]["classes"]
    coco = dict(
        type="CocoDataset",
        data_root=str(root),
        ann_file="boxes.json",
        data_prefix=dict(img=""),
        metainfo=dict(classes=classes),
    )

    def domain(annotations: str, **branches: Any) -> dict[str, Any]:
        views = dict(type="MultiBranch", branch_field=["sup", "unsup_teacher", "unsup_student"], **branches)
        start = [dict(type="LoadImageFromFile"), dict(type=annotations), resize, dict(type="RandomFlip", prob=0.5)]
        return dict(coco, pipeline=[*start, views])

    domains = [
        domain("LoadAnnotations", sup=strong),
        domain("LoadEmptyAnnotations", unsup_teacher=[pack], unsup_student=strong),
    ]
    batch = 2 * loader["batch_size"]
    sampler = dict(type="MultiSourceSampler", batch_size=batch, source_ratio=[1, 1])
    test_steps = [dict(type="LoadImageFromFile"), *ours["test_dataloader"]["dataset"]["pipeline"][1:]]
    optimizer = {key: value for key, value in ours["optim_wrapper"]["optimizer"].items() if key != "fused"}
    return dict(
        overlay(ours, dict(default_hooks=dict(runtime_info=dict(type="RuntimeInfoHook")))),
        model=dict(
            type="SemiBaseDetector",
            detector=detector,
            data_preprocessor=dict(type="MultiBranchDataPreprocessor", data_preprocessor=detector["data_preprocessor"]),
            semi_train_cfg=dict(cls_pseudo_thr=0.0),
            semi_test_cfg=dict(predict_on="teacher"),
        ),
        train_dataloader=dict(
            loader, batch_size=batch, sampler=sampler, dataset=dict(type="ConcatDataset", datasets=domains)
        ),
        test_dataloader=dict(
            ours["test_dataloader"],
            batch_size=1,
            batch_sampler=None,
            dataset=dict(coco, test_mode=True, pipeline=test_steps),
        ),
        test_evaluator=dict(type="CocoMetric", ann_file=str(root / "boxes.json")),
        optim_wrapper=dict(
            ours["optim_wrapper"],
            type="AmpOptimWrapper" if torch.cuda.is_available() else "OptimWrapper",
            optimizer=optimizer,
        ),
        custom_hooks=[dict(type="MeanTeacherHook", momentum=0.0004, skip_buffer=False)],
    )
