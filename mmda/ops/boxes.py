"""Box geometry. Boxes are ``(x1, y1, x2, y2)`` rows."""

from torch import Tensor
from torchvision.ops import box_iou


def project_boxes(boxes: Tensor, homography: Tensor) -> Tensor:
    """The upright boxes around ``boxes`` after a 3 x 3 map, in fp32.

    There is no matrix product, because autocast would round it to several pixels.
    """
    boxes, homography = boxes.float(), homography.float()
    x, y = boxes[:, [0, 2, 2, 0], None], boxes[:, [1, 1, 3, 3], None]
    corners = x * homography[:, 0] + y * homography[:, 1] + homography[:, 2]
    corners = corners[..., :2] / corners[..., 2:]
    result = boxes.new_empty(len(boxes), 4)
    result[:, :2], result[:, 2:] = corners.amin(1), corners.amax(1)
    return result


def peer_iou(boxes: Tensor, image_ids: Tensor) -> Tensor:
    """Each box's largest IoU with another box of its image (the target of CCTF Eq. 7); 0 for a lone box."""
    if len(boxes) == 0:
        return boxes.new_zeros(0)
    overlaps = box_iou(boxes, boxes).nan_to_num(0) * (image_ids[:, None] == image_ids)
    return overlaps.fill_diagonal_(0).amax(1)
