"""A random change of scale that keeps the image's size, so that batches keep one shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from mmda.ops.boxes import clip, mostly_visible, project_boxes
from mmda.ops.transfer import upload


def draw_zoom(factors: Sequence[float], height: int, width: int) -> np.ndarray:
    """A 3 x 3 map with a log-uniform factor. It crops a random part, or shrinks the image to a random place."""
    factor = np.exp(np.random.uniform(*np.log(factors)))
    x, y = np.random.random(2) * (1 - factor) * (width, height)
    return np.array([[factor, 0, x], [0, factor, y], [0, 0, 1]])


def zoomed_images(images: Tensor, matrices: Sequence[np.ndarray]) -> Tensor:
    """What a shrunk image leaves free gets its mean colour."""
    height, width = images.shape[2:]
    to_pixels = np.array([[width / 2, 0, width / 2], [0, height / 2, height / 2], [0, 0, 1]])
    inverse = np.linalg.inv(np.array(matrices) @ to_pixels) @ to_pixels
    grid = F.affine_grid(upload(inverse[:, :2], images), list(images.shape), align_corners=False)
    mean = images.mean((2, 3), keepdim=True)
    return F.grid_sample(images - mean, grid, align_corners=False).add_(mean)


def zoomed_sample(sample: Any, matrix: np.ndarray) -> Any:
    """A copy of a detection sample, with its boxes and its homography moved."""
    moved = sample.new(metainfo=dict(sample.metainfo, homography_matrix=matrix @ sample.homography_matrix))
    size = torch.tensor(sample.img_shape[1::-1])
    for key, instances in sample.items():
        if "bboxes" in instances:
            boxes = project_boxes(get_box_tensor(instances.bboxes), torch.from_numpy(matrix))
            kept = mostly_visible(boxes, clip(boxes, size))
            instances = instances[kept]
            instances.bboxes = clip(boxes[kept], size)
        setattr(moved, key, instances)
    return moved
