"""Placing as many points as a density map counts."""

import math

import numpy as np

from mmda.data.tiles import Region


def gaussian_weights(centres: np.ndarray, cells: int, sigma: float) -> np.ndarray:
    """``(N, cells)``: for each centre, a Gaussian over a row of cells that adds up to 1. All lengths are in cells."""
    exponents = -np.square((np.arange(cells) + 0.5 - centres[:, None]) / sigma) / 2
    weights = np.exp(np.maximum(exponents - exponents.max(1, keepdims=True), -40))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def candidate_points(density: np.ndarray, core: Region, sigma: float) -> np.ndarray:
    """``(N, 3)`` rows of x, y and strength within ``core``: a few more than the ``(h, w)`` map counts there.

    This is matching pursuit. The highest cell of the smoothed map becomes a point, one object's worth of density is
    taken away around it, and so on. ``sigma`` is the spread of an object's density. All lengths are in cells.
    """
    x1, y1, x2, y2 = core
    wanted = math.ceil(1.1 * density[y1:y2, x1:x2].sum()) + 1
    down, across = (gaussian_weights(np.arange(cells) + 0.5, cells, sigma) for cells in density.shape)
    left, reach = down @ density @ across.T, math.ceil(5 * sigma)
    found: list[tuple[float, float, float]] = []
    while len(found) < wanted:
        row, column = divmod(int(left.argmax()), left.shape[1])
        x, y = column + 0.5 + _offset(left[row], column), row + 0.5 + _offset(left[:, column], row)
        if x1 <= column < x2 and y1 <= row < y2:
            found.append((x, y, left[row, column]))
        top, side = max(row - reach, 0), max(column - reach, 0)
        patch = left[top : row + reach + 1, side : column + reach + 1]
        centres = np.array([[y - top], [x - side]])
        patch -= np.outer(*(gaussian_weights(c, n, 1.5 * sigma) for c, n in zip(centres, patch.shape, strict=True)))
    return np.array(found)


def _offset(values: np.ndarray, peak: int) -> float:
    """From a peak's cell to the top of the parabola through it and its neighbours."""
    if not 0 < peak < len(values) - 1:
        return 0
    before, middle, after = values[peak - 1 : peak + 2].tolist()
    return (after - before) / 2 / max(2 * middle - before - after, 1e-12)


def whole_counts(counts: np.ndarray) -> np.ndarray:
    """Round each class's count up or down so that they add up to the rounded total: the largest remainder method."""
    whole = np.floor(counts).astype(int)
    whole[np.argsort(whole - counts)[: round(float(counts.sum())) - whole.sum()]] += 1
    return whole
