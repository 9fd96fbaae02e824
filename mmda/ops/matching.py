"""Choosing the anchors and RoIs to train on, for a whole batch and without waiting for the device."""

import torch
from torch import Tensor

from mmda.ops.boxes import pairwise_iou, share_inside

BACKGROUND, IGNORED = -1, -2
_BAND = 2048


def assign(
    priors: Tensor, usable: Tensor, truth: Tensor, *, positive: float, negative: float, rescue: float | None
) -> Tensor:
    """For each prior, the index of its true box, `BACKGROUND` or `IGNORED`: mmdet's ``MaxIoUAssigner``.

    Args:
        priors: ``(B or 1, N, 4)``, of which the ``(B, N)`` ``usable`` ones take part.
        truth: ``(B, G, 4)``, padded with empty boxes; ``G`` is at least 1.
        positive, negative: The IoU from which a prior is foreground, and below which it is background.
        rescue: Each true box also claims its best priors, if they reach this IoU.
    """
    # A few images at a time bound the memory, and on a CPU keep the work in its cache.
    budget = 2**20 if priors.device.type == "cpu" else 2**26
    if priors.shape[1] * truth.shape[1] > 4 * budget:
        images = zip(priors.expand(len(truth), -1, -1), usable, truth, strict=True)
        return torch.stack([_assign_nearby(*image, positive, negative, rescue) for image in images])
    step = max(budget // (priors.shape[1] * truth.shape[1]), 1)
    matches = []
    for part in (slice(start, start + step) for start in range(0, len(truth), step)):
        overlaps = pairwise_iou(truth[part], priors if len(priors) == 1 else priors[part]).mul_(usable[part, None])
        best = overlaps.amax(1)
        numbers = torch.arange(1, truth.shape[1] + 1, device=truth.device, dtype=truth.dtype)[:, None]
        # Float products and amax find the first or last match much faster than argmax does on a CPU.
        first = len(numbers) - overlaps.clone().eq_(best[:, None]).mul_(numbers.flip(0)).amax(1)
        match = torch.where(best >= positive, first, torch.where(best < negative, BACKGROUND, IGNORED))
        if rescue is not None:
            tops = overlaps.amax(2, keepdim=True)
            claims = (tops >= rescue) & (truth[part, :, 2:3] > truth[part, :, 0:1])
            last = overlaps.eq_(tops).mul_(numbers * claims).amax(1)
            match = torch.where(last > 0, last - 1, match)
        matches.append(match.long())
    return torch.cat(matches).masked_fill_(~usable, IGNORED)


def _assign_nearby(
    priors: Tensor, usable: Tensor, truth: Tensor, positive: float, negative: float, rescue: float | None
) -> Tensor:
    """`assign` for one crowded image, from only the pairs whose IoU can matter. This waits for the device.

    Anchors are listed row by row, so a run of them lies in a band of the image, and meets only the boxes there.
    """
    floor = min(negative, positive)
    best, first = priors.new_zeros(len(priors)), torch.zeros_like(usable, dtype=torch.long)
    tops, claims = truth.new_zeros(len(truth)), []
    for start in range(0, len(priors), _BAND):
        part = slice(start, start + _BAND)
        band = priors[part]
        meets = ((truth[:, :2] < band[:, 2:].amax(0)) & (truth[:, 2:] > band[:, :2].amin(0))).all(1)
        # An IoU is at most the ratio of the areas, which rules out most boxes on the coarse levels.
        areas, own = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (band, truth))
        ceiling = torch.minimum(own / areas.amin(), areas.amax() / own).clamp(max=1)
        (near,) = (meets & (1.001 * ceiling >= tops.clamp(max=floor))).nonzero(as_tuple=True)
        if not len(near):
            continue
        overlaps = pairwise_iou(truth[near], band).mul_(usable[part])
        best[part] = overlaps.amax(0)
        (matched,) = (best[part] >= positive).nonzero(as_tuple=True)
        first[start + matched] = near[overlaps[:, matched].argmax(0)]
        if rescue is not None:
            peaks = overlaps.amax(1)
            (rising,) = ((peaks >= tops[near]) & (peaks >= rescue) & (peaks > 0)).nonzero(as_tuple=True)
            rows, columns = (overlaps[rising] == peaks[rising, None]).nonzero(as_tuple=True)
            claims.append((near[rising][rows], start + columns, peaks[rising][rows]))
            tops[near] = torch.maximum(tops[near], peaks)
    match = torch.where(best >= positive, first, torch.where(best < negative, BACKGROUND, IGNORED))
    if claims:
        boxes, claimed, ious = (torch.cat(parts) for parts in zip(*claims, strict=True))
        is_top = ious == tops[boxes]
        match.scatter_reduce_(0, claimed[is_top], boxes[is_top], "amax", include_self=False)
    return match.masked_fill_(~usable, IGNORED)


def without_ignored(matches: Tensor, priors: Tensor, regions: Tensor) -> Tensor:
    """``matches`` with `IGNORED` for each background prior that lies half or more inside one of ``(B, M, 4)`` regions.

    Foreground priors stay, so that a labelled object in front of a crowd is still learnt.
    """
    inside = torch.stack([share_inside(*image) >= 0.5 for image in zip(priors, regions, strict=True)])
    return matches.masked_fill(inside & (matches == BACKGROUND), IGNORED)


def sample(matches: Tensor, size: int, positive_share: float) -> tuple[Tensor, Tensor]:
    """Up to ``size`` random priors an image, foreground first and at most that share of them: ``RandomSampler``.

    Returns their ``(B, min(size, N))`` indices and their matches, with `IGNORED` where an image has too few.
    """
    keys = random_keys(matches)
    foreground = matches >= 0
    quota = min(int(size * positive_share), matches.shape[1])
    best, chosen = (keys * foreground).topk(quota, dim=1, sorted=False)
    ranks = (keys * (matches == BACKGROUND)).scatter_add_(1, chosen, (best + 2) * (best > 0))
    ranks, chosen = ranks.topk(min(size, matches.shape[1]), dim=1)
    return chosen, matches.gather(1, chosen).masked_fill_(ranks == 0, IGNORED)


def random_keys(like: Tensor) -> Tensor:
    """In (0, 1]; the priors with the highest are drawn."""
    return 1 - torch.rand(like.shape, device=like.device)
