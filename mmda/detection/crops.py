"""Training on crops, so that a step costs the same however large the images are."""

import numpy as np
from mmdet.structures.bbox import HorizontalBoxes

from mmda.ops.boxes import clip, mostly_visible
from mmda.registry import TRANSFORMS


@TRANSFORMS.register_module()
class CropAroundObject:
    """Cuts out a square of at most ``side`` pixels. Boxes of which under a quarter is left are dropped.

    With chance ``prob``, a labelled image's crop holds the centre of a box of a random class, so that sparse objects
    and rare classes are seen about as often as in whole images. Other crops are anywhere.
    """

    def __init__(self, side: int, prob: float = 0.9) -> None:
        self.side, self.prob = side, prob

    def __call__(self, results: dict) -> dict:
        whole = np.array(results["img"].shape[1::-1])
        size, boxes, labels = np.minimum(whole, self.side), results["gt_bboxes"].tensor, results["gt_bboxes_labels"]
        corner = np.random.randint(whole - size + 1)
        if len(boxes) and np.random.random() < self.prob:
            box = boxes[np.random.choice(np.flatnonzero(labels == np.random.choice(np.unique(labels))))].numpy()
            corner = np.clip((box[:2] + box[2:]) / 2 - np.random.uniform(0.2, 0.8, 2) * size, 0, whole - size)
        (left, top), (width, height) = map(int, corner), size.tolist()

        moved = boxes - boxes.new_tensor([left, top] * 2)
        clipped = clip(moved, boxes.new_tensor([width, height]))
        kept = mostly_visible(moved, clipped).numpy()
        shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]], np.float32)
        return results | dict(
            img=results["img"][top : top + height, left : left + width],
            img_shape=(height, width),
            homography_matrix=shift @ results["homography_matrix"],
            gt_bboxes=HorizontalBoxes(clipped[kept]),
            gt_bboxes_labels=labels[kept],
            gt_ignore_flags=results["gt_ignore_flags"][kept],
        )
