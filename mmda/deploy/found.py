"""A detector's boxes as an ``(N, 6)`` array: x1, y1, x2, y2, score and label."""

import numpy as np

SCORE, LABEL = 4, 5
CONFIDENT = 0.5
NOTHING = np.zeros((0, 6))


def sides(found: np.ndarray) -> np.ndarray:
    """``(N, 2)`` widths and heights."""
    return found[:, 2:4] - found[:, :2]


def confident(found: np.ndarray) -> np.ndarray:
    return found[found[:, SCORE] >= CONFIDENT]


def moved(found: np.ndarray, factors: object = 1, shift: object = 0) -> np.ndarray:
    """The boxes, scaled by ``factors`` and then shifted. Each of the two is one number, or x and y."""
    corners = found[:, :4].reshape(-1, 2, 2) * np.asarray(factors) + np.asarray(shift)
    return np.column_stack([corners.reshape(-1, 4), found[:, 4:]])


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(M, N)`` twice: the IoU, and the share of each of ``first`` that lies in each of ``second``.

    Both are 0 between classes.
    """
    low, high = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:4], second[:, 2:4])
    shared = (high - low).clip(min=0).prod(-1) * (first[:, None, LABEL] == second[:, LABEL])
    ours, theirs = sides(first).prod(1)[:, None] + 1e-9, sides(second).prod(1)
    return shared / (ours + theirs - shared), shared / ours
