"""How many objects the student's view of a target image truly holds, to compare with a run's pseudo-boxes."""

import json
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from mmda.data.sampler import StreamSampler
from mmda.data.tiled import TiledImages
from mmda.data.zoom import draw_zoom, zoomed_sample
from mmda.engine.config import read_config
from mmda.ops.boxes import clip, mostly_visible, project_boxes
from mmda.registry import DATASETS, TRANSFORMS

_DRAWS = 2000


def true_boxes_per_view(work_dir: Path, labels: Path) -> float:
    """Put the true boxes through the run's own tiles, crops and zoom, and return the mean number that stay in view.

    A crop's share of the area will not do: crops see the middle of an image most often, and objects gather there.
    """
    cfg, truth = read_config(work_dir / "config.py"), _boxes_by_name(labels)
    with TRANSFORMS.switch_scope_and_registry("mmda"):
        pair = DATASETS.build(dict(cfg.train_dataloader.dataset, source=None, labels=None, cache_dir=None))
    target, zooms, total = pair.streams["target"], cfg.model.views.unsup_student.get("zoom"), 0
    for draw in islice(StreamSampler(pair, seed=0), _DRAWS):
        sample = pair[draw]["data_samples"]["target"]
        with draw._replace(seed=draw.seed // 2).seeded():
            view = zoomed_sample(sample, draw_zoom(zooms, *sample.img_shape)) if zooms else sample
        boxes = torch.tensor(truth[Path(sample.img_path).name]).view(-1, 4)
        if isinstance(target, TiledImages):
            tile = target.tiles[draw.indices[0]]
            boxes = boxes * tile["zoom"] - torch.tensor(tile["window"][:2]).repeat(2)
        in_crop = _visible(boxes, sample.homography_matrix, sample.img_shape)
        total += int((in_crop & _visible(boxes, view.homography_matrix, view.img_shape)).sum())
    return total / _DRAWS


def _visible(boxes: torch.Tensor, homography: np.ndarray, shape: tuple[int, int]) -> torch.Tensor:
    moved = project_boxes(boxes, torch.as_tensor(homography))
    return mostly_visible(moved, clip(moved, moved.new_tensor(shape[::-1])))


def _boxes_by_name(labels: Path) -> dict[str, list[list[float]]]:
    content, boxes = json.loads(labels.read_text()), defaultdict(list)
    names = {image["id"]: Path(image["file_name"]).name for image in content["images"]}
    for box in content["annotations"]:
        x, y, width, height = box["bbox"]
        boxes[names[box["image_id"]]].append([x, y, x + width, y + height])
    return boxes
