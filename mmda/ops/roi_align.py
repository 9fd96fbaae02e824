"""RoIAlign as weighted sums of a table's rows. On a CPU its gradient is several times faster than torchvision's."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def pyramid_roi_align(
    maps: Sequence[Tensor], scales: Sequence[float], rois: Tensor, levels: Tensor, size: Sequence[int], samples: int
) -> Tensor:
    """``(R, C, *size)``: aligned RoIAlign of each of the ``(R, 5)`` RoIs on the map that ``levels`` names for it.

    A bin is the mean of ``samples`` x ``samples`` bilinear samples.
    """
    levels = levels.clamp(0, len(maps) - 1)  # An inverted box has no size, and so any level.
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in maps])
    shapes = torch.tensor([level.shape[2:] for level in maps], device=rois.device)
    lengths = len(maps[0]) * shapes.prod(1)
    (heights, widths), starts = shapes[levels].T, (lengths.cumsum(0) - lengths)[levels]
    boxes = rois[:, 1:] * rois.new_tensor(scales)[levels, None] - 0.5
    rows, row_weights = _taps(boxes[:, 1], boxes[:, 3], heights, size[0], samples)
    columns, column_weights = _taps(boxes[:, 0], boxes[:, 2], widths, size[1], samples)
    rows = (starts + rois[:, 0].long() * heights * widths)[:, None, None] + rows * widths[:, None, None]
    indices = (rows[:, :, None, :, None] + columns[:, None, :, None]).flatten(3).flatten(0, 2)
    weights = (row_weights[:, :, None, :, None] * column_weights[:, None, :, None]).view_as(indices)
    bins = F.embedding_bag(indices, table.to(weights.dtype), per_sample_weights=weights, mode="sum").to(table.dtype)
    return bins.view(len(rois), *size, table.shape[1]).permute(0, 3, 1, 2)


def _taps(start: Tensor, end: Tensor, length: Tensor, bins: int, samples: int) -> tuple[Tensor, Tensor]:
    """``(R, bins, 2 samples)`` positions and weights along one axis. Samples over a pixel outside count as 0."""
    shares = (torch.arange(bins * samples, device=start.device, dtype=start.dtype) + 0.5) / (bins * samples)
    points, last = torch.lerp(start[:, None], end[:, None], shares), length[:, None] - 1
    inside = (points >= -1) & (points <= last + 1)
    points = points.nan_to_num().clamp(min=0).minimum(last)
    below = points.long()
    positions = torch.stack([below, (below + 1).minimum(last)], 2)
    weights = torch.stack([1 - points.frac(), points.frac()], 2) * inside[..., None] / samples
    return positions.view(len(start), bins, 2 * samples), weights.view(len(start), bins, 2 * samples)
