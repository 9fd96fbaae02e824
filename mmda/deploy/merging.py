"""One set of boxes from those of overlapping tiles, and from coarser views of the same image."""

from collections.abc import Sequence

import numpy as np

from mmda.data.tiles import Tile
from mmda.deploy.found import CONFIDENT, NOTHING, SCORE, overlaps, sides

_SAME_IOU, _PART_SHARE = 0.5, 0.7
_EDGE_PIXELS, _EDGE_SHARE = 3, 0.03
"""A box counts as cut off if it ends this near a tile's inner edge, in pixels plus a share of its own side."""


def merge_tiles(tiles: Sequence[Tile], found: Sequence[np.ndarray], size: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """The whole objects, each once, and the cut-off pieces that none of them explains.

    ``found`` has each tile's boxes, in the pixels of an image of ``size``. A tile answers for the boxes that are
    centred in its core, or a little beyond, since two tiles seldom agree exactly on where a centre lies. Only
    neighbours are compared, so the cost grows with the area and not with its square.
    """
    found = [_near_core(tile, boxes) for tile, boxes in zip(tiles, found, strict=True)]
    is_cut = [_is_cut_off(tile, boxes, size) for tile, boxes in zip(tiles, found, strict=True)]
    is_kept = [np.ones(len(boxes), bool) for boxes in found]
    windows = np.array([tile.window for tile in tiles])
    for one, window in enumerate(windows):
        touches = ((windows[:one, :2] < window[2:]) & (windows[:one, 2:] > window[:2])).all(1)
        for other in np.flatnonzero(touches):
            ours = np.flatnonzero(_reaches(found[one], windows[other]) & is_kept[one])
            theirs = np.flatnonzero(_reaches(found[other], window) & is_kept[other])
            parts = (found[one][ours], is_cut[one][ours]), (found[other][theirs], is_cut[other][theirs])
            is_kept[one][ours] &= ~_is_beaten(*parts[0], *parts[1], wins_ties=False)
            is_kept[other][theirs] &= ~_is_beaten(*parts[1], *parts[0], wins_ties=True)
    boxes, kept, cut = (np.concatenate(part) for part in (found, is_kept, is_cut))
    return boxes[kept & ~cut], boxes[kept & cut]


def _near_core(tile: Tile, found: np.ndarray) -> np.ndarray:
    centres, slack = (found[:, :2] + found[:, 2:4]) / 2, sides(found) / 4
    return found[((centres + slack >= tile.core[:2]) & (centres - slack <= tile.core[2:])).all(1)]


def _is_cut_off(tile: Tile, found: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    is_near = np.abs(found[:, :4] - tile.window) < _EDGE_PIXELS + _EDGE_SHARE * np.tile(sides(found), 2)
    return np.asarray((is_near & np.not_equal(tile.window, (0, 0, *size))).any(1))


def _reaches(found: np.ndarray, window: np.ndarray) -> np.ndarray:
    return np.asarray(((found[:, :2] < window[2:]) & (found[:, 2:4] > window[:2])).all(1))


def _is_beaten(
    ours: np.ndarray, our_cut: np.ndarray, theirs: np.ndarray, their_cut: np.ndarray, wins_ties: bool
) -> np.ndarray:
    """Which of ``ours`` repeat a better box of ``theirs``, or are a piece of one. A piece counts half its score."""
    iou, inside = overlaps(ours, theirs)
    ranks = (ours[:, SCORE] / (1 + our_cut))[:, None], theirs[:, SCORE] / (1 + their_cut)
    is_worse = ranks[0] < ranks[1] if wins_ties else ranks[0] <= ranks[1]
    return (is_worse & ((iou > _SAME_IOU) | (our_cut[:, None] & (inside > _PART_SHARE)))).any(1)


def with_usual_large_objects(
    whole: np.ndarray, pieces: np.ndarray, coarse: np.ndarray, overlap: float
) -> tuple[np.ndarray, ...]:
    """`merge_tiles`' two results, with those boxes of a half-size view that are longer than the tiles' ``overlap``.

    For a model that was trained on such objects. It knows them at half their size too, so the better score wins.
    """
    for box in coarse[sides(coarse).max(1) > overlap][:, None]:
        is_same = overlaps(whole, box)[0][:, 0] > _SAME_IOU
        if (whole[is_same, SCORE] < box[0, SCORE]).all():
            whole = np.concatenate([whole[~is_same], box])
        pieces = pieces[~_is_part(pieces, box)]
    return whole, pieces


def with_large_objects(
    whole: np.ndarray, pieces: np.ndarray, coarse: np.ndarray, overlap: float, tile: float
) -> tuple[np.ndarray, ...]:
    """`merge_tiles`' two results, with those boxes of a coarser view that the tiles were too small for.

    Such a box is longer than the tiles' ``overlap``, and accounts for a piece or is longer than a ``tile``. Other
    large boxes of a coarse view are mostly groups of small objects.
    """
    added = [NOTHING]
    for box in coarse[sides(coarse).max(1) > overlap][:, None]:
        is_part = _is_part(pieces, box)
        is_backed = (pieces[is_part, SCORE] > box[0, SCORE] / 2).any()
        is_vast = sides(box).max() > tile and box[0, SCORE] >= CONFIDENT
        if (is_backed or is_vast) and not (
            overlaps(box, whole[sides(whole).max(1) > overlap / 2])[0] > _SAME_IOU
        ).any():
            added.append(box)
            pieces = pieces[~is_part]
    return np.concatenate([whole, *added]), pieces


def _is_part(pieces: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.asarray((overlaps(pieces, box)[1][:, 0] > _PART_SHARE) & (pieces[:, SCORE] < 2 * box[0, SCORE]))
